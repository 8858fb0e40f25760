"""A big batch is written and read in pieces, with the same result as in one."""

import pytest
from pydantic import ValidationError

from okstra.contracts import events as ev
from okstra.contracts.batch import PlannedBatch, PlannedJob
from okstra.journal.lines import add_line, event_in

LOOKS_LIKE_A_CUT = '},{"workerId":"x"}],"batch":{"jobs":['


def submitted(count: int) -> ev.BatchSubmitted:
    command = ["echo", LOOKS_LIKE_A_CUT, "é" * 100]
    jobs = [PlannedJob(worker_id=f"j{n}", role="r", command=command) for n in range(count)]
    return ev.BatchSubmitted(request_id=LOOKS_LIKE_A_CUT, batch=PlannedBatch(jobs=jobs))


@pytest.mark.parametrize("count", [1, 500, 501, 1500])
def test_a_batch_has_the_same_line_and_jobs_at_any_size(count):
    event, lines = submitted(count), bytearray(b"earlier\n")

    add_line(lines, event)

    assert lines.decode() == f"earlier\n{event.model_dump_json()}\n"
    assert event_in(bytes(lines).splitlines()[1]) == event


def test_one_huge_job_is_read():
    event = submitted(1)
    event.batch.jobs[0].command = ["x" * 300_000]

    assert event_in(event.model_dump_json().encode()) == event


def test_damage_in_the_middle_of_a_big_batch_is_noticed():
    line = submitted(1500).model_dump_json().replace('"j700","role"', '"j700","rôle"')

    with pytest.raises(ValidationError):
        event_in(line.encode())
