"""The checks that okstra ran, as a receipt shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

from okstra.contracts.receipt import Evidence, VerifiedCommit
from okstra.implementation.rules.goals.judging import comparison
from okstra.render.document import (
    Block,
    Bullets,
    Code,
    Inline,
    Mark,
    Paragraph,
    Span,
    badge,
    chips,
    quiet,
    spaced,
)
from okstra.render.i18n import Words
from okstra.review.report.view import ReportView
from okstra.util.text import printable

COMMIT_DIGITS = 10
DIGEST_DIGITS = 12


@dataclass(frozen=True)
class Check:
    """One run of a check, with its result in words."""

    evidence: Evidence
    result: str
    change: str = ""
    """How it compares with the run before the work, if there was one."""

    @property
    def mark(self) -> Mark:
        symbol, style = ("✓", "passed") if self.evidence.passed else ("✗", "failed")
        return Mark(symbol, style, self.result)


def checks(ran: Iterable[Evidence], words: Words, base: Iterable[Evidence] = ()) -> list[Check]:
    before = {evidence.command: evidence for evidence in base}

    def change(now: Evidence) -> str:
        then = before.get(now.command)
        is_later = then is not None and then.commit != now.commit
        return words(f"comparison.{comparison(then, now)}") if then and is_later else ""

    return [Check(evidence, _result(evidence, words), change(evidence)) for evidence in ran]


def on_head(proven: VerifiedCommit) -> list[Evidence]:
    """The checks of the head commit. Those of another are stale, wherever the data lists them."""
    return [evidence for evidence in proven.evidence if evidence.commit == proven.head_commit]


def short_commit(commit: str) -> str:
    return commit[:COMMIT_DIGITS]


def check_list(
    view: ReportView, ran: Iterable[Evidence], base: Iterable[Evidence] = (), style: str = ""
) -> Block:
    rows = [Paragraph(_row(view, check)) for check in checks(ran, view.words, base)]
    return Bullets(rows, f"{style} rows checks".lstrip())


def _row(view: ReportView, check: Check) -> Inline:
    evidence, mark = check.evidence, check.mark
    algorithm, colon, digits = evidence.output_digest.rpartition(":")

    def hashed(name: str, short: str, whole: str) -> Inline:
        label = view.words(f"receipt-field.{name}")
        return Span(spaced(label, Code([short], "place")), "quiet", hint=whole)

    return chips(
        Span(spaced(mark, Code([evidence.command])), "what"),
        badge(check.result, mark.style, is_bold=False),
        Span(check.change, "aside") if check.change else None,
        Span(quiet(evidence.message), "aside")
        if printable(evidence.message or "").strip()
        else None,
        hashed("commit", short_commit(evidence.commit), evidence.commit),
        hashed("digest", algorithm + colon + digits[:DIGEST_DIGITS], evidence.output_digest),
        view.file_link("log", evidence.log_path),
    )


def _result(evidence: Evidence, words: Words) -> str:
    if evidence.exit_code is None:
        return words("receipt.no-end")
    return words("reproduction.exit", code=str(evidence.exit_code))
