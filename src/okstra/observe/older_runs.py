"""Hints about older, unfinished runs, for when a command took the newest and it is finished."""

import shlex

from okstra.journal.active_runs import UNFINISHED
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs
from okstra.observe.index import current_totals
from okstra.util import log
from okstra.util.errors import OkstraError


def older_unfinished(newest: RunLayout, command: str) -> list[str]:
    """If `newest` is finished, return a sentence for each run that is not, newest first."""
    others = [layout for layout in reversed(list_runs(newest.root)) if layout != newest]
    if not others or _unfinished_state(newest):
        return []
    return [
        f"the newest run, {newest.run_id}, is finished, but {layout.run_id} is {state}. "
        f"For that one, run `okstra {command} {shlex.quote(layout.run_id)}`"
        for layout in others
        if (state := _unfinished_state(layout))
    ]


def _unfinished_state(layout: RunLayout) -> str | None:
    try:
        with JournalReader(layout) as journal:
            totals = current_totals(journal)
    except (OSError, OkstraError) as error:
        log.swallowed(error)
        return "unreadable"
    if (status := totals.snapshot.status) in UNFINISHED:
        return status
    return "waiting for its report" if totals.awaits_report else None
