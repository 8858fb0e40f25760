"""The document of a plan."""

from okstra.contracts.report import Report
from okstra.tasks import markdown


def render_markdown(report: Report) -> str:
    return markdown.render_markdown(report)
