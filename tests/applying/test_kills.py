"""`apply` is all or nothing, with real kills and failures at each step of its writer."""

import os
import shutil
import signal
import tempfile
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
import trio

import okstra
from okstra.applying.recovery import undo_cut_short_apply
from okstra.applying.transaction import Transaction
from okstra.git.command import GitError
from okstra.git.three_way import Merger
from tests.applying.writer_faults import fault
from tests.support import FIXTURES, is_alive, job, wait_until

CHANGE = "echo fixed >> a.txt; rm -r lib; echo file > lib; mkdir new; echo new > new/file"
MINE = "sed -i.b '1s/.*/mine/' a.txt; rm a.txt.b"


@pytest.fixture
def apply_with(checkout, monkeypatch):
    def apply(step, kind, *, is_command_dead=False, **options):
        with monkeypatch.context() as patch:
            for name, value in fault(checkout.project, step, kind).items():
                patch.setenv(name, value)
            if is_command_dead:
                patch.setattr(Transaction, "recover", lambda _: [])
            return checkout.apply(**options)

    return apply


@pytest.mark.parametrize(("merge", "steps"), [(False, 4), (True, 6)])
def test_a_writer_that_is_killed_at_any_step_leaves_all_or_nothing(
    checkout, apply_with, merge, steps
):
    checkout.start()
    work = checkout.change(CHANGE)
    before = checkout.everything()

    for step in count(1):
        if (result := apply_with(step, "kill", merge=merge)).ok:
            break
        assert "was killed" in result.error
        assert checkout.everything() == before

    assert (step, checkout.files()) == (steps + 1, checkout.files(work))
    assert bool(checkout.sh("git status -s")) is not merge


def test_a_full_disk_is_named_although_git_does_not_name_it(checkout, monkeypatch):
    def fail(*_):
        monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(**full))
        raise GitError("error: unable to write file a.txt")

    full = {"f_blocks": 100, "f_bavail": 0, "f_frsize": 4096}
    checkout.start()
    checkout.change(CHANGE)
    monkeypatch.setattr(Merger, "merge", fail)

    assert "No space left on device. Remove the cause" in checkout.apply().error


def test_a_full_disk_or_a_locked_branch_changes_nothing(checkout, apply_with):
    checkout.start()
    checkout.change(CHANGE)
    checkout.sh("echo mine >> b.txt; touch .git/refs/heads/main.lock")
    before = checkout.everything()

    assert "No space left on device" in apply_with(4, "full").error
    assert "main.lock" in checkout.apply(merge=True).error
    assert checkout.everything() == before


@pytest.mark.parametrize(
    "then", ["", "; git add -A; git commit -qm Mine"], ids=["edited", "committed"]
)
def test_the_next_apply_recovers_and_respects_what_was_edited_since(checkout, apply_with, then):
    checkout.start()
    work = checkout.change(CHANGE)
    apply_with(4, "kill", is_command_dead=True)
    assert (checkout.sh("cat lib"), checkout.project.read("new/file")) == ("file", "")
    checkout.sh(MINE + then)
    checkout.sh(MINE, work)

    result = checkout.apply()

    assert "had been cut short" in result.notes[0]
    assert "You have changed a.txt" in result.notes[1]
    assert checkout.files() == checkout.files(work)


def test_an_edit_survives_if_half_of_its_files_move_is_committed(checkout, apply_with):
    checkout.start()
    checkout.change("git mv a.txt c.txt")
    checkout.sh(MINE)
    apply_with(2, "kill", is_command_dead=True)
    checkout.sh("git commit -qam Deleted")

    assert "The versions from before that apply are in" in checkout.apply().notes[1]
    assert checkout.sh("head -1 .git/okstra-apply/kept-*/a.txt") == "mine"


def test_a_half_done_merge_is_undone_even_if_the_next_apply_is_refused(checkout, apply_with):
    checkout.start()
    checkout.change(CHANGE)
    before = checkout.everything()
    apply_with(6, "kill", is_command_dead=True, merge=True)
    assert checkout.everything()[1] != before[1]
    checkout.made.outcome = "failed"

    assert not checkout.apply().ok
    assert checkout.everything() == before


def test_the_record_of_an_earlier_release_is_still_undone(checkout):
    checkout.start()
    checkout.change("echo more >> b.txt")
    shutil.copytree(FIXTURES / "stored/apply-1.0", checkout.root / ".git/okstra-apply")
    checkout.sh("echo fixed >> a.txt; rm -r lib; echo file > lib; chmod 644 a.txt lib")

    assert "had been cut short" in checkout.apply().notes[0]
    assert checkout.sh("git status -s") == " M b.txt"


def test_a_damaged_record_is_left_with_its_originals(checkout, apply_with):
    checkout.start()
    checkout.change(CHANGE)
    apply_with(3, "kill", is_command_dead=True)
    checkout.project.write(".git/okstra-apply/intent.json", "{")

    assert "is damaged or from a newer okstra" in checkout.apply().error
    assert "may hold a part of a change" in undo_cut_short_apply(checkout.root)[0]
    assert checkout.sh("cat .git/okstra-apply/files-*/old/*").endswith("12\none")


def test_a_checkout_on_another_file_system_is_changed_and_restored(checkout, apply_with):
    others = [
        f
        for f in ("/tmp", "/dev/shm")
        if os.path.isdir(f) and os.stat(f).st_dev != checkout.root.stat().st_dev
    ]
    if not others:
        pytest.skip("there is only one file system")
    with tempfile.TemporaryDirectory(dir=others[0]) as other:
        checkout.start(f"mv .git {other}/git; echo 'gitdir: {other}/git' > .git")
        work, before = checkout.change(CHANGE), checkout.everything()

        assert not apply_with(6, "kill").ok
        assert checkout.everything() == before
        assert checkout.apply().ok
        assert checkout.files() == checkout.files(work)


@pytest.fixture
def paused(checkout):
    """A real command whose writer has changed one file, and waits before the next."""
    project = checkout.project
    checkout.start()
    project.dispatch([job("w", CHANGE, worktree=True)])
    env = project.env | fault(project, 2, "wait")
    command = project.start("apply", env=env, start_new_session=True)
    yield command, project.process(".okstra/writer")
    project.release(".okstra/writer")


def test_a_kill_of_the_commands_group_does_not_stop_the_writer(checkout, paused):
    (command, writer), project = paused, checkout.project
    assert os.getpgid(command.pid) == command.pid != os.getpgid(0)
    os.killpg(command.pid, signal.SIGKILL)
    second = project.start("apply", "--json", "-v")
    assert any("lock.waiting" in line for line in second.stderr)

    project.release(".okstra/writer")
    wait_until(lambda: not is_alive(writer))

    assert project.finish(second).json["status"] == "already-applied"
    assert checkout.sh("tail -1 a.txt; cat lib new/file") == "fixed\nfile\nnew"


def test_another_command_undoes_it_only_once_the_command_and_its_writer_are_dead(checkout, paused):
    (command, writer), project = paused, checkout.project
    command.kill()
    project.finish(command)
    assert "cut short" not in project.okstra("diff").stderr
    writer.kill()
    wait_until(lambda: not is_alive(writer))
    assert checkout.sh("git diff --name-only") == "lib/one"

    assert "cut short" in project.okstra("diff").stderr
    assert checkout.sh("git diff --name-only") == ""
    assert "cut short" not in project.okstra("diff").stderr
    assert project.okstra("apply", "--json").json["status"] == "applied"


@pytest.mark.parametrize(
    "command",
    [
        *("status", "resume", "dispatch -", "map --command true", "send w Why?"),
        *("review", "fix", "show", "dismiss F-001 --reason Fine"),
    ],
)
def test_no_command_starts_work_on_a_half_applied_change(checkout, apply_with, command):
    checkout.start()
    checkout.change(CHANGE)
    before = checkout.everything()
    apply_with(3, "kill", is_command_dead=True)
    assert checkout.everything() != before

    assert "had been cut short" in checkout.project.okstra(*command.split()).stderr
    assert checkout.everything() == before


def test_nor_does_the_python_api(checkout, apply_with):
    checkout.start()
    checkout.change(CHANGE)
    before = checkout.everything()
    apply_with(3, "kill", is_command_dead=True)
    request = okstra.ReviewRequest(workers=["nobody"])

    with pytest.raises(okstra.BadInput):
        trio.run(partial(okstra.run_task, request, project_root=checkout.root))

    assert checkout.everything() == before


def test_it_is_undone_from_a_subfolder_and_with_a_git_dir_elsewhere(checkout, apply_with):
    checkout.start("mkdir sub; touch sub/file; mv .git ../git; echo 'gitdir: ../git' > .git")
    checkout.change(CHANGE)
    before = checkout.everything()
    apply_with(3, "kill", is_command_dead=True)

    assert "had been cut short" in undo_cut_short_apply(checkout.root / "sub")[0]
    assert checkout.everything() == before


def test_an_edit_during_the_write_is_kept_and_the_rest_is_undone(checkout, paused):
    checkout.sh("mkdir new; echo mine > new/file")
    checkout.project.release(".okstra/writer")

    done = checkout.project.finish(paused[0])

    assert (done.code, "new/file was edited while" in done.stderr) == (1, True)
    assert checkout.sh("git diff; cat new/file") == "mine"
