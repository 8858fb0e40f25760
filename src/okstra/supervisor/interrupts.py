"""Running an event loop as a process's main job, with signals as interrupts."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from types import FrameType
from typing import Any

import anyio

PATIENCE_SECONDS = 5
"""How long a blocked event loop may ignore a request to stop, and a clean-up a repeated signal."""
_GC_THRESHOLDS = (15_000, 0, 200)
"""A collection stops every thread, so young objects are looked at in small, frequent portions.

A full collection, which cannot be divided, comes only once six million objects have piled up.
"""
_GIL_SWITCH_SECONDS = 0.001
"""Beside a busy thread, the loop waits this long for the GIL after each of its system calls.

With Python's default of 5 ms, a few calls in a row would stall it noticeably.
"""


def interrupt_signals() -> list[signal.Signals]:
    """SIGHUP stays ignored if it was at the start, as under `nohup`."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [*hangup, signal.SIGINT, signal.SIGTERM]


def run_until_interrupted(
    work: Callable[[], Awaitable[object]], was_cancelled: Callable[[], bool] | None = None
) -> int | None:
    """Run `work` on trio. A signal cancels it; once it has cleaned up, that signal is returned.

    Give `was_cancelled` if the work runs a user's code, which may never let it clean up.
    The process then exits regardless, as `_Watchdog` describes.
    """
    received: list[int] = []
    errors: list[Exception] = []

    async def main() -> None:
        # Open until the clean-up is over, so that a second Ctrl-C cannot cut it short.
        with anyio.open_signal_receiver(*interrupt_signals()) as signals:
            watchdog = _Watchdog(was_cancelled).watching() if was_cancelled else nullcontext()
            async with watchdog, anyio.create_task_group() as tasks:

                async def listen() -> None:
                    received.append(await anext(signals))
                    tasks.cancel_scope.cancel()

                tasks.start_soon(listen)
                try:
                    try:
                        await work()
                    except* KeyboardInterrupt:  # A user's prompt may read Ctrl-C as a key.
                        received.append(signal.SIGINT)
                except Exception as error:  # Raised below as itself, and not inside a group.
                    errors.append(error)
                tasks.cancel_scope.cancel()

    gc.set_threshold(*_GC_THRESHOLDS)
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    anyio.run(main, backend="trio")
    for error in errors:
        raise error
    return received[0] if received else None


class _Watchdog:
    """Exits the process if it was asked to stop and a user's code does not let it.

    That is so when the code blocks the event loop, or when a signal is repeated well after the
    first, as for an effect that hangs. Such an exit is as safe as a kill: the guardian ends the
    workers, and the run can be resumed.
    """

    def __init__(self, was_cancelled: Callable[[], bool]) -> None:
        self._was_cancelled, self._ended = was_cancelled, threading.Event()
        self._signum, self._signalled_at, self._silent_seconds = 0, 0.0, 0

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Enter it inside the loop's signal receiver, whose end puts the old handlers back."""
        for signum in interrupt_signals():
            signal.signal(signum, partial(self._on_signal, signal.getsignal(signum)))
        threading.Thread(target=self._watch, name="okstra-watchdog", daemon=True).start()
        async with anyio.create_task_group() as beating:
            beating.start_soon(self._beat)
            try:
                yield
            finally:
                self._ended.set()
                beating.cancel_scope.cancel()

    async def _beat(self) -> None:
        while True:
            self._silent_seconds = 0
            await anyio.sleep(1)

    def _on_signal(self, tell_loop: Any, signum: int, frame: FrameType | None) -> None:
        if not self._signum:
            self._signum, self._signalled_at = signum, time.monotonic()
        elif time.monotonic() - self._signalled_at > PATIENCE_SECONDS:
            self._exit("the signal was repeated")
        tell_loop(signum, frame)

    def _watch(self) -> None:
        # The seconds are counted and not read from a clock, which goes on while we are suspended.
        while not self._ended.wait(1):
            self._silent_seconds += 1
            if self._silent_seconds > PATIENCE_SECONDS and (self._signum or self._was_cancelled()):
                frame = sys._current_frames()[threading.main_thread().ident or 0]
                place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
                self._exit(f"the workflow blocks the event loop ({place})")

    def _exit(self, reason: str) -> None:
        def say() -> None:
            with suppress(OSError):
                os.write(2, os.fsencode(f"okstra: exiting without waiting, since {reason}\n"))

        # In a thread, because what blocks may be a stderr that nobody reads.
        (saying := threading.Thread(target=say, daemon=True)).start()
        saying.join(1)
        os._exit(128 + self._signum if self._signum else 1)
