import json

import pytest

from okstra.contracts.clarification import Clarification
from okstra.contracts.findings import Expectation
from okstra.contracts.planning import Draft
from okstra.planning.answers.draft import read_draft
from okstra.planning.rules.example import example_plan, example_report
from okstra.tasks.answer_checkers import accept
from okstra.util.errors import InvalidAnswer
from tests.planning.rules.edited import edited

TASK = "Stop the duplicate orders."
ASKED = Clarification(id="C-001", question="Which key?", status="answered", user_input="Theirs.")


def plan(**changes):
    dependencies = [{"item": "A database", "risk": "No index"}]
    return example_plan().model_dump() | {"dependencies": dependencies} | changes


def answer(questions=(), **changes):
    draft = {"implementationPlanning": plan(**changes), "clarificationItems": questions}
    return json.dumps(draft, indent=1)


EXAMPLE = json.dumps({"implementationPlanning": example_plan().model_dump()})
FORMS = {
    "bare": answer(),
    "fenced-amid-prose": f'I use {{}} and {{"a": 1}}.\r\n```json\n{answer()}\n```\nDone.',
    "the-plan-alone": json.dumps(plan()),
    "a-report": json.dumps(
        example_report().model_dump(mode="json") | {"implementationPlanning": plan()}
    ),
    "with-its-own-verdict": answer(approved=True, planBodyVerification={"gateResult": "passed"}),
    "twice": answer() + json.dumps(plan()),
    "after-the-example": EXAMPLE + answer(),
    "before-the-example": answer() + EXAMPLE,
    "after-the-schema": json.dumps(Draft.model_json_schema()) + answer(),
    "after-a-sketch": '{"implementationPlanning": {...}}\n' + answer(),
    "trailing-comma": answer()[:-2] + ",}",
    "unstorable": answer().replace("A database", r"A data\u0000\ud800base"),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_plan_is_read_in_any_form(text):
    assert read_draft(text, TASK, []) == Draft.model_validate_json(answer())


@pytest.mark.parametrize("text", [EXAMPLE, example_report().model_dump_json()], ids=["1", "2"])
def test_the_example_alone_is_a_plan(text):
    assert read_draft(text, TASK, []).implementation_planning == example_plan()


CLAIMS = {"status": "resolved", "userInput": "Yes.", "planItemIds": ["P-Opt-1"]}
QUESTIONS = [
    {"id": "C-002", "question": "How long?", **CLAIMS},
    {"id": "C-001", "question": "which  key?", "blocks": "none", **CLAIMS},
]


@pytest.mark.parametrize(
    "text",
    [
        answer(QUESTIONS),
        answer(QUESTIONS[:1]),
        answer(clarificationItems=QUESTIONS),
        json.dumps(plan(clarificationItems=QUESTIONS)),
    ],
    ids=["repeated", "left-out", "inside-the-plan", "in-a-bare-plan"],
)
def test_only_the_user_answers_a_question(text):
    questions = read_draft(text, TASK, [ASKED]).clarification_items

    assert questions == [ASKED, Clarification(id="C-002", question="How long?")]


TBD = [{"trigger": "TBD", "action": "Revert it."}]
CYCLE_AND_HEADING = {"stages[0].dependsOn": [2], "requirementCoverage[1].source": "brief:Nope"}
FAULTS = {
    "shape-and-rules": (
        json.dumps(edited(plan(), CYCLE_AND_HEADING | {"stages[1].checks": 7})),
        ["3 faults", "stages[1].checks: found 7", "a dependency cycle", 'no heading "Nope"'],
    ),
    "nothing-is-guessed-of-a-broken-part": (
        json.dumps(edited(plan(), {"requirementCoverage[0].coveredBy": 1, "stages[1].steps": 2})),
        ["2 faults"],
    ),
    "a-broken-question-is-not-missing": (
        json.dumps(
            edited(plan(), {"requirementCoverage[2].status": "blocked C-002"})
            | {"clarificationItems": [{"id": "C-002"}]}
        ),
        ["1 fault:", "clarificationItems[0].question: missing"],
    ),
    "prose": ("I would add a key.", ["found no JSON object"]),
    "cut-off": (answer()[:2000], ["the JSON object is"]),
    "a-broken-correction": (answer() + answer()[:2000], ["the JSON object is"]),
    "two-plans": (answer() + answer(dependencies=[]), ["different plans"]),
    "shape-and-placeholder": (
        answer(stages="two", validationChecklist=[{"check": "It runs."}], rollback=TBD),
        [
            "3 faults",
            'implementationPlanning.stages: found "two", expected a list',
            "validationChecklist[0].expected: missing",
            'rollback[0].trigger: "TBD" is a placeholder',
        ],
    ),
    "unknown-key-and-content": (
        answer(dependancies=[], designSurfaceCoverage=[]),
        ["2 faults", 'Did you mean "dependencies"', "stage 1 touches stored-data"],
    ),
    "misnamed-questions": (
        answer(QUESTIONS).replace("clarificationItems", "clarifications"),
        ['Did you mean "clarificationItems"'],
    ),
    "taken-id-and-placeholder": (
        answer([{"id": "C-001", "question": "How long?"}], rollback=TBD),
        ["clarificationItems[0].id: C-001", "C-002", "placeholder"],
    ),
    "many": (answer(rollback=[1] * 400), ["400 faults", "rollback[299]", "and 100 more"]),
    "a-flood": (answer(rollback=[1] * 60_000), ["more than 50,000 values"]),
    "deep": (answer(rollback=json.loads("[" * 200 + "]" * 200)), ["nested deeper"]),
}


@pytest.mark.parametrize(("text", "named"), FAULTS.values(), ids=FAULTS)
def test_every_fault_is_named(text, named):
    with pytest.raises(InvalidAnswer) as refusal:
        accept(Expectation(kind="plan", task=TASK, asked=[ASKED]), text)

    assert [part for part in named if part not in str(refusal.value)] == []


def test_a_lone_string_is_a_list_of_one():
    draft = read_draft(json.dumps(edited(plan(), {"stages[1].checks": "make"})), TASK, [])

    assert draft.implementation_planning.stages[1].checks == ["make"]


def test_a_plan_is_held_to_its_task():
    with pytest.raises(InvalidAnswer, match="SHOP-7"):
        accept(Expectation(kind="plan", task=f"{TASK} [TICKETID: SHOP-7]"), answer())
