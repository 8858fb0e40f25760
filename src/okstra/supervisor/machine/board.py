"""The board, `$OKSTRA_HOME/machine/`, on which each process posts its claims for the others.

A process has three files there. It keeps its `.lock` locked, which proves that it lives. Its
`.json` holds its claims. Its `.bell` is a pipe, through which the others wake it. No lock is
shared, so a process that is stopped at any moment keeps nobody from reading or posting.
"""

import fcntl
import os
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
from pydantic import ValidationError

from okstra.contracts.machine import Claimant
from okstra.process.table import FAST_PATHS
from okstra.process.tree import GIVE_UP_SECONDS
from okstra.util import files, locks, log

LOOK_AGAIN_SECONDS = 0.5
"""How often a waiter that nobody wakes looks at the board, and shows that it is still awake."""
_ASLEEP_SECONDS = 2
"""A waiter that has not done so for this long, as after Ctrl-Z, is passed over until it does."""
_DYING_POLL_SECONDS = 0.02
_MOST_WATCHED = 16


class Board:
    """One process's view of the board. It has no files there until its first `post`."""

    def __init__(self, folder: Path, own: Claimant) -> None:
        self.token = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._folder, self._own = folder, own
        self._lock: int | None = None
        self._pipe: int | None = None
        self._posted: files.Fingerprint | None = None
        """The fingerprint of our `.json` as we left it."""
        self._doubtful_until = 0.0
        self._others: dict[str, Claimant] = {}
        self._dying_since: dict[str, float] = {}
        self._closed_pipes: set[str] = set()

    def post(self) -> None:
        """Replace our claims on the board with those that we have now."""
        if self.was_wiped:
            self._posted, self._doubtful_until = None, time.monotonic() + _ASLEEP_SECONDS
        if not self._is_joined():
            self._join()
        text = self._own.model_dump_json(exclude_none=True).encode()
        files.write_atomically(path := self._file(self.token, "json"), text, mode=0o600)
        self._posted = files.fingerprint(path)

    @property
    def is_intact(self) -> bool:
        """Whether nobody has deleted or changed what we have posted."""
        return (
            self._is_joined() and files.fingerprint(self._file(self.token, "json")) == self._posted
        )

    def withdraw(self) -> None:
        """Take our claims off the board. On a full disk, old ones would keep the others waiting."""
        self._posted = None
        with suppress(OSError):
            self._file(self.token, "json").unlink()

    def show_awake(self) -> None:
        """Keep our turn. If somebody has deleted or damaged our files, this puts them back."""
        if self.is_intact:
            os.utime(path := self._file(self.token, "json"))
            self._posted = files.fingerprint(path)
        else:
            self.post()

    @property
    def was_wiped(self) -> bool:
        return self._posted is not None and not self.is_intact

    @property
    def may_lack_others(self) -> bool:
        """Whether the board was wiped so lately that some may not have posted again yet."""
        return time.monotonic() < self._doubtful_until

    def read(self) -> list[Claimant]:
        """Return the others with the claims that count, and clear away those that are gone."""
        found = {token: self._read_one(token) for token in self._tokens()}
        self._others = {token: other for token, other in found.items() if other}
        self._dying_since = {t: at for t, at in self._dying_since.items() if t in self._others}
        return list(self._others.values())

    def wake_others(self) -> None:
        """Wake the others. One that this misses looks again by itself."""
        with log.suppress(OSError):
            for token in self._tokens():
                # The write fails if the pipe is full, as when its owner is not waiting. We open
                # the pipe for reading too, so that the write cannot raise SIGPIPE.
                with suppress(OSError), ExitStack() as stack:
                    os.write(self._open_pipe(token, os.O_RDWR, stack), b".")

    async def changed(self) -> None:
        """Sleep until it is worth reading the board again."""

        async def wake_at(fd: int) -> None:
            await anyio.wait_readable(fd)
            waits.cancel_scope.cancel()

        with ExitStack() as stack:
            fds, closed_pipes = self._descriptors(stack)
            # A process that is being killed may close its pipe a moment before its lock.
            is_urgent = self._dying_since or closed_pipes - self._closed_pipes
            self._closed_pipes = closed_pipes
            async with anyio.create_task_group() as waits:
                for fd in fds:
                    waits.start_soon(wake_at, fd)
                await anyio.sleep(_DYING_POLL_SECONDS if is_urgent else LOOK_AGAIN_SECONDS)
                waits.cancel_scope.cancel()
        if self._pipe is not None:
            with suppress(BlockingIOError):
                os.read(self._pipe, 2**16)

    def leave(self) -> None:
        if self._lock is not None:
            self._remove(self.token)
            self._close()
            self.wake_others()

    def _descriptors(self, stack: ExitStack) -> tuple[list[int], set[str]]:
        """The descriptors to wait on, and the processes whose pipe nobody has open."""
        fds, closed_pipes = list[int](), set[str]()
        if self._pipe is not None:  # A copy, since we may have to join again while we wait.
            fds.append(os.dup(self._pipe))
            stack.callback(os.close, fds[0])
        # On Linux the writing end of a pipe wakes us once its reader is gone, as after a kill.
        can_watch = FAST_PATHS and sys.platform == "linux"
        for token in list(self._others)[:_MOST_WATCHED] if can_watch else ():
            try:
                fds.append(self._open_pipe(token, os.O_WRONLY, stack))
            except OSError:
                closed_pipes.add(token)
        return fds, closed_pipes

    def _read_one(self, token: str) -> Claimant | None:
        is_alive, path = locks.is_held(self._file(token, "lock")), self._file(token, "json")
        try:
            with path.open("rb") as file:
                silence = abs(time.time() - os.fstat(file.fileno()).st_mtime)
                other = Claimant.model_validate_json(file.read())
        except FileNotFoundError:
            other = None
        except ValidationError:
            if is_alive:
                raise OSError(f"{path} is damaged, or a newer okstra's") from None
            other = None
        if not (is_alive or (other and self._has_dying_workers(token, other))):
            self._remove(token)
            return None
        if other and (not is_alive or silence > _ASLEEP_SECONDS):
            other.claims = [claim for claim in other.claims if claim.state == "held"]
        return other

    def _has_dying_workers(self, token: str, dead: Claimant) -> bool:
        """A killed supervisor's places are free once its guardian has ended its workers."""
        if dead.workers_lock == self._own.workers_lock:
            return False  # We have resumed its run, and so have waited for them already.
        since = self._dying_since.setdefault(token, time.monotonic())
        with log.suppress(OSError):
            # A git command or a new supervisor may hold that lock for longer than any worker.
            is_recent = time.monotonic() - since < GIVE_UP_SECONDS
            return is_recent and locks.is_held(Path(dead.workers_lock), shared=True)
        return False

    def _is_joined(self) -> bool:
        return self._lock is not None and self._file(self.token, "lock").exists()

    def _join(self) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # Locked under another name first, or somebody might clear it away as a dead process's.
        unnamed = self._file(self.token, "new")
        with ExitStack() as on_failure:
            lock = os.open(unnamed, os.O_RDWR | os.O_CREAT, 0o600)
            on_failure.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            unnamed.replace(self._file(self.token, "lock"))
            on_failure.pop_all()
        self._close()
        self._lock, pipe = lock, self._file(self.token, "bell")
        with log.suppress(OSError):  # Some file systems have no pipes.
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe, 0o600)
            self._pipe = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)

    def _close(self) -> None:
        for fd in (self._lock, self._pipe):
            if fd is not None:
                os.close(fd)
        self._lock = self._pipe = None

    def _tokens(self) -> list[str]:
        try:
            names = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        tokens = (name.removesuffix(".lock") for name in names if name.endswith(".lock"))
        return [token for token in tokens if token != self.token]

    def _open_pipe(self, token: str, mode: int, stack: ExitStack) -> int:
        fd = os.open(self._file(token, "bell"), mode | os.O_NONBLOCK)
        stack.callback(os.close, fd)
        return fd

    def _remove(self, token: str) -> None:
        for kind in ("json", "bell", "lock"):  # The lock last, as the others are found by it.
            with suppress(OSError):
                self._file(token, kind).unlink()

    def _file(self, token: str, kind: str) -> Path:
        return self._folder / f"{token}.{kind}"
