"""Taking the journal's append lock on the event loop, which must never wait in `flock`."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from okstra.journal.file import Journal, JournalBusy

T = TypeVar("T")

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.001, 0.02


async def under_lock(journal: Journal, action: Callable[[], T]) -> T:
    """Call `action` under the lock. While another holds it, deadlines and signals still work.

    `action` is no coroutine, since every task of this process would pass for the lock's holder.
    """
    wait = _FIRST_WAIT_SECONDS
    while True:
        try:
            with journal.locked(wait=False):
                return action()
        except JournalBusy:
            await anyio.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
