"""A git command of a killed supervisor runs to its end, and no successor works beside it."""

from contextlib import suppress

import psutil
import pytest

from okstra.journal.project import find_run
from okstra.util import locks
from tests.faults.scenarios import Implementation, git_but
from tests.faults.trial import RESUME, trial_of
from tests.support import held, wait_until


def kill_during_a_merge(folder):
    with trial_of(Implementation, "cli-wrapper", folder) as trial:
        project = trial.project
        project.install("git", git_but("merge", f"(cd; {held('merge')})"))
        supervisor = project.start(*trial.scenario.arguments)
        wait_until((project.home / "merge.pid").exists, seconds=90)
        supervisor.kill()
        project.finish(supervisor)
        trial.take_stock()
        wait_until(lambda: all(map(is_part_of_the_merge, trial.descendants.alive())))

        is_awaited = locks.is_held(find_run(project.root, None).workers_lock, shared=True)
        assert is_awaited, "a new supervisor would not wait for git"

        resumed = project.start(*RESUME)
        (project.home / "merge.go").touch()
        trial.assert_ended_well(project.finish(resumed), {"outcome": ["passed", [], []]})


def is_part_of_the_merge(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() in ("git", "sleep")
    return False


@pytest.mark.timeout(600)
def test_resume_waits_for_a_merge_that_outlived_its_supervisor(warm, tmp_path):
    warm(kill_during_a_merge, tmp_path)
