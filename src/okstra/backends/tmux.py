"""Talking to one tmux server, and finding the lead's pane on it."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from okstra.backends.base import BackendUnavailable
from okstra.backends.multiplexer import run_client
from okstra.util import log

TOKEN_OPTION = "@okstra_pane"
_PANE_FORMAT = " ".join(
    f"#{{{name}}}"
    for name in (
        "pane_id",
        "pane_pid",
        "session_id",
        "window_id",
        "pane_width",
        "pane_height",
        "pane_tty",
        "window_zoomed_flag",
        TOKEN_OPTION,
    )
)
PRINT_PANE = ("-P", "-F", _PANE_FORMAT)

Command = Sequence[str]


class Pane(NamedTuple):
    """A tmux pane, as it was when tmux last described it."""

    id: str
    pid: int
    session: str
    window: str
    width: int
    height: int
    tty: str
    is_zoomed: bool
    token: str

    def is_same_as(self, other: "Pane") -> bool:
        """Whether both are one pane. The id is not enough, since a restarted server reuses it."""
        return (self.id, self.pid) == (other.id, other.pid)


def literal(text: str) -> str:
    """Escape text for a place where tmux would expand formats, and run `#(commands)`."""
    return text.replace("#", "##")


@dataclass(frozen=True, slots=True)
class Tmux:
    """A client of one tmux server. Its methods block, and each command is logged with its time."""

    socket_path: str | None
    """None is tmux's default server."""

    @classmethod
    def from_environment(cls) -> "Tmux":
        path = os.environ.get("OKSTRA_TMUX_SOCKET") or socket_of_enclosing_server()
        return cls(os.path.abspath(path) if path else None)

    def shell_command(self, *commands: Command) -> str:
        """Return the commands as a line that a user can paste into a shell."""
        return shlex.join(self._argv(commands))

    def run(self, *commands: Command) -> str:
        argv = self._argv(commands, "-u")  # Without -u, tmux may print "_" for what is not ASCII.
        done = run_client("tmux", argv)
        if done.returncode:
            raise BackendUnavailable(f"tmux {commands[0][0]} failed: {done.stderr.strip()}")
        return done.stdout

    def create(self, *commands: Command) -> Pane:
        """Run commands, the first of which makes a pane and has `PRINT_PANE`."""
        if panes := _parse_panes(self.run(*commands)):
            return panes[0]
        raise BackendUnavailable(f"tmux {commands[0][0]} made no pane")

    def panes(self) -> list[Pane]:
        with log.suppress(BackendUnavailable):
            return _parse_panes(self.run(["list-panes", "-a", "-F", _PANE_FORMAT]))
        return []

    def describe_panes(self, fields: Sequence[str]) -> list[list[str]]:
        """Those fields of every pane. They may hold any text, so no fixed separator would do."""
        mark = os.urandom(8).hex()
        layout = "".join(f"#{{{name}}}<{mark}>" for name in fields) + f"[{mark}]"
        with log.suppress(BackendUnavailable):
            records = self.run(["list-panes", "-a", "-F", layout]).split(f"[{mark}]\n")
            return [record.split(f"<{mark}>")[:-1] for record in records[:-1]]
        return []

    def find_lead_pane(self) -> Pane | None:
        """The pane that this process runs in. Hosts may strip the variables that say so."""
        enclosing = socket_of_enclosing_server()
        default = f"{os.environ.get('TMUX_TMPDIR') or '/tmp'}/tmux-{os.getuid()}/default"
        path = self.socket_path or default
        if not os.path.exists(path) or not (panes := self.panes()):
            return None
        if enclosing is None or os.path.realpath(enclosing) == os.path.realpath(path):
            for pane in panes:
                if pane.id == os.environ.get("TMUX_PANE"):
                    return pane
        by_pid = {pane.pid: pane for pane in panes}
        return next((by_pid[pid] for pid in _ancestry() if pid in by_pid), None)

    def _argv(self, commands: Sequence[Command], *flags: str) -> list[str]:
        argv = ["tmux", *flags, "-S", self.socket_path] if self.socket_path else ["tmux", *flags]
        for command in commands:
            # A word that ends in ";" would end the command.
            argv += [word[:-1] + r"\;" if word.endswith(";") else word for word in command] + [";"]
        return argv[:-1]


def socket_of_enclosing_server() -> str | None:
    return os.environ.get("TMUX", "").rsplit(",", 2)[0] or None


def _parse_panes(output: str) -> list[Pane]:
    panes = []
    for line in output.split("\n"):
        with suppress(ValueError):  # The user's hooks may print lines of their own.
            pane_id, pid, session, window, width, height, tty, zoomed, token = line.split(" ")
            panes.append(
                Pane(
                    pane_id,
                    int(pid),
                    session,
                    window,
                    int(width),
                    int(height),
                    tty,
                    zoomed == "1",
                    token,
                )
            )
    return panes


def _ancestry() -> list[int]:
    import psutil  # Imported late: it is needed only where a tmux server runs.

    with log.suppress(psutil.Error):
        return [os.getpid(), *(parent.pid for parent in psutil.Process().parents())]
    return []
