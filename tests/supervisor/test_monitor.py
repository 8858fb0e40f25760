"""Time limits, on a virtual clock. The wall clock stands still, so it can play no part."""

import math
from datetime import UTC, datetime

import pytest
import trio

from okstra.process import wire
from okstra.providers.registry import BUILT_IN
from okstra.supervisor.attempt import INTERRUPTED
from okstra.supervisor.monitor import EXIT_GRACE_SECONDS, QUIET_GRACE_SECONDS, AttemptMonitor

PING = b'{"type": "stream_event", "event": {"type": "ping"}}\n'
DELTA = b'{"type": "stream_event", "event": {"type": "content_block_delta"}}\n'
RETRY = b'{"type": "system", "subtype": "api_retry", "error": "server_error"}\n'
REFUSED = b'{"type": "system", "subtype": "api_retry", "error": "authentication_failed"}\n'
ANSWER = b'{"type": "result", "is_error": false, "result": "42"}\n'


class ScriptedWorker:
    def __init__(self, lines, exits_at):
        self.script = [(at, wire.Output(wire.STDOUT, line)) for at, line in lines]
        self.script.append((exits_at, wire.Exited(0, "exited")))
        self.alive = True

    async def receive(self):
        await trio.sleep_until(self.script[0][0])
        _, report = self.script.pop(0)
        self.alive = not isinstance(report, wire.Exited)
        return report

    async def stop(self):
        self.script = [(0, wire.Exited(-15, "stopped"))]

    def show(self, output):
        pass


def every(seconds, line):
    return [(at, line) for at in range(seconds, 5000, seconds)]


def watch(provider="claude"):
    return AttemptMonitor(BUILT_IN[provider].decoder(None), timeout=2400, idle_timeout=600)


def reason(watch):
    failure = watch.outcome(datetime(2026, 1, 1, tzinfo=UTC), if_stopped=INTERRUPTED).failure
    return failure and failure.reason


@pytest.mark.parametrize(
    ("lines", "exits_at", "expected", "ends_at"),
    [
        pytest.param([(599, ANSWER)], 600, None, 600, id="just-in-time"),
        pytest.param([], math.inf, "idle-timeout", 600, id="silent"),
        pytest.param([(100, DELTA)], math.inf, "idle-timeout", 700, id="falls-silent"),
        pytest.param(every(30, PING), math.inf, "idle-timeout", 600, id="only-pings"),
        pytest.param(every(30, RETRY), math.inf, "idle-timeout", 600, id="only-retries"),
        pytest.param(every(500, DELTA), math.inf, "deadline", 2400, id="busy-for-ever"),
        pytest.param([(9, ANSWER)], math.inf, None, 9 + EXIT_GRACE_SECONDS, id="never-exits"),
        pytest.param(
            [*every(500, DELTA)[:4], (2399, ANSWER)], math.inf, None, 2400, id="last-second"
        ),
        pytest.param(every(1, REFUSED), math.inf, "auth", 3, id="refused-three-times"),
        pytest.param([(5, DELTA)], 6, "result-missing", 6, id="no-answer"),
    ],
)
async def test_an_attempt_ends_when_it_should(autojump_clock, lines, exits_at, expected, ends_at):
    watching, worker = watch(), ScriptedWorker(lines, exits_at)

    await watching.follow(worker)

    assert (reason(watching), trio.current_time(), worker.alive) == (expected, ends_at, False)


@pytest.mark.parametrize(("lines", "expected"), [([], "interrupted"), ([(9, ANSWER)], None)])
async def test_an_interrupt_ends_the_worker_but_keeps_an_answer(autojump_clock, lines, expected):
    watching, worker = watch(), ScriptedWorker(lines, math.inf)

    with trio.move_on_after(10):
        await watching.follow(worker)

    assert (reason(watching), worker.alive) == (expected, False)


STEP = b'{"type": "step_start"}\n'
LAST_WORDS = b"""{"type": "text", "part": {"text": "42"}}
{"type": "step_finish", "part": {"reason": "stop"}}
"""


@pytest.mark.parametrize(
    ("lines", "expected", "ends_at"),
    [
        ([(9, LAST_WORDS)], None, 9 + QUIET_GRACE_SECONDS),
        ([(9, LAST_WORDS), (12, STEP)], "idle-timeout", 609),
    ],
)
async def test_a_stream_with_no_final_event(autojump_clock, lines, expected, ends_at):
    watching = watch("opencode")

    await watching.follow(ScriptedWorker(lines, math.inf))

    assert (reason(watching), trio.current_time()) == (expected, ends_at)


@pytest.mark.parametrize("late_by", [0, 0.2, 300])
async def test_output_that_waited_for_a_suspended_supervisor_counts(autojump_clock, late_by):
    class Unread(ScriptedWorker):
        async def receive(self):
            if trio.current_time() == 0:
                autojump_clock.jump(600 + late_by)
                if not late_by:  # It is read in the very moment that the limit passes.
                    with trio.CancelScope(shield=True):
                        return await super().receive()
            return await super().receive()

    watching = watch()

    await watching.follow(Unread([(1, DELTA), (1000, ANSWER)], 1001))

    assert reason(watching) is None


async def test_an_answer_is_no_success_if_the_result_stayed_on_its_node(autojump_clock):
    worker, watched = ScriptedWorker([(0, ANSWER)], exits_at=1), watch()
    worker.script[-1] = (1, wire.Exited(None, "result-late"))

    await watched.follow(worker)

    assert reason(watched) == "result-missing"
