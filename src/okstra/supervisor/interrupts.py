"""Running an event loop as a process's main job, with signals as interrupts."""

import signal
from collections.abc import Awaitable, Callable

import anyio


def interrupt_signals() -> list[signal.Signals]:
    """SIGHUP stays ignored if it was at the start, as under `nohup`."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [*hangup, signal.SIGINT, signal.SIGTERM]


def run_until_interrupted(work: Callable[[], Awaitable[object]]) -> int | None:
    """Run `work` on trio. A signal cancels it; once it has cleaned up, that signal is returned."""
    received: list[int] = []
    errors: list[Exception] = []

    async def main() -> None:
        # Open until the clean-up is over, so that a second Ctrl-C cannot cut it short.
        with anyio.open_signal_receiver(*interrupt_signals()) as signals:
            async with anyio.create_task_group() as tasks:

                async def listen() -> None:
                    received.append(await anext(signals))
                    tasks.cancel_scope.cancel()

                tasks.start_soon(listen)
                try:
                    await work()
                except Exception as error:  # Raised below as itself, and not inside a group.
                    errors.append(error)
                tasks.cancel_scope.cancel()

    anyio.run(main, backend="trio")
    for error in errors:
        raise error
    return received[0] if received else None
