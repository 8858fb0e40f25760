"""A result that is slow to come from its node, on a virtual clock."""

import socket
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
import trio
import trio.testing

from okstra.backends.link import STOP_WAIT_SECONDS, Link, SlotWorker
from okstra.backends.ray.node_files import RemoteOutputs, ResultFile
from okstra.contracts.base import Reason
from okstra.process import wire
from okstra.supervisor.attempt import INTERRUPTED
from okstra.supervisor.monitor import AttemptMonitor
from tests.ray.test_node_files import order_for

pytestmark = pytest.mark.ray

TIMEOUT = 5


class SlowNode:
    """An actor and its pool. Its result takes a second for each byte."""

    def __init__(self, *, exits_by_itself, result_bytes):
        self._exits_by_itself, self._unsent = exits_by_itself, result_bytes
        self._reports, self._stopped = [wire.Started(1, None)], anyio.Event()
        self.handle = _Remote(self)

    async def take(self, _):
        return self

    async def read(self):
        if self._reports:
            return wire.encode(self._reports.pop())
        if self._exits_by_itself:
            return wire.encode(wire.Exited(0, "exited"))
        await self._stopped.wait()
        return wire.encode(wire.Exited(-15, "stopped"))

    async def stop(self):
        self._stopped.set()

    async def conclude(self):
        return RemoteOutputs(ResultFile(b"", 0o644), result_is_irregular=False, wrote_outside=False)

    async def read_result(self):
        await anyio.sleep(1)
        self._unsent -= 1
        return b"x" * (self._unsent >= 0)

    async def _nothing(self, *_):
        pass

    launch = renew_lease = clear_away = put_back = dismiss = _nothing


class _Remote:
    def __init__(self, actor):
        self._actor = actor

    def __getattr__(self, name):
        return SimpleNamespace(remote=getattr(self._actor, name))


def relayed(project, supervise, **node):
    """What `supervise` makes of its link to a relay, and the files that the relay leaves."""
    from okstra.backends.ray.relay import Relay

    order = order_for(project, ["work"])

    async def both():
        ours, theirs = socket.socketpair()
        with ours, theirs:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(Relay(order, Link(theirs), SlowNode(**node)).run)
                link = Link(ours)
                assert isinstance(await link.receive(), wire.Ready)
                return await supervise(link)

    before = set(project.root.iterdir())
    outcome = trio.run(both, clock=trio.testing.MockClock(autojump_threshold=0.02))
    left = set(project.root.iterdir()) - before
    assert left <= {Path(order.result_path)}
    return outcome, [path.read_bytes() for path in left]


async def failure_under_a_monitor(link):
    monitor = AttemptMonitor(None, timeout=TIMEOUT, idle_timeout=TIMEOUT + 1)
    async with SlotWorker(link) as worker:
        await monitor.follow(worker)
    link.close()
    failure = monitor.outcome(datetime.now(UTC), if_stopped=INTERRUPTED).failure
    return failure and failure.reason


def test_the_time_that_a_result_takes_to_come_counts_against_no_limit(project):
    size = int(TIMEOUT + STOP_WAIT_SECONDS + 5)

    outcome = relayed(project, failure_under_a_monitor, exits_by_itself=True, result_bytes=size)

    assert outcome == (None, [b"x" * size])


@pytest.mark.parametrize(("size", "left"), [(3, [b"xxx"]), (int(STOP_WAIT_SECONDS + 5), [])])
def test_the_result_of_a_stopped_attempt_comes_while_it_is_waited_for_or_never(project, size, left):
    outcome = relayed(project, failure_under_a_monitor, exits_by_itself=False, result_bytes=size)

    assert outcome == (Reason.DEADLINE, left)


@pytest.mark.parametrize(("has_moved_on", "left"), [(True, []), (False, [b"xxx"])])
def test_a_result_is_kept_for_a_dead_supervisor_but_not_one_that_moved_on(
    project, has_moved_on, left
):
    async def hang_up(link):
        if has_moved_on:
            await link.send(wire.Stop())
        link.close()

    assert relayed(project, hang_up, exits_by_itself=False, result_bytes=3) == (None, left)
