import json

import anyio
import pytest
from trio.testing import wait_all_tasks_blocked

from okstra.contracts import events as ev
from okstra.contracts.batch import PlannedBatch
from okstra.journal.file import Journal
from okstra.journal.project import reserve_run
from okstra.supervisor.recorder import Recorder
from okstra.util import files, locks
from tests.journal.runs import planned


async def test_one_stalled_write_does_not_leave_team_state_behind(
    tmp_path, monkeypatch, mock_clock
):
    layout, write = reserve_run(tmp_path, "task", "type"), files.replacing

    def stall_once(*arguments, **options):
        monkeypatch.setattr(files, "replacing", write)
        mock_clock.jump(30)
        return write(*arguments, **options)

    async def status_a_minute_later():
        # By hand, since a clock that jumps by itself would not wait for the writing thread.
        for _ in range(60):
            mock_clock.jump(1)
            await wait_all_tasks_blocked(0.005)
            await anyio.to_thread.run_sync(wait_for_the_lock)
        return json.loads(layout.team_state.read_text())["workers"][0]["status"]

    def wait_for_the_lock():
        with locks.locked(layout.journal):
            pass

    monkeypatch.setattr(files, "replacing", stall_once)
    batch = ev.BatchSubmitted(batch=PlannedBatch(jobs=[planned("w")]))
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id), batch])
        recorder = Recorder(journal)
        async with recorder.running():
            assert await status_a_minute_later() == "queued"
            await recorder.record(ev.AttemptStarted(worker_id="w", attempt=1))
            assert await status_a_minute_later() == "in-progress"


@pytest.fixture
def journal(tmp_path):
    layout = reserve_run(tmp_path, "task", "type")
    batch = ev.BatchSubmitted(batch=PlannedBatch(jobs=[planned("w")]))
    with Journal(layout) as opened:
        opened.append([ev.RunCreated(run_id=layout.run_id), batch])
        yield opened


async def test_an_event_recorded_at_once_does_not_overtake_one_that_was_sent_earlier(journal):
    recorder = Recorder(journal)
    async with recorder.running():
        recorder.record_soon(ev.RunPaused())

        assert not await recorder.record_at_once(ev.AttemptStarted(worker_id="w", attempt=1))


async def test_an_event_recorded_at_once_is_checked_against_what_others_have_appended(journal):
    recorder = Recorder(journal)
    async with recorder.running():
        with Journal(journal.layout) as other:
            other.append([ev.CancelRequested(worker_ids=["w"])])

        assert not await recorder.record_at_once(ev.AttemptStarted(worker_id="w", attempt=1))


async def test_an_event_recorded_at_once_waits_for_a_lock_that_another_writer_holds(journal):
    recorder = Recorder(journal)
    async with recorder.running(), anyio.create_task_group() as tasks:
        with locks.locked(journal.layout.journal):
            tasks.start_soon(recorder.record_at_once, ev.AttemptStarted(worker_id="w", attempt=1))
            await wait_all_tasks_blocked()
            assert journal.state.jobs["w"].status == "queued"

    assert journal.state.jobs["w"].status == "in-progress"
