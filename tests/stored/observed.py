"""What must be the same whichever release goes on with a stored run."""

import json
import re
from pathlib import Path

_VERDICT_KEYS = ("runId", "status", "outcome", "gateResult", "openQuestions", "result")
_COMMIT = re.compile(r"\b(?:[0-9a-f]{40}|[0-9a-f]{12}|[0-9a-f]{10})\b")


def observe(project, command):
    """Run one command. A new run follows today's rules, so only its verdict is compared."""
    paid_before = len(calls(project))
    done = project.okstra(*command, "--json")
    seen = {"command": command, "code": done.code}
    if "error" in done.json:
        return seen | {"error": done.json["error"]}
    seen |= {key: done.json[key] for key in _VERDICT_KEYS if done.json.get(key) is not None}
    if command[0] == "resume":
        seen["paid"] = sorted(calls(project)[paid_before:])
        seen["jobs"] = _sorted(f"{job} {row['status']}" for job, row in done.rows.items())
        seen["steps"] = _sorted(_recorded_steps(done.json))
        if "result" not in seen:
            seen |= _conclusions(json.loads(Path(done.json["reportDataPath"]).read_text()))
    return seen


def calls(project):
    """The job of each call that an agent has had, in order."""
    path = project.home / "calls"
    return path.read_text().split() if path.exists() else []


def _recorded_steps(run):
    name = run["runId"].rpartition("/")[2]
    lines = Path(run["runDir"], f"logs/events-{name}.jsonl").read_text().splitlines()
    events = (event for event in map(json.loads, lines) if event["event"] != "effect.started")
    return [event["step"]["id"] for event in events if "step" in event]


def _conclusions(report):
    receipt = report.get("implementation") or {}
    return {
        "findings": list(map(_finding, report["findings"])),
        "gone": [finding["summary"] for finding in report["goneFindings"]],
        "stages": [f"{stage['stage']} {stage['status']}" for stage in receipt.get("stages", [])],
        "conditions": len(receipt.get("conditions", [])),
    }


def _finding(finding):
    keys = ("findingId", "summary", "severity", "classification", "standing", "baselineStatus")
    citations = [f"verified={citation['verified']}" for citation in finding["citations"]]
    return " | ".join([*(str(finding[key]) for key in keys), *citations])


def _sorted(names):
    """A commit that is made on resuming has a new id each time."""
    return sorted(_COMMIT.sub("COMMIT", name) for name in names)
