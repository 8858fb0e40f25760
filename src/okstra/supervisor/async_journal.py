"""Reading and locking a journal from the event loop, which must never wait for either.

The state is folded on the loop, because its tasks read it with no lock. What may take long, which
is a wait for the lock, a big read or a sync, is done without holding up the other tasks.
"""

import contextvars
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

import anyio

from okstra.journal.file import READ_AHEAD_BYTES, Journal, JournalBusy, JournalReader
from okstra.journal.projection import prepare_rows
from okstra.util import locks
from okstra.util.threads import in_thread

T = TypeVar("T")

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.001, 0.02


async def read_backlog(journal: JournalReader) -> None:
    """Fold in a large backlog piece by piece, so that the next `read` has little left to do."""
    while journal.unread_bytes > READ_AHEAD_BYTES:
        ahead = await in_thread(journal.read_ahead)
        if not ahead.lines:
            return  # The next line is torn or damaged, and `read` knows what to do about that.
        journal.fold_in(ahead)


async def under_lock(journal: Journal, action: Callable[[], T]) -> T:
    """Call `action` under the append lock. While we wait for it, timeouts and signals work."""
    with await take_lock(journal):
        return action()


async def take_lock(journal: Journal) -> ExitStack:
    """Wait for the append lock, and return it for a `with` block.

    Await nothing in that block but `finish_in_thread`. Another task may call the synchronous
    `okstra.submit`, which would stop the loop to wait for a lock that only the loop can release.
    """
    if lock := await try_lock(journal):
        return lock
    # This polls, since a thread that waits in `flock` could not be cancelled.
    with locks.logging_wait(journal.layout.journal):
        wait = _FIRST_WAIT_SECONDS
        while not (lock := await try_lock(journal)):
            await anyio.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
        return lock


async def try_lock(journal: Journal) -> ExitStack | None:
    """`take_lock`, which returns None if the lock is held."""
    await read_backlog(journal)
    lock = ExitStack()
    try:
        lock.enter_context(journal.locked(wait=False))
    except JournalBusy:
        return None
    return lock


async def finish_in_thread(lock: ExitStack, work: Callable[[], T]) -> T:
    """Hand the lock to a thread, which calls `work` and releases it. This cannot be cancelled.

    The state cannot change meanwhile, so `work` may read it. It must not read or append events.
    """
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            with handed_over:
                results.append(work())
        except BaseException as error:
            errors.append(error)

    # Not one of anyio's threads, which start only after other tasks have had a turn. See
    # `take_lock` for what one of those might do.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[run])
    handed_over = lock.pop_all()
    try:
        thread.start()
    except RuntimeError:  # The system has no thread to spare, and the lock must not wait for one.
        with handed_over:
            return work()
    try:
        # Slow git commands may hold all the default threads, so this has a limiter of its own.
        with anyio.CancelScope(shield=True):
            await in_thread(thread.join, limiter=anyio.CapacityLimiter(1))
    finally:
        thread.join()  # asyncio's own `Task.cancel` passes through a shield.
    if errors:
        raise errors[0]
    return results[0]


async def render_rows(journal: JournalReader) -> float:
    """Render team-state's rows ahead of the lock, a few at a time. Return the CPU time it took."""
    worked, began = 0.0, time.thread_time()
    for _ in prepare_rows(journal):
        worked += time.thread_time() - began
        await anyio.lowlevel.checkpoint()
        began = time.thread_time()
    return worked
