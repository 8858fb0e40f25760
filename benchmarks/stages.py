"""Independent stages of equal length, against one."""

import subprocess
from functools import partial

from figures import report
from harness import OKSTRA, Scratch, in_turns
from plans import report_with

from okstra.planning.rules.example import example_plan

_WORK_SECONDS = 5
_EXECUTOR = f'sleep {_WORK_SECONDS}; echo x > "${{OKSTRA_WORKER_ID%%-*}}.txt"; echo Done.'
ONE = "1 stage"


def _plan(count: int) -> dict[str, object]:
    plan = example_plan().model_dump(exclude_none=True)
    plan["stages"] = [
        {
            "stage": number,
            "title": f"Part {number}",
            "writePaths": [f"s{number}.txt"],
            "steps": [{"action": f"Write part {number}."}],
            "checks": [f"grep -qx x s{number}.txt"],
        }
        for number in range(1, count + 1)
    ]
    plan["requirementCoverage"] = [
        plan["requirementCoverage"][0] | {"coveredBy": f"Stages 1-{count}"}
    ]
    plan["validationChecklist"] = [{"check": "List the parts", "expected": "Each is there"}]
    return plan | {"designSurfaceCoverage": []}


def _seconds(count: int, place: Scratch) -> float:
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    (place.path / ".gitignore").write_text("*\n!s*.txt\n")
    for words in (["init", "-q"], [*identity, "commit", "-qm", "Start", "--allow-empty"]):
        subprocess.run(["git", *words], cwd=place.path, env=place.env, check=True)
    place.write_json(".okstra/project.json", {"providers": {"slow": {"command": _EXECUTOR}}})
    plan = place.write_json("plan.data.json", report_with(_plan(count)))
    place.okstra_json("approve", plan)
    flags = ["--type", "implementation", "--approved-plan", plan, "--executor", "slow"]
    return place.seconds([OKSTRA, "run", *flags])


def run(turns: int) -> None:
    samples = in_turns({ONE: partial(_seconds, 1), "4 stages": partial(_seconds, 4)}, turns)
    report(f"Independent stages whose executors take {_WORK_SECONDS} s", samples, "s", versus=ONE)
