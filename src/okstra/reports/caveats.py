"""What a reader must know before trusting a report."""

from dataclasses import dataclass, field

from okstra.contracts.base import Reason, Status
from okstra.contracts.report import Caveat, Execution, Report
from okstra.reports.outline import seeks_findings
from okstra.reports.words import Words

ABOUT_JOBS: tuple[Caveat, ...] = ("workers-failed", "budget-spent")


@dataclass(frozen=True)
class Notice:
    text: str
    jobs: list[Execution] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def notices(report: Report, words: Words) -> list[Notice]:
    caveats = [c for c in report.verdict_card.caveats if seeks_findings(report) or c in ABOUT_JOBS]
    return [_notice(caveat, report, words) for caveat in caveats] + _unparsed(report, words)


def _unparsed(report: Report, words: Words) -> list[Notice]:
    """Analysers tend to fail on the same files, which are then listed once."""
    by_files: dict[tuple[str, ...], list[str]] = {}
    for member in report.roster:
        if member.unparsed_files:
            by_files.setdefault(tuple(member.unparsed_files), []).append(member.worker_id)
    return [
        Notice(words("caveat.unparsed", workers=", ".join(names), count=len(files)), files=[*files])
        for files, names in by_files.items()
    ]


def _notice(caveat: Caveat, report: Report, words: Words) -> Notice:
    key = f"caveat.{caveat}"
    answered = [member for member in report.roster if member.answered]
    unfinished = [job for job in report.execution_status if job.status != Status.COMPLETED]
    match caveat:
        case "verification-off" if len(answered) < 2:
            return Notice(words("caveat.too-few"))
        case "one-family":
            return Notice(words(key, family=answered[0].family if answered else "?"))
        case "analysers":
            names = [member.worker_id for member in report.roster if member.is_analyser]
            return Notice(words(key, workers=", ".join(names), count=len(names)))
        case "workers-failed":
            failed = [job for job in unfinished if job.reason != Reason.BUDGET] or unfinished
            return Notice(words(key, count=len(failed)), jobs=failed)
        case "budget-spent":
            return Notice(words(key), [job for job in unfinished if job.reason == Reason.BUDGET])
    return Notice(words(key))
