import pytest

from okstra.planning.rules.references import ReferenceReader
from tests.planning.rules.edited import assert_each_starts, faults_of, plan_with, question, stage

ROW = "requirementCoverage[2]"
TASK = """\
---
title: Notes
---
# The **Goal**: ##
Underlined
----------
Plain text

---
````md
```
# Fenced
````
    # Indented
## Été\r
"""


def faults_of_row(keys, questions=(), task=TASK):
    changes = {f"{ROW}.{key}": value for key, value in keys.items()}
    return [fault.removeprefix(f"{ROW}.") for fault in faults_of(changes, questions, task)]


@pytest.mark.parametrize(
    "source",
    ["brief:Task", "brief:the goal", "brief: ## UNDERLINED", "brief:été", "derived:R-002"],
)
def test_sound_sources(source):
    assert faults_of_row({"source": source}) == []


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("brief:Fenced", 'the task has no heading "Fenced"; use one of "Task", '),
        ("brief:Plain text", "the task has no heading"),
        ("brief:Indented", "the task has no heading"),
        ("brief:title: Notes", "the task has no heading"),
        ("derived:R-009", 'no requirement is "R-009"'),
        ("derived:R-003", "the sources form a cycle, R-003 -> R-003"),
        ("contract: ", 'found "contract: ", expected'),
        ("contract:<rule>", '"<rule>" is a placeholder'),
        ("my own idea", 'found "my own idea", expected'),
    ],
)
def test_unsound_sources(source, fault):
    assert_each_starts(faults_of_row({"source": source}), [f"source: {fault}"])


def test_a_cycle_of_sources_is_named_once():
    changes = {"requirementCoverage[0].source": "derived:R-002", f"{ROW}.source": "derived:R-001"}
    (fault,) = faults_of(changes)
    assert "R-001 -> R-002 -> R-001" in fault


def test_without_the_task_any_heading_holds():
    assert faults_of_row({"source": "brief:Anything"}, task=None) == []


@pytest.mark.parametrize(
    ("text", "stages"),
    [
        ("Stage 2", {2}),
        ("Stages 1, 2, and 3", {1, 2, 3}),
        ("stages 1-3", {1, 2, 3}),
        ("Stages 1\u20133", {1, 2, 3}),
        ("Stages 1 to 3", {1, 2, 3}),
        ("Stage 1 through Stage 3", {1, 2, 3}),
        ("Stages 1 & 3", {1, 3}),
        ("Stage 1, step 2; Stage 3", {1, 3}),
        ("Stages 2-" + "9" * 5000, {2, 3}),
        ("Stage 1-3", {1, 2, 3}),
        ("Stage 1 - 3", {1, 2, 3}),
        ("Stage 1 and 2 cover it", {1, 2}),
        ("Stage 1, 2, 3 cover it", {1, 2, 3}),
        ("Stages 1 - 3 cover it", {1, 2, 3}),
        ("Stage 1, 2에서 처리", {1, 2}),
        ("Stage 2 - 3 new tests", {2}),
        ("step 1 of Stage 2", {2}),
        ("1, 2 and 3", set()),
        ("Step 2.1, backstage 3", set()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_spellings_of_stages(text, stages):
    assert ReferenceReader(plan_with({"stages[2]": stage(3)})).read(text).stages == stages


@pytest.mark.parametrize(
    "text",
    [
        "time window",
        "Option 2",
        "P-Step-2.2",
        "Steps 1.1 and 2.2",
        "Stage 2 (step 2)",
        "Stage 2.2",
        "Stage 2, steps 1-2",
        "Stage 1, step 2 of Stage 2",
        "Stage 2 - 3 new tests",
        "Stage 2, 30 s timeout",
        "Stages 1-2, 100% of calls",
        "Stage 2, step 1, 2.5 s timeout",
        "Stage 2, step 1 - 30 new tests",
    ],
)
def test_covered_by_something_real(text):
    assert faults_of_row({"coveredBy": text}) == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("the recommended option", '"the recommended option" names no part'),
        ("", '"" names no part'),
        ("Stages 1 and 9", 'the plan has no "stage 9"'),
        ("Stages 1-999999999999", 'the plan has no "stage 1-999999999999"'),
        ("Stages 2-1", 'the plan has no "stage 2-1"'),
        ("Stage 1, step 2", 'the plan has no "step 1.2"'),
        ("step 9 of Stage 2", 'the plan has no "step 2.9"'),
        ("steps 1 and 9 in Stage 2", 'the plan has no "step 2.9"'),
        ("Stage 2, steps 7-9", 'the plan has no "step 2.7-9"'),
        ("Stage 2, steps 1 to 9", 'the plan has no "step 2.1 to 9"'),
        ("Stage 2.9", 'the plan has no "step 2.9"'),
        ("Stage 1, 9", 'the plan has no "stage 9"'),
        ("Step 3.1", 'the plan has no "step 3.1"'),
        ("Option 3", 'the plan has no "Option 3"'),
    ],
)
def test_covered_by_nothing_real(text, fault):
    assert_each_starts(faults_of_row({"coveredBy": text}), [f"coveredBy: {fault}"])


def test_every_stage_is_cited():
    found = faults_of({"stages[2]": stage(3)})
    assert_each_starts(found, ["stages[2]: no requirement cites stage 3"])


def deviation(refs, disposition, **keys):
    status = "documented-deviation"
    return {"status": status, "decisionRefs": refs, "approvalDisposition": disposition, **keys}


@pytest.mark.parametrize(
    ("keys", "places"),
    [
        ({"status": "gap", "coveredBy": ""}, []),
        ({"status": "blocked C-001"}, []),
        ({"status": "blocked C-009"}, ["status"]),
        ({"approvalDisposition": "blocked C-001"}, ["approvalDisposition"]),
        (deviation(["D-0001", "C-002"], "accepted"), []),
        (deviation(["D-0001"], "blocked C-001"), []),
        (deviation(["D-0001"], "accepted"), ["approvalDisposition"]),
        (deviation(["C-001"], "accepted"), ["approvalDisposition"]),
        (deviation(["C-003"], "accepted"), ["approvalDisposition"]),
        (deviation(["C-002"], "blocked C-002"), ["approvalDisposition"]),
        (deviation(["C-004"], "blocked C-004"), ["approvalDisposition"]),
        (deviation(["D-0001"], "blocked C-009"), ["approvalDisposition"]),
        (deviation(["C-002", "C-002", "D-9"], "accepted"), ["decisionRefs[1]", "decisionRefs[2]"]),
        (deviation([], None, coveredBy=" "), ["coveredBy", "decisionRefs", "approvalDisposition"]),
    ],
)
def test_rows_that_are_not_covered(keys, places):
    questions = [
        question(1),
        question(2, status="answered", user_input="Go ahead."),
        question(3, status="resolved"),
        question(4, blocks="none"),
    ]
    assert [fault.partition(":")[0] for fault in faults_of_row(keys, questions)] == places
