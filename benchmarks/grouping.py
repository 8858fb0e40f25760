"""How well and how fast findings are grouped: python benchmarks/grouping.py [SAME_DEFECT.jsonl]

The file has a pull request a line, as {"findings": [{"worker", "summary", "defect"}]}. Grouping is
scored on the pairs of findings that different workers made about one pull request.
"""

import gc
import json
import random
import re
import statistics
import string
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import click
from figures import report

from okstra.contracts.convergence import (
    Discovery,
    DispatchResult,
    Group,
    Groups,
    RosterEntry,
    RoundResults,
    SourceItem,
    Vote,
)
from okstra.contracts.findings import Citation, Claim, ReportedFinding
from okstra.rules.convergence import apply_round, finalize, plan_round, seed
from okstra.rules.grouping import group_claims

Labelled = list[tuple[Claim, int]]
"""One pull request's claims, each with the defect that it is about."""
Pairs = set[frozenset[str]]

WORKERS = ("a", "b", "c")
FEW, MANY = 200, 2_000
ROSTERS_DRAWN = 20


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


def _scores(requests: Sequence[Labelled], method: Callable[[Sequence[Claim]], Pairs]) -> str:
    right = made = wanted = 0
    for request in requests:
        found, true = method([claim for claim, _ in request]), _true_pairs(request)
        right, made, wanted = right + len(found & true), made + len(found), wanted + len(true)
    return f"{right / max(made, 1):.3f} / {right / max(wanted, 1):.3f}"


def _with_fewer_workers(requests: Sequence[Labelled], size: int) -> Iterator[Labelled]:
    chance = random.Random(size)
    for request in requests:
        workers = sorted({claim.worker for claim, _ in request})
        for _ in range(ROSTERS_DRAWN):
            roster = chance.sample(workers, min(size, len(workers)))
            yield [(claim, defect) for claim, defect in request if claim.worker in roster]


def report_quality(path: Path) -> None:
    requests = list(_read(path))
    samples = {
        f"all {len(requests)} pull requests": requests,
        "the odd ones": requests[::2],
        "the even ones": requests[1::2],
        "3 workers drawn at random": list(_with_fewer_workers(requests, 3)),
        "2 workers drawn at random": list(_with_fewer_workers(requests, 2)),
    }
    print(f"{'Precision / recall':<32}{'okstra':<18}Jaccard of words >= 0.2")
    for name, sample in samples.items():
        print(f"  {name:<30}{_scores(sample, _by_okstra):<18}{_scores(sample, _by_jaccard)}")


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


def _group(number: int, claims: Sequence[Claim]) -> Group:
    return Group(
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
