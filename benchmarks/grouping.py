"""How well and how fast findings are grouped: python benchmarks/grouping.py [SAME_DEFECT.jsonl]

The file has a pull request a line, as {"findings": [{"worker", "summary", "defect"}]}. Grouping is
scored on the pairs of findings that different workers made about one pull request.

Cross-validation leaves one pull request out at a time: every number of `TUNED` is chosen on the
others, and the one left out is scored with that choice.
"""

import gc
import json
import random
import re
import statistics
import string
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
from figures import report

from okstra.contracts.convergence import (
    Discovery,
    DispatchResult,
    GroupedFinding,
    Groups,
    RosterEntry,
    RoundResults,
    SourceItem,
    Vote,
)
from okstra.contracts.findings import Citation, Claim, ReportedFinding
from okstra.review.rules import grouping, similarity, summary_tokens
from okstra.review.rules.convergence import apply_round, finalize, plan_round, seed
from okstra.review.rules.grouping import group_claims

Labelled = list[tuple[Claim, int]]
"""One pull request's claims, each with the defect that it is about."""
Pairs = set[frozenset[str]]
Setting = tuple[float, ...]
"""A value for each entry of `TUNED`."""
Scores = dict[int | None, list["Counts"]]
"""By the size of the roster, for each pull request."""

WORKERS = ("a", "b", "c")
FEW, MANY = 200, 2_000
ROSTER_SIZES = (None, 3, 2)
ROSTERS_DRAWN = 10
TUNED = {
    (grouping, "ENOUGH_FOR_ONE"): (0.13, 0.15, 0.17),
    (grouping, "ENOUGH_FOR_MANY"): (0.055, 0.07, 0.085, 0.1),
    (similarity, "OTHER_NAMES_PENALTY"): (0.7, 1.0),
    (summary_tokens, "NAME_WEIGHT"): (0.4, 0.6, 0.8),
    (summary_tokens, "STEM_LETTERS"): (5, 6),
}
"""Every number that bears on findings with no places, and the values to try."""


# How well


def _read(path: Path) -> Iterator[Labelled]:
    for line in path.read_text(encoding="utf-8").splitlines():
        yield [
            (_claim(row["worker"], number, row["summary"], []), row["defect"])
            for number, row in enumerate(json.loads(line)["findings"])
        ]


def _claim(worker: str, number: int, summary: str, citations: list[Citation]) -> Claim:
    finding = ReportedFinding(id=f"F-{number}", summary=summary, citations=citations)
    return Claim(worker=worker, finding=finding)


def _pairs(claims: Sequence[Claim], joins: Callable[[Claim, Claim], bool]) -> Pairs:
    pairs = (pair for pair in combinations(claims, 2) if pair[0].worker != pair[1].worker)
    return {frozenset((a.finding.id, b.finding.id)) for a, b in pairs if joins(a, b)}


def _by_okstra(claims: Sequence[Claim]) -> Pairs:
    return {pair for group in group_claims(claims) for pair in _pairs(group, lambda a, b: True)}


def _by_jaccard(claims: Sequence[Claim]) -> Pairs:
    def overlap(*pair: Claim) -> bool:
        a, b = (set(re.findall(r"\w+", claim.finding.summary.lower())) for claim in pair)
        return len(a & b) >= 0.2 * len(a | b)

    return _pairs(claims, overlap)


def _true_pairs(request: Labelled) -> Pairs:
    defect = {claim.finding.id: label for claim, label in request}
    claims = [claim for claim, _ in request]
    return _pairs(claims, lambda a, b: defect[a.finding.id] == defect[b.finding.id])


class Counts(NamedTuple):
    """Of pairs of findings: those rightly joined, all that were joined, and all that should be."""

    right: int
    made: int
    wanted: int

    @property
    def f_score(self) -> float:
        """F0.5, which puts precision first, since a wrong merge costs more than a missed one."""
        return 1.25 * self.right / max(self.made + 0.25 * self.wanted, 1)

    def __str__(self) -> str:
        return f"{self.right / max(self.made, 1):.3f} / {self.right / max(self.wanted, 1):.3f}"


def _total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip((0, 0, 0), *counts, strict=True)))


def _count(request: Labelled, method: Callable[[Sequence[Claim]], Pairs]) -> Counts:
    found, true = method([claim for claim, _ in request]), _true_pairs(request)
    return Counts(len(found & true), len(found), len(true))


def _rosters(request: Labelled, size: int | None) -> list[Labelled]:
    """The pull request as it would be with `size` of its workers, drawn at random."""
    workers = sorted({claim.worker for claim, _ in request})
    if size is None:
        return [request]
    chance = random.Random(request[0][0].finding.summary)
    rosters = (chance.sample(workers, min(size, len(workers))) for _ in range(ROSTERS_DRAWN))
    return [[each for each in request if each[0].worker in roster] for roster in rosters]


def _scores(requests: Sequence[Labelled], method: Callable[[Sequence[Claim]], Pairs]) -> Scores:
    return {
        size: [_total(_count(each, method) for each in _rosters(one, size)) for one in requests]
        for size in ROSTER_SIZES
    }


def _scores_with(setting: Setting, requests: Sequence[Labelled]) -> Scores:
    with ExitStack() as patches:
        for (module, name), value in zip(TUNED, setting, strict=True):
            patches.enter_context(patch.object(module, name, value))
        return _scores(requests, _by_okstra)


def _best(tried: dict[Setting, Scores], seen: Sequence[int]) -> Setting:
    """The setting that does best on the pull requests `seen`, over all sizes of roster."""

    def merit(setting: Setting) -> float:
        by_size = tried[setting].values()
        return sum(_total(counts[index] for index in seen).f_score for counts in by_size)

    return max(tried, key=merit)


def report_quality(path: Path) -> None:
    requests = list(_read(path))
    everything = range(len(requests))
    # Pull requests are grouped apart, so one count for each setting serves every fold.
    tried = {setting: _scores_with(setting, requests) for setting in product(*TUNED.values())}
    chosen = [_best(tried, [i for i in everything if i != unseen]) for unseen in everything]
    held_out = {
        size: [tried[setting][size][unseen] for unseen, setting in enumerate(chosen)]
        for size in ROSTER_SIZES
    }
    columns = {
        "cross-validated": held_out,
        "as shipped": _scores(requests, _by_okstra),
        "Jaccard >= 0.2": _scores(requests, _by_jaccard),
    }
    print(f"Precision / recall on {len(requests)} pull requests, of {len(tried)} settings")
    print(f"  {'workers':<10}", *(f"{name:<18}" for name in columns))
    for size in ROSTER_SIZES:
        totals = (f"{_total(scores[size])!s:<18}" for scores in columns.values())
        print(f"  {size or 'all':<10}", *totals)
    for (module, name), best in zip(TUNED, _best(tried, everything), strict=True):
        print(f"  {name} is {getattr(module, name)}; the best on all is {best}")


# How fast

PLACES: dict[str, Callable[[int], list[Citation]]] = {
    "across files": lambda defect: [Citation(path=f"m{defect // 5}.py", line=1 + defect % 5 * 30)],
    "all in one file": lambda defect: [Citation(path="m.py", line=1 + defect)],
    "with no places": lambda defect: [],
}


def _invent(count: int, place: Callable[[int], list[Citation]], *, alike: bool) -> list[Claim]:
    """Two of the three workers report each defect, so that every group needs a vote."""
    chance = random.Random(count)
    words = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(3_000)]
    frequencies = [1 / rank for rank in range(1, len(words) + 1)]
    claims = []
    for defect in range(count // 2):
        topic = chance.choices(words, frequencies, k=20)
        for number in (2 * defect, 2 * defect + 1):
            remark = "leaks a file handle on error" if alike else " ".join(chance.sample(topic, 15))
            summary = f"handler_{defect} {remark}"
            claims.append(_claim(WORKERS[number % len(WORKERS)], number, summary, place(defect)))
    return claims


def _group(number: int, claims: Sequence[Claim]) -> GroupedFinding:
    return GroupedFinding(
        finding_id=f"F-{number:03}",
        summary=claims[0].finding.summary,
        origin_worker=claims[0].worker,
        discovered_by={claim.worker: Discovery(item_id=claim.finding.id) for claim in claims},
        source_items=[SourceItem(worker=each.worker, item_id=each.finding.id) for each in claims],
    )


def _milliseconds_to_converge(claims: Sequence[Claim]) -> float:
    gc.collect()  # Or this run would pay for the garbage of the last.
    began = time.perf_counter()
    groups = [_group(number, each) for number, each in enumerate(group_claims(claims), start=1)]
    roster = [RosterEntry(worker_id=worker) for worker in WORKERS]
    state = seed(Groups(task_key="benchmark", workers=roster, groups=groups))
    while (plan := plan_round(state)).dispatches:
        votes: dict[str, dict[str, Vote]] = {}
        for job in plan.dispatches:
            vote = Vote(verdict="disagree" if job.worker == "c" else "agree", explanation="Seen.")
            for finding_id in job.finding_ids:
                votes.setdefault(finding_id, {})[job.worker] = vote
        done = [DispatchResult(worker=job.worker, status="completed") for job in plan.dispatches]
        results = RoundResults(round=plan.round, dispatches=done, votes_by_finding=votes)
        state = apply_round(state, plan, results)
    finalize(state)
    return (time.perf_counter() - began) * 1000


def run(turns: int) -> None:
    cases = [(name, place, False) for name, place in PLACES.items()]
    cases.append(("with no places, worded alike", PLACES["with no places"], True))
    for name, place, alike in cases:
        inputs = {f"{n:,} findings": _invent(n, place, alike=alike) for n in (FEW, MANY)}
        samples: dict[str, list[float]] = {size: [] for size in inputs}
        for _ in range(turns):
            for size, claims in inputs.items():
                samples[size].append(_milliseconds_to_converge(claims))
        report(f"Grouping and converging findings {name}", samples, "ms")
        few, many = map(statistics.median, samples.values())
        print(f"  {MANY // FEW} times the findings take {many / few:.1f} times as long")


@click.command()
@click.argument(
    "data", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--turns", default=7, show_default=True, help="Runs of each size.")
def main(data: Path | None, turns: int) -> None:
    """Score grouping on DATA, or with no DATA, time it."""
    if data:
        report_quality(data)
    else:
        run(turns)


if __name__ == "__main__":
    main()
