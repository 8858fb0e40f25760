"""Who stands where on each finding."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from okstra.contracts.convergence import CountedVerdict
from okstra.contracts.report import Finding, Report
from okstra.reports.outline import Section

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
    """The findings of one entry on which every worker took the same stance."""

    findings: list[Finding]
    stances: tuple[Stance, ...]


def stance(finding: Finding, worker: str) -> Stance:
    """As in the count: the latest valid vote stands, and an error does not undo it."""
    verdicts = [
        v.verdict for v in sorted(finding.votes, key=lambda v: v.round) if v.worker == worker
    ]
    valid = [verdict for verdict in verdicts if verdict != "verification-error"]
    if valid[-1:] != ["disagree"] and any(item.worker == worker for item in finding.source_items):
        return "found"
    return (valid or verdicts)[-1] if verdicts else "silent"


def matrix_workers(report: Report) -> list[str]:
    """The roster, and then anyone else who found something, such as the critic."""
    finders = (source.worker for finding in report.findings for source in finding.source_items)
    return list(dict.fromkeys([*(member.worker_id for member in report.roster), *finders]))


def matrix_rows(section: Section, workers: list[str]) -> list[MatrixRow]:
    rows = []
    for entry in section.entries:
        alike: dict[tuple[Stance, ...], list[Finding]] = defaultdict(list)
        for finding in entry.findings:
            alike[tuple(stance(finding, worker) for worker in workers)].append(finding)
        rows += [MatrixRow(findings, stances) for stances, findings in alike.items()]
    return rows
