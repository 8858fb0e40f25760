"""The example plan and report, changed in the places that a test names."""

import re

from okstra.contracts.clarification import Clarification
from okstra.contracts.planning import Plan
from okstra.planning.rules.example import example_plan
from okstra.planning.rules.faults import plan_faults


def edited(data, changes):
    """Each key is a place such as "stages[0].title". An index just past the end appends."""
    for place, value in changes.items():
        *way, last = (int(part) if part.isdigit() else part for part in re.findall(r"\w+", place))
        node = data
        for part in way:
            node = node[part]
        node[slice(last, last + 1) if isinstance(last, int) else last] = (
            [value] if isinstance(last, int) else value
        )
    return data


def plan_with(changes):
    return Plan.model_validate(edited(example_plan().model_dump(), changes))


def stage(number, **keys):
    steps = [{"action": "Rename the helper."}]
    plain = {"title": "Tidy", "writePaths": ["shop/"], "steps": steps, "checks": ["make"]}
    return {"stage": number, **plain, **keys}


def question(number=1, **keys):
    return Clarification(id=f"C-{number:03d}", question="Which one?", **keys)


def faults_of(changes, questions=(), task="Fix it."):
    faults = plan_faults(plan_with(changes), questions, task)
    return [str(fault).removeprefix("implementationPlanning.") for fault in faults]


def assert_each_starts(found, beginnings):
    assert len(found) == len(beginnings), found
    assert [text[: len(start)] for text, start in zip(found, beginnings, strict=True)] == beginnings
