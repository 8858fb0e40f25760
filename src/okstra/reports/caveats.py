"""What a reader must know before trusting a report."""

from dataclasses import dataclass, field

from okstra.contracts.base import Reason, Status
from okstra.contracts.report import Caveat, Execution, Report
from okstra.reports.words import Words


@dataclass(frozen=True)
class Notice:
    text: str
    jobs: list[Execution] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def notices(report: Report, words: Words) -> list[Notice]:
    unparsed = [
        Notice(words("caveat.unparsed", worker=member.worker_id, count=len(files)), files=files)
        for member in report.roster
        if (files := member.unparsed_files)
    ]
    return [*(_notice(caveat, report, words) for caveat in report.verdict_card.caveats), *unparsed]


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
