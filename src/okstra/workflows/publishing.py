"""Putting a report on disk: its data, and each rendering."""

from pathlib import Path

from okstra.contracts.report import Report
from okstra.reports.files import beside, data_text, renderings
from okstra.store import files
from okstra.workflows.approval import with_approval


def publish_report(report: Report, data: Path) -> None:
    texts, markdown = {data: data_text(report)} | renderings(report, data), beside(data, "md")
    if report.implementation_planning:
        texts[markdown] = with_approval(data, report, texts[markdown])
    data.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        files.write_atomically(path, text.encode(), durable=True)


def keep_earlier_report(data: Path, version: int) -> None:
    """A replan must not lose the plan before it, nor what the user wrote into that."""
    for suffix in ("data.json", "md"):
        earlier, kept = beside(data, suffix), beside(data, f"v{version}.{suffix}")
        if earlier.exists() and not kept.exists():
            files.copy_atomically(earlier, kept)
