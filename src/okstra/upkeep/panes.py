"""`trace-cleanup`: finding the panes that finished workers have left, and closing them."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from okstra.backends.base import BackendUnavailable
from okstra.backends.tmux import RUN_ID_TAG, TRACE_TAG, WORKER_ID_TAG, WORKER_TAG, Tmux
from okstra.errors import OkstraError
from okstra.rules.checkpoints import checkpoint
from okstra.rules.state import JobState
from okstra.store import files
from okstra.store.journal import Journal, JournalReader
from okstra.store.layout import RunLayout
from okstra.store.project import runs_in

_CLI = "(?:claude|codex|gemini|opencode|antigravity)"
_TEAMMATE_TITLE = re.compile(
    rf"[✳⠂] .*|(?:(?:claude|codex|antigravity|report-writer)-worker|{_CLI}-(?:executor|verifier))"
    r"(?:-\d+|[ :].*)?"
)


@dataclass(frozen=True, slots=True)
class SeenPane:
    id: str
    window: str
    title: str
    run_dir: str
    """From its tag. Empty for a pane that is not okstra's."""
    run_id: str
    worker_id: str


def panes_of_run_dir(tmux: Tmux, run_dir: Path, *, tagged_only: bool) -> list[SeenPane]:
    panes, folder = _look(tmux), os.path.realpath(run_dir)
    finished = _finished(panes, lambda tagged: tagged == folder)
    lead = next((pane for pane in panes if pane.id == _lead_pane_id(folder)), None)
    if tagged_only or lead is None:
        return finished
    at_work = [
        job for layout in runs_in(Path(folder)) for job in _in_flight(layout) if not job.batch
    ]
    return finished + [
        pane
        for pane in panes
        if pane.window == lead.window
        and pane.id not in (lead.id, os.environ.get("TMUX_PANE"))
        and not pane.run_dir
        and _TEAMMATE_TITLE.fullmatch(pane.title)
        and not any(job.id in pane.title or job.plan.role in pane.title for job in at_work)
    ]


def panes_of_project(tmux: Tmux, root: Path) -> list[SeenPane]:
    below = os.path.join(os.path.realpath(root / ".okstra"), "")
    return _finished(_look(tmux), lambda tagged: tagged.startswith(below))


def close(tmux: Tmux, panes: Sequence[SeenPane]) -> int:
    """One by one, so that the count is of those that really closed."""
    closed = 0
    for pane in panes:
        with suppress(BackendUnavailable):
            tmux.run(["kill-pane", "-t", pane.id])
            closed += 1
    return closed


def journal_cleanup(run_dir: Path, phase: str, panes: int) -> None:
    for layout in runs_in(run_dir)[-1:]:
        with Journal(layout) as journal:
            event = checkpoint(phase, panes=panes)
            event.panes = panes
            journal.append([event])
            journal.sync()


def _look(tmux: Tmux) -> list[SeenPane]:
    fields = (
        "pane_id",
        "window_id",
        "pane_title",
        TRACE_TAG,
        WORKER_TAG,
        RUN_ID_TAG,
        WORKER_ID_TAG,
    )
    panes = (
        SeenPane(
            pane,
            window,
            title,
            os.path.realpath(trace or worker) if trace or worker else "",
            run_id,
            worker_id,
        )
        for pane, window, title, trace, worker, run_id, worker_id in tmux.describe_panes(fields)
    )
    return list({pane.id: pane for pane in panes}.values())  # A linked window is listed twice.


def _finished(panes: list[SeenPane], is_wanted: Callable[[str], bool]) -> list[SeenPane]:
    @cache
    def workers_in_flight(run_dir: str, run_id: str) -> set[str]:
        runs = (layout for layout in runs_in(Path(run_dir)) if layout.run_id == run_id)
        return {job.id for layout in runs for job in _in_flight(layout) if job.batch}

    def is_in_flight(pane: SeenPane) -> bool:
        if not pane.run_id:
            return False
        workers = workers_in_flight(pane.run_dir, pane.run_id)
        return pane.worker_id in workers if pane.worker_id else bool(workers)

    return [
        pane
        for pane in panes
        if pane.run_dir and is_wanted(pane.run_dir)
        if pane.id != _lead_pane_id(pane.run_dir) and not is_in_flight(pane)
    ]


def _in_flight(layout: RunLayout) -> list[JobState]:
    """A job between attempts counts, since its pane will be used again."""
    with suppress(OSError, OkstraError), JournalReader(layout) as journal:
        _, owned = journal.observe()
        begun = (job for job in journal.state.jobs.values() if job.is_open and job.attempt)
        return [job for job in begun if owned or not job.batch]
    return []


def _lead_pane_id(run_dir: str) -> str:
    return files.read_tail(Path(run_dir, "state/lead-pane.id"), 64).strip()
