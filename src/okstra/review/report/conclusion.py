"""The conclusion of a review, as code words it when no report writer does."""

from collections import Counter

from okstra.contracts.report import STANDINGS, Report
from okstra.providers.families import UNKNOWN
from okstra.render.excerpts import place
from okstra.render.i18n import Words
from okstra.render.quoting import clause
from okstra.review.report.outline import shown_citation


def conclude(report: Report) -> str:
    """At most three sentences: what held up, where to start, and the main reason for doubt."""
    words = Words(report.meta.report_language)
    sentences = [tally(report, words), where_to_start(report, words), _doubt(report, words)]
    if report.meta.since_last and "nothing-to-examine" in report.verdict_card.caveats:
        rest = where_to_start(report, words) or words("history.none-open")
        return " ".join(filter(None, [words("history.no-change"), rest, _doubt(report, words)]))
    return nothing_examined(report, words) or " ".join(filter(None, sentences))


def nothing_examined(report: Report, words: Words) -> str | None:
    """The sentence that says why no code was examined, if none was."""
    for caveat in ("nothing-to-examine", "no-answers"):
        if caveat in report.verdict_card.caveats:
            return words(f"caveat.{caveat}")
    return None


def tally(report: Report, words: Words) -> str:
    total = len(report.findings)
    counts = Counter(finding.standing for finding in report.findings)
    confirmed = counts.pop("confirmed", 0)
    rest = ", ".join(
        words("conclusion.tally", count=counts[standing], standing=words(f"standing.{standing}"))
        for standing in STANDINGS
        if counts[standing]
    )
    if not total and (report.fixed_findings or any(d.finding for d in report.dismissed_findings)):
        return words("history.none-open")
    if not total:
        return words("conclusion.nothing")
    if not rest:
        return words("conclusion.all", count=total)
    if not confirmed:
        return words("conclusion.none", count=total, rest=rest)
    return words("conclusion.some", count=confirmed, total=total, rest=rest)


def where_to_start(report: Report, words: Words) -> str | None:
    finding = next((finding for finding in report.findings if not finding.is_outvoted), None)
    if finding is None:
        return None
    facts = [words(f"severity.{finding.severity}")]
    if (citation := shown_citation(finding)) and citation.verified:
        facts.append(place(citation))
    named = {"id": clause(finding.finding_id), "facts": clause(", ".join(facts))}
    # A verdict that trails off reads worse than one that only points at the finding.
    if (summary := clause(finding.title or finding.summary)).endswith("…"):
        return words("conclusion.first-unnamed", **named)
    return words("conclusion.first", **named, summary=summary)


def _doubt(report: Report, words: Words) -> str | None:
    caveats = report.verdict_card.caveats
    if report.coverage and report.coverage.unexamined:
        return words("conclusion.unexamined", count=len(report.coverage.unexamined))
    if "verification-off" in caveats and report.findings:
        return words("conclusion.verification-off")
    if "workers-failed" in caveats or "budget-spent" in caveats:
        return words("conclusion.incomplete")
    if "one-family" in caveats:
        is_known = all(member.family != UNKNOWN for member in report.roster if member.answered)
        return words("conclusion.one-family" if is_known else "conclusion.unknown-family")
    return None
