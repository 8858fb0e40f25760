"""Whom okstra would signal, proved on a fake process table."""

from signal import SIGKILL, SIGTERM

import pytest

from okstra.process.table import Process
from okstra.process.tree import GRACE_SECONDS, SessionTree, adopted_tree, end_tree

SLOT = 100


class FakeTable:
    adopts_orphans = True

    def __init__(self, parents, sessions=None, ignoring=(), immortal=()):
        self.parents, self.sessions = parents, sessions or {}
        self.starts = dict.fromkeys(parents, "first")
        self.ignoring, self.immortal = ignoring, immortal
        self.sent, self.now = [], 0

    def find(self, pid):
        return Process(pid, self.starts[pid]) if pid in self.parents else None

    def children(self, parent):
        return [self.find(pid) for pid, its in self.parents.items() if its == parent]

    def session(self, leader):
        return [self.find(pid) for pid in self.parents if self.sessions.get(pid) == leader]

    def send(self, process, signum):
        self.sent.append((process.pid, signum, self.now))
        dies = signum == SIGKILL or (signum == SIGTERM and process.pid not in self.ignoring)
        if dies and process.pid not in self.immortal:
            self.exit(process.pid, adopter=SLOT)

    def exit(self, pid, adopter):
        self.parents = {
            p: adopter if its == pid else its for p, its in self.parents.items() if p != pid
        }

    def spawn(self, pid, parent):
        self.parents[pid], self.starts[pid] = parent, "second"

    def wait(self, seconds):
        self.now += seconds

    def end(self, wait=None):
        return end_tree(
            self, lambda: adopted_tree(self, SLOT), wait=wait or self.wait, clock=lambda: self.now
        )

    def targets(self, signum):
        return {pid for pid, sent, _ in self.sent if sent == signum}


def pids(members):
    return {process.pid for process in members}


def test_only_descendants_are_signalled():
    table = FakeTable(
        {1: 0, 50: 1, SLOT: 50, 101: SLOT, 102: 101, 103: SLOT, 200: 50, 201: 200, 300: 1}
    )

    assert table.end()
    assert {pid for pid, _, _ in table.sent} == {101, 102, 103}
    assert table.targets(SIGKILL) == set()


@pytest.mark.parametrize("root", [1, 0, -1])
def test_init_is_no_root_to_walk_from(root):
    assert adopted_tree(FakeTable({1: 0, 5: 1, 6: 0, 7: -1}), root) == {}


def test_a_table_that_lies_cannot_name_init_a_group_or_ourselves():
    table = FakeTable({SLOT: 101, 101: SLOT, 1: 101, 0: SLOT, -1: SLOT})

    assert pids(adopted_tree(table, SLOT)) == {101}


def test_the_guardian_spares_living_slots_and_their_workers():
    table = FakeTable({SLOT: 1, 101: SLOT, 102: 101, 103: SLOT, 104: 103})

    assert pids(adopted_tree(table, SLOT, spare={101})) == {103, 104}


def test_children_of_a_recycled_pid_are_strangers():
    table = FakeTable({SLOT: 1, 101: SLOT})
    listing = table.children

    def children(parent):
        if parent == 101:
            table.spawn(101, parent=1)
            table.spawn(999, parent=101)
        return listing(parent)

    table.children = children

    assert set(adopted_tree(table, SLOT)) == {Process(101, "first")}


def test_sigkill_follows_sigterm_after_the_grace():
    table = FakeTable({SLOT: 1, 101: SLOT, 102: 101}, ignoring={102})

    assert table.end()
    [(pid, _, at)] = [entry for entry in table.sent if entry[1] == SIGKILL]
    assert pid == 102
    assert GRACE_SECONDS <= at < GRACE_SECONDS + 0.2
    assert [entry[0] for entry in table.sent if entry[1] == SIGTERM] == [101, 102]


def test_a_clean_up_command_is_left_the_grace():
    table = FakeTable({SLOT: 1, 101: SLOT}, ignoring={101})

    def wait(seconds):
        if table.now == 0:
            table.spawn(102, parent=101)
        table.wait(seconds)

    assert table.end(wait)
    assert table.targets(SIGTERM) == {101}
    assert table.targets(SIGKILL) == {101, 102}


def test_an_unkillable_process_does_not_hold_us_for_ever():
    assert not FakeTable({SLOT: 1, 101: SLOT}, immortal={101}).end()


def test_without_a_subreaper_the_session_and_known_descendants_are_found():
    table = FakeTable({SLOT: 1, 101: SLOT, 102: 101, 103: 1, 200: 1}, sessions={101: 101, 103: 101})
    tree = SessionTree(table, table.find(101), SLOT)
    assert pids(tree.members()) == {101, 102, 103}

    table.exit(101, adopter=1)
    assert pids(tree.members()) == {102, 103}

    table.spawn(102, parent=1)
    assert pids(tree.members()) == {103}


def test_the_session_of_a_recycled_pid_is_a_strangers():
    table = FakeTable({SLOT: 1, 101: SLOT, 102: 1}, sessions={101: 101, 102: 101})
    tree = SessionTree(table, table.find(101), SLOT)
    table.spawn(101, parent=1)

    assert tree.members() == {}
