"""What a reader must know before trusting a report."""

from dataclasses import dataclass, field

from okstra.contracts.base import Reason, Status
from okstra.contracts.report import Caveat, Execution, Report
from okstra.providers.families import UNKNOWN
from okstra.render.document import Block, Box, Bullets, Code, Paragraph, Section
from okstra.render.i18n import Words
from okstra.review.report.outline import seeks_findings
from okstra.review.report.view import ReportView
from okstra.review.rules.coverage import by_reason
from okstra.util.text import join_limited

ABOUT_JOBS: tuple[Caveat, ...] = ("workers-failed", "budget-spent")


@dataclass(frozen=True)
class Notice:
    """One caveat in words, with the jobs or the files that it is about."""

    text: str
    jobs: list[Execution] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def caveats(view: ReportView) -> Block:
    items = [
        Box(
            [
                Paragraph(notice.text),
                Bullets([Paragraph(view.failure(job)) for job in notice.jobs]),
                path_list(notice.files),
            ]
        )
        for notice in notices(view.report, view.words)
    ]
    return Section(view.words("heading.caveats"), "caveats", [Bullets(items)]) if items else None


def path_list(paths: list[str]) -> Bullets:
    return Bullets([Paragraph(Code([path], "place")) for path in paths], "tight")


def notices(report: Report, words: Words) -> list[Notice]:
    names = [c for c in report.verdict_card.caveats if seeks_findings(report) or c in ABOUT_JOBS]
    if "nothing-to-examine" in names:
        # The verdict says the rest.
        return [*_unexamined(report, words), *_untranslated(report, words)]
    found = [
        *_unexamined(report, words),
        *(_notice(caveat, report, words) for caveat in names),
        *_unparsed(report, words),
        *_untranslated(report, words),
    ]
    if gaps := [gap.candidate_id for gap in report.cross_verification.undecided_gaps]:
        found.append(Notice(words("caveat.undecided-gaps", ids=join_limited(gaps))))
    ran = (finding.reproduction for finding in report.findings if finding.reproduction)
    if any(result.sandboxed is False for result in ran):
        found.append(Notice(words("caveat.no-sandbox")))
    return found


def _untranslated(report: Report, words: Words) -> list[Notice]:
    if not ((translation := report.translation) and translation.untranslated):
        return []
    key = "translation.partial" if translation.passages else "translation.failed"
    fault, count = translation.fault or "", translation.untranslated
    return [Notice(words(key, count=count, language=translation.language, fault=fault))]


def _unexamined(report: Report, words: Words) -> list[Notice]:
    files = by_reason(report.coverage.unexamined if report.coverage else [])
    return [
        Notice(words("caveat.unexamined", count=len(paths), reason=reason), files=paths)
        for reason, paths in files.items()
    ]


def _unparsed(report: Report, words: Words) -> list[Notice]:
    """List the files that analysers could not parse, once for all that failed on the same ones."""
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
        case "one-family" if unknown := [m.worker_id for m in answered if m.family == UNKNOWN]:
            return Notice(words("caveat.unknown-family", workers=", ".join(unknown)))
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
