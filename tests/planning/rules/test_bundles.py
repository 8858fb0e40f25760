import pytest

from okstra.contracts.plan_gate import PlanVote
from okstra.planning.rules import repair
from okstra.planning.rules.bundles import BUNDLE_CHARACTERS, item_ids_by_row, items_of
from okstra.planning.rules.example import example_plan, small_example_plan
from okstra.planning.rules.faults import plan_faults
from okstra.planning.rules.gate import classify
from okstra.planning.rules.items import extract, item_digest
from okstra.planning.rules.places import texts_within
from tests.planning.rules.edited import plan_with


def ids(plan):
    return [item.id for item in items_of(plan, 2)]


def voted(plan, **verdicts):
    """Two workers agree with every item, but those at the positions such as `at_2`."""
    return [
        repair.with_votes(
            item, [PlanVote(worker=w, verdict=verdicts.get(f"at_{n}", "AGREE")) for w in "xy"]
        )
        for n, item in enumerate(repair.carry_votes([], items_of(plan, 2), 2))
    ]


def test_a_small_plan_is_valid_and_has_few_items():
    assert plan_faults(small_example_plan(), [], "Round once.") == []
    assert ids(small_example_plan()) == [
        *("P-Opt-1", "P-Stage-1", "P-Step-1.1", "P-Step-1.2", "P-Req-1")
    ]


@pytest.mark.parametrize("key", ["tradeoffMatrix", "validationChecklist", "rollback"])
def test_a_larger_plan_may_not_leave_out_what_a_small_one_may(key):
    [fault] = plan_faults(plan_with({key: []}), [], None)

    assert f"implementationPlanning.{key}: missing" in str(fault)


def test_no_text_of_the_plan_can_change_without_some_item_changing():
    def digests(plan):
        return list(map(item_digest, items_of(plan, 2)))

    other = {"status": "gap", "kind": "security"}
    for place, text in texts_within(example_plan().model_dump()):
        changed = other.get(place.rpartition(".")[2], text[:-1] + "9")
        changed = "needs-replan" if text == "ready" else changed
        assert digests(plan_with({place: changed})) != digests(example_plan()), place


def test_every_row_is_in_an_item_and_long_rows_get_more_items():
    rows = [{"check": f"{n} " + "x" * (BUNDLE_CHARACTERS // 3), "expected": "y"} for n in range(5)]
    plan = plan_with({"validationChecklist": rows})

    holders = item_ids_by_row(plan, 2)

    assert set(holders) == {row.id for row in extract(plan)}
    assert set(holders.values()) <= set(ids(plan))
    assert [name for name in ids(plan) if "Val" in name] == ["P-Val-1", "P-Val-3", "P-Val-5"]


def test_a_requirement_that_is_not_covered_keeps_its_own_id():
    plan = plan_with({"requirementCoverage[0].status": "gap"})

    holders = [item_ids_by_row(plan, 2)[f"P-Req-{number}"] for number in (1, 2, 3)]

    assert holders == ["P-Req-1", "P-Req-2", "P-Req-2"]


def test_a_rejected_step_does_not_take_the_votes_of_its_twin():
    plan = small_example_plan()
    plan.stages[0].steps[1] = plan.stages[0].steps[0]

    carried = repair.carry_votes(voted(plan, at_2="DISAGREE(g)"), items_of(plan, 2), 2)

    assert list(map(classify, carried[2:4])) == ["majority-disagree", "full-consensus"]


def test_a_requirement_is_verified_again_once_a_step_is_gone():
    plan = small_example_plan()
    before = voted(plan, at_2="DISAGREE(g)")
    assert repair.without_stale_votes(before, before) == before
    del plan.stages[0].steps[0]

    after = repair.without_stale_votes(before, repair.carry_votes(before, items_of(plan, 2), 2))

    assert [item.id for item in after if classify(item) == "needs-reverify"] == ["P-Req-1"]
