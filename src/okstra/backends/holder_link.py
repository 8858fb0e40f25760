"""The supervisor's end of a pane: its terminal, and the lifeline of the holder in it."""

import json
import os
import socket
from contextlib import suppress

import anyio

from okstra.process.holder import KEEP
from okstra.util.text import printable, redact

_SHOWN_BYTES = 16 * 1024
_EXIT_SECONDS = 2


class HolderLink:
    """A connection to the holder of one pane. If we die, the holder exits, and the pane closes."""

    def __init__(self, lifeline: socket.socket) -> None:
        lifeline.setblocking(False)
        self._lifeline = lifeline
        self._inbox = b""
        self._terminal: int | None = None
        self.variables: dict[str, str] = {}
        """The environment variables that say which pane this is."""

    async def greet(self) -> bool:
        """Learn where the holder is, and open its terminal. False if it has gone already."""
        if not (line := await self._read_line()):
            return False
        terminal, self.variables = json.loads(line)
        self._terminal = os.open(terminal, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
        return True

    def show(self, output: bytes, secrets: tuple[str, ...] = ()) -> None:
        if self._terminal is not None:
            text = redact(output[-_SHOWN_BYTES:].decode(errors="replace"), secrets)
            with suppress(OSError):  # The pane is slow or gone. The log has every byte.
                os.write(self._terminal, printable(text).encode())

    async def wait_for_end(self) -> str:
        """Wait until the holder has ended, and say what ended it, such as Ctrl-C's "SIGINT"."""
        signal_name = await self._read_line()
        return "the closing of its pane" if signal_name in ("", "SIGHUP") else signal_name

    def hang_up(self, *, keep: bool = False) -> None:
        """Make the holder exit. With `keep`, it leaves its pane behind."""
        with suppress(OSError):
            if keep:
                self._lifeline.send(f"{KEEP}\n".encode())
            self._lifeline.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        """Hang up, and wait until the holder has gone."""
        self.hang_up()
        # Shielded, because the caller may be closing the pane on account of a cancellation.
        with anyio.move_on_after(_EXIT_SECONDS, shield=True):
            while await self._read_line():
                pass
        self._lifeline.close()
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None

    async def _read_line(self) -> str:
        """Return "" at the end of the file."""
        while b"\n" not in self._inbox:
            await anyio.wait_readable(self._lifeline)
            try:
                data = self._lifeline.recv(4096)
            except BlockingIOError:
                continue
            except ConnectionError:
                return ""
            if not data:
                return ""
            self._inbox += data
        line, _, self._inbox = self._inbox.partition(b"\n")
        return line.decode()
