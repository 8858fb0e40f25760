"""What tmux and cmux have in common: what a run asks of them, its tags, and how they are called."""

import subprocess
from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeVar

from okstra.backends.base import BackendUnavailable
from okstra.util import log

TRACE_TAG, WORKER_TAG = "@okstra_trace_run", "@okstra_worker_run"
RUN_ID_TAG, WORKER_ID_TAG = "@okstra_run_id", "@okstra_worker_id"
_TIMEOUT_SECONDS = 10

P = TypeVar("P")
"""How a multiplexer names one of its panes."""


class NoAnswer(BackendUnavailable):
    """A multiplexer has let a command run out of time."""


class Multiplexer(Protocol[P]):
    """What a run needs of tmux or cmux. The methods block, and are for one caller at a time."""

    variables: Sequence[str]
    """The names of the environment variables that tell a process which pane it is in."""

    def open_pane(
        self, argv: Sequence[str], title: Callable[[int], str], tags: dict[str, str]
    ) -> P:
        """Run `argv` in a new pane, which closes when it fails. Raises `BackendUnavailable`."""

    def exists(self, pane: P) -> bool: ...

    def retitle(self, pane: P, title: str) -> None: ...

    def close(self, panes: Collection[P]) -> int:
        """Close those of `panes` that still exist, and count them."""

    def keep(self, panes: Collection[P]) -> int:
        """Let those of `panes` that still exist outlive their processes, and count them."""


def run_client(name: str, argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Run a command of the multiplexer `name`, and log it with its time."""
    try:
        with log.timed(f"{name}.command", command=argv) as outcome:
            done = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                cwd="/",
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
            )
            outcome["exit_code"] = done.returncode
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{name} does not answer") from None
    except OSError as error:
        raise BackendUnavailable(f"{name} cannot be run: {error.strerror}") from None
    return done
