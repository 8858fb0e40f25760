"""The interface of a backend: what `async with` promises, and putting in one of your own."""

import os
from contextlib import aclosing, asynccontextmanager

import anyio
import psutil
import pytest

import okstra
from okstra.backends.base import Backend, Placement, RoundKey
from okstra.backends.child import ChildBackend
from okstra.intake.batches import read_batch
from okstra.intake.resolve import Overrides
from okstra.process import wire
from okstra.supervisor.run import supervise
from okstra.supervisor.submit import admit_batch
from okstra.tasks.hooks import TaskHooks
from tests.support import is_alive


@pytest.mark.parametrize("way_out", ["returns", "raises", "is cancelled"])
async def test_the_tree_is_gone_however_the_block_ends(tmp_path, way_out):
    argv = ["/bin/sh", "-c", "sleep 600 & echo $!; wait"]
    launch = wire.Launch(argv, "/", dict(os.environ), os.devnull, os.devnull, 100, relay=True)

    async def use(children, scope):
        async with children.start(launch, Placement("w", "sh", "", RoundKey(1, 1))) as worker:
            started, output = await worker.receive(), await worker.receive()
            tree.extend(map(psutil.Process, (started.pid, int(output.data))))
            if way_out == "raises":
                raise KeyError
            if way_out == "is cancelled":
                scope.cancel()
                await anyio.sleep_forever()

    tree = []
    async with aclosing(ChildBackend(tmp_path / "lock")) as children:
        with anyio.CancelScope() as scope:
            try:
                await use(children, scope)
            except KeyError:
                assert way_out == "raises"

        assert [is_alive(process) for process in tree] == [False, False]


class EchoBackend(Backend):
    """Starts no process. A job's output is its command line."""

    def __init__(self, context):
        pass

    @asynccontextmanager
    async def start(self, launch, placement):
        await anyio.Path(launch.log_path).write_text(" ".join(launch.argv))
        yield self

    async def receive(self):
        return wire.Exited(0, "exited")


async def test_the_supervisor_can_be_given_another_backend(project):
    jobs = [okstra.Job(worker_id="w", command=["no-such-program", "at-all"])]
    intake = read_batch(jobs, project.root, None, Overrides(None, None, False, True))
    submission = admit_batch(intake.root, intake.check, None, None)

    with okstra.Run(submission) as run:
        backends = {"cli-wrapper": EchoBackend}
        await supervise(
            submission.journal, submission.ownership, None, TaskHooks(), int, backends=backends
        )
        [row] = run.snapshot().workers

    assert (row.status, project.read(row.result_path)) == ("completed", "no-such-program at-all")
