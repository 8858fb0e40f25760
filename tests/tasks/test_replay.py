"""A run that is cut off anywhere resumes to the same findings, and tampering is caught."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from okstra.api import resume_run
from okstra.journal.project import find_run
from okstra.review.reproduction_sandbox import prepare_sandbox
from okstra.tasks.hooks import TaskHooks
from tests.panel import (
    DISPUTED,
    DOUBLE,
    INJECTION,
    INVENTED,
    analysis,
    finding,
    report_of,
)
from tests.planning.plans import STORY
from tests.support import wait_until


def seat_everyone(panel, **hold):
    against = {"refund": "DISAGREE counter-evidence", "discounts": "DISAGREE burden-not-met"}
    proof = {"reproduction": {"command": "echo no; false", "expect": "no"}}
    gap = finding("load_cart unpickles a cookie", "shop/orders.py", 12)
    panel.seat("ann", INJECTION, DOUBLE | proof, reverify=against, **hold)
    panel.seat("bob", INJECTION, INVENTED, DISPUTED)
    panel.seat(
        "dee", on_roster=False, critic=analysis(gap), **{"report-writer": "It retries."}, **hold
    )
    return ["--critic", "dee", "--report-writer", "dee", "--reproduce"]


async def resumed_from_each_cut(panel, done, spare, *, first=2, prepare=lambda kept: None):
    """Yield the report after resuming from each event. No job that had ended is paid for again."""
    project = panel.project
    lines, tasks = project.journal.read_bytes().splitlines(True), project.root / ".okstra/tasks"
    hooks = project.script.hooks() if project.script else TaskHooks()
    shutil.copytree(tasks, spare)
    for cut in range(first, len(lines)):
        kept = list(map(json.loads, lines[:cut]))
        paid = {event["workerId"] for event in kept if event["event"] == "attempt.ended"}
        shutil.rmtree(tasks)
        shutil.copytree(spare, tasks)
        project.journal.write_bytes(b"".join(lines[:cut]))
        (project.home / "calls").write_text("")
        for row in done.rows.values():
            if row["workerId"] not in paid:
                Path(row["resultPath"]).unlink()
        prepare(kept)

        with resume_run(find_run(project.root, None), hooks, retry_failed=False) as run:
            assert (await run.complete()).status == "completed", cut

        assert not paid & set(panel.calls), cut
        yield report_of(done)


@pytest.mark.timeout(600)
async def test_a_journal_cut_after_any_event_resumes_to_the_same_findings(project, panel, tmp_path):
    done = panel.run(*seat_everyone(panel))
    expected = report_of(done)["findings"]
    checkout = Path(done.json["runDir"]) / "checkouts/error-analysis-001/reproduce-F-002"
    assert len(report_of(done)["crossVerification"]["roundHistory"]) == 2

    def prepare(kept):
        if any(event["event"] == "batch.submitted" for event in kept):  # Made before its batch is.
            checkout.mkdir(parents=True)
            prepare_sandbox(checkout)

    async for report in resumed_from_each_cut(panel, done, tmp_path / "whole", prepare=prepare):
        assert report["findings"] == expected
    assert project.okstra("validate-run").code == 0


@pytest.mark.timeout(600)
async def test_a_journal_cut_after_any_event_resumes_to_the_same_plan(project, panel, tmp_path):
    for name in ("ann", "bob"):
        panel.seat(name, **STORY)
    asking = panel.run("--type", "implementation-planning")
    blocked = report_of(asking)["implementationPlanning"]
    async for report in resumed_from_each_cut(panel, asking, tmp_path / "asking"):
        assert report["implementationPlanning"] == blocked

    project.okstra("answer", asking.json["runId"], "C-001", "No refunds.")
    first, done = len(project.events()), project.okstra("resume", "--json")
    passed = report_of(done)["implementationPlanning"]
    async for report in resumed_from_each_cut(panel, done, tmp_path / "done", first=first):
        assert report["implementationPlanning"] == passed != blocked
    assert project.okstra("validate-run").code == 0


@pytest.mark.parametrize("duty", ["analysis", "reverify", "critic", "report-writer"])
@pytest.mark.real_processes
def test_sigkill_during_each_duty(project, panel, duty):
    expected = report_of(panel.run(*seat_everyone(panel)))["findings"]
    (project.home / "calls").unlink()
    run = panel.run(*seat_everyone(panel, hold=duty), "--detach").json
    held = {"analysis": "ann-worker", "reverify": "ann-worker-reverify-r1"}.get(
        duty, f"{duty}-worker"
    )
    wait_until(lambda: held in panel.calls)

    psutil.Process(run["supervisorPid"]).kill()
    assert project.okstra("wait", "--json").json["status"] == "interrupted"
    paid = [event["workerId"] for event in project.events("attempt.ended")]
    panel.release()
    resumed = project.okstra("resume", "--json")

    assert json.dumps(report_of(resumed)["findings"]).replace("-002.", "-001.") == json.dumps(
        expected
    )
    assert all(panel.calls.count(worker) <= 1 for worker in paid)
    assert project.okstra("validate-run").code == 0


@pytest.mark.real_processes
def test_resume_refuses_a_step_whose_input_has_changed(project, panel):
    run = panel.run(*seat_everyone(panel, hold="reverify"), "--detach")
    wait_until(lambda: "ann-worker-reverify-r1" in panel.calls)
    psutil.Process(run.json["supervisorPid"]).kill()
    assert project.okstra("wait", "--json").json["status"] == "interrupted"
    project.write(run.rows["bob-worker"]["resultPath"], json.dumps(analysis()))

    refused = project.okstra("resume")

    assert refused.code == 1
    assert 'step "answer of bob-worker"' in refused.stderr


TAMPERINGS = [
    ("reports/*.data.json", '"worker-unique"', '"full-consensus"', "report"),
    ("reports/*.data.json", '"independentSupport": 1', '"independentSupport": 3', "report"),
    ("reports/*.data.json", '"verified": false', '"verified": true', "report"),
    ("reports/*.data.json", '"findings"', '"findins"', "report"),
    ("reports/*.md", "SQL injection", "A typo", "renderings"),
    ("state/convergence-groups-*.json", '"itemId": "F-1"', '"itemId": "F-10"', "provenance"),
    ("state/convergence-error-*.json", '"verdict": "disagree"', '"verdict": "agree"', "classes"),
    ("worker-results/ann-worker-reverify-r1-error-*.md", "DISAGREE", "AGREE", "report"),
    ("worker-results/bob-worker-audit-*.md", None, None, "files"),
    ("prompts/bob-worker-prompt-*.md", "charged twice", "fine", "prompts"),
    ("prompts/ann-worker-reverify-r1-prompt-*.md", "Check each", "Agree with each", "prompts"),
    ("prompts/*/analysis-packet.md", None, None, "prompts"),
    ("logs/events-*.jsonl", "phase-6-synthesis", "phase-6-other", "checkpoints"),
    ("logs/events-*.jsonl", '{"seq":5,', '{"seq":50,', "journal"),
]


def test_validate_run_catches_each_tampering(project, panel):
    panel.seat_three()
    run_dir = Path(panel.run().json["runDir"])

    for pattern, old, new, check in TAMPERINGS:
        [path] = run_dir.glob(pattern)
        original = path.read_text()
        path.write_text(original.replace(old, new) if old else "")
        verdict = project.okstra("validate-run", "--json")
        path.write_text(original)

        assert (verdict.code, verdict.json["status"]) == (1, "contract-violated"), old
        assert check in [failure["check"] for failure in verdict.json["failures"]], old
    assert project.okstra("validate-run").code == 0
