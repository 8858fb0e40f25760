"""A project whose okstra commands are forks of this process, which must have no other thread.

The fork server's commands would not do: these must be our descendants, so that we adopt whatever
they leave behind. With no imports to wait for, `resume` also meets what its dead predecessor left
at work.
"""

import fcntl
import multiprocessing
import os
import sys

from okstra.cli.main import main
from tests.support import OKSTRA, Project

PATIENCE_SECONDS = 180
_PIPE_BYTES = 256 * 1024
"""Room for all that a command prints, since it is read only once the command has ended."""


class Fork:
    """As much of `subprocess.Popen` as a project needs. It leads a session of its own."""

    def __init__(self, project, arguments, cwd, preexec_fn):
        self._readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        for writer in writers:
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._process = multiprocessing.get_context("fork").Process(
            target=_become_okstra, args=(project, arguments, cwd, writers, preexec_fn)
        )
        self._process.start()
        for writer in writers:
            os.close(writer)
        self.pid, self.kill = self._process.pid, self._process.kill
        self.returncode = self._outputs = None

    def poll(self):
        self.returncode = self._process.exitcode
        return self.returncode

    def communicate(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"okstra still runs after {timeout} s"
        self._outputs = self._outputs or list(map(_drain, self._readers))
        return self._outputs


def _become_okstra(project, arguments, cwd, outputs, preexec_fn):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(project.env)
    for standard, fd in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(fd, standard)
        os.close(fd)
    preexec_fn()
    sys.argv = [OKSTRA, *map(str, arguments)]
    main()


def _drain(reader):
    os.set_blocking(reader, False)
    with open(reader, "rb", buffering=0) as pipe:
        return (pipe.read() or b"").decode()


class ForkingProject(Project):
    def start(self, *arguments, cwd=None, preexec_fn=lambda: None):
        self._started.append(Fork(self, arguments, cwd or self.root, preexec_fn))
        return self._started[-1]

    def finish(self, process):
        process.communicate(PATIENCE_SECONDS)
        return super().finish(process)

    def okstra(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))
