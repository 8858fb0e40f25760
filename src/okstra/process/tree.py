"""Finding and ending a worker's process tree. Only single descendants are ever signalled."""

import signal
from collections.abc import Callable, Collection, Iterable

from okstra.process.table import Process, ProcessTable

GRACE_SECONDS = 2.0
GIVE_UP_SECONDS = 6.0
"""By then, a survivor is one that we may not signal (sudo), or is stuck in the kernel."""

Members = dict[Process, bool]
"""The processes of a tree, each with whether it is a root: one whose parent is not a member."""


def with_descendants(table: ProcessTable, roots: Iterable[Process], own_pid: int) -> Members:
    members = {root: True for root in roots if root.pid > 1 and root.pid != own_pid}
    pending = list(members)
    while pending:
        parent = pending.pop()
        children = table.children(parent.pid)
        if table.find(parent.pid) != parent:
            continue  # It is gone, so these may be the children of a stranger with its pid.
        for child in children:
            if child.pid > 1 and child.pid != own_pid:
                if child not in members:
                    pending.append(child)
                members[child] = False
    return members


def adopted_tree(table: ProcessTable, own_pid: int, *, spare: Collection[int] = ()) -> Members:
    """Everything below this process. For a subreaper, that is everything it ever started."""
    if own_pid <= 1:
        return {}  # Init inherits strangers.
    roots = [child for child in table.children(own_pid) if child.pid not in spare]
    return with_descendants(table, roots, own_pid)


class SessionTree:
    """A worker's tree where there is no subreaper: its session, and each descendant ever seen."""

    def __init__(self, table: ProcessTable, leader: Process, own_pid: int) -> None:
        self._table, self._leader, self._own_pid = table, leader, own_pid
        self._seen: Members = {}

    def members(self) -> Members:
        table = self._table
        roots = [process for process in self._seen if table.find(process.pid) == process]
        # A session's id is not reused while it has members. If it was reused, ours had none.
        if self._leader.pid > 1 and table.find(self._leader.pid) in (self._leader, None):
            roots += table.session(self._leader.pid)
        self._seen = with_descendants(table, roots, self._own_pid)
        return self._seen


def end_tree(
    table: ProcessTable,
    members: Callable[[], Members],
    *,
    wait: Callable[[float], object],
    clock: Callable[[], float],
) -> bool:
    """SIGTERM, a grace, then SIGKILL until nothing is left. False if something survives even so."""
    began = clock()
    warned: set[Process] = set()
    while tree := members():
        elapsed = clock() - began
        if elapsed > GIVE_UP_SECONDS:
            return False
        first_pass = not warned
        for process, is_root in tree.items():
            if elapsed >= GRACE_SECONDS:
                table.send(process, signal.SIGKILL)
            # A child born during the grace may be its parent's clean-up, so it is left to finish.
            elif process not in warned and (first_pass or is_root):
                warned.add(process)
                table.send(process, signal.SIGTERM)
                table.send(process, signal.SIGCONT)  # A stopped process cannot act on SIGTERM.
        wait(0.02 if elapsed < 0.2 or elapsed >= GRACE_SECONDS else 0.1)
    return True
