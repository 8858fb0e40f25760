"""`trace-cleanup`: finding the panes that finished workers have left, and closing them."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from okstra.backends.base import BackendUnavailable
from okstra.backends.cmux import Cmux
from okstra.backends.multiplexer import RUN_ID_TAG, TRACE_TAG, WORKER_ID_TAG, WORKER_TAG
from okstra.backends.tmux import Tmux
from okstra.journal.active_runs import active_run_dirs
from okstra.journal.checkpoints import cleanup
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import runs_in
from okstra.journal.state import JobState
from okstra.util import files, log
from okstra.util.errors import OkstraError

_CLI = "(?:claude|codex|gemini|opencode|antigravity)"
_LEAD_PANE = "state/lead-pane.id"
_SESSION_TITLE = re.compile("[✳⠂] ")
_TEAMMATE_TITLE = re.compile(
    rf"(?:(?:claude|codex|antigravity|report-writer)-worker|{_CLI}-(?:executor|verifier))"
    r"(?:-\d+|[ :].*)?"
)


@dataclass(frozen=True, slots=True)
class PaneInfo:
    """A tmux pane or a cmux terminal, with the tags that say which run and worker it belongs to."""

    id: str
    window: str
    title: str
    run_dir: str
    """It is empty for a pane that is not okstra's."""
    run_id: str
    worker_id: str
    server_started_at: float = 0
    cmux: Cmux | None = None
    """The session of a cmux terminal."""

    def is_named_in(self, record: Path) -> bool:
        """Whether a record file names this pane.

        A record from before the server started does not count, because a new server reuses pane
        ids.
        """
        written_at = files.modified_at(record)
        is_fresh = written_at is not None and written_at.timestamp() >= self.server_started_at
        return is_fresh and files.read_tail(record, 64).strip() == self.id


def panes_of_run_dir(tmux: Tmux, run_dir: Path, *, tagged_only: bool) -> list[PaneInfo]:
    panes, folder = _list_panes(tmux), os.path.realpath(run_dir)
    finished = _finished(panes, lambda tagged: tagged == folder)
    lead = next((pane for pane in panes if pane.is_named_in(Path(folder, _LEAD_PANE))), None)
    if tagged_only or lead is None:
        return finished
    other_leads = _records_of_leads(Path(folder))
    running = [
        job for layout in runs_in(Path(folder)) for job in _in_flight(layout) if not job.batch
    ]
    return finished + [
        pane
        for pane in panes
        if pane.window == lead.window
        and pane.id not in (lead.id, os.environ.get("TMUX_PANE"))
        and not pane.run_dir
        and _is_a_finished_teammate(pane.title, running)
        and not any(map(pane.is_named_in, other_leads))
    ]


def panes_of_project(tmux: Tmux, root: Path) -> list[PaneInfo]:
    below = os.path.join(os.path.realpath(root / ".okstra"), "")
    return _finished(_list_panes(tmux), lambda tagged: tagged.startswith(below))


def close(tmux: Tmux, panes: Sequence[PaneInfo]) -> int:
    """Close panes one by one, and return how many really closed."""
    closed = 0
    for pane in panes:
        with log.suppress(BackendUnavailable):
            if pane.cmux:
                pane.cmux.close(pane.id)
            else:
                tmux.run(["kill-pane", "-t", pane.id])
            closed += 1
    return closed


def journal_cleanup(run_dir: Path, phase: str, panes: int) -> None:
    for layout in runs_in(run_dir)[-1:]:
        with Journal(layout) as journal:
            journal.append([cleanup(phase, panes)])
            journal.sync()


def _list_panes(tmux: Tmux) -> list[PaneInfo]:
    fields = ("pane_id", "window_id", "pane_title", "start_time")
    tags = (TRACE_TAG, WORKER_TAG, RUN_ID_TAG, WORKER_ID_TAG)
    panes = {}  # By id, since a linked window is listed twice.
    for described in tmux.describe_panes([*fields, *tags]):
        pane, window, title, started, trace, worker, run_id, worker_id = described
        run_dir = os.path.realpath(trace or worker) if trace or worker else ""
        panes[pane] = PaneInfo(pane, window, title, run_dir, run_id, worker_id, float(started or 0))
    with log.suppress(BackendUnavailable):
        cmux = Cmux.from_environment()
        for tab, its in cmux.tagged_tabs():
            run = os.path.realpath(its[WORKER_TAG]), its[RUN_ID_TAG], its[WORKER_ID_TAG]
            panes[tab.terminal] = PaneInfo(tab.terminal, tab.pane, tab.name, *run, cmux=cmux)
    return list(panes.values())


def _is_a_finished_teammate(title: str, running: list[JobState]) -> bool:
    if _SESSION_TITLE.match(title) and running:
        return False  # Such a title does not say whose it is.
    is_teammate = _SESSION_TITLE.match(title) or _TEAMMATE_TITLE.fullmatch(title)
    return bool(is_teammate) and not any(
        job.id in title or job.plan.role in title for job in running
    )


def _records_of_leads(run_dir: Path) -> list[Path]:
    """Return the files that name a lead's pane, in this run dir and of every unfinished run."""
    folders = {run_dir, *active_run_dirs()}
    return [record for folder in folders for record in folder.glob("state/lead-pane*.id")]


def _finished(panes: list[PaneInfo], is_wanted: Callable[[str], bool]) -> list[PaneInfo]:
    @cache
    def workers_in_flight(run_dir: str, run_id: str) -> set[str]:
        runs = (layout for layout in runs_in(Path(run_dir)) if layout.run_id == run_id)
        return {job.id for layout in runs for job in _in_flight(layout) if job.batch}

    def is_in_flight(pane: PaneInfo) -> bool:
        if not pane.run_id:
            return False
        workers = workers_in_flight(pane.run_dir, pane.run_id)
        return pane.worker_id in workers if pane.worker_id else bool(workers)

    return [
        pane
        for pane in panes
        if pane.run_dir and is_wanted(pane.run_dir)
        if not pane.is_named_in(Path(pane.run_dir, _LEAD_PANE)) and not is_in_flight(pane)
    ]


def _in_flight(layout: RunLayout) -> list[JobState]:
    """Return the started jobs that have not ended. One between attempts will reuse its pane."""
    with log.suppress(OSError, OkstraError), JournalReader(layout) as journal:
        owned = journal.catch_up()
        begun = (job for job in journal.state.jobs.values() if job.is_open and job.attempt)
        return [job for job in begun if owned or not job.batch]
    return []
