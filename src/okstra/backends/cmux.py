"""Talking to one cmux session, and arranging a run's panes in it.

In cmux, a pane holds tabs, and a tab is a view of a terminal. A worker's "pane" is a terminal, and
goes by its id, which cmux never hands out twice.
"""

import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okstra.backends.base import BackendUnavailable
from okstra.backends.multiplexer import NoAnswer, run_client
from okstra.util import log
from okstra.util.text import one_line

_SOCKET_VARIABLES = ("CMUX_TUI_SOCKET", "CMUX_MUX_SOCKET")
_TERMINAL_VARIABLE = "CMUX_TUI_TERMINAL_ID"
_SILENCE_STANDS_SECONDS = 60
_MAX_SPLITS = 4
_WORKSPACE = "okstra"
_MARK = "okstra-cmux-pane"

# Whether a terminal stays after its process is fixed when it opens. So each is opened to stay, and
# closes itself unless its holder succeeds. cmux has no tags, but remembers a terminal's arguments.
_IN_PANE = """
trap : INT QUIT
cmux=$1
shift 2
"$@" || exec "$cmux" --socket "$CMUX_TUI_SOCKET" --quiet terminal "$CMUX_TUI_TERMINAL_ID" close
"""

# A split takes the focus and starts the user's shell, which we replace. These steps are one script,
# so that they are finished even if the supervisor is killed between two of them. The subshell
# finishes them if the script itself is killed for taking too long.
_OPEN = """(
cmux=$1 socket=$2 focused=$3 scope=$4 id=$5 direction=$6 shell=
shift 6
call() { "$cmux" --socket "$socket" --json "$@"; }
field() { rest=${split#*\\"$1\\":\\"}; printf %s "${rest%%\\"*}"; }
if [ -n "$direction" ]; then
    split=$(call pane "$id" split "$direction") || exit
    id=$(field pane_id) shell=$(field terminal_id)
fi
opened=$(call "$scope" "$id" run "$@")
code=$?
[ -z "$focused" ] || call tab "$focused" focus >/dev/null
[ -z "$shell" ] || call terminal "$shell" close >/dev/null
printf %s "$opened"
exit $code
); exit"""


def named_socket() -> str | None:
    """Return the socket that the user has named, or else our own session's. Never a default."""
    return next(filter(None, map(os.environ.get, ("OKSTRA_CMUX_SOCKET", *_SOCKET_VARIABLES))), None)


class Tab(NamedTuple):
    """A cmux tab, as it was when cmux last described it."""

    id: str
    terminal: str
    name: str
    pane: str
    has_focus: bool
    is_beside_zoom: bool
    """A pane of its screen is zoomed."""


@dataclass(slots=True)
class Cmux:
    """A client of one cmux session. Its methods block, and each command is logged with its time."""

    program: str
    socket_path: str
    _silent_until: float = field(default=0, init=False)

    @classmethod
    def from_environment(cls) -> "Cmux":
        if not (path := named_socket()):
            raise BackendUnavailable("cmux-pane is not available outside cmux")
        if not (program := shutil.which("cmux")):
            raise BackendUnavailable("cmux-pane is not available, as cmux is not on PATH")
        return cls(os.path.abspath(program), os.path.abspath(path))

    def run(self, *words: str) -> Any:
        return self.answer_of([self.program, "--socket", self.socket_path, "--json", *words])

    def answer_of(self, argv: Sequence[str]) -> Any:
        """Run a command, and parse its JSON.

        After a timeout, commands fail at once for a while, or each job would wait out its own.
        """
        if time.monotonic() < self._silent_until:
            raise NoAnswer("cmux does not answer")
        try:
            done = run_client("cmux", argv)
        except NoAnswer:
            self._silent_until = time.monotonic() + _SILENCE_STANDS_SECONDS
            raise
        if done.returncode:
            raise BackendUnavailable(f"cmux failed: {one_line(done.stderr or done.stdout, 300)}")
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise BackendUnavailable("cmux did not answer in JSON") from None

    def is_dead(self) -> bool:
        """Whether nothing listens on its socket. A session that is only slow is not dead."""
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(self.socket_path)
        except OSError as error:
            return isinstance(error, ConnectionRefusedError | FileNotFoundError)
        return False

    def tabs(self) -> list[Tab]:
        snapshot = self.run("session", "current", "snapshot")
        try:
            panes = {pane["id"]: pane for pane in snapshot["panes"]}
            zoomed = {pane["screen_id"] for pane in panes.values() if pane["zoomed"]}
            return [
                Tab(
                    tab["id"],
                    tab["content_id"],
                    tab["name"] or "",
                    tab["pane_id"],
                    has_focus=tab["focused"] and panes[tab["pane_id"]]["focused"],
                    is_beside_zoom=panes[tab["pane_id"]]["screen_id"] in zoomed,
                )
                for tab in snapshot["tabs"]
            ]
        except (KeyError, TypeError):
            raise BackendUnavailable("this cmux describes its tabs in an unknown way") from None

    def tagged_tabs(self) -> Iterator[tuple[Tab, dict[str, str]]]:
        """The tabs that okstra has opened, each with its tags."""
        for tab in self.tabs():
            with log.suppress(BackendUnavailable, ValueError):  # As for a browser's tab.
                match self.run("terminal", tab.terminal, "process", "show"):
                    case {"argv": [_, "-c", _, mark, _, tags, *_]} if mark == _MARK:
                        yield tab, json.loads(tags)

    def close(self, terminal: str) -> None:
        """Close a terminal. Closing its tab or its pane would only hide it."""
        self.run("terminal", terminal, "close")


class _Place(NamedTuple):
    """The pane or workspace that gets a new tab, or the pane that is split for it."""

    scope: str
    id: str
    direction: str = ""


class CmuxLayout:
    """The arrangement of one run's cmux terminals. It is the `Multiplexer` of `cmux-pane`.

    The first few get panes beside the lead's, and the rest are tabs in those. With no lead to split
    from, they are tabs in the workspace "okstra".
    """

    variables: Sequence[str] = (*_SOCKET_VARIABLES, _TERMINAL_VARIABLE, "CMUX_TUI_SESSION_ID")

    def __init__(self, cmux: Cmux) -> None:
        self._cmux = cmux
        self._lead = os.environ.get(_TERMINAL_VARIABLE)
        self._tab_ids: dict[str, str] = {}
        """The tab of each terminal that this run has opened and not closed, oldest first."""

    def open_pane(
        self, argv: Sequence[str], title: Callable[[int], str], tags: dict[str, str]
    ) -> str:
        cmux, tabs = self._cmux, self._cmux.tabs()
        focused = next((tab.id for tab in tabs if tab.has_focus), "")
        place = self._find_room(tabs)
        opener = ["/bin/sh", "-c", _OPEN, "sh", cmux.program, cmux.socket_path, focused, *place]
        options = ["--on-exit", "keep", "--cwd", "/", "--name", one_line(title(os.getpid()))]
        in_pane = ["/bin/sh", "-c", _IN_PANE, _MARK, cmux.program, json.dumps(tags), *argv]
        match cmux.answer_of([*opener, *options, "--", *in_pane]):
            case {"value": {"terminal_id": str(terminal), "tab_id": str(tab_id)}}:
                self._tab_ids[terminal] = tab_id
                return terminal
        raise BackendUnavailable("cmux made no terminal")

    def exists(self, pane: str) -> bool:
        return not self.lost([pane])

    def lost(self, panes: Collection[str]) -> set[str]:
        """Those of `panes` that no tab shows any more. If cmux is only slow, none is lost."""
        try:
            return set(panes) - {tab.terminal for tab in self._cmux.tabs()}
        except BackendUnavailable:
            return set(panes) if self._cmux.is_dead() else set()

    def retitle(self, pane: str, title: str) -> None:
        if tab_id := self._tab_ids.get(pane):
            with log.suppress(BackendUnavailable):
                self._cmux.run("tab", tab_id, "rename", "--name", one_line(title))

    def close(self, panes: Collection[str]) -> int:
        present = set(panes) - self.lost(panes)
        for terminal in present:
            with log.suppress(BackendUnavailable):  # One that this misses ends with its lifeline.
                self._cmux.close(terminal)
        for terminal in panes:
            del self._tab_ids[terminal]
        return len(present)

    def keep(self, panes: Collection[str]) -> int:
        return len(panes) - len(self.lost(panes))

    def _find_room(self, tabs: list[Tab]) -> _Place:
        by_terminal = {tab.terminal: tab for tab in tabs}
        lead = by_terminal.get(self._lead or "")
        used = [by_terminal[terminal].pane for terminal in self._tab_ids if terminal in by_terminal]
        ours = [pane for pane in dict.fromkeys(used) if not (lead and pane == lead.pane)]
        # A split would undo the user's zoom.
        if lead and not lead.is_beside_zoom and len(ours) < _MAX_SPLITS:
            if not ours:
                return _Place("pane", lead.pane, "--right")
            return _Place("pane", ours[(len(ours) - 1) // 2], "--down")  # The tallest.
        if ours:
            return _Place("pane", min(ours, key=used.count))
        return _Place("workspace", self._workspace())

    def _workspace(self) -> str:
        for workspace in self._cmux.run("workspace", "list"):
            match workspace:
                case {"id": str(found), "name": name} if name == _WORKSPACE:
                    return found
        match self._cmux.run("workspace", "create", "--empty", "--name", _WORKSPACE):
            case {"value": {"workspace_id": str(made)}}:
                return made
        raise BackendUnavailable("cmux made no workspace")
