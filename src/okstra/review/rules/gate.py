"""The gate of a review: a run fails for severe findings, or for what it did not examine."""

from collections.abc import Iterator

from okstra.contracts.findings import SEVERITIES, Severity
from okstra.contracts.report import Finding, Report
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.review.rules.coverage import describe_unexamined
from okstra.util.text import join_limited, pluralize

STOOD_IN = "no agent CLI is logged in, and the analysers that stood in did not read the task"


def gate_failures(report: Report, spec: WorkflowSpec) -> Iterator[str]:
    """Yield each reason why the run must exit 1. A run that passes yields nothing."""
    had_work = "nothing-to-examine" not in report.verdict_card.caveats
    if had_work and not any(member.answered for member in report.roster):
        yield "no worker answered"
        return
    if spec.fail_on:
        yield from _too_severe(report, spec.fail_on)
        if (gap := _not_examined(report, spec)) and not spec.allow_incomplete:
            yield f"{gap}; --allow-incomplete accepts that"
    if had_work:
        yield from too_few_workers(report, spec)


def too_few_workers(report: Report, spec: WorkflowSpec) -> Iterator[str]:
    answered = sum(member.answered and not member.failed_parts for member in report.roster)
    if spec.min_workers and answered < spec.min_workers:
        workers = pluralize(answered, "worker")
        yield f"--min-workers {spec.min_workers} is not met: {workers} answered in full"


def _not_examined(report: Report, spec: WorkflowSpec) -> str | None:
    if report.coverage:
        return describe_unexamined(report.coverage) if report.coverage.unexamined else None
    if spec.since_last:  # Nothing has changed.
        return None
    if spec.roster_is_fallback:
        return STOOD_IN
    answered = [member for member in report.roster if member.answered]
    unparsed = set.intersection(*(set(member.unparsed_files) for member in answered))
    if unparsed and spec.workflow_version > 1:
        return f"no worker could parse {join_limited(sorted(unparsed), 5)}"
    return None


def severe_findings(report: Report, fail_on: Severity) -> list[Finding]:
    """The findings that meet `--fail-on`. One that was outvoted or is known does not count."""
    return [
        finding
        for finding in report.findings
        if finding.severity in _at_or_above(fail_on)
        and not finding.is_outvoted
        and finding.baseline_status != "known"
    ]


def _at_or_above(severity: Severity) -> tuple[Severity, ...]:
    return SEVERITIES[: SEVERITIES.index(severity) + 1]


def _too_severe(report: Report, fail_on: Severity) -> Iterator[str]:
    if blocking := severe_findings(report, fail_on):
        yield f"--fail-on {fail_on} is met by {pluralize(len(blocking), 'finding')}"
    undecided = report.cross_verification.undecided_gaps
    if gaps := [gap.candidate_id for gap in undecided if gap.severity in _at_or_above(fail_on)]:
        yield f"--fail-on {fail_on} is met by the critic's {join_limited(gaps)}, not outvoted"
