"""A report's files: its data, each rendering beside it, and the last data that was valid."""

from collections.abc import Iterable
from pathlib import Path

from okstra.contracts.report import Report
from okstra.journal.layout import DATA_SUFFIX, REPORT_FORMATS

FORMATS = REPORT_FORMATS


def beside(data: Path, suffix: str) -> Path:
    return data.with_name(f"{data.name.removesuffix(DATA_SUFFIX).removesuffix('.json')}.{suffix}")


def last_valid_path(data: Path) -> Path:
    return beside(data, "last-valid.json")


def data_text(report: Report) -> str:
    return report.model_dump_json(indent=1) + "\n"


def renderings(report: Report, data: Path, formats: Iterable[str] = FORMATS) -> dict[Path, str]:
    from okstra.tasks.render import RENDERERS  # Only now, as jinja2 is slow to import.

    rendered = {beside(data, name): RENDERERS[name](report) for name in formats}
    return rendered | {last_valid_path(data): data_text(report)}
