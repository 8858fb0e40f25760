"""The runner of okstra's own git commands: no hooks, no prompts, no writes to the user's index."""

import errno
import fcntl
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO

from okstra.process.timed import run_timed
from okstra.util import files, locks, log
from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import one_line, quoted

OLDEST_GIT = (2, 30)
NOT_SPARSE = ("-c", "core.sparseCheckout=false")
"""The options with which git sees every file, even if the user's checkout is sparse."""
_TIMEOUT_SECONDS = 600
_LOOKUP_TIMEOUT_SECONDS = 60
_LOOKUPS = frozenset(
    {"config", "init", "rev-parse", "symbolic-ref", "update-ref", "var", "version"}
)
"""The git commands that take no longer in a big repository than in a small one."""

_LOCATION_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_WORK_TREE",
    }
)
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
_PLAIN = {
    "GIT_DIFF_OPTS": "",
    "GIT_GLOB_PATHSPECS": "0",
    "GIT_ICASE_PATHSPECS": "0",
    "GIT_LITERAL_PATHSPECS": "0",
    "GIT_NOGLOB_PATHSPECS": "0",
    # A replace ref that a worker made could otherwise disguise a commit.
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_SETTINGS = (
    "commit.gpgSign=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "log.showSignature=false",
    "maintenance.auto=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
)
_FROM_THE_TERMINAL = (-signal.SIGINT, -signal.SIGHUP)
"""The exit codes of a git that the terminal signalled, which is safe to start again.

These signals reach git only before it has left our session, so before it has done anything.
"""
_STOPPED = (*_FROM_THE_TERMINAL, -signal.SIGTERM, -signal.SIGKILL)
_MAX_STARTS = 10
_held_locks: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())
_DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MIN_FREE_BYTES = 2**20


class GitError(BadInput):
    """The error for a command that git refused, or for a git that could not be started."""

    @property
    def is_outside_a_repository(self) -> bool:
        """Whether git found no repository, as opposed to refusing one, such as another user's.

        The command must have run with LC_ALL=C, because this reads git's message.
        """
        return "not a git repository (or any" in str(self)


class GitInterrupted(OkstraError):
    """The error for a git that was stopped before it could answer.

    It halts a run. It is not a `GitError`, since it says nothing about the repository or a job.
    """


class GitTimedOut(GitInterrupted):
    """The error for a git that took too long, and was ended with everything that it started."""


def require_supported_git() -> None:
    """Raise GitError if git is older than `OLDEST_GIT`. An older one ignores the ref guard."""
    program = shutil.which("git")
    version = _version_of(program, files.fingerprint(program) if program else None)
    number = re.search(r"(\d+)\.(\d+)", version)
    if number and (int(number[1]), int(number[2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise GitError(f"this is {version}, and okstra needs {oldest} or later. Upgrade git")


@cache
def _version_of(_program: str | None, _fingerprint: object) -> str:
    """Ask git for its version. The arguments make a long-lived process notice another git."""
    return git(Path("/"), "version")


@contextmanager
def git_holding(lock: Path) -> Iterator[None]:
    """Hold a shared lock that every git started in this scope inherits.

    A git that outlives okstra then keeps the lock, so the next process can wait for it.
    """
    fd = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    token = _held_locks.set((fd,))
    try:
        locks.acquire(fd, lock, shared=True)
        yield
    finally:
        _held_locks.reset(token)
        # Closing alone would leave the lock with any daemon that a git filter started.
        fcntl.flock(fd, fcntl.LOCK_UN)
        os.close(fd)


@contextmanager
def ignoring_empty_repositories() -> Iterator[None]:
    """Ignore the failure of `git add --ignore-errors` on a nested repository with no commit.

    git has added everything else by then. The command must run with LC_ALL=C.
    """
    try:
        yield
    except GitError as error:
        if "does not have a commit checked out" not in str(error):
            raise
        log.swallowed(error)


def without_git_location(env: Mapping[str, str]) -> dict[str, str]:
    """Drop variables such as `GIT_DIR` from an environment.

    If inherited from a hook, they would point git at the user's index from any folder.
    """
    return {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}


def git(folder: Path, *arguments: str, **variables: str) -> str:
    """Run git in `folder` and return its output. Raises `GitError` if it fails."""
    return _output(folder, arguments, b"", variables).decode(errors="replace").removesuffix("\n")


def git_bytes(folder: Path, /, *arguments: str, input: bytes = b"", **variables: str) -> bytes:  # noqa: A002
    """Run git and return its output as bytes, for file names that need not be valid text."""
    return _output(folder, arguments, input, variables)


def git_paths(folder: Path, /, *arguments: str, **variables: str) -> list[str]:
    """Run a git command that was given `-z`, and return the paths that it lists."""
    return os.fsdecode(_output(folder, arguments, b"", variables)).split("\0")[:-1]


def nul_separated(paths: Iterable[str | bytes | Path]) -> bytes:
    """Join paths as git reads them with `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def git_with_warnings(folder: Path, *arguments: str) -> tuple[bytes, bytes]:
    """Run git and return its output, and the warnings that it wrote on stderr, in English."""
    done = _run(folder, arguments, b"", {"LC_ALL": "C"})
    return _checked(folder, arguments, done), done.stderr


def git_to_file(
    folder: Path,
    out: BinaryIO,
    /,
    *arguments: str,
    input: bytes = b"",  # noqa: A002
    **variables: str,
) -> None:
    """Run git and send its output to `out`, at the file's position, instead of to memory."""
    out.flush()
    _checked(folder, arguments, _run(folder, arguments, input, variables, out))


def git_or_none(folder: Path, *arguments: str, **variables: str) -> str | None:
    """Run git and return its output, or None if it exits with 1. Any other failure is raised."""
    done = _run(folder, arguments, b"", variables)
    if done.returncode == 1:
        return None
    return _checked(folder, arguments, done).decode(errors="replace").removesuffix("\n")


def as_text(raw: bytes) -> str:
    """Decode a file name for JSON. Bytes that are not UTF-8 are escaped, to keep names distinct."""
    return raw.decode(errors="backslashreplace")


def _output(
    folder: Path, arguments: Sequence[str], given: bytes, variables: Mapping[str, str]
) -> bytes:
    return _checked(folder, arguments, _run(folder, arguments, given, variables))


def _run(
    folder: Path,
    arguments: Sequence[str],
    given: bytes,
    variables: Mapping[str, str],
    out: BinaryIO | None = None,
) -> subprocess.CompletedProcess[bytes]:
    for _ in range(_MAX_STARTS):
        with log.timed("git.command", command=("git", *arguments), cwd=folder) as outcome:
            done = _run_once(folder, arguments, given, variables, out)
            outcome["exit_code"] = done.returncode
        if done.returncode not in _FROM_THE_TERMINAL:
            break
    if done.returncode in _STOPPED:
        raise GitInterrupted(
            f"git was ended by {signal.Signals(-done.returncode).name}, in {folder}"
        )
    return done


def _run_once(
    folder: Path,
    arguments: Sequence[str],
    given: bytes,
    variables: Mapping[str, str],
    out: BinaryIO | None,
) -> subprocess.CompletedProcess[bytes]:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return run_timed(
            ["git", *settings, *arguments],
            cwd=folder,
            env={**without_git_location(os.environ), **_QUIET, **_PLAIN, **variables},
            timeout=_timeout(_command(arguments)),
            stdin=given,
            stdout=out,
            pass_fds=_held_locks.get(),
            check_cancelled=partial(_while_git_runs, folder, arguments),
        )
    except subprocess.TimeoutExpired as error:
        raise GitTimedOut(
            f"git {_command(arguments)} timed out after {error.timeout:g} s in {folder}, and was "
            "stopped. Look for a filter, a credential helper or a mount that hangs. If git is "
            "only slow, set OKSTRA_GIT_TIMEOUT to more seconds"
        ) from None
    except (FileNotFoundError, NotADirectoryError):
        cause = "git is not installed" if os.path.isdir(folder) else f"{folder} is not a folder"
        raise GitError(cause) from None


def _command(arguments: Sequence[str]) -> str:
    return next((word for word in arguments if word[:1] != "-" and "=" not in word), "")


def _timeout(command: str) -> float:
    if not (given := os.environ.get("OKSTRA_GIT_TIMEOUT")):
        return _LOOKUP_TIMEOUT_SECONDS if command in _LOOKUPS else _TIMEOUT_SECONDS
    with suppress(ValueError):
        if (seconds := float(given)) > 0:
            return seconds
    # This is not a GitError, because a caller could mistake that for git's answer.
    raise BadInput(
        f"OKSTRA_GIT_TIMEOUT: found {quoted(given)}, expected a number of seconds, such as 600"
    )


def _while_git_runs(folder: Path, arguments: Sequence[str]) -> None:
    """Raise if the task that waits for this thread was cancelled, so a hang cannot hold it up."""
    from anyio import from_thread  # Imported late: few git commands last long enough.

    log.debug("git.running", command=("git", *arguments), cwd=folder)
    # RuntimeError means that this is not a worker thread, so nothing can cancel it.
    with suppress(RuntimeError):
        from_thread.check_cancelled()


def _checked(
    folder: Path, arguments: Sequence[str], done: subprocess.CompletedProcess[bytes]
) -> bytes:
    if done.returncode:
        cause = one_line((done.stderr or done.stdout).decode(errors="replace"))
        # A git that hits the file size limit dies without a message.
        if done.returncode == -signal.SIGXFSZ:
            cause = os.strerror(errno.EFBIG)
        raise GitError(f"git {_command(arguments)} failed in {folder}: {cause}")
    return done.stdout


def raise_if_disk_full(error: Exception, *folders: Path) -> None:
    """Raise `OSError` if `error`, from a write in `folders`, was caused by a full disk.

    A full disk halts the run until there is room, and is not the fault of one job or merge. git
    does not always name the cause, so the folders' free space is checked too.
    """
    full = next(filter(_is_full, folders), None)
    named = next((code for code in _DISK_FULL_CODES if os.strerror(code) in str(error)), None)
    if full or named:
        code = named or errno.ENOSPC
        raise OSError(code, os.strerror(code), str(full or folders[0])) from error


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        disk = os.statvfs(folder)  # Some network mounts report no size at all.
        return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _MIN_FREE_BYTES
    return False
