import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.machine import Claimant, MachineClaim
from okstra.supervisor.machine.rules import Entry, obstacle_to


def entry(name, state="waiting", provider=None, folder=None, *, inside="", root="/p", **limits):
    limits = limits or {"limit": 1 if provider else None}
    claim = MachineClaim(id=name, ticket=0, state=state, provider=provider, folder=folder, **limits)
    by = Claimant(run_id=name, project_root=root, pid=1, workers_lock="", inside=inside.split())
    return Entry(claim, by)


def admitted(entries):
    for ticket, each in enumerate(entries):
        each.claim.ticket = ticket
    waiting = [each.claim for each in entries if each.claim.state == "waiting"]
    return "".join(claim.id for claim in waiting if obstacle_to(claim, entries) is None)


CASES = {
    "first come, first served": ([entry("a", provider="x"), entry("b", provider="x")], "a"),
    "providers are apart": ([entry("a", "held", "x"), entry("b", provider="y")], "b"),
    "as many as the limit": ([entry(name, provider="x", limit=2) for name in "abc"], "ab"),
    "a project's limit counts its own runs": (
        [
            entry("a", "held", "x", project_limit=1),
            entry("b", provider="x", project_limit=1),
            entry("c", provider="x", project_limit=1, root="/q"),
        ],
        "c",
    ),
    "nested folders, but no mere prefix": (
        [
            entry("a", "held", folder="/p/src"),
            entry("b", folder="/p/src2"),
            entry("c", folder="/p/src/deep"),
            entry("d", folder="/"),
        ],
        "b",
    ),
    "writers below do not starve one above": (
        [entry("a", "held", folder="/p/a"), entry("b", folder="/p"), entry("c", folder="/p/c")],
        "",
    ),
    "a wait for a folder wastes no place": (
        [
            entry("a", "held", folder="/p"),
            entry("b", "waiting", "x", "/p"),
            entry("c", provider="x"),
        ],
        "c",
    ),
    "a worker lends to one job inside it, ahead of others": (
        [
            entry("a", "held", "x", "/p"),
            entry("b", "waiting", "x", "/p"),
            entry("c", "waiting", "x", "/p", inside="a"),
            entry("d", provider="x", inside="a"),
        ],
        "c",
    ),
    "a nested job waits for a worker that will end": (
        [entry("a", "held", "x"), entry("b", "held", "y"), entry("c", provider="y", inside="a")],
        "",
    ),
    "two workers whose nested jobs need each other's place": (
        [
            entry("a", "held", "x"),
            entry("b", "held", "y"),
            entry("c", provider="y", inside="a"),
            entry("d", provider="x", inside="b"),
            entry("e", provider="x"),
        ],
        "cd",
    ),
}


@pytest.mark.parametrize(("entries", "expected"), CASES.values(), ids=CASES)
def test_who_may_go(entries, expected):
    assert admitted(entries) == expected


needs = st.tuples(st.sampled_from([None, "x", "y"]), st.sampled_from([None, "/p", "/p/a", "/q"]))


@given(st.lists(st.tuples(needs, st.integers(-1, 6)), min_size=1, max_size=8))
def test_any_tree_of_nested_runs_comes_to_its_end(jobs):
    """Each job asks once the one around it runs, and ends only after all those inside it."""
    left = {}
    for number, (need, around) in enumerate(jobs):
        outer = left.get(str(around))
        inside = " ".join([*outer.by.inside, outer.claim.id]) if outer else ""
        left[str(number)] = entry(str(number), "waiting", *need, inside=inside)
    while left:
        running = {name for name, each in left.items() if each.claim.state == "held"}
        posted = [each for each in left.values() if running.issuperset(each.by.inside)]
        if starting := admitted(posted):
            left[starting[-1]].claim.state = "held"
        else:
            ending = running.difference(*(each.by.inside for each in left.values()))
            assert ending, "a deadlock"
            del left[min(ending)]
