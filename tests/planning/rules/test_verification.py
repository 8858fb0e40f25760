from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.plan_gate import GateResult, PlanHistory, PlanVerdict
from okstra.contracts.report import Report
from okstra.planning.rules.example import example_plan, example_report
from okstra.planning.rules.items import extract, item_digest
from okstra.planning.rules.verification import verify
from tests.planning.rules.edited import assert_each_starts, edited, question

ITEMS = example_report().implementation_planning.plan_body_verification.model_dump()["planItems"]
REFUSED = {
    "planItems[0].verdicts[0].verdict": "DISAGREE(a)",
    "planItems[0].verdicts[0].fixability": "planner-fixable",
}
HONEST = REFUSED | {"gateResult": "blocked-by-disagreement", "gateBlockedBy": ["majority-disagree"]}


def report_with(claims, plan=None, questions=()):
    data = example_report().model_dump() | {"clarificationItems": list(questions)}
    edited(edited(data["implementationPlanning"], plan or {})["planBodyVerification"], claims)
    return Report.model_validate(data)


@pytest.mark.parametrize(
    ("claims", "failures"),
    [
        (HONEST, []),
        ({"gateResult": "passed-with-dissent"}, []),
        (REFUSED, ["gateResult: passed is healthier", "gateBlockedBy"]),
        (HONEST | {"gateBlockedBy": ["coverage-gap"]}, ["gateBlockedBy: found [coverage-gap]"]),
        ({"planItems": ITEMS[1:]}, ["planItems: P-Opt-1 is missing"]),
        ({"planItems[0].quorum": 1}, ["P-Opt-1: its quorum is 1"]),
        ({"planItems[0].subject": "Another"}, ["P-Opt-1: its subject has moved"]),
        ({"planItems[0].verdicts[0].worker": "codex"}, ['P-Opt-1: "codex" has 2 votes']),
        ({"planItems[0].verdicts[0].worker": "eve"}, ['P-Opt-1: "eve" voted, and is not on']),
    ],
)
def test_claims(claims, failures):
    assert_each_starts(verify(report_with(claims), None).failures, failures)


def test_a_digest_shows_a_change_that_the_subject_hides():
    claims = {"planItems[0].digest": item_digest(extract(example_plan())[0])}
    assert verify(report_with(claims), None).failures == []
    changed = report_with(claims, {"optionCandidates[0].files": []})
    assert_each_starts(verify(changed, None).failures, ["P-Opt-1: its digest has moved"])


def test_a_fault_of_the_plan_is_a_failure():
    found = verify(report_with({}, {"stages[1].checks": ["TBD"]}), None).failures
    assert_each_starts(found, ["implementationPlanning.stages[1].checks[0]"])


@pytest.mark.parametrize(
    ("claims", "rounds", "failures"),
    [
        ({}, [{"round": 1}], []),
        ({"roundCount": 2}, [{"round": 1, "planItems": ITEMS[1:]}, {"round": 2}], []),
        ({}, [], ["roundHistory: round 1 is missing"]),
        ({"roundCount": 0}, [], ["roundHistory: round 1 is missing"]),
        ({"roundCount": 2**50}, [{"round": 1}], ["roundHistory: round 2 is missing"]),
        ({}, [{"round": 1}, {"round": 2}], ["roundCount: found 1"]),
        ({}, [{"round": 1, "planItems": ITEMS}], []),
        (HONEST, [{"round": 1, "planItems": ITEMS}], ["P-Opt-1: its votes differ"]),
        (
            {},
            [{"round": 1, "planItems": [ITEMS[0] | {"digest": "0"}, *ITEMS[1:]]}],
            ["P-Opt-1: it is not the item"],
        ),
    ],
)
def test_history(claims, rounds, failures):
    history = PlanHistory.model_validate({"roundHistory": rounds})
    assert_each_starts(verify(report_with(claims), history).failures, failures)


@pytest.mark.parametrize(
    ("claims", "failures"),
    [
        ({}, ["P-Opt-1: it is planner-fixable, and was promoted to C-001"]),
        ({"selfFixRoundsApplied": 1}, []),
        ({"planItems[0].verdicts[0].fixability": "needs-user-input"}, []),
    ],
)
def test_a_fixable_item_goes_to_the_planner_before_the_user(claims, failures):
    report = report_with(HONEST | claims, questions=[question(plan_item_ids=["P-Opt-1"])])
    assert_each_starts(verify(report, None).failures, failures)


places = st.builds(
    "planItems[{}].verdicts[{}].verdict".format, st.integers(0, len(ITEMS) - 1), st.integers(0, 2)
)


@given(st.dictionaries(places, st.sampled_from(get_args(PlanVerdict)), max_size=12))
def test_a_gate_healthier_than_its_votes_is_always_caught(votes):
    gate = verify(report_with(votes), None).gate
    best_first = get_args(GateResult)
    for declared in best_first:
        claims = votes | {"gateResult": declared, "gateBlockedBy": gate.blocked_by}
        is_healthier = best_first.index(declared) < best_first.index(gate.result)
        assert bool(verify(report_with(claims), None).failures) == is_healthier
