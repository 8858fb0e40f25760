"""`dispatch --run`, `cancel` and `resume` against one run, in a seeded order and nearly at once."""

import random
import time
from collections import Counter

import pytest

from tests.faults import invariants as must
from tests.faults.scenarios import witnessed
from tests.faults.trial import RESUME, trial_of
from tests.support import job

pytestmark = pytest.mark.timeout(600)
_COMMANDS = 12
_REQUESTS = 4
"""Fewer than the dispatches, so that some of them repeat a request."""


def batch(name):
    script = witnessed("sleep 0.05; echo done")
    return [job(f"{name}-1", script), job(f"{name}-2", script, dependsOn=[f"{name}-1"])]


class Race:
    has_report, repository = False, None

    def __init__(self, project):
        self.project = project
        self.arguments = project.dispatch_arguments(batch("first"), "--detach")

    def choose_command(self, chance, run_id):
        name, detach = f"r{chance.randrange(_REQUESTS)}", chance.choice([[], ["--detach"]])
        flags = ["--run", run_id, "--request-id", name, *detach]
        dispatch = self.project.dispatch_arguments(batch(name), *flags)
        others = [
            ["cancel"],
            ["cancel", "--worker", "first-2"],
            [*RESUME, *detach],
            [*RESUME, "--retry-failed", *detach],
        ]
        return chance.choice([dispatch] * len(others) + others)

    def result(self, done):
        return {"endings": done.endings}


def race(seed, backend, folder):
    chance = random.Random(seed)
    with trial_of(Race, backend, folder) as trial:
        project, started = trial.project, []
        run_id = project.okstra(*trial.scenario.arguments).json["runId"]
        commands = [trial.scenario.choose_command(chance, run_id) for _ in range(_COMMANDS)]
        for command in commands:
            started.append(project.start(*command))
            time.sleep(chance.choice([0, 0, 0.02, 0.2]))  # So some meet a supervisor as it ends.
        for command, done in zip(commands, map(project.finish, started), strict=True):
            assert done.code in (0, 1), (command, done.stderr)
            assert "okstra: the run has stopped" not in done.stderr, (command, done.stderr)

        waited = project.okstra("wait", "--json")
        statuses = {status for status, _ in waited.endings.values()}
        assert statuses <= {"completed", "cancelled", "not-run"}, waited.endings
        trial.take_stock()

        names = {words[words.index("--request-id") + 1] for words in commands if "--run" in words}
        workers = [each["workerId"] for name in ("first", *names) for each in batch(name)]
        expected = {"exit code": 0, "endings": dict.fromkeys(workers, ("completed", None))}
        trial.assert_ended_well(project.okstra(*RESUME, "--retry-failed"), expected)
        return names, project.events(), must.diary(project)


@pytest.mark.parametrize("seed", range(4))
def test_no_batch_is_lost_or_run_twice_and_supervisors_take_turns(warm, tmp_path, backend, seed):
    requests, events, diary = warm(race, seed, backend, tmp_path / "race")

    submitted = [event["requestId"] for event in events if event["event"] == "batch.submitted"]
    assert sorted(submitted[1:]) == sorted(requests)
    turns = [event["event"] for event in events if event["event"].startswith("supervisor.")]
    assert turns == ["supervisor.started", "supervisor.ended"] * (len(turns) // 2)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    endings = [event for event in events if event["event"] == "attempt.ended"]
    cancelled = Counter(event["workerId"] for event in endings if event["status"] == "cancelled")
    began = Counter(entry.worker for entry in diary if entry.deed == "began")
    assert set((began - cancelled).values()) <= {1}
