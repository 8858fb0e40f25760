"""The messages between a supervisor and one slot, and their bytes.

Both ends run the same interpreter over a private socket, so `marshal` is enough.
"""

import marshal
from errno import EAGAIN, EMFILE, ENFILE
from typing import NamedTuple

STDOUT, STDERR = 1, 2


class Launch(NamedTuple):
    """The message that tells a slot to start a worker."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    stdin_path: str
    log_path: str
    max_log_bytes: int
    split_streams: bool = False
    """Keep stdout and stderr apart. One pipe for both keeps their order exact."""
    relay: bool = False
    """Send the output to the supervisor as well as to the log."""
    umask: int | None = None
    """For a slot that has not inherited the dispatcher's."""
    stops_its_own_tree: bool = False
    """On a `Stop`, signal the worker alone first, and give it a moment to end its descendants."""


class Stop(NamedTuple):
    """The message that tells a slot to end its worker's whole tree."""


class Ready(NamedTuple):
    """A slot's first message: it holds the run's workers lock, and can take a `Launch`."""


class Started(NamedTuple):
    """The report that a worker has started. Its pid is 0 if it is not a process of this machine."""

    pid: int
    process_start: str | None
    has_exited: bool = False
    """Set by the receiver: the attempt's `Exited` has arrived as well."""


class Output(NamedTuple):
    """A piece of a worker's stdout or stderr. It is sent only if the `Launch` has `relay`."""

    stream: int
    data: bytes


class Collecting(NamedTuple):
    """The report that a remote tree is gone. `Exited` follows once its result has been fetched."""


class Exited(NamedTuple):
    """The last report of an attempt: its tree is gone, and its log is complete."""

    code: int | None
    """Negative for a signal. None if the worker never started, or the slot was lost."""
    cause: str
    """Either "exited", or what cut it short: "stopped", "signalled", "log-limit", "log-failed",
    "spawn-failed" or "slot-lost". A remote worker that was stopped may have "result-late"."""
    detail: str = ""
    errno: int | None = None

    @property
    def is_shortage(self) -> bool:
        """Whether the worker was not started for want of a process or an open file."""
        return self.cause == "spawn-failed" and self.errno in (EAGAIN, EMFILE, ENFILE)


def failure(cause: str, error: OSError, path: str | None) -> Exited:
    detail = f"{path}: {error.strerror}" if path else str(error.strerror)
    return Exited(None, cause, detail, error.errno)


Message = Launch | Stop | Ready | Started | Output | Collecting | Exited
_TYPES = (Launch, Stop, Ready, Started, Output, Collecting, Exited)
_LENGTH_BYTES = 4
_HEADER_BYTES = 1 + _LENGTH_BYTES


def encode(message: Message) -> bytes:
    """A byte for its kind, its body's length, and its body."""
    body = marshal.dumps(tuple(message))
    return b"%c%b%b" % (_TYPES.index(type(message)), len(body).to_bytes(_LENGTH_BYTES), body)


def starts_with(buffer: bytearray, kind: type[Message]) -> bool:
    return bool(buffer) and _TYPES[buffer[0]] is kind


def take_message(buffer: bytearray) -> Message | None:
    """Remove and return the first message of `buffer`, if all of it has arrived."""
    end = _HEADER_BYTES + int.from_bytes(buffer[1:_HEADER_BYTES])
    if len(buffer) < end:
        return None
    message: Message = _TYPES[buffer[0]](*marshal.loads(buffer[_HEADER_BYTES:end]))
    del buffer[:end]
    return message
