"""Whether a review or a question fails: on its findings, or for what it did not examine."""

from collections.abc import Iterator

from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import Inquiry
from okstra.review.rules.coverage import describe_unexamined
from okstra.util.text import counted, listed

STOOD_IN = "no agent CLI is logged in, and the analysers that stood in did not read the task"


def gate_failures(report: Report, inquiry: Inquiry) -> Iterator[str]:
    """Each reason for exit 1."""
    if "nothing-to-examine" in report.verdict_card.caveats:
        return
    if not any(member.answered for member in report.roster):
        yield "no worker answered"
        return
    if inquiry.fail_on:
        yield from _severe_findings(report, inquiry)
        if (gap := _not_examined(report, inquiry)) and not inquiry.allow_incomplete:
            yield f"{gap}; --allow-incomplete accepts that"
    yield from too_few_workers(report, inquiry)


def too_few_workers(report: Report, inquiry: Inquiry) -> Iterator[str]:
    answered = sum(member.answered and not member.failed_parts for member in report.roster)
    if inquiry.min_workers and answered < inquiry.min_workers:
        workers = counted(answered, "worker")
        yield f"--min-workers {inquiry.min_workers} is not met: {workers} answered in full"


def _not_examined(report: Report, inquiry: Inquiry) -> str | None:
    if report.coverage:
        return describe_unexamined(report.coverage) if report.coverage.unexamined else None
    if inquiry.roster_is_fallback:
        return STOOD_IN
    answered = [member for member in report.roster if member.answered]
    unparsed = set.intersection(*(set(member.unparsed_files) for member in answered))
    if unparsed and inquiry.workflow_version > 1:
        return f"no worker could parse {listed(sorted(unparsed), 5)}"
    return None


def _severe_findings(report: Report, inquiry: Inquiry) -> Iterator[str]:
    """Only a finding that was outvoted, or that the baseline knows, lets the run pass."""
    severe = SEVERITIES[: SEVERITIES.index(inquiry.fail_on) + 1] if inquiry.fail_on else ()
    blocking = [
        finding
        for finding in report.findings
        if finding.severity in severe
        and finding.standing not in ("unsupported", "refuted")
        and finding.baseline_status != "known"
    ]
    if blocking:
        yield f"--fail-on {inquiry.fail_on} is met by {counted(len(blocking), 'finding')}"
    undecided = report.cross_verification.undecided_gaps
    if gaps := [gap.candidate_id for gap in undecided if gap.severity in severe]:
        yield f"--fail-on {inquiry.fail_on} is met by the critic's {listed(gaps)}, not outvoted"
