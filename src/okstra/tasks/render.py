"""The formats of a report. Each is a pure function of the data: the same data, the same bytes."""

from collections.abc import Callable

from okstra.contracts.report import Report
from okstra.review.report.sarif import render_sarif
from okstra.tasks.html import render_html
from okstra.tasks.markdown import render_markdown

RENDERERS: dict[str, Callable[[Report], str]] = {
    "md": render_markdown,
    "html": render_html,
    "sarif": render_sarif,
}
"""By file extension."""
