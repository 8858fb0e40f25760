"""The gate of a review: a run fails for severe findings, or for what it did not examine."""

from collections.abc import Iterator

from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import Report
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
        yield from _severe_findings(report, spec)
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


def _severe_findings(report: Report, spec: WorkflowSpec) -> Iterator[str]:
    """Yield the failures of `--fail-on`. A finding that was outvoted or is known does not count."""
    severe = SEVERITIES[: SEVERITIES.index(spec.fail_on) + 1] if spec.fail_on else ()
    blocking = [
        finding
        for finding in report.findings
        if finding.severity in severe
        and finding.standing not in ("unsupported", "refuted")
        and finding.baseline_status != "known"
    ]
    if blocking:
        yield f"--fail-on {spec.fail_on} is met by {pluralize(len(blocking), 'finding')}"
    undecided = report.cross_verification.undecided_gaps
    if gaps := [gap.candidate_id for gap in undecided if gap.severity in severe]:
        yield f"--fail-on {spec.fail_on} is met by the critic's {join_limited(gaps)}, not outvoted"
