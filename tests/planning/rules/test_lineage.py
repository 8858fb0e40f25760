import pytest

from okstra.contracts.plan_gate import VotedItem
from okstra.planning.rules.lineage import successor_ids


def steps(text):
    """A + marks a change that leaves the subject alone."""
    return [
        VotedItem(id=f"P-Step-1.{n}", subject=name.rstrip("+"), digest=name, verdicts=[])
        for n, name in enumerate(text.split(","), 1)
    ]


@pytest.mark.parametrize(
    ("before", "after", "places"),
    [
        pytest.param("a,b", "b,a", [2, 1], id="moved"),
        pytest.param("a,b", "b+", [None, 1], id="same-subject"),
        pytest.param("a,b,c", "z,a,x,c", [2, 3, 4], id="reworded-and-shifted"),
        pytest.param("a,b,c", "b,c,z", [None, 1, 2], id="removed-here-and-added-there"),
        pytest.param("log it,add a key", "add one key", [None, 1], id="the-likest-stays"),
    ],
)
def test_which_item_became_which(before, after, places):
    found = successor_ids(steps(before), steps(after))

    assert [found.get(old.id) for old in steps(before)] == [n and f"P-Step-1.{n}" for n in places]
