import pytest

from okstra.planning.rules.example import example_plan, example_report
from okstra.planning.rules.items import extract, item_digest, queue_faults
from okstra.planning.rules.places import texts_within
from tests.planning.rules.edited import plan_with, stage

TEXTS = texts_within(example_plan().model_dump())


def digests(plan):
    return {item.id: item_digest(item) for item in extract(plan)}


def test_no_text_of_the_plan_can_change_without_some_item_changing():
    before = digests(example_plan())
    other = {"status": "gap", "kind": "security"}
    for place, text in TEXTS:
        changed = other.get(place.rpartition(".")[2], text[:-1] + "9")
        changed = "needs-replan" if text == "ready" else changed
        assert digests(plan_with({place: changed})) != before, place


def test_an_item_that_only_moves_keeps_its_digest():
    first, second = example_plan().model_dump()["stages"]
    stages = [stage(1), first | {"stage": 2}, second | {"stage": 3, "steps": second["steps"][::-1]}]
    before = digests(example_plan())
    after = digests(plan_with({"stages": stages, "designSurfaceCoverage[0].stage": 2}))

    assert after["P-Step-2.1"] == before["P-Step-1.1"]
    assert after["P-Step-3.1"] == before["P-Step-2.2"]
    assert after["P-Prep-S2-stored-data"] == before["P-Prep-S1-stored-data"]


def test_neither_votes_nor_defaults_are_in_a_payload():
    assert extract(example_report().implementation_planning) == extract(example_plan())
    rollback = next(item for item in extract(example_plan()) if item.id == "P-Rb-1")
    assert set(rollback.payload) == {"trigger", "action"}


def test_a_draft_goes_with_the_row_that_cites_it_and_else_with_the_recommended_option():
    def holders(plan):
        return [item.id for item in extract(plan) if "decisionDrafts" in item.payload]

    assert holders(example_plan()) == ["P-Opt-1"]
    assert holders(plan_with({"requirementCoverage[1].decisionRefs": ["D-0001"]})) == ["P-Req-2"]


def test_each_surface_has_an_item_whether_detected_or_declared():
    row = {"stage": 2, "kind": "security", "preparationIds": ["PREP-001"]}
    detected, declared = extract(plan_with({"designSurfaceCoverage": [row]}))[-2:]

    assert (detected.id, declared.id) == ("P-Prep-S1-stored-data", "P-Prep-S2-security")
    assert detected.payload["trigger"] == "db/migrations/0007_request_key.sql"
    assert declared.payload["designPreparation"][0]["id"] == "PREP-001"


@pytest.mark.parametrize(
    ("action", "subject"),
    [
        ("Two\n  lines", "Two lines"),
        ("a b c d e f g h i j k l m", "a b c d e f g h i j k l…"),
        ("P-Step-1.1", "Plan item P-Step-1.1"),
        ("\x1b[31m", "Plan item"),
        ("x" * 500, "x" * 159 + "…"),
    ],
)
def test_a_subject_is_one_short_line(action, subject):
    assert extract(plan_with({"stages[0].steps[0].action": action}))[2].subject == subject


def changed(item, **keys):
    return item.model_copy(update=keys)


@pytest.mark.parametrize(
    ("edit", "faults"),
    [
        (lambda q: q, []),
        (lambda q: q[1:], ["P-Opt-1 is missing"]),
        (lambda q: [*q, changed(q[0], id="P-X")], ['"P-X" is extra']),
        (lambda q: [*q, q[0]], ["P-Opt-1 is a duplicate"]),
        (lambda q: [q[1], q[0], *q[2:]], ["P-Opt-2 is reordered"]),
        (lambda q: [changed(q[0], subject="Other"), *q[1:]], ["P-Opt-1 is changed"]),
        (
            lambda q: [changed(q[1], payload={}), *q[2:]],
            ["P-Opt-1 is missing", "P-Opt-2 is changed"],
        ),
    ],
)
def test_a_queue_must_be_the_extraction(edit, faults):
    found = queue_faults(extract(example_plan()), edit(extract(example_plan())))
    assert [fault.partition(":")[0] for fault in found] == faults
