"""Keeping track of all that a trial starts, and signalling nothing else. Linux only."""

import ctypes
import os
import signal
from contextlib import contextmanager, suppress

import psutil

from tests.support import is_alive

_PR_SET_CHILD_SUBREAPER = 36


def kill_group(leader, *, group_of=os.getpgid, send=os.killpg):
    """`leader` is a child of ours that was started in a session of its own."""
    assert leader.returncode is None, "it has been reaped, so its pid may be a stranger's"
    assert group_of(leader.pid) == leader.pid > 1, "it leads no group of its own"
    assert group_of(0) != leader.pid, "that is our own group"
    send(leader.pid, signal.SIGKILL)


def kill(command, *, with_group):
    if command.poll() is None:
        kill_group(command) if with_group else command.kill()


class Descendants:
    """Of this process, but for the children that it had before, and theirs."""

    def __init__(self, root):
        self._root, self._earlier = root, set(root.children())

    def _children(self):
        return [child for child in self._root.children() if child not in self._earlier]

    def alive(self):
        found = []
        for child in self._children():
            with suppress(psutil.NoSuchProcess):
                found += [child, *child.children(recursive=True)]
        return list(filter(is_alive, found))

    def kill(self, pid):
        found = [process for process in self.alive() if process.pid == pid]
        assert found, f"{pid} is no descendant of ours"
        found[0].kill()

    def end(self):
        """The children of each become ours as it dies, so this comes to them all."""
        while children := self._children():
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
                    child.wait()


@contextmanager
def adopting():
    """Orphans become our children, so no survivor can hide. On exit, all are gone."""
    descendants = Descendants(psutil.Process())
    _set_subreaper(1)
    try:
        yield descendants
    finally:
        descendants.end()
        _set_subreaper(0)


def _set_subreaper(flag):
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(flag), 0, 0, 0) == 0
