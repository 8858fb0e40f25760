import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.plan_gate import PlanVote, VotedItem
from okstra.contracts.planning import Requirement
from okstra.planning.rules.gate import classify, decide_gate, dissenters, is_planner_fixable
from tests.planning.rules.edited import question

VERDICTS = {"+": "AGREE", "s": "SUPPLEMENT", "!": "verification-error"}
VERDICTS |= {kind: f"DISAGREE({kind})" for kind in "abcdefg"}
STEP, ROLLBACK, REQUIREMENT, VARIATION = "P-Step-1.1", "P-Rb-1", "P-Req-1", "P-Var-1"

ids = st.sampled_from([STEP, ROLLBACK, REQUIREMENT, VARIATION])
ballots = st.text(list(VERDICTS), max_size=6)


def voted(item_id, letters, workers="uvwxyzUVWXYZ", **keys):
    votes = [
        PlanVote(worker=w, verdict=VERDICTS[v]) for v, w in zip(letters, workers, strict=False)
    ]
    return VotedItem(id=item_id, subject="An item", verdicts=votes, **keys)


def row(status, **keys):
    return Requirement(id="R-001", source="brief:Task", requirement="It", status=status, **keys)


@pytest.mark.parametrize(
    ("item_id", "letters", "standing"),
    [
        (STEP, "", "needs-reverify"),
        (STEP, "!!!", "needs-reverify"),
        (STEP, "a!!", "needs-reverify"),
        (REQUIREMENT, "f", "needs-reverify"),
        (STEP, "a++", "majority-disagree"),
        (STEP, "ad", "majority-disagree"),
        (REQUIREMENT, "f++", "majority-disagree"),
        (STEP, "bc+", "majority-disagree"),
        (STEP, "be!", "majority-disagree"),
        (STEP, "bb+dd", "majority-disagree"),
        (VARIATION, "aa+", "majority-disagree"),
        (STEP, "+s!", "full-consensus"),
        (STEP, "+", "full-consensus"),
        (STEP, "b!!", "dissent-isolated"),
        (STEP, "b+", "dissent-isolated"),
        (STEP, "f++", "dissent-isolated"),
        (STEP, "d++", "dissent-isolated"),
        (VARIATION, "a++", "dissent-isolated"),
        (ROLLBACK, "a", "dissent-isolated"),
        (ROLLBACK, "abc", "partial-consensus"),
        (STEP, "bd", "partial-consensus"),
        (STEP, "bb++", "partial-consensus"),
    ],
)
def test_classes(item_id, letters, standing):
    assert classify(voted(item_id, letters)) == standing
    later = "contested" if standing == "partial-consensus" else standing
    assert classify(voted(item_id, letters, rounds=2)) == later


@pytest.mark.parametrize(
    ("item_id", "letters", "quorum", "standing"),
    [
        pytest.param(STEP, "+!!", 2, "needs-reverify", id="a-lone-survivor-agrees"),
        pytest.param(STEP, "b!!", 2, "needs-reverify", id="a-lone-survivor-objects"),
        pytest.param(STEP, "dd", 2, "needs-reverify", id="only-advice"),
        pytest.param(STEP, "d+", 2, "dissent-isolated", id="advice-beside-agreement"),
        pytest.param(STEP, "db", 2, "needs-reverify", id="advice-beside-an-objection"),
        pytest.param(STEP, "+", 1, "full-consensus", id="the-only-agent-agrees"),
        pytest.param(STEP, "b", 1, "majority-disagree", id="the-only-agent-objects"),
        pytest.param(STEP, "g++", 2, "majority-disagree", id="wrong-logic"),
        pytest.param(STEP, "ad", 2, "majority-disagree", id="decisive-beside-advice"),
        pytest.param(STEP, "b+", 2, "dissent-isolated", id="a-tie"),
        pytest.param(STEP, "+s!", 2, "full-consensus", id="one-of-three-fails"),
        pytest.param(REQUIREMENT, "g++", 2, "dissent-isolated", id="logic-of-no-step"),
        pytest.param(ROLLBACK, "d+", 2, "dissent-isolated", id="advice-on-a-rollback"),
    ],
)
def test_an_item_needs_its_quorum(item_id, letters, quorum, standing):
    assert classify(voted(item_id, letters, quorum=quorum)) == standing


@pytest.mark.parametrize(
    ("letters", "workers", "standing"),
    [
        ("bb+", "xxy", "dissent-isolated"),
        ("aa", "xx", "needs-reverify"),
        ("bb+++", "xyzzz", "majority-disagree"),
        ("a++", "xxy", "majority-disagree"),
    ],
)
def test_a_worker_has_one_vote(letters, workers, standing):
    assert classify(voted(STEP, letters, workers)) == standing


@pytest.mark.parametrize(
    ("letters", "fixable", "expected"),
    [("bbb", 2, True), ("bb", 1, False), ("bdd", 1, True), ("ddb", 2, False), ("+", 1, False)],
)
def test_most_dissenters_decide_who_can_fix_it(letters, fixable, expected):
    item = voted(STEP, letters)
    for vote in item.verdicts[:fixable]:
        vote.fixability = "planner-fixable"
    assert is_planner_fixable(item) is expected


BLOCKED = "blocked-by-disagreement"
DEVIATION = "documented-deviation"


@pytest.mark.parametrize(
    ("letters", "coverage", "gate"),
    [
        ("+++", row("covered"), ("passed", [], [], [])),
        ("+++", row(DEVIATION, approval_disposition="accepted"), ("passed", [], [], [])),
        ("b++", row("covered"), ("passed-with-dissent", [], [], [])),
        ("a!!", row("covered"), ("passed-with-dissent", [], [], [STEP])),
        ("!!!", row("covered"), ("aborted-non-result", ["non-result"], [], [STEP])),
        ("a++", row("covered"), (BLOCKED, ["majority-disagree"], [STEP], [])),
        ("+++", row("gap"), (BLOCKED, ["coverage-gap"], [REQUIREMENT], [])),
        ("+++", row("blocked C-001"), (BLOCKED, ["coverage-gap"], [REQUIREMENT], [])),
        ("a++", row("blocked C-001"), (BLOCKED, ["majority-disagree"], [STEP], [])),
        (
            "a++",
            row(DEVIATION, approval_disposition="blocked C-002"),
            (BLOCKED, ["majority-disagree", "coverage-gap"], [STEP, REQUIREMENT], []),
        ),
    ],
)
def test_gates(letters, coverage, gate):
    questions = [question(1, plan_item_ids=[STEP]), question(2)]
    assert decide_gate([voted(STEP, letters)], [coverage], questions) == gate


@given(ids, ballots)
def test_an_advisory_vote_never_blocks(item_id, letters):
    plain, advised = voted(item_id, letters), voted(item_id, letters + "ddd")
    if classify(advised) == "majority-disagree":
        # It can only end the wait of a decisive vote that stood alone.
        assert classify(plain) in ("majority-disagree", "needs-reverify")
        assert dissenters(advised) == dissenters(plain) != []
    assert classify(voted(ROLLBACK, letters)) != "majority-disagree"


@given(ids, ballots)
def test_an_error_never_counts_as_a_vote(item_id, letters):
    without = voted(item_id, letters.replace("!", ""))
    with_errors = voted(item_id, letters + "!!")
    assert classify(with_errors) == classify(without)
    assert decide_gate([with_errors], [], []) == decide_gate([without], [], [])


votes = st.builds(
    PlanVote,
    worker=st.sampled_from("xyz"),
    verdict=st.sampled_from(list(VERDICTS.values())),
    fixability=st.sampled_from([None, "planner-fixable", "needs-user-input"]),
)


@given(ids, st.lists(votes, max_size=6), st.data())
def test_the_order_of_votes_changes_nothing(item_id, cast, data):
    one = VotedItem(id=item_id, subject="An item", verdicts=cast)
    other = one.model_copy(update={"verdicts": data.draw(st.permutations(cast))})
    assert (classify(one), is_planner_fixable(one)) == (classify(other), is_planner_fixable(other))
