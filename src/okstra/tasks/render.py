"""A report as Markdown, HTML, SARIF, or a summary for the terminal.

Each is a pure function of the report's data: the same data gives the same bytes.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from okstra.ask.report import layout as ask_layout
from okstra.ask.report import summary as ask_summary
from okstra.contracts.report import Report
from okstra.implementation.report import layout as receipt_layout
from okstra.implementation.report import summary as receipt_summary
from okstra.planning.report import layout as plan_layout
from okstra.planning.report import summary as plan_summary
from okstra.render.document import Document
from okstra.render.html import to_html
from okstra.render.markdown import to_markdown
from okstra.review.report import layout as review_layout
from okstra.review.report import summary as review_summary
from okstra.review.report.sarif import render_sarif


class _Feature(NamedTuple):
    """How a feature shows its reports, and what a report must hold to be one of them."""

    holds: Callable[[Report], object]
    lay_out: Callable[[Report], Document]
    summarize: Callable[[Report], str]


_FEATURES = (
    _Feature(lambda r: r.proven, receipt_layout.lay_out, receipt_summary.terminal_summary),
    _Feature(
        lambda r: r.implementation_planning, plan_layout.lay_out, plan_summary.terminal_summary
    ),
    _Feature(lambda r: r.meta.task_type == "ask", ask_layout.lay_out, ask_summary.terminal_summary),
    _Feature(lambda r: True, review_layout.lay_out, review_summary.terminal_summary),
)


def _feature_of(report: Report) -> _Feature:
    return next(feature for feature in _FEATURES if feature.holds(report))


def renderings(report: Report, formats: Iterable[str]) -> dict[str, str]:
    """The text of each of `formats`, which are file extensions. The report is laid out once."""
    document = cache(lambda: _feature_of(report).lay_out(report))
    writers: dict[str, Callable[[], str]] = {
        "md": lambda: to_markdown(document()),
        "html": lambda: to_html(document()),
        "sarif": lambda: render_sarif(report.model_copy(update={"translation": None})),
    }
    return {name: writers[name]() for name in formats}


def as_people_read_it(report: Report) -> tuple[Document, str]:
    """The document and the summary, which between them hold all that a translator must see."""
    return _feature_of(report).lay_out(report), terminal_summary(report)


def terminal_summary(report: Report) -> str:
    """The few lines that `okstra run` prints."""
    return _feature_of(report).summarize(report)
