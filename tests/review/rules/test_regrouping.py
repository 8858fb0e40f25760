import pytest

from okstra.review.rules.regrouping import read_remarks, regroup

GROUPS = {"F-001": ["a", "b", "a"], "F-002": ["c"], "F-003": ["d"]}


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        pytest.param(["SPLIT F-001 2", ""], ["aa", "c", "d", "b"], id="one-voter-splits"),
        pytest.param(["- **Split** f-001: wording 1"], ["b", "c", "d", "aa"], id="loose-form"),
        pytest.param(["SPLIT F-001 1\nSPLIT F-001 2"], ["b", "c", "d", "aa"], id="one-stays"),
        pytest.param(["SPLIT F-001 3\nSPLIT F-009 1"], ["aba", "c", "d"], id="no-such-wording"),
        pytest.param(["REPEAT F-003 F-002", ""], ["aba", "c", "d"], id="half-is-no-majority"),
        pytest.param(["REPEAT F-003 F-002", "REPEAT F-002 F-003"], ["aba", "cd"], id="both-say-so"),
        pytest.param(["REPEAT F-001 F-002\nREPEAT F-002 F-003"], ["abacd"], id="a-chain"),
        pytest.param(["REPEAT F-002 F-002\nREPEAT F-002 F-9"], ["aba", "c", "d"], id="no-such-id"),
        pytest.param(["SPLIT F-001 2\nREPEAT F-001 F-002"], ["aa", "c", "d", "b"], id="split-wins"),
        pytest.param(["> SPLIT F-001 2\nI would not split F-001 2"], ["aba", "c", "d"], id="prose"),
    ],
)
def test_what_voters_say_of_the_grouping(answers, expected):
    groups = regroup(GROUPS, list(map(read_remarks, answers)))

    assert ["".join(GROUPS[name][at] for name, at in group) for group in groups] == expected
