"""A run's index is only a cache: whatever happens to it or to the journal, no answer changes."""

import math
import os
import random
from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from datetime import timedelta
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from okstra.contracts import events as ev
from okstra.contracts.base import OPEN_STATUSES, Reason, Status
from okstra.contracts.batch import PlannedBatch
from okstra.contracts.rows import Usage
from okstra.journal.file import Journal, JournalReader
from okstra.journal.index_file import IndexWriter
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_run, reserve_run
from okstra.journal.projection import snapshot
from okstra.observe import index
from okstra.observe.liveness import LivenessLimits, Moment
from okstra.observe.sources import JournalSource
from okstra.util import clock, locks
from okstra.util.errors import BadInput
from tests.journal.runs import START, planned
from tests.stored import archive
from tests.support import held, job, wait_until

STORED = Path(__file__).parents[1] / "fixtures/stored"


@pytest.fixture
def always_indexed(monkeypatch):
    monkeypatch.setattr(index, "MIN_INDEXED_BYTES", 1)
    monkeypatch.setattr(index, "_JOBS_AT_ONCE", 4)
    monkeypatch.setattr(clock, "now", lambda: START)


@pytest.fixture
def layout(tmp_path, always_indexed):
    return reserve_run(tmp_path, "task", "type")


@cache
def real_journals():
    found = [path.read_bytes() for path in sorted(STORED.rglob("events-*.jsonl"))]
    for packed in sorted(STORED.glob("workflow-1/*.tar.xz")):
        entries = archive.read(packed).items()
        found += [content for name, (_, content) in entries if "/logs/events-" in name]
    return list(dict.fromkeys(found))


def any_event(rng, state):
    """An event that may or may not be able to follow. The journal drops those that cannot."""
    name = rng.choice([*state.jobs] or ["nobody"])
    others = [job.id for job in state.jobs.values() if job.status is not Status.COMPLETED]
    some = rng.sample(others, min(3, len(others)))
    usage = Usage(total_tokens=rng.randrange(999), cost_usd=rng.randrange(999) / 1000)
    reason = rng.choice([Reason.EXIT_NONZERO, Reason.RATE_LIMITED, Reason.INTERRUPTED])
    failure = {"status": Status.ERROR, "reason": reason, "message": f'"{name}"\n["j0",한'}
    ended = {"worker_id": name, "attempt": 1, "usage": usage}
    until = START + timedelta(hours=rng.choice([-1, 1]))
    new = [
        planned(f"j{len(state.jobs) + n}", provider="claude", result_path=rng.choice([None, "r"]))
        for n in range(4)
    ]
    weighted = [
        (12, ev.AttemptStarted(worker_id=name, attempt=1)),
        (8, ev.AttemptEnded(**ended, status=Status.COMPLETED)),
        (12, ev.AttemptEnded(**ended, **failure, next=rng.choice([None, None, "retry"]))),
        (1.5, ev.BatchSubmitted(batch=PlannedBatch(jobs=new))),
        (1, ev.RunResumed(requeued=some)),
        (1, ev.CancelRequested(worker_ids=some[:1])),
        (0.2, ev.CancelRequested()),
        (0.5, ev.RunPaused()),
        (0.5, ev.SupervisorStarted(pid=7)),
        (0.5, ev.ProviderPaused(provider="claude", until=until)),
        (0.5, ev.ProviderHeld(provider="claude", reason=reason, until=until, met_by=name)),
        (0.5, ev.WorkerRegistered(worker_id="mate", job=planned("mate"))),
        (0.5, ev.UsageObserved(worker_id="mate", usage=usage)),
    ]
    weights, events = zip(*weighted, strict=True)
    return rng.choices(events, weights)[0]


def stormy_journal(root, seed):
    rng, layout = random.Random(seed), reserve_run(root, "stormy", "type")
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id)])
        for _ in range(250):
            journal.append([any_event(rng, journal.state)])
    return layout.journal.read_bytes()


@pytest.fixture
def journals(layout):
    return [*real_journals(), *(stormy_journal(layout.root, seed) for seed in range(8))]


@contextmanager
def owning(layout):
    ownership = locks.Ownership.claim(layout.owner_lock)
    try:
        yield
    finally:
        ownership.release()


def answers(layout, worker_ids):
    """The totals and each worker's probe, or the error in their place, from new readers."""

    def probe(journal, worker_id):
        source = JournalSource(journal, LivenessLimits(), needs_result=False)
        return source.probe([worker_id], Moment(START))

    def ask(question, *arguments):
        with JournalReader(layout) as journal:
            try:
                return question(journal, *arguments)
            except BadInput as error:
                return str(error)

    return [*(ask(probe, worker_id) for worker_id in worker_ids), ask(index.current_totals)]


def folded_answers(layout, worker_ids):
    with patch.object(index, "MIN_INDEXED_BYTES", math.inf):
        return answers(layout, worker_ids)


def is_indexed(layout, worker_ids=()):
    with JournalReader(layout) as journal:
        has_jobs = not worker_ids or index.indexed_jobs(journal, worker_ids)
        return bool(has_jobs and index.indexed_totals(journal))


def assert_tally_matches_the_rows(layout, state):
    seen = snapshot(layout, state, owned=False)
    assert +Counter(seen.counts) == Counter(row.status for row in seen.workers)
    assert seen.usage == Usage.total(row.usage for row in seen.workers)
    failed = {}
    for member in state.jobs.values():
        if member.status not in {*OPEN_STATUSES, Status.COMPLETED}:
            failed.setdefault(member.reason or member.status, []).append(member)
    assert {cause: (len(group), group.first) for cause, group in state.tally.failed.items()} == {
        cause: (len(members), members[:3]) for cause, members in failed.items()
    }
    unfinished = {b.number for b in state.batches if b.is_open or b.rounds_in_flight}
    assert state.unfinished_batches.keys() == unfinished


def test_an_index_that_follows_a_journal_answers_as_the_fold_does_at_every_cut(layout, journals):
    rng = random.Random(1)
    for whole in journals:
        layout.journal.write_bytes(b"")
        cuts = sorted(rng.sample(range(1, len(whole)), 7))
        with JournalReader(layout) as journal, closing(index.IndexKeeper(journal)) as keeper:
            for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True):
                with layout.journal.open("ab") as file:
                    file.write(whole[start:end])
                journal.read()
                while keeper.add_some():
                    pass
                keeper.seal(journal.fingerprint)
                supervised = [name for name, job in journal.state.jobs.items() if job.batch]
                asked = rng.sample(supervised, min(3, len(supervised)))
                with owning(layout) if rng.random() < 0.5 else nullcontext():
                    assert is_indexed(layout, supervised)
                    assert answers(layout, asked) == folded_answers(layout, asked)
                assert_tally_matches_the_rows(layout, journal.state)


def flip_a_bit(path, rng):
    data = bytearray(path.read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    path.write_bytes(data)


def cut(path, rng):
    os.truncate(path, rng.randrange(path.stat().st_size))


def replace(path, data):
    path.unlink()
    path.write_bytes(data)


def index_of(layout, journal):
    layout.journal.write_bytes(journal)
    answers(layout, [])
    return layout.index.read_bytes()


def swap_in_an_older_index(layout, rng, whole, other):
    older = index_of(layout, whole[: rng.randrange(1, len(whole))])
    index_of(layout, whole)
    layout.index.write_bytes(older)


def swap_in_another_runs_index(layout, rng, whole, other):
    replace(layout.index, index_of(reserve_run(layout.root, "task", "type"), other))


def put_in_its_place(make):
    def mishap(layout, *_):
        layout.index.unlink()
        make(layout.index)

    return mishap


def append_the_rest(layout, rng, whole, other):
    with layout.journal.open("ab") as file:
        file.write(whole[layout.journal.stat().st_size :])


MISHAPS = {
    "index lost": lambda layout, *_: layout.index.unlink(),
    "index cut": lambda layout, rng, *_: cut(layout.index, rng),
    "index flipped": lambda layout, rng, *_: flip_a_bit(layout.index, rng),
    "index older": swap_in_an_older_index,
    "index of another run": swap_in_another_runs_index,
    "index a pipe": put_in_its_place(os.mkfifo),
    "index a link to the journal": put_in_its_place(
        lambda path: path.symlink_to(RunLayout.of_file(path).journal)
    ),
    "journal cut": lambda layout, rng, *_: cut(layout.journal, rng),
    "journal flipped": lambda layout, rng, *_: flip_a_bit(layout.journal, rng),
    "journal replaced": lambda layout, rng, whole, other: replace(layout.journal, other),
    "journal overwritten": lambda layout, rng, whole, other: layout.journal.write_bytes(other),
    "journal appended to": append_the_rest,
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_no_mishap_changes_an_answer(layout, journals, mishap):
    rng = random.Random(mishap)
    for whole in [*rng.sample(journals[:-8], 6), *journals[-4:]]:
        index_of(layout, whole[: rng.randrange(len(whole) // 2, len(whole))])
        with JournalReader(layout) as journal:
            journal.read()
        names = [*journal.state.jobs]
        asked = [*rng.sample(names, min(2, len(names))), "mate", "j", "\udcff"]
        os.utime(layout.journal, ns=(0, 0))  # So that even a write within this tick is a change.
        answers(layout, [])
        MISHAPS[mishap](layout, rng, whole, rng.choice(journals))

        with owning(layout) if rng.random() < 0.5 else nullcontext():
            expected = folded_answers(layout, asked)
            assert answers(layout, asked) == expected
            assert answers(layout, asked) == expected  # From the index that the first has made.


def test_a_flip_in_any_byte_of_the_index_is_noticed(layout):
    whole = index_of(layout, stormy_journal(layout.root, 0))
    assert is_indexed(layout, ["j0"])
    for place in range(len(whole)):
        layout.index.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert not is_indexed(layout, ["j0"]), place


def test_an_index_that_cannot_be_written_is_done_without(layout):
    layout.journal.write_bytes(stormy_journal(layout.root, 0))
    with patch.object(IndexWriter, "__init__", side_effect=PermissionError):
        assert answers(layout, ["j0"]) == folded_answers(layout, ["j0"])
    layout.index.mkdir()
    assert answers(layout, ["j0"]) == folded_answers(layout, ["j0"])


def test_what_is_said_of_a_limit_follows_the_clock(layout, monkeypatch):
    batch = ev.BatchSubmitted(batch=PlannedBatch(jobs=[planned("a", provider="claude")]))
    paused = ev.ProviderPaused(provider="claude", until=START + timedelta(hours=1))
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id), batch, paused])
    for hours, is_paused in [(0, True), (2, False), (0, True)]:
        monkeypatch.setattr(clock, "now", lambda hours=hours: START + timedelta(hours=hours))
        assert bool(answers(layout, [])[0].snapshot.pauses) == is_paused
        assert is_indexed(layout)


def test_a_supervisor_keeps_the_index_of_a_big_run_from_its_start_to_its_end(project):
    padding = "x" * 2000
    jobs = [job(f"j{n}", f"exit {n % 2} # {padding}") for n in range(70)]
    gates = [job(name, held(name)) for name in ("first", "second")]
    supervisor = project.start_dispatch([*jobs, *gates], "--summary")
    project.process("second")
    layout, asked = find_run(project.root, None), ["j0", "j1", "first", "second"]

    def counts():
        with JournalReader(layout) as journal:
            totals = index.indexed_totals(journal)
        return totals and +Counter(totals.snapshot.counts)

    wait_until(lambda: counts() == {"completed": 35, "error": 35, "in-progress": 2})
    assert answers(layout, asked) == folded_answers(layout, asked)

    layout.index.unlink()
    project.release("first")
    wait_until(lambda: counts() == {"completed": 36, "error": 35, "in-progress": 1})
    assert is_indexed(layout, asked)
    assert project.okstra("wait", "--summary", "--timeout", "0.2").code == 2

    supervisor.kill()
    supervisor.wait()
    assert counts() == {"completed": 36, "error": 35, "cancelled": 1}
    assert answers(layout, asked) == folded_answers(layout, asked)

    project.release("second")
    project.okstra("resume", "--summary")
    assert counts() == {"completed": 37, "error": 35}
    assert project.okstra("wait", "--summary").json["status"] == "failed"
    assert answers(layout, asked) == folded_answers(layout, asked)
