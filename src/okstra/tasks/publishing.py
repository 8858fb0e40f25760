"""Putting a report on disk: its data, and each rendering."""

from collections.abc import Sequence
from pathlib import Path

from okstra.contracts.report import Report
from okstra.journal.layout import REPORT_FORMATS, beside
from okstra.journal.state import WorkflowState
from okstra.planning.answering import answers_to_replan_with
from okstra.planning.approval import with_approval
from okstra.tasks.render import renderings
from okstra.util import files


def publish_run(report: Report, data: Path, workflow: WorkflowState) -> None:
    """Publish the report that a pass of a workflow has ended with."""
    if replans := len(answers_to_replan_with(workflow)):
        _keep_earlier_report(data, replans)
    publish_report(report, data)


def publish_report(report: Report, data: Path) -> None:
    data.parent.mkdir(parents=True, exist_ok=True)
    _write_all({data: report_json(report)} | _rendered(report, data, REPORT_FORMATS))


def render_again(report: Report, data: Path, formats: Sequence[str]) -> None:
    """Write the renderings anew. The data file stays as it is."""
    _write_all(_rendered(report, data, formats))


def _keep_earlier_report(data: Path, version: int) -> None:
    """Copy the plan, with what the user wrote into it, before a replan replaces it."""
    for suffix in ("data.json", "md"):
        earlier, kept = beside(data, suffix), beside(data, f"v{version}.{suffix}")
        if earlier.exists() and not kept.exists():
            files.copy_atomically(earlier, kept)


def last_valid_path(data: Path) -> Path:
    """A copy of the data as it was last rendered, for a user whose edit has made it invalid."""
    return beside(data, "last-valid.json")


def report_json(report: Report) -> str:
    return report.model_dump_json(indent=1) + "\n"


def _rendered(report: Report, data: Path, formats: Sequence[str]) -> dict[Path, str]:
    texts = {beside(data, name): text for name, text in renderings(report, formats).items()}
    markdown = beside(data, "md")
    if report.implementation_planning and markdown in texts:
        texts[markdown] = with_approval(data, report, texts[markdown])
    return texts | {last_valid_path(data): report_json(report)}


def _write_all(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        files.write_atomically(path, text.encode(), durable=True)
