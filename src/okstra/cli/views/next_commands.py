"""The commands that okstra names after a review, worded so that they can be pasted."""

import shlex
from collections.abc import Collection
from pathlib import Path

from okstra.contracts.report import Finding, Report
from okstra.journal.project import current_project, id_to_type
from okstra.review.report.outline import is_outvoted
from okstra.tasks.reports import is_review, newest_review
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.text import one_line


def next_commands(root: Path, report: Report, dismissed: Collection[str] = ()) -> list[str]:
    """The lines that end a review: how to read its first finding, and how to have it fixed."""
    standing = (f for f in report.findings if not is_outvoted(f) and f.finding_id not in dismissed)
    if not is_review(report) or (first := next(standing, None)) is None:
        return []
    return as_next([f"okstra {verb} {naming(root, report, first)}" for verb in ("show", "fix")])


def naming(root: Path, report: Report, finding: Finding) -> str:
    """The arguments that name a finding. They name its run only if it is not the default."""
    run_id, name = report.meta.run_id, shlex.quote(finding.finding_id)
    with log.suppress(BadInput):
        if root == current_project() and newest_review(root).layout.run_id == run_id:
            return name
    return f"{name} --from {id_to_type(root, run_id)}"


def as_next(commands: list[str]) -> list[str]:
    return [f"{'' if at else 'Next:':<8}{one_line(text, 600)}" for at, text in enumerate(commands)]
