import multiprocessing
import os

import pytest

from okstra.contracts import events as ev
from okstra.contracts.batch import PlannedBatch
from okstra.journal.file import Journal, JournalReader
from okstra.journal.project import reserve_run
from okstra.util import locks
from okstra.util.errors import BadInput
from tests.journal.runs import planned


def checkpoint(message="x"):
    return ev.Progress(phase="p", message=message)


def read(layout):
    with JournalReader(layout) as journal:
        return journal.read()


@pytest.fixture
def layout(tmp_path):
    layout = reserve_run(tmp_path, "task", "type")
    batch = ev.BatchSubmitted(batch=PlannedBatch(jobs=[planned("w")]))
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id), batch, checkpoint("a\u2028b\u0085c")])
    return layout


def test_unicode_line_separators_do_not_split_a_line(layout):
    assert read(layout)[-1].message == "a\u2028b\u0085c"


def test_a_last_line_torn_at_any_byte_is_dropped_and_written_over(layout):
    whole = layout.journal.read_bytes()
    for cut in range(whole.rindex(b"\n", 0, -1) + 1, len(whole)):
        layout.journal.write_bytes(whole[:cut])
        assert len(read(layout)) == 2
        with Journal(layout) as journal:
            journal.append([checkpoint("after")])
        assert [(event.seq, event.message) for event in read(layout)[2:]] == [(3, "after")]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'{"seq":2', b'\0\0\0"seq":2', "line 2.*not a JSON object"),
        (b'"seq":2', b'"seq":7', "line 2.*missing or repeated"),
        (b'"1.0"', b'"2.0"', "line 1.*newer okstra"),
        (b"batch.submitted", b"batch.unheard-of", "line 2.*not an event"),
    ],
)
def test_damage_elsewhere_is_reported_and_left_alone(layout, old, new, complaint):
    damaged = layout.journal.read_bytes().replace(old, new)
    layout.journal.write_bytes(damaged)

    with Journal(layout) as journal, pytest.raises(BadInput, match=complaint):
        journal.append([checkpoint()])
    assert layout.journal.read_bytes() == damaged


def test_an_event_that_comes_too_late_is_not_written(layout):
    with Journal(layout) as supervisor, Journal(layout) as canceller:
        supervisor.read()
        canceller.append([ev.CancelRequested()])

        assert supervisor.append([ev.AttemptStarted(worker_id="w", attempt=1), checkpoint()]) == [
            False,
            True,
        ]


def append_many(layout):
    with Journal(layout) as journal:
        for _ in range(200):
            journal.append([checkpoint(str(os.getpid()))])
    return reserve_run(layout.root, "task", "type").seq


def test_several_writers_keep_one_sequence_and_get_their_own_run_numbers(layout):
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        numbers = pool.map(append_many, [layout] * 4)

    assert [event.seq for event in read(layout)] == list(range(1, 804))
    assert sorted(numbers) == [2, 3, 4, 5]


def test_one_owner_at_a_time_and_the_lock_is_its_proof(layout):
    owner = locks.Ownership.claim(layout.owner_lock)
    assert locks.is_held(layout.owner_lock)
    assert locks.Ownership.claim(layout.owner_lock) is None

    owner.release()

    assert not locks.is_held(layout.owner_lock)


def test_a_listener_hears_each_new_event_once_even_after_a_failed_append(layout):
    def failing():
        yield checkpoint("never written")
        raise OSError("no room")

    heard = []
    with Journal(layout) as ours, Journal(layout) as theirs:
        ours.read()
        ours.listener = heard.append
        ours.append([checkpoint("ours")])
        theirs.append([checkpoint("theirs")])
        with pytest.raises(OSError, match="no room"):
            ours.append(failing())
        ours.append([checkpoint("last")])

    assert [event.message for event in heard] == ["ours", "theirs", "last"]
