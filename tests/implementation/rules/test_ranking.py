import pytest

from okstra.contracts.receipt import Candidate, DiffSize, Evidence
from okstra.contracts.rows import Usage
from okstra.implementation.rules.ranking import ballot_order, ranked, why_it_lost, why_it_won


def candidate(number, *, exits=0, lines=5, unread=0, **keys):
    check = Evidence(command="t", commit="c", exit_code=exits, output_digest="", log_path="")
    size = DiffSize(files=1, added=lines, removed=0, unread_files=unread)
    named = {"executor": "ed", "branch": "b", "commit": "c", "tree": "t", "usage": Usage()}
    return Candidate(number=number, evidence=[check], size=size, **named, **keys)


@pytest.mark.parametrize(
    ("worse", "better", "lost", "won"),
    [
        ({"flaw": "weakens-tests"}, {"exits": 1}, "may weaken", "sound work"),
        ({"flaw": "changes-nothing"}, {"flaw": "weakens-tests"}, "nothing", "work to show"),
        ({"flaw": "write-violation"}, {"flaw": "blocked"}, "write audit", "no candidate did"),
        ({"exits": 1, "votes": 3, "lines": 1}, {}, "it failed `t`", "more checks"),
        ({"votes": 1, "lines": 1}, {"votes": 2}, "1 vote, against 2", "2 votes, against 1"),
        ({"untested": ["F-001"], "lines": 1}, {}, "no test for F-001", "has a test"),
        ({"lines": 6}, {}, "bigger", "smaller"),
        ({"lines": 0, "unread": 1}, {}, "bigger", "smaller"),
    ],
)
def test_what_decides_and_how_it_is_told(worse, better, lost, won):
    first, second = candidate(1, **worse), candidate(2, **better)

    assert ranked([first, second]) == [second, first]
    assert lost in why_it_lost(first, second)
    assert won in why_it_won(second, [first])


def test_the_order_on_a_ballot_says_nothing_of_the_order_of_the_executors():
    assert ballot_order(["x", "y"], 0, "run") == ballot_order(["y", "x"], 0, "run")
    assert ballot_order(["x", "y"], 0, "run") != ballot_order(["x", "y"], 1, "run")
    assert {ballot_order(["x", "y"], 0, str(run))[0] for run in range(20)} == {"x", "y"}
