"""Running a short-lived helper program, such as git, under a time limit."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from okstra.process.table import process_table
from okstra.process.tree import SessionTree, end_tree

CHECK_EVERY_SECONDS = 1.0


def run_timed(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes = b"",
    stdout: BinaryIO | None = None,
    pass_fds: Sequence[int] = (),
    check_cancelled: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[bytes]:
    """Like `subprocess.run`, but on `TimeoutExpired` or any other exception the whole tree ends.

    Output is captured, unless `stdout` takes it. `check_cancelled` is called once a second,
    and may raise to stop waiting.
    """
    with ExitStack() as stack:
        # A file, because `communicate` stops feeding a pipe once it has timed out.
        given = stack.enter_context(tempfile.TemporaryFile()) if stdin else None
        if given:
            given.write(stdin)
            given.seek(0)
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=given or subprocess.DEVNULL,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            start_new_session=True,  # With no terminal, none of its helpers can wait on a prompt.
        )
        for pipe in filter(None, (process.stdout, process.stderr)):
            stack.enter_context(pipe)
        try:
            output, errors = _communicate(process, timeout, check_cancelled)
        except BaseException:
            _end(process)
            raise
    return subprocess.CompletedProcess(argv, process.wait(), output or b"", errors or b"")


def _communicate(
    process: subprocess.Popen[bytes], timeout: float, check_cancelled: Callable[[], None]
) -> tuple[bytes | None, bytes | None]:
    deadline = time.monotonic() + timeout
    while True:
        had_exited = process.poll() is not None
        try:
            left = max(deadline - time.monotonic(), 0.1)
            return process.communicate(timeout=min(left, CHECK_EVERY_SECONDS))
        except subprocess.TimeoutExpired as waiting:
            if had_exited:  # Only a daemon that it started holds the pipes open.
                return waiting.stdout, waiting.stderr
            if time.monotonic() >= deadline and process.poll() is None:
                raise subprocess.TimeoutExpired(process.args, timeout) from None
        check_cancelled()


def _end(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, on which git removes its lock files."""

    def wait(seconds: float) -> None:
        time.sleep(seconds)
        process.poll()

    table = process_table()
    # Until it has been reaped, its pid cannot be a stranger's.
    if process.returncode is None and (leader := table.find(process.pid)):
        tree = SessionTree(table, leader, os.getpid())
        end_tree(table, tree.members, wait=wait, clock=time.monotonic)
    process.poll()
