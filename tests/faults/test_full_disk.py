"""With no room left a run stops and says why, and `resume` finishes it once there is some."""

import json
import os
import random
import resource
import subprocess
from contextlib import contextmanager

import pytest

from tests.faults.scenarios import CrossVerification, Dispatch, Implementation, git_but
from tests.faults.trial import RESUME, trial_of, unbroken
from tests.fork_server import Limits
from tests.support import job

pytestmark = pytest.mark.timeout(600)


def run_with_files_up_to(size, trial):
    limit = Limits({resource.RLIMIT_FSIZE: size})
    return trial.project.okstra(*trial.scenario.arguments, preexec_fn=limit)


def assert_stopped(trial, done, cause):
    messages = [line for line in done.stderr.splitlines() if cause in line]
    assert [line[:7] for line in messages] == ["okstra:"], done.stderr
    assert done.code == (1 if "okstra resume" in messages[0] else 2), messages
    trial.assert_nothing_runs()


def assert_goes_on(trial, done, expected):
    if done.code == 1:
        trial.take_stock()
    again = RESUME if done.code == 1 else trial.scenario.arguments
    trial.assert_ended_well(trial.project.okstra(*again), expected)


def outgrow_a_limit(scenario, share, folder):
    expected = unbroken(scenario)
    journal_bytes = len(json.dumps(expected.events, separators=(",", ":")))
    with trial_of(scenario, "cli-wrapper", folder) as trial:
        done = run_with_files_up_to(int(share * journal_bytes), trial)
        assert_stopped(trial, done, "File too large")
        assert_goes_on(trial, done, expected.result)


@pytest.mark.parametrize("scenario", [Dispatch, CrossVerification, Implementation])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.85])
def test_a_limit_on_the_size_of_files(warm, tmp_path, scenario, share):
    warm(outgrow_a_limit, scenario, share, tmp_path)


class WithBigFile(Implementation):
    def __init__(self, project):
        (project.root / "big.bin").write_bytes(random.Random(0).randbytes(400_000))
        super().__init__(project)


def outgrow_a_limit_in_git(folder):
    with trial_of(WithBigFile, "cli-wrapper", folder) as trial:
        done = run_with_files_up_to(300_000, trial)
        assert_stopped(trial, done, "File too large")
        assert_goes_on(trial, done, {"outcome": ["passed", [], []]})


def test_a_limit_that_only_git_meets(warm, tmp_path):
    warm(outgrow_a_limit_in_git, tmp_path)


def refuse_room_to(command, folder):
    with trial_of(Implementation, "cli-wrapper", folder) as trial:
        trial.project.install("git", git_but(command, "echo No space left on device >&2; exit 128"))
        done = trial.project.okstra(*trial.scenario.arguments)
        assert_stopped(trial, done, "No space left on device")
        (trial.project.bin / "git").unlink()
        assert_goes_on(trial, done, {"outcome": ["passed", [], []]})


@pytest.mark.parametrize("command", ["commit-tree", "merge"])
def test_no_room_for_a_commit_or_a_merge(warm, tmp_path, command):
    warm(refuse_room_to, command, tmp_path)


@contextmanager
def small_disk_at(folder):
    """The folder as it is, on a file system of its own."""
    earlier = folder.rename(folder.with_name("earlier"))
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], check=True)
    try:
        subprocess.run(["sh", "-c", 'cp -a "$0"/. "$1" && rm -r "$0"', earlier, folder], check=True)
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill_a_disk(scenario, name, pages_left, folder):
    expected = unbroken(scenario)
    with (
        trial_of(scenario, "cli-wrapper", folder) as trial,
        small_disk_at(disk := trial.project.root / name),
    ):
        room = os.statvfs(disk)
        (disk / "ballast").write_bytes(bytes((room.f_bavail - pages_left) * room.f_frsize))
        done = trial.project.okstra(*trial.scenario.arguments)
        assert_stopped(trial, done, "No space left on device")
        (disk / "ballast").unlink()
        assert_goes_on(trial, done, expected.result)


@pytest.fixture
def may_mount(tmp_path):
    (probe := tmp_path / "probe").mkdir()
    try:
        with small_disk_at(probe):
            return
    except (subprocess.CalledProcessError, FileNotFoundError):
        pytest.skip("a tmpfs cannot be mounted")


@pytest.mark.usefixtures("may_mount")
@pytest.mark.parametrize(
    ("scenario", "name", "pages_left"),
    [
        (Dispatch, ".okstra", 15),
        (CrossVerification, ".okstra", 45),
        (Implementation, ".okstra", 35),
        (Implementation, ".git", 16),
    ],
)
def test_a_disk_that_is_really_full(warm, tmp_path, scenario, name, pages_left):
    warm(fill_a_disk, scenario, name, pages_left, tmp_path)


def test_a_dispatch_whose_batch_did_not_fit_leaves_no_run_to_hide_the_last_one(project):
    limit = Limits({resource.RLIMIT_FSIZE: 1024})
    jobs = [job(f"w{number}", "false") for number in range(20)]
    real = project.dispatch(jobs).json["runId"]

    refused = project.okstra(*project.dispatch_arguments(jobs), preexec_fn=limit)

    assert (refused.code, "nothing was started" in refused.json["error"]) == (2, True)
    assert (project.status().json["runId"], project.okstra("wait").code) == (real, 1)
