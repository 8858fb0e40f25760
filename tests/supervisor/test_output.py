"""The output channel: it is bounded, keeps the order, and loses and repeats nothing."""

import math
import threading

import anyio
import pytest
from anyio import wait_all_tasks_blocked

from okstra.process import wire
from okstra.providers.base import AnswerPart, DecodedOutcome
from okstra.supervisor.monitor import AttemptMonitor, Running
from okstra.supervisor.output import CHANNEL_SIZE, OutputRecorder


class EverythingIsAnswer:
    def feed_stdout(self, data):
        return [AnswerPart(data)] if data else []

    def reading(self, exit_code, now):
        return DecodedOutcome()


class CountingWorker:
    """Prints 1, 2, 3 and so on, as fast as it is read."""

    def __init__(self):
        self.count, self.stopped = 0, anyio.Event()

    async def receive(self):
        await anyio.lowlevel.checkpoint()
        if self.stopped.is_set():
            return wire.Exited(-15, "stopped")
        self.count += 1
        return wire.Output(wire.STDOUT, b"%d" % self.count)

    async def stop(self):
        self.stopped.set()


async def test_a_stalled_disk_stops_the_reading_but_not_the_deadline(mock_clock):
    disk_works, written = threading.Event(), []

    def write(part):
        disk_works.wait(60)
        written.append(int(part.data))

    output, worker = OutputRecorder(), CountingWorker()
    monitor = AttemptMonitor(
        EverythingIsAnswer(), timeout=100, idle_timeout=10, output=output.sender(write)
    )
    async with output.running(), anyio.create_task_group() as tasks:
        tasks.start_soon(monitor.follow, worker)
        await wait_all_tasks_blocked()
        assert CHANNEL_SIZE < worker.count < 2 * CHANNEL_SIZE

        mock_clock.jump(99)  # It is not read, so it cannot be blamed for its silence.
        await wait_all_tasks_blocked()
        assert isinstance(monitor.state, Running)

        mock_clock.jump(1)
        await worker.stopped.wait()
        disk_works.set()

    assert monitor.state.timeout.reason == "deadline"
    assert written == list(range(1, worker.count + 1))


async def test_a_list_that_is_sent_again_is_written_once():
    output, written, updates = OutputRecorder(), [], [AnswerPart(b"a")]
    sender = output.sender(written.append)

    async with output.running():
        for each in (updates, updates, [AnswerPart(b"a")]):
            await sender.send(each)

    assert written == 2 * updates


async def test_a_failed_write_ends_the_block_with_its_error():
    def write(part):
        raise OSError("the disk is full")

    output = OutputRecorder()

    async def send_and_go_on():
        async with output.running():
            await output.sender(write).send([AnswerPart(b"a")])
            await anyio.sleep(math.inf)

    with pytest.raises(OSError, match="the disk is full"):
        await send_and_go_on()
