"""The conclusion that code makes when no report writer does."""

import re
from collections import Counter

from okstra.contracts.report import Report
from okstra.reports.excerpts import place
from okstra.reports.outline import STANDINGS, is_outvoted, main_citation
from okstra.reports.words import Words
from okstra.rules.text import one_line

LONGEST_QUOTE = 180

_ABBREVIATION = re.compile(r"\b(e\.g\.|i\.e\.|etc\.)(?= )")
_SENTENCE_END = re.compile(r"[.!?]+[\"')\]”]*(?:\s|$)|[\u3002\uff01\uff1f]")


def conclude(report: Report) -> str:
    """At most three sentences: what held up, where to start, and the main reason for doubt."""
    words = Words(report.meta.report_language)
    if "no-answers" in report.verdict_card.caveats:
        return words("caveat.no-answers")
    sentences = (_tally(report, words), _first(report, words), _doubt(report, words))
    return " ".join(filter(None, sentences))


def _tally(report: Report, words: Words) -> str:
    total = len(report.findings)
    counts = Counter(finding.standing for finding in report.findings)
    confirmed = counts.pop("confirmed", 0)
    rest = ", ".join(
        words("conclusion.tally", count=counts[standing], standing=words(f"standing.{standing}"))
        for standing in STANDINGS
        if counts[standing]
    )
    if not total:
        return words("conclusion.nothing")
    if not rest:
        return words("conclusion.all", count=total)
    if not confirmed:
        return words("conclusion.none", count=total, rest=rest)
    return words("conclusion.some", count=confirmed, total=total, rest=rest)


def _first(report: Report, words: Words) -> str | None:
    finding = next((finding for finding in report.findings if not is_outvoted(finding)), None)
    if finding is None:
        return None
    facts = [words(f"severity.{finding.severity}")]
    if (citation := main_citation(finding)) and citation.verified:
        facts.append(place(citation))
    return words(
        "conclusion.first",
        id=_clause(finding.finding_id),
        facts=_clause(", ".join(facts)),
        summary=_clause(finding.summary),
    )


def _clause(text: str) -> str:
    """The first sentence of `text` without its full stop, so that it fits inside another."""
    text = _ABBREVIATION.sub(r"\1,", one_line(text, LONGEST_QUOTE))
    return next(filter(None, map(str.strip, _SENTENCE_END.split(text))), "…")


def _doubt(report: Report, words: Words) -> str | None:
    caveats = report.verdict_card.caveats
    if "verification-off" in caveats and report.findings:
        return words("conclusion.verification-off")
    if "workers-failed" in caveats or "budget-spent" in caveats:
        return words("conclusion.incomplete")
    if "one-family" in caveats:
        return words("conclusion.one-family")
    return None
