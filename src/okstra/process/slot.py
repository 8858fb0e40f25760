"""A slot runs one attempt at a time, so its descendants are exactly that attempt's.

Its socket is also its lifeline: when the supervisor dies, however it dies, the slot reads the end
of the file and ends the tree.
"""

import errno
import os
import select
import signal
import socket
import time
from contextlib import suppress

from okstra.process import wire
from okstra.process.signals import ENDING_SIGNALS, SignalPipe, has_children, reap_children
from okstra.process.table import Process, ProcessTable, become_subreaper
from okstra.process.tree import Members, SessionTree, adopted_tree, end_tree

_CHUNK_BYTES = 64 * 1024
_LAST_OUTPUT_SECONDS = 0.1
_TRACKING_SECONDS = 0.25
_RESET_SIGNALS = (*ENDING_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTSTP)


class Slot:
    def __init__(self, link: socket.socket, table: ProcessTable) -> None:
        if table.adopts_orphans:
            become_subreaper()
        self.table = table
        self.poller = select.poll()
        self.retiring = False
        self.ending_signal: int | None = None
        self._link = link
        self._inbox = bytearray()
        self._signals = SignalPipe()
        self.poller.register(link, select.POLLIN)
        self.poller.register(self._signals.fd, select.POLLIN)

    def serve(self) -> None:
        self.send(wire.Ready())
        while not self.retiring:
            message = self.take_message()
            if isinstance(message, wire.Launch):
                self.send(_Attempt(self, message).run())
            elif message is None:
                self.wait(None)

    def send(self, message: wire.Message) -> None:
        try:
            self._link.sendall(wire.encode(message))
        except OSError:
            self.retiring = True

    def take_message(self) -> wire.Message | None:
        return wire.take_message(self._inbox)

    def wait(self, seconds: float | None) -> list[int]:
        """Wait for a message, a signal or output. Return the output pipes that are ready."""
        readable = []
        for fd, _ in self.poller.poll(None if seconds is None else seconds * 1000):
            if fd == self._link.fileno():
                self._read_link()
            elif fd != self._signals.fd:
                readable.append(fd)
            elif signum := self._signals.take_ending_signal():
                self.retiring, self.ending_signal = True, signum
        return readable

    def _read_link(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self._link.recv(_CHUNK_BYTES)
        self._inbox += data
        if not data:
            self.retiring = True
            self.poller.unregister(self._link)


class _Attempt:
    def __init__(self, slot: Slot, launch: wire.Launch) -> None:
        self._slot, self._launch = slot, launch
        self._pipes: dict[int, int] = {}
        self._log = -1
        self._room = launch.max_log_bytes
        self._pid = 0
        self._code: int | None = None
        self._log_fault: wire.Exited | None = None
        self._session: SessionTree | None = None

    def run(self) -> wire.Exited:
        if self._launch.umask is not None:
            os.umask(self._launch.umask)
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            self._log = os.open(self._launch.log_path, flags, 0o666)
        except OSError as error:
            return _failed("log-failed", error, self._launch.log_path)
        try:
            try:
                self._spawn()
            except OSError as error:
                return _failed("spawn-failed", error, error.filename)
            ending = self._follow()
            if not end_tree(self._slot.table, self._members, wait=self._pump, clock=time.monotonic):
                self._slot.retiring = True  # Or the survivors would count as the next attempt's.
            self._drain(0)
            return (self._log_fault or ending)._replace(code=self._code)
        finally:
            os.close(self._log)
            for fd in list(self._pipes):
                self._close_pipe(fd)

    def _spawn(self) -> None:
        launch, table = self._launch, self._slot.table
        child_ends = [self._open_pipe(wire.STDOUT)]
        try:
            if launch.split_streams:
                child_ends.append(self._open_pipe(wire.STDERR))
            os.chdir(launch.cwd)
            self._pid = os.posix_spawn(
                _find_program(launch.argv[0], launch.env),
                launch.argv,
                launch.env | {name: os.getenv(name, "") for name in launch.own_variables},
                # The prompt is a file, so nothing has to be fed, and no pipe can break or fill.
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, launch.stdin_path, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, child_ends[0], 1),
                    (os.POSIX_SPAWN_DUP2, child_ends[-1], 2),
                ],
                setsid=True,
                setsigdef=_RESET_SIGNALS,
            )
        finally:
            for fd in child_ends:
                os.close(fd)
        worker = table.find(self._pid) or Process(self._pid, "")
        if not table.adopts_orphans:
            self._session = SessionTree(table, worker, os.getpid())
        self._slot.send(wire.Started(worker.pid, worker.start or None))

    def _follow(self) -> wire.Exited:
        """Copy output until the worker exits, or must be ended."""
        slot, tracked_at = self._slot, 0.0
        while self._code is None:
            if slot.ending_signal:
                return wire.Exited(None, "signalled", signal.Signals(slot.ending_signal).name)
            if slot.retiring or self._log_fault or isinstance(slot.take_message(), wire.Stop):
                return wire.Exited(None, "stopped")
            self._pump(_TRACKING_SECONDS if self._session else None)
            if self._session and time.monotonic() - tracked_at >= _TRACKING_SECONDS:
                self._session.members()
                tracked_at = time.monotonic()
        self._drain(_LAST_OUTPUT_SECONDS)  # As from the `tee` in `cmd > >(tee file)`.
        return wire.Exited(None, "exited")

    def _members(self) -> Members:
        members = self._session.members() if self._session else {}
        # A list that is read while children come and go can miss one, so the kernel is asked too.
        for _ in range(100):
            self._reap()
            if members or not has_children():
                break
            members = adopted_tree(self._slot.table, os.getpid())
        return members

    def _drain(self, patience: float) -> None:
        """Read what the pipes hold. A survivor that keeps one open, or full, cannot keep us."""
        began = time.monotonic()
        while self._pipes:
            elapsed = time.monotonic() - began
            if not self._pump(max(0, patience - elapsed)) and elapsed >= patience:
                return
            if elapsed > (patience or 5):
                return

    def _pump(self, seconds: float | None) -> bool:
        readable = self._slot.wait(seconds)
        for fd in readable:
            if data := os.read(fd, _CHUNK_BYTES):
                self._keep(self._pipes[fd], data)
            else:
                self._close_pipe(fd)
        self._reap()
        return bool(readable)

    def _keep(self, stream: int, data: bytes) -> None:
        if self._log_fault:
            return
        if len(data) > self._room:
            data, self._log_fault = data[: self._room], wire.Exited(None, "log-limit")
        self._room -= len(data)
        try:
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[os.write(self._log, unwritten) :]
        except OSError as error:
            self._log_fault = _failed("log-failed", error, self._launch.log_path)
        if self._launch.relay:
            self._slot.send(wire.Output(stream, data))

    def _reap(self) -> None:
        for pid, code in reap_children():
            if pid == self._pid:
                self._code = code

    def _open_pipe(self, stream: int) -> int:
        # A pipe and not the log itself: a script's `> /dev/stderr` would truncate a file.
        ours, theirs = os.pipe()
        self._pipes[ours] = stream
        self._slot.poller.register(ours, select.POLLIN)
        return theirs

    def _close_pipe(self, fd: int) -> None:
        self._slot.poller.unregister(fd)
        del self._pipes[fd]
        os.close(fd)


def _find_program(name: str, env: dict[str, str]) -> str:
    """Search the job's PATH. `posix_spawnp` would search ours."""
    if "/" in name:
        return name
    for folder in os.get_exec_path(env):
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "not found on PATH", name)


def _failed(cause: str, error: OSError, path: str | None) -> wire.Exited:
    detail = f"{path}: {error.strerror}" if path else str(error.strerror)
    return wire.Exited(None, cause, detail, error.errno)
