"""`plan-verify` on large plans, against the core imports."""

import statistics
from functools import partial
from typing import Any

from figures import report
from harness import CORE, CORE_IMPORTS, OKSTRA, Scratch, in_turns

from okstra.contracts.planning import Plan
from okstra.planning.rules.example import example_plan, example_report
from okstra.planning.rules.items import extract, item_digest

_STEPS_IN_A_STAGE = 30
_NAME = "implementation-planning-001"


def plan_of(size: int) -> dict[str, Any]:
    """The example, with further stages until it has `size` items."""
    plan = example_plan().model_dump(exclude_none=True)
    extra = range(size - len(extract(example_plan())))
    for start in extra[::_STEPS_IN_A_STAGE]:
        number = len(plan["stages"]) + 1
        steps = [
            {
                "action": f"Pass the request key from caller {n} on to place_order, unchanged.",
                "files": [f"shop/callers/caller_{n}.py"],
                "outcome": f"A retry through caller {n} leaves one order.",
            }
            for n in extra[start : start + _STEPS_IN_A_STAGE]
        ]
        plan["stages"].append(plan["stages"][1] | {"stage": number, "steps": steps})
    plan["requirementCoverage"][0]["coveredBy"] = f"Stages 1-{len(plan['stages'])}"
    return plan


def report_with(plan: dict[str, Any]) -> dict[str, Any]:
    """With three votes on each item."""
    data = example_report().model_dump(mode="json")
    verification = data["implementationPlanning"]["planBodyVerification"]
    votes = verification["planItems"][0]["verdicts"]
    verification["planItems"] = [
        {"id": item.id, "subject": item.subject, "digest": item_digest(item), "verdicts": votes}
        for item in extract(Plan.model_validate(plan))
    ]
    data["implementationPlanning"] |= plan
    return data


def files_of(size: int) -> dict[str, Any]:
    data = report_with(plan_of(size))
    items = data["implementationPlanning"]["planBodyVerification"]["planItems"]
    history = {"roundHistory": [{"round": 1, "planItems": items}]}
    return {
        f"reports/final-report-{_NAME}.data.json": data,
        f"state/plan-body-verification-{_NAME}.json": history,
    }


def milliseconds(files: dict[str, Any], place: Scratch) -> float:
    for name, content in files.items():
        (place.path / name).parent.mkdir()
        place.write_json(name, content)
    return 1000 * place.seconds([OKSTRA, "plan-verify", "--report", next(iter(files))])


def run(turns: int) -> None:
    sizes = {f"plan-verify, {size:,} items": size for size in (14, 500, 5000)}
    candidates = {CORE: lambda place: 1000 * place.seconds(CORE_IMPORTS)}
    candidates |= {name: partial(milliseconds, files_of(size)) for name, size in sizes.items()}
    samples = in_turns(candidates, turns)
    report("Verifying a plan", samples, "ms", versus=CORE)
    (least, start), *larger = ((sizes[name], statistics.median(samples[name])) for name in sizes)
    for size, median in larger:
        print(f"  each further item, up to {size:,}: {(median - start) / (size - least):.3f} ms")
