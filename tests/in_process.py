"""Running an `okstra` command in the test's own process, with a `Script` in place of its workers.

The command's arguments, output and exit code are real, and so are the supervisor, the journal and
git. What it lacks is a process of its own: it cannot be signalled, detached or left running.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, contextmanager
from unittest import mock

import trio

from okstra.cli import main, run_options
from okstra.cli.commands import resume
from okstra.util import log
from tests.fork_server import can_fork


def can_run_in_process(arguments, options):
    """`options` are those of `subprocess.Popen`. A command needs an event loop of its own."""
    is_plain = set(options) == {"cwd", "env"} and can_fork(options)
    return is_plain and "--detach" not in arguments and not trio.lowlevel.in_trio_run()


def run_in_process(arguments, script, *, cwd, env):
    """Run a command to its end, and return what `subprocess.run` would."""

    def hooks(workflow=None):
        scripted = script.hooks()
        scripted.workflow = workflow
        return scripted

    with ExitStack() as stack:
        for module in (run_options, resume):
            stack.enter_context(mock.patch.object(module, "TaskHooks", hooks))
        stack.enter_context(mock.patch.object(log, "_output", None))
        stack.enter_context(mock.patch.dict(os.environ, env, clear=True))
        stack.enter_context(chdir(cwd))
        files = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in "012"]
        with _as_standard_streams(files):
            code = main._run(arguments)
            log.flush()
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(arguments, code, files[1].read(), files[2].read())


@contextmanager
def _as_standard_streams(files):
    """okstra writes to the descriptors, and click to the objects in `sys`, so both are replaced."""
    with ExitStack() as stack:
        for fd, name in enumerate(("stdin", "stdout", "stderr")):
            saved = os.dup(fd)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, fd)
            os.dup2(files[fd].fileno(), fd)
            stream = open(fd, "w" if fd else "r", 1, "utf-8", closefd=False)  # noqa: SIM115
            stack.enter_context(mock.patch.object(sys, name, stack.enter_context(stream)))
        yield
