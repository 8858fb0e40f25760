import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from okstra.git import registry, worktrees
from okstra.git.worktree_admin import Worktree
from okstra.journal.project import reserve_run, run_by_id
from okstra.upkeep.disk import stored_runs
from okstra.upkeep.doctor_checks import check_worktrees
from okstra.util import locks
from tests.git.checkout import Checkout
from tests.support import held, job, wait_until


@pytest.fixture
def user(project, monkeypatch):
    return Checkout.in_own_home(project.root.parent, monkeypatch)


@pytest.fixture
def place(user):
    return registry.claim_task(user.repo, "t", "t")


def add(user, place, suffix):
    worktrees.ensure(user.repo, Path(place.folder + suffix), place.branch + suffix, place.anchor)
    return Checkout(Path(place.folder + suffix))


def test_prune_releases_only_old_worktrees_that_hold_nothing_of_their_own(project, user, place):
    task, done, dirty, detached, claimed, recent = (
        add(user, place, suffix) for suffix in ("", "-s1", "-s2", "-s3", "-s4", "-s5")
    )
    done.commit({"b": "on its branch"})
    dirty.write({"b": "on no branch"})
    detached.git("switch", "--detach")
    detached.commit({"b": "detached"})
    user.git("worktree", "add", own := user.top.parent / "own")
    for folder in (task.top, done.top, dirty.top, detached.top, claimed.top, own):
        for path in (folder, *Worktree.of(user.repo, folder).admin.iterdir()):
            os.utime(path, (1, 1))
    run, branches = reserve_run(user.top, "t", "implementation"), user.git("show-ref")

    with locks.locked(run.owner_lock):
        registry.claim_stage(user.repo, place, 4, run)
        listing = project.okstra("prune", "--json")
        assert done.top.exists()
        assert "deleted 0 runs and 2 worktrees" in project.okstra("prune", "--yes").stdout

    assert [found["branch"] for found in listing.json["worktrees"]] == ["t", "t-s1"]
    assert all(why in listing.stderr for why in ("uncommitted work: b", "no branch", run.run_id))
    assert not any(gone.top.exists() for gone in (task, done))
    assert all(path.exists() for path in (dirty.top, detached.top, claimed.top, recent.top, own))
    assert user.git("show-ref") == branches


def test_prune_spares_the_worktree_of_an_interrupted_run(project, user, place):
    stage = add(user, place, "-s1")
    run = project.dispatch([job("w", held("w"))], "--detach").json
    project.process("w")
    registry.claim_stage(user.repo, place, 1, run_by_id(user.top, run["runId"]))
    psutil.Process(run["supervisorPid"]).kill()
    wait_until(lambda: stored_runs(user.top)[0].status == "interrupted")

    pruned = project.okstra("prune", "--older-than", "0s", "--yes")

    assert stage.top.exists()
    assert f"it belongs to {run['runId']}, which is interrupted" in pruned.stderr


def test_prune_keeps_the_record_of_stages_beside_a_plan(project):
    run = project.dispatch([job("w", "true")]).json
    (reports := Path(run["runDir"], "reports")).mkdir(exist_ok=True)
    (reports / "consumers.jsonl").write_text("{}\n")

    assert len(project.okstra("prune", "--older-than", "0s", "--yes", "--json").json["runs"]) == 1
    assert (reports / "consumers.jsonl").exists()


def test_a_damaged_registry_is_reported_and_costs_no_worktree(project, user, place):
    stage = add(user, place, "-s1")
    registry.registry_file().write_text("{")

    pruned = project.okstra("prune", "--older-than", "0s", "--yes")

    assert (pruned.code, stage.top.exists()) == (0, True)
    assert "registry.json cannot be read" in pruned.stderr
    assert [check.status for check in check_worktrees(is_needed=False)] == ["warning"]
    assert [check.status for check in check_worktrees(is_needed=True)] == ["failure"]


@pytest.mark.parametrize("what", ["is gone", "has lost its repository"])
def test_the_doctors_fix_for_a_worktree_works(user, place, what):
    stage, top = add(user, place, "-s1"), user.top
    if what == "is gone":
        shutil.rmtree(stage.top)
    else:
        top = top.rename(top.with_name("moved"))

    [check] = check_worktrees(is_needed=True)

    assert (check.status, f"{stage.top} {what}" in check.detail) == ("warning", True)
    subprocess.run(check.fix.split("`")[1], shell=True, cwd=top, check=True)
    assert [check.status for check in check_worktrees(is_needed=True)] == ["ok"]
