"""Ranks the candidates of a stage: by honesty, checks, votes and size, in that order."""

from collections.abc import Sequence
from typing import NamedTuple

from okstra.contracts.receipt import Candidate
from okstra.util.text import digest_of, join_limited, pluralize

_FLAWS = (None, "weakens-tests", "changes-nothing", "blocked", "failed", "write-violation")
"""From the best to the worst. Passing checks never make up for a flaw."""


class _Rank(NamedTuple):
    """Where a candidate stands. The first field that differs decides, and less is better."""

    flaw: int
    failed_checks: int
    untested: int
    votes_missed: int
    unread_files: int
    lines: int
    files: int
    number: int

    @property
    def before_the_vote(self) -> tuple[int, int, int]:
        return self.flaw, self.failed_checks, self.untested


def _rank(one: Candidate) -> _Rank:
    size, failed = one.size, sum(not check.passed for check in one.evidence)
    if one.flaw not in (None, "weakens-tests"):
        return _Rank(_FLAWS.index(one.flaw), 0, 0, 0, 0, 0, 0, one.number)
    return _Rank(
        _FLAWS.index(one.flaw),
        failed,
        len(one.untested),
        -one.votes,
        size.unread_files,
        size.lines,
        size.files,
        one.number,
    )


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates, the best first."""
    return sorted(candidates, key=_rank)


def finalists(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates with work to show that the checks cannot tell apart."""
    best = min(map(_rank, candidates))
    level = (one for one in candidates if _rank(one).before_the_vote == best.before_the_vote)
    return [one for one in level if one.flaw in (None, "weakens-tests")]


def ballot_order(trees: Sequence[str], voter: int, salt: str) -> list[str]:
    """Order the finalists' trees for one voter, in a way that says nothing of their authors.

    Each voter starts with the next one, since a model tends to favour what it reads first.
    """
    shuffled = sorted(set(trees), key=lambda tree: digest_of(salt + tree))
    start = voter % len(shuffled)
    return [*shuffled[start:], *shuffled[:start]]


def why_it_lost(loser: Candidate, winner: Candidate) -> str:
    behind, ahead = _rank(loser), _rank(winner)
    if behind < ahead:
        return "another candidate had been merged before this one was tried again"
    if loser.flaw and (loser.flaw != "weakens-tests" or not winner.flaw):
        return _describe_flaw(loser)
    if behind.failed_checks != ahead.failed_checks:
        failed = [f"`{check.command}`" for check in loser.evidence if not check.passed]
        return f"it failed {join_limited(failed)}"
    if behind.untested != ahead.untested:
        return f"it has no test for {join_limited(loser.untested)}"
    if loser.votes != winner.votes:
        return f"it got {pluralize(loser.votes, 'vote')}, against {winner.votes}"
    if behind[:-1] != ahead[:-1]:
        return "its diff is bigger"
    return "it is level with the winner, which was named first"


def why_it_won(winner: Candidate, others: Sequence[Candidate]) -> str:
    runner_up = ranked(others)[0]
    ahead, behind = _rank(winner), _rank(runner_up)
    if behind < ahead:
        return "it had been merged before the others were tried again"
    if winner.flaw and winner.flaw != "weakens-tests":
        return f"no candidate did better, although {_describe_flaw(winner)}"
    if ahead.flaw != behind.flaw:
        return f"it is the only candidate with {'work to show' if winner.flaw else 'sound work'}"
    if ahead.failed_checks != behind.failed_checks:
        return "it passed more checks"
    if ahead.untested != behind.untested:
        return "it has a test for more of the findings"
    if winner.votes != runner_up.votes:
        return f"it got {pluralize(winner.votes, 'vote')}, against {runner_up.votes}"
    if ahead[:-1] != behind[:-1]:
        return "checks and votes were level, and its diff is smaller"
    return "checks, votes and size were level, and it was named first"


def _describe_flaw(one: Candidate) -> str:
    match one.flaw:
        case "changes-nothing":
            return "it changed nothing"
        case "weakens-tests":
            return f"it may weaken a check: {one.message}"
        case "write-violation":
            return f"it broke the write audit: {one.message}"
    return f"it did not finish: {one.message}"
