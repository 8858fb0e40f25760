"""Who stands where on each finding."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from okstra.contracts.convergence import CountedVerdict
from okstra.contracts.report import Finding, Report
from okstra.review.report.outline import Section

Stance = Literal["found", "silent"] | CountedVerdict

MARKS: dict[Stance, str] = {
    "found": "●",
    "agree": "✓",
    "supplement": "+",
    "disagree": "✗",
    "verification-error": "?",
    "silent": "·",
}


@dataclass(frozen=True)
class MatrixRow:
    """The findings of one group on which every worker took the same stance."""

    findings: list[Finding]
    stances: tuple[Stance, ...]


def stance(finding: Finding, worker: str) -> Stance:
    """As in the count: the latest valid vote stands, and an error does not undo it."""
    latest: Stance = "silent"
    for vote in sorted(finding.votes, key=lambda vote: vote.round):
        if vote.worker == worker and (vote.verdict != "verification-error" or latest == "silent"):
            latest = vote.verdict
    is_finder = any(source.worker == worker for source in finding.source_items)
    return "found" if is_finder and latest != "disagree" else latest


def matrix_workers(report: Report) -> list[str]:
    """The roster, and then anyone else who found something, such as the critic."""
    finders = (source.worker for finding in report.findings for source in finding.source_items)
    return list(dict.fromkeys([*(member.worker_id for member in report.roster), *finders]))


def matrix_rows(section: Section, workers: list[str]) -> list[MatrixRow]:
    rows = []
    for group in section.groups:
        alike: dict[tuple[Stance, ...], list[Finding]] = defaultdict(list)
        for finding in group.findings:
            alike[tuple(stance(finding, worker) for worker in workers)].append(finding)
        rows += [MatrixRow(findings, stances) for stances, findings in alike.items()]
    return rows
