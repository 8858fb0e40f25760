"""A journal that lost its tail at any byte, as in a power cut, resumes to the same result."""

import subprocess

import pytest

import okstra
from okstra.contracts.events import RunResumed
from okstra.store.journal import Journal
from okstra.store.project import find_run
from tests.faults import invariants as must
from tests.faults.scenarios import CrossVerification, Dispatch
from tests.support import Outcome

pytestmark = pytest.mark.timeout(600)
_TAIL_LINES = 3


def tear(path, kept, rest):
    """In place, since ext4 flushes a file that is written anew."""
    with path.open("r+b") as file:
        file.write(kept + rest)
        file.truncate()


def assert_each_cut_is_dropped(layout, kept, line):
    for cut in range(len(line)):
        tear(layout.journal, kept, line[:cut])
        with Journal(layout) as journal:
            journal.append([event := RunResumed(requeued=[])])
        assert event.seq == kept.count(b"\n") + 1
        assert layout.journal.read_bytes() == kept + event.model_dump_json().encode() + b"\n"


async def resumed(project):
    with okstra.resume(project_root=project.root) as run:
        snapshot = await run.complete()
    return Outcome(subprocess.CompletedProcess([], 0, snapshot.model_dump_json(), ""))


@pytest.mark.parametrize("make_scenario", [Dispatch, CrossVerification])
async def test_a_cut_at_every_byte_of_the_tail(project, make_scenario):
    scenario = make_scenario(project)
    expected = scenario.result(project.okstra(*scenario.arguments))
    layout = find_run(project.root, None)
    lines = layout.journal.read_bytes().splitlines(keepends=True)

    for number in range(len(lines) - _TAIL_LINES, len(lines)):
        kept, line = b"".join(lines[:number]), lines[number]
        assert_each_cut_is_dropped(layout, kept, line)
        # So all cuts within a line are alike, and the one that looks most whole stands for them.
        layout.journal.write_bytes(kept + line[:-1])
        earlier = must.Moment(project, layout.journal)

        assert scenario.result(await resumed(project)) == expected, line
        must.nothing_is_repeated(earlier, must.Moment(project, layout.journal))

    if scenario.has_report:
        must.run_is_valid(project)
