"""Finding the report, and the finding in it, that a command means.

Commands that must answer at once use this, so it imports little and folds no journal.
"""

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import create_model
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from okstra.contracts.findings import REVIEW_TYPES
from okstra.contracts.report import Finding, Report
from okstra.journal.layout import RunLayout, data_path
from okstra.journal.project import find_run, list_runs
from okstra.tasks.table import TASK_TYPES
from okstra.util import files, locks, log
from okstra.util.errors import BadInput
from okstra.util.text import join_limited, quoted

_FINDING_ID = re.compile(r"(?:f-?)?0*([0-9]{1,9})", re.IGNORECASE)


@dataclass(frozen=True)
class StoredReport:
    """A report as it is on disk, with the run that made it."""

    layout: RunLayout
    report: Report
    notes: tuple[str, ...] = ()
    """Sentences about newer runs that were passed over. A command prints each on stderr."""


def newest_report(root: Path, run: str | None = None) -> StoredReport:
    """Return the report of `run`, or else the newest report of any type.

    `run` is a run's id, the end of its id, or the path of its report.
    """
    if run is not None:
        return _report_of(_run_named(root, run))
    runs = _newest_first(root)
    if (chosen := next((each for each in runs if each.report_data.exists()), None)) is None:
        raise BadInput(_why_no_report(runs[0]) if runs else _nothing_in(root, "report"))
    return replace(_report_of(chosen), notes=_passed_over(runs[: runs.index(chosen)]))


def newest_review(root: Path, run: str | None = None) -> StoredReport:
    """Return the report of `run`, or else the newest one whose findings a user can act on.

    That is a review or a question, and never a receipt, a plan or an answer. One that is of
    another branch is taken only if the current branch has none.
    """
    if run is not None:
        return _named_review(root, run)
    runs = [each for each in _newest_first(root) if each.task_type in REVIEW_TYPES]
    unfinished = [each for each in runs if not each.report_data.exists()]
    reviews = (_report_of(each) for each in runs if each not in unfinished)
    if (newest := next(reviews, None)) is None:
        raise BadInput(_why_no_report(unfinished[0]) if unfinished else _nothing_in(root, "review"))
    chosen = _preferring_this_branch(root, newest, reviews)
    newer = [each for each in runs[: runs.index(chosen.layout)] if each in unfinished]
    return replace(chosen, notes=(*chosen.notes, *_passed_over(newer)))


def is_review(report: Report) -> bool:
    """Whether the report's findings are defects of the code, which can be fixed or dismissed."""
    return report.meta.task_type in REVIEW_TYPES


def finding_named(report: Report, name: str) -> Finding:
    """Return the finding with an id such as F-002, which may be typed as f-2, F2 or 2."""
    for finding in report.findings:
        if is_same_id(finding.finding_id, name):
            return finding
    ids = sorted(finding.finding_id for finding in report.findings)
    rest = f"It has {join_limited(ids, 20)}" if ids else "It has no findings"
    run_id = report.meta.run_id
    raise BadInput(
        f"{run_id} has no finding {quoted(name)}. {rest}; `okstra show {run_id}` prints the report"
    )


def is_same_id(finding_id: str, name: str) -> bool:
    """Whether `name`, as a user has typed it, means `finding_id`."""
    typed, stored = (_FINDING_ID.fullmatch(text.strip()) for text in (name, finding_id))
    return typed[1] == stored[1] if typed and stored else name == finding_id


def looks_like_finding_id(word: str) -> bool:
    return _FINDING_ID.fullmatch(word.strip()) is not None


def _newest_first(root: Path) -> list[RunLayout]:
    """List the runs, without posts, which only pass another run's report on."""
    return [run for run in list_runs(root, with_pruned=True)[::-1] if run.task_type != "post"]


def _run_named(root: Path, run: str, *, here_only: bool = False) -> RunLayout:
    layout = RunLayout.of_file(data_path(Path(run))) if "final-report-" in run else None
    if layout and layout.report_data.exists():
        return layout
    return find_run(root, run, with_pruned=True, here_only=here_only)


def _named_review(root: Path, run: str) -> StoredReport:
    stored = _report_of(_run_named(root, run, here_only=True))
    if not is_review(stored.report):
        raise BadInput(
            f"{stored.layout.run_id} is not a review, so it has no findings to act on. "
            "Name no run, and okstra takes the newest review"
        )
    return stored


def _report_of(layout: RunLayout) -> StoredReport:
    if not layout.report_data.exists():
        raise BadInput(_why_no_report(layout))
    with log.suppress(ValueError, OSError):
        data = from_json(layout.report_data.read_bytes())
        if isinstance(data, dict):
            optional = (name for name, f in Report.model_fields.items() if not f.is_required())
            absent = (n for n in optional if data.get(to_camel(n), data.get(n)) is None)
            return StoredReport(layout, _model_without(*absent).model_validate(data))
    # Imported late: only a file that was edited by hand needs the reader that names each fault.
    from okstra.contracts.step_files import read_model

    return StoredReport(layout, read_model(layout.report_data, Report))


@cache
def _model_without(*sections: str) -> type[Report]:
    """`Report`, for data without those sections, whose validators would be slow to build."""
    fields: dict[str, Any] = {name: (Any, copy(Report.model_fields[name])) for name in sections}
    return create_model("Report", __base__=Report, **fields)


def _preferring_this_branch(
    root: Path, newest: StoredReport, older: Iterator[StoredReport]
) -> StoredReport:
    # A pull request is reviewed without being checked out, so it is meant on any branch.
    branch = None if newest.report.meta.pull_request else newest.report.meta.branch
    if branch is None or branch == (here := _current_branch(root)) or here is None:
        return newest
    run_id = newest.layout.run_id
    if chosen := next((each for each in older if each.report.meta.branch in (here, None)), None):
        return replace(chosen, notes=(f"{run_id} is newer, but it is a review of {branch}",))
    return replace(newest, notes=(f"{here} has no review, so this is the one of {branch}",))


def _current_branch(root: Path) -> str | None:
    """Read the branch from `.git/HEAD` if possible, since starting git takes most of the time."""
    head = files.read_tail(root / ".git/HEAD", 4096).rstrip("\n")
    if (branch := head.removeprefix("ref: refs/heads/")) not in (head, ".invalid"):
        return branch
    from okstra.git.command import GitError
    from okstra.git.revisions import current_branch

    with log.suppress(GitError):
        return current_branch(root)
    return None


def _passed_over(newer: list[RunLayout]) -> tuple[str, ...]:
    """Say why the newest of these runs was not taken. One sentence is enough for them all."""
    return tuple(f"a newer run was passed over: {_why_no_report(run)}" for run in newer[:1])


def _why_no_report(layout: RunLayout) -> str:
    run_id = layout.run_id
    if layout.task_type not in TASK_TYPES:
        return (
            f"{run_id} is a batch of jobs or a workflow of your own, and has no report. "
            f"`okstra status {run_id}` shows its results"
        )
    if locks.is_held(layout.owner_lock):
        return f"{run_id} is still in progress. `okstra wait {run_id}` waits for its report"
    return (
        f"{run_id} has stopped without a report. `okstra status {run_id}` says why, and "
        f"`okstra resume {run_id}` goes on"
    )


def _nothing_in(root: Path, what: str) -> str:
    return f"there is no {what} in {root}; make one with `okstra review`"
