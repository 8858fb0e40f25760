"""Making room for panes beside the lead, or in a session of the run's own, and closing them."""

import os
import re
from collections.abc import Callable, Collection, Sequence

from okstra.backends.base import BackendUnavailable
from okstra.backends.tmux import PRINT_PANE, TOKEN_OPTION, Command, Pane, Tmux, literal
from okstra.util import log
from okstra.util.text import one_line

# The supervisor may die at any moment, so the pane itself sees that it does not remain.
_IN_PANE = 'tmux set-option -p -t "$TMUX_PANE" remain-on-exit off; exec "$@"'
_MIN_ROWS_TO_SPLIT = 8
_MIN_COLUMNS_TO_SPLIT = 60
_PANES_PER_COMMAND = 100  # A tmux command holds about 16 KB.


class PaneLayout:
    """The arrangement of one run's tmux panes, which never moves the user's own.

    New panes are split from an anchor: the lead's pane, or the first pane of the run's session. The
    methods block, and are for one caller at a time.
    """

    variables: Sequence[str] = ("TMUX", "TMUX_PANE")

    def __init__(self, tmux: Tmux, anchor: Pane | None) -> None:
        self._tmux = tmux
        self._anchor = anchor
        self._token = os.urandom(4).hex()

    def has_anchor(self) -> bool:
        return self._find_anchor(self._tmux.panes()) is not None

    def open_session(self, name: str, argv: Sequence[str]) -> tuple[Pane, str]:
        """Make a detached session whose first pane is the anchor. Also say how to attach."""
        name = f"okstra-{re.sub('[^A-Za-z0-9-]+', '-', name)}-{os.urandom(3).hex()}"
        argv = ["/bin/sh", "-c", _IN_PANE, "sh", *argv]
        commands = (
            ["new-session", "-d", "-s", name, "-x", "200", "-y", "50", *PRINT_PANE, *argv],
            ["set-option", "-t", f"={name}:", "destroy-unattached", "off"],
        )
        try:
            self._anchor = self._tmux.create(*commands)
        except BackendUnavailable:  # As when the server was just exiting after its last session.
            self._anchor = self._tmux.create(*commands)
        return self._anchor, self._tmux.shell_command(["attach", "-t", name])

    def open_pane(
        self, argv: Sequence[str], title: Callable[[int], str], tags: dict[str, str]
    ) -> Pane:
        pane = self._make_room(["/bin/sh", "-c", _IN_PANE, "sh", *argv])
        options = {**tags, TOKEN_OPTION: self._token}
        try:
            self._tmux.run(
                *(["set-option", "-p", "-t", pane.id, *option] for option in options.items()),
                _title_command(pane, title(pane.pid)),
            )
        except BackendUnavailable:
            self.close([pane])
            raise
        return pane

    def exists(self, pane: Pane) -> bool:
        return any(map(pane.is_same_as, self._tmux.panes()))

    def retitle(self, pane: Pane, title: str) -> None:
        with log.suppress(BackendUnavailable):
            self._tmux.run(_title_command(pane, title))

    def close(self, panes: Collection[Pane]) -> int:
        """Close those of `panes` that still exist, and count them."""
        # Any that this misses ends with its lifeline.
        return self._for_each(panes, lambda pane: ["kill-pane", "-t", pane])

    def keep(self, panes: Collection[Pane]) -> int:
        """Let those of `panes` that still exist outlive their processes, and count them."""
        return self._for_each(
            panes, lambda pane: ["set-option", "-p", "-t", pane, "remain-on-exit", "on"]
        )

    def _for_each(self, panes: Collection[Pane], command: Callable[[str], Command]) -> int:
        existing = self._tmux.panes()
        present = [pane.id for pane in panes if any(map(pane.is_same_as, existing))]
        for start in range(0, len(present), _PANES_PER_COMMAND):
            with log.suppress(BackendUnavailable):
                self._tmux.run(*map(command, present[start : start + _PANES_PER_COMMAND]))
        return len(present)

    def _find_anchor(self, panes: list[Pane]) -> Pane | None:
        return next(
            (pane for pane in panes if self._anchor and pane.is_same_as(self._anchor)), None
        )

    def _make_room(self, argv: Sequence[str]) -> Pane:
        panes = self._tmux.panes()
        if (anchor := self._find_anchor(panes)) is None:
            raise BackendUnavailable("the pane to split from is gone")
        # A split would undo the user's zoom.
        ours = [pane for pane in panes if pane.token == self._token and not pane.is_zoomed]
        tallest = max(ours, key=lambda pane: pane.height, default=None)
        beside_anchor = any(pane.window == anchor.window for pane in ours)
        # -d leaves the focus with the lead.
        with log.suppress(BackendUnavailable):
            if not (beside_anchor or anchor.is_zoomed) and anchor.width >= _MIN_COLUMNS_TO_SPLIT:
                return self._tmux.create(
                    ["split-window", "-dh", "-t", anchor.id, *PRINT_PANE, *argv]
                )
            if tallest and tallest.height >= _MIN_ROWS_TO_SPLIT:
                return self._tmux.create(
                    ["split-window", "-dv", "-t", tallest.id, *PRINT_PANE, *argv]
                )
        target = f"{anchor.session}:"
        return self._tmux.create(
            ["new-window", "-d", "-n", "okstra", "-t", target, *PRINT_PANE, *argv]
        )


def _title_command(pane: Pane, title: str) -> list[str]:
    return ["select-pane", "-t", pane.id, "-T", literal(one_line(title))]
