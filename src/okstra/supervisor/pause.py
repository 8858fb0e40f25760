"""Pausing a run, whether or not its supervisor lives. `resume` lifts the pause."""

from okstra.contracts import events as ev
from okstra.journal.file import Journal
from okstra.supervisor.async_journal import under_lock
from okstra.util.threads import in_thread


async def pause(journal: Journal) -> bool:
    """Return whether the run is paused, which one with no work left cannot be.

    The journal admits no attempt after this event, so none starts once this has returned.
    """
    await under_lock(journal, lambda: journal.append([ev.RunPaused()]))
    await in_thread(journal.sync)
    return journal.state.is_paused
