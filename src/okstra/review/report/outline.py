"""The findings as a reader meets them: by standing, with the repeats of a rule folded."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from okstra.contracts.findings import SEVERITIES, Severity
from okstra.contracts.report import STANDINGS, CheckedCitation, Finding, Report, Standing


@dataclass(frozen=True)
class FoldedFinding:
    """One finding in full, and in brief the others of its rule and standing."""

    lead: Finding
    repeats: list[Finding]

    @property
    def findings(self) -> list[Finding]:
        return [self.lead, *self.repeats]


@dataclass(frozen=True)
class StandingGroups:
    """All the findings of one standing, such as the confirmed ones, in groups."""

    standing: Standing
    groups: list[FoldedFinding]
    by_severity: Counter[Severity]

    @property
    def count(self) -> int:
        return self.by_severity.total()


@dataclass(frozen=True)
class RuleTally:
    """How often an analyser's rule was broken, in how many files, and how badly at worst."""

    rule: str
    example: Finding
    severity: Severity
    count: int
    confirmed: int
    files: int


def by_standing(report: Report) -> list[StandingGroups]:
    """The standings that have findings, the best supported first."""
    analysers = analysers_of(report)
    return [
        StandingGroups(standing, _fold(findings, analysers), Counter(f.severity for f in findings))
        for standing in STANDINGS
        if (findings := [f for f in report.findings if f.standing == standing])
    ]


def _fold(findings: list[Finding], analysers: set[str]) -> list[FoldedFinding]:
    groups: dict[str | int, list[Finding]] = defaultdict(list)
    for position, finding in enumerate(findings):
        # A model's own evidence, or a reproduction, is worth showing in full.
        routine = not finding.reproduction and all(
            source.worker in analysers for source in finding.source_items
        )
        groups[finding.rule if routine and finding.rule else position].append(finding)
    return [
        FoldedFinding(lead, sorted(repeats, key=_reading_order))
        for lead, *repeats in groups.values()
    ]


def _reading_order(finding: Finding) -> tuple[int, str, int]:
    citation = shown_citation(finding)
    path, line = (citation.path, citation.line or 0) if citation else ("", 0)
    return SEVERITIES.index(finding.severity), path, line


def rule_tallies(report: Report) -> list[RuleTally]:
    """The worst rule first, and then the most frequent."""
    by_rule: dict[str, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.rule:
            by_rule[finding.rule].append(finding)
    tallies = [
        RuleTally(
            rule=rule,
            example=findings[0],
            severity=worst(findings),
            count=len(findings),
            confirmed=sum(finding.standing == "confirmed" for finding in findings),
            files=len({citation.path for finding in findings for citation in finding.citations}),
        )
        for rule, findings in by_rule.items()
    ]
    return sorted(tallies, key=lambda tally: (SEVERITIES.index(tally.severity), -tally.count))


def worst(findings: Iterable[Finding]) -> Severity:
    return min((finding.severity for finding in findings), key=SEVERITIES.index)


def seeks_findings(report: Report) -> bool:
    """Whether the run looked for findings. If not, it has no votes or citations to tell of."""
    return not (report.implementation or report.release_handoff)


def analysers_of(report: Report) -> set[str]:
    return {member.worker_id for member in report.roster if member.is_analyser}


def shown_citation(finding: Finding) -> CheckedCitation | None:
    """The first citation that holds, or else the first one."""
    return min(finding.citations, key=lambda citation: not citation.verified, default=None)
