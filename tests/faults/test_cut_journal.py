"""A journal that lost its tail at any byte, as in a power cut, resumes to the same result."""

import shutil
import subprocess
from contextlib import suppress

import pytest

import okstra
from okstra.contracts.events import RunResumed
from okstra.implementation.request import ImplementationRequest, ValidatedImplementation
from okstra.journal.file import Journal
from okstra.journal.project import find_run
from okstra.util import files
from tests.faults import invariants as must
from tests.faults.scenarios import CrossVerification, Dispatch
from tests.shop import CHECK, MEND, MENDED, Shop, receipt_of
from tests.support import Outcome, agent, job, recording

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
        must.nothing_is_repeated(earlier.completed, must.diary(project))

    if scenario.has_report:
        must.run_is_valid(project)


def test_an_attempt_that_the_journal_has_lost_adds_nothing_to_the_next_ones_result(project):
    project.install("claude", f"cat {recording('claude', 'ok')}")
    rows = project.dispatch(
        [job("w", 'echo row >> "$OKSTRA_RESULT_PATH"'), agent("a", "claude")]
    ).rows
    appended, answer = (project.root / rows[name]["resultPath"] for name in "wa")
    answer.rename(answer.with_suffix(".attempt-1.answer.md"))  # As it was while the agent spoke.
    journal = find_run(project.root, None).journal
    journal.write_bytes(journal.read_bytes().partition(b"attempt.started")[0])

    assert project.okstra("resume").code == 0

    assert (appended.read_text(), answer.read_text()) == ("row\n", "The answer is 42.")
    assert appended.with_suffix(".attempt-0.md").read_text() == "row\n"


def test_a_run_that_lost_its_batch_is_not_resumed_as_completed(project):
    project.dispatch([job("w", "true")])
    journal = find_run(project.root, None).journal
    journal.write_bytes(journal.read_bytes().partition(b"batch.submitted")[0])

    done = project.okstra("resume")

    assert (done.code, "cut off before its work was stored" in done.stderr) == (2, True)


class Disk:
    """Copies of the project and the home folder, each to be put back in its place."""

    def __init__(self, project):
        self._folders, self._store = (project.root, project.home), project.root.parent
        self._copies = []

    def copy(self):
        self._copies.append(copy := self._store / f"copy-{len(self._copies)}")
        for folder in self._folders:
            with suppress(shutil.Error):  # The team-state's draft may go as it is copied.
                shutil.copytree(folder, copy / folder.name)

    def after_each_cut(self, journal):
        """The worst that a power cut can leave: the journal ends after any event since it was
        last synced, and every other file has got as far as it can before the next sync."""
        synced = 2  # Admission syncs the run's first events.
        for copy in self._copies:
            lines = (copy / journal.relative_to(self._store)).read_bytes().splitlines(keepends=True)
            for number in range(synced, len(lines)):
                for folder in self._folders:
                    shutil.rmtree(folder)
                    shutil.copytree(copy / folder.name, folder)
                yield b"".join(lines[:number]), lines[number]
            synced = len(lines)


async def implement_and_copy_at_each_sync(project, disk, monkeypatch):
    """Only at those that the work waits for. One in the background may be late by any time."""
    task = ImplementationRequest(task="Make add add.", checks=[CHECK], executor="ed")
    sync = files.sync
    with okstra.Run(ValidatedImplementation(project.root, task, is_dry=False).admit()) as run:

        def copy_and_sync(path):
            if path == run.layout.journal:
                disk.copy()
            sync(path)

        with monkeypatch.context() as patch:
            patch.setattr(files, "sync", copy_and_sync)
            await run.complete()
    disk.copy()
    return run.layout


@pytest.mark.starts_first
async def test_a_cut_at_every_event_of_an_implementation(project, monkeypatch):
    shop, disk = Shop(project), Disk(project)
    for watched in ("hooks", "info"):  # The audit would take their copies for changes.
        shutil.rmtree(project.root / ".git" / watched, ignore_errors=True)
    # As with a model, work that is done again conflicts with that of the first time.
    shop.agent("ed", implement="echo $$ > notes.txt", fix=MEND)
    before = shop.users_own()
    layout = await implement_and_copy_at_each_sync(project, disk, monkeypatch)

    for kept, line in disk.after_each_cut(layout.journal):
        layout.journal.write_bytes(kept + line[:-1])
        earlier, calls = must.Moment(project, layout.journal), shop.calls

        receipt = receipt_of(await resumed(project))

        assert (receipt["failures"], receipt["conditions"]) == ([], []), line
        assert shop.file_on(receipt["branch"], "calc.sh") == MENDED
        assert all(shop.calls.count(job) == calls.count(job) for job in earlier.completed), line
        assert (shop.users_own(), shop.worktrees()) == (before, []), line

    must.run_is_valid(project)
    assert_each_cut_is_dropped(layout, kept, line)
