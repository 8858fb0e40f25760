"""A slot runs one attempt at a time, so its descendants are exactly that attempt's.

Its socket is also its lifeline: when the supervisor dies, however it dies, the slot reads the end
of the file and ends the tree.
"""

import errno
import os
import select
import signal
import time

from okstra.process import wire
from okstra.process.log import Log, write_all
from okstra.process.signals import SignalPipe, has_children, reap_children
from okstra.process.spawn import spawn
from okstra.process.table import Process, ProcessTable
from okstra.process.tree import Members, SessionTree, adopted_tree, end_tree

_RECEIVE_BYTES = 64 * 1024
_BRIEF_SECONDS = 0.01
"""A job that is over this soon wakes the supervisor once, with its start and its end together."""
_LAST_OUTPUT_SECONDS = 0.1
_TRACKING_SECONDS = 0.25
_HEAD_START_SECONDS = 2


class Slot:
    """The main loop of a slot process: it takes a `Launch`, runs it, and answers with `Exited`."""

    def __init__(self, link: int, table: ProcessTable, signals: SignalPipe) -> None:
        self.table = table
        self.poller = select.poll()
        self.retiring = False
        self.ending_signal: int | None = None
        self._link, self._signals = link, signals
        self._inbox = bytearray()
        self._held = b""
        self._held_until = 0.0
        self.poller.register(link, select.POLLIN)
        self.poller.register(signals.fd, select.POLLIN)

    def serve(self) -> None:
        self.send(wire.Ready())
        while not self.retiring:
            self.serve_one()

    def serve_one(self) -> None:
        message = self.take_message()
        if isinstance(message, wire.Launch):
            self.send(self._attempt(message))
        elif message is None:
            self.wait(None)

    def send(self, message: wire.Message) -> None:
        self._held += wire.encode(message)
        self._flush()

    def send_soon(self, message: wire.Message) -> None:
        """Send a message together with the next one, or in a moment if there is no next one."""
        self._held += wire.encode(message)
        self._held_until = time.monotonic() + _BRIEF_SECONDS

    def take_message(self) -> wire.Message | None:
        return wire.take_message(self._inbox) if self._inbox else None

    def wait(self, seconds: float | None) -> list[int]:
        """Wait for a message, a signal or output. Return the output pipes that are ready."""
        if self._held:
            if (left := self._held_until - time.monotonic()) <= 0:
                self._flush()
            elif seconds is None or left < seconds:
                seconds = left
        readable = []
        for fd, _ in self.poller.poll(None if seconds is None else seconds * 1000):
            if fd == self._link:
                self._read_link()
            elif fd != self._signals.fd:
                readable.append(fd)
            elif signum := self._signals.take_ending_signal():
                self.retiring, self.ending_signal = True, signum
        return readable

    def _attempt(self, launch: wire.Launch) -> wire.Exited:
        if launch.umask is not None:
            os.umask(launch.umask)
        try:
            log = Log(launch.log_path, launch.max_log_bytes, relay=launch.relay)
        except OSError as error:
            return wire.failure("log-failed", error, launch.log_path)
        try:
            return _Attempt(self, launch, log).run()
        finally:
            log.close()

    def _flush(self) -> None:
        data, self._held = self._held, b""
        try:
            write_all(self._link, data)
        except OSError:
            self.retiring = True

    def _read_link(self) -> None:
        try:
            data = os.read(self._link, _RECEIVE_BYTES)
        except ConnectionError:
            data = b""
        self._inbox += data
        if not data:
            self.retiring = True
            self.poller.unregister(self._link)


class _Attempt:
    def __init__(self, slot: Slot, launch: wire.Launch, log: Log) -> None:
        self._slot, self._launch, self._log = slot, launch, log
        self._pipes: dict[int, int] = {}
        self._pid = 0
        self._code: int | None = None
        self._session: SessionTree | None = None

    def run(self) -> wire.Exited:
        try:
            try:
                self._spawn()
            except OSError as error:
                return wire.failure("spawn-failed", error, error.filename)
            except ValueError as error:  # As for a character that the locale cannot encode.
                return wire.Exited(
                    None, "spawn-failed", f"{self._launch.argv[0]}: {error}", errno.EILSEQ
                )
            ending = self._follow()
            if not end_tree(self._slot.table, self._members, wait=self._pump, clock=time.monotonic):
                self._slot.retiring = True  # Or the survivors would count as the next attempt's.
            self._drain(0)
            return (self._log.fault or ending)._replace(code=self._code)
        finally:
            for fd in list(self._pipes):
                self._close_pipe(fd)

    def _spawn(self) -> None:
        launch, table = self._launch, self._slot.table
        child_ends = [self._open_pipe(wire.STDOUT)]
        try:
            if launch.split_streams:
                child_ends.append(self._open_pipe(wire.STDERR))
            self._pid = spawn(launch, child_ends[0], child_ends[-1])
        finally:
            for fd in child_ends:
                os.close(fd)
        worker = table.find(self._pid) or Process(self._pid, "")
        if not table.adopts_orphans:
            self._session = SessionTree(table, worker, os.getpid())
        self._slot.send_soon(wire.Started(worker.pid, worker.start or None))

    def _follow(self) -> wire.Exited:
        """Copy output until the worker exits, or must be ended."""
        slot, tracked_at = self._slot, 0.0
        while self._code is None:
            if slot.ending_signal:
                return wire.Exited(None, "signalled", signal.Signals(slot.ending_signal).name)
            if slot.retiring or self._log.fault:
                return wire.Exited(None, "stopped")
            if isinstance(slot.take_message(), wire.Stop):
                if self._launch.stops_its_own_tree:
                    self._stop_worker_alone()
                return wire.Exited(None, "stopped")
            self._pump(_TRACKING_SECONDS if self._session else None)
            if self._session and time.monotonic() - tracked_at >= _TRACKING_SECONDS:
                self._session.members()
                tracked_at = time.monotonic()
        self._drain(_LAST_OUTPUT_SECONDS)  # As from the `tee` in `cmd > >(tee file)`.
        return wire.Exited(None, "exited")

    def _stop_worker_alone(self) -> None:
        """The worker is a child that has not been reaped, so its pid cannot be a stranger's."""
        slot, until = self._slot, time.monotonic() + _HEAD_START_SECONDS
        if self._session:
            self._session.members()  # Its children must be known before it leaves them behind.
        if worker := slot.table.find(self._pid):
            slot.table.send(worker, signal.SIGTERM)
        while self._code is None and not slot.retiring and (left := until - time.monotonic()) > 0:
            self._pump(left)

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
            if (data := self._log.take_from(fd)) is None:
                self._close_pipe(fd)
            elif data and self._launch.relay:
                self._slot.send(wire.Output(self._pipes[fd], data))
        self._reap()
        return bool(readable)

    def _reap(self) -> None:
        self._code = reap_children().get(self._pid, self._code)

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
