"""A report as Markdown, HTML, SARIF, or text for the terminal.

Each is a pure function of the report's data: the same data gives the same bytes.
"""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache

from okstra.contracts.report import Finding, Report
from okstra.render.document import Document
from okstra.render.markdown import to_markdown
from okstra.render.plain_text import TerminalFormat, to_text
from okstra.review.report.finding_entry import FindingEntry
from okstra.review.report.outline import FoldedFinding
from okstra.review.report.view import ReportView

_FEATURES: dict[str, Callable[[Report], object]] = {
    "okstra.implementation.report": lambda report: report.proven,
    "okstra.planning.report": lambda report: report.implementation_planning,
    "okstra.ask.report": lambda report: report.meta.task_type == "ask",
    "okstra.review.report": lambda report: True,
}
"""Each package that shows reports, and what a report must hold to be one of them.

It has a `layout.lay_out` and a `summary.terminal_summary`, and is imported only when it is used.
"""


def _feature_of(report: Report) -> str:
    return next(package for package, holds in _FEATURES.items() if holds(report))


def _lay_out(report: Report) -> Document:
    document: Document = pkgutil.resolve_name(f"{_feature_of(report)}.layout:lay_out")(report)
    return document


def renderings(report: Report, formats: Iterable[str]) -> dict[str, str]:
    """The text of each of `formats`, which are file extensions. The report is laid out once."""
    # Imported late: `okstra show` prints neither.
    from okstra.render.html import to_html
    from okstra.review.report.sarif import render_sarif

    document = cache(lambda: _lay_out(report))
    writers: dict[str, Callable[[], str]] = {
        "md": lambda: to_markdown(document()),
        "html": lambda: to_html(document()),
        "sarif": lambda: render_sarif(report.model_copy(update={"translation": None})),
    }
    return {name: writers[name]() for name in formats}


def as_text(report: Report, screen: TerminalFormat) -> str:
    """What the Markdown has outside its folds, for a terminal."""
    document = _lay_out(report)
    return to_text([*document.header, *document.blocks], screen)


def finding_as_text(report: Report, finding: Finding, screen: TerminalFormat) -> str:
    """All that the report holds of one finding, for a terminal."""
    if finding not in report.findings:  # It is fixed or dismissed, and so not "still open".
        finding = finding.model_copy(update={"carried": None})
    view = ReportView(report.model_copy(update={"findings": [finding]}))
    return to_text(FindingEntry(view, FoldedFinding(view.report.findings[0], [])).in_full(), screen)


def document_and_summary(report: Report) -> tuple[Document, str]:
    """The document and the summary, which between them hold all that a translator must see."""
    return _lay_out(report), terminal_summary(report)


def terminal_summary(report: Report) -> str:
    """The few lines that `okstra run` prints."""
    text: str = pkgutil.resolve_name(f"{_feature_of(report)}.summary:terminal_summary")(report)
    return text
