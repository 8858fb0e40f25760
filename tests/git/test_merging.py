import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from okstra.contracts.isolation import Merge
from okstra.git import registry, worktrees
from okstra.git.command import git
from okstra.git.ignored_copies import copy_in
from okstra.git.merging import merge, release_task
from okstra.git.worktree_admin import Worktree
from tests.git.checkout import Checkout


@pytest.fixture
def place(user):
    return registry.claim_task(user.repo, "t", "okstra/t")


@pytest.fixture
def task(place):
    return Checkout(Path(place.folder))


@pytest.fixture
def rivals(user, place):
    """One commit that has been merged, and one that conflicts with it."""
    one, two = (user.commit_aside(n, {"a.txt": n, "b c": n, n: n}) for n in ("one", "two"))
    assert merge(user.repo, place, one, "Merge one") == Merge(head=one)
    return one, two


def test_commits_merged_at_once_all_arrive(user, place, task):
    repo, commits = user.repo, [user.commit_aside(name, {name: name}) for name in "wxyz"]

    with ThreadPoolExecutor(4) as pool:
        merges = list(pool.map(lambda commit: merge(repo, place, commit, "Merge it"), commits))

    assert all(outcome.is_done for outcome in merges)
    assert [task.read(name) for name in "wxyz"] == list("wxyz")
    assert task.git("log", "--merges", "--format=%s") == "\n".join(["Merge it"] * 3)
    assert release_task(repo, place)
    user.git("switch", place.branch)


def test_a_conflict_names_the_files_and_leaves_a_clean_worktree(user, place, task, rivals):
    one, two = rivals

    assert merge(user.repo, place, two, "Merge two") == Merge(head=one, conflicts=["a.txt", "b c"])
    assert (task.head, task.git("status", "--porcelain")) == (one, "")

    task.git("merge", two, check=False)
    task.write({"a.txt": "resolved"})
    assert "merge in progress" in merge(user.repo, place, two, "Merge two").obstacle
    assert not release_task(user.repo, place)
    assert task.read("a.txt") == "resolved"

    resolved = task.commit({"b c": "resolved"})
    assert merge(user.repo, place, two, "Merge two") == Merge(head=resolved)


@pytest.mark.parametrize(
    ("act", "obstacle"),
    [
        (lambda task: task.write({"notes": "mine"}), "uncommitted work: notes"),
        (lambda task: task.git("switch", "--detach"), "not on its branch"),
        (lambda task: task.git("update-ref", "-d", "refs/heads/okstra/t"), "has been deleted"),
    ],
)
def test_what_the_user_does_in_the_task_worktree_stays(user, place, task, rivals, act, obstacle):
    act(task)
    before = task.git("status")

    assert obstacle in merge(user.repo, place, rivals[1], "Merge two").obstacle
    assert task.git("status") == before


def test_a_task_branch_that_the_user_has_checked_out_is_not_moved(user, place, rivals):
    one, two = rivals
    assert release_task(user.repo, place)
    user.git("switch", place.branch)

    assert merge(user.repo, place, one, "Merge one") == Merge(head=one)
    assert f"checked out in {user.top}" in merge(user.repo, place, two, "Merge two").obstacle
    assert user.head == one


def test_a_commit_that_git_will_not_merge_is_an_obstacle(user, place):
    stranger = user.git("commit-tree", "-m", "stranger", "HEAD^{tree}")

    assert "git merge failed" in merge(user.repo, place, stranger, "Merge").obstacle
    assert "has no commit" in merge(user.repo, place, "0" * 40, "Merge").obstacle
    assert user.repo.tip(place.branch) == place.anchor


def merge_until_killed(user, place, commit, monkeypatch, instead=None):
    """Stop as a kill would: just after `git merge`, or after what is done `instead` of it."""
    real = Worktree.git

    def cut(self, *arguments, **variables):
        if "merge" not in arguments:
            return real(self, *arguments, **variables)
        try:
            instead(self) if instead else real(self, *arguments, **variables)
        finally:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Worktree, "git", cut)
        with pytest.raises(KeyboardInterrupt):
            merge(user.repo, place, commit, "Merge two")


def test_a_merge_killed_at_its_conflict_is_cleaned_up(user, place, task, rivals, monkeypatch):
    one, two = rivals
    merge_until_killed(user, place, two, monkeypatch)
    assert "<<<<<<<" in task.read("a.txt")

    assert merge(user.repo, place, two, "Merge two") == Merge(head=one, conflicts=["a.txt", "b c"])
    assert task.git("status", "--porcelain") == ""


def test_a_merge_killed_while_writing_is_made_again(user, place, task, monkeypatch):
    commit = user.commit_aside("one", {"a.txt": "whole", "new": "whole"})

    def write_half(worktree):
        task.write({"a.txt": "wh", "new": ""})
        (worktree.admin / "index.lock").touch()
        os.utime(worktree.admin / "index.lock", (1, 1))

    merge_until_killed(user, place, commit, monkeypatch, write_half)
    outcome = merge(user.repo, place, commit, "Merge one")

    assert (outcome.is_done, outcome.head, task.read("a.txt")) == (True, commit, "whole")
    assert "okstra/t-kept-1" in outcome.notes[0]
    assert user.repo.file_at("okstra/t-kept-1", "a.txt") == "wh"


@pytest.mark.parametrize("starts_again", [False, True])
def test_a_resolution_begun_after_a_kill_stays(
    user, place, task, rivals, monkeypatch, starts_again
):
    merge_until_killed(user, place, rivals[1], monkeypatch)
    if starts_again:
        task.git("merge", "--abort")
        task.git("merge", "two", check=False)
    else:
        task.write({"a.txt": "resolved"})
        later = (task.top / "a.txt").stat().st_mtime + 1
        os.utime(task.top / "a.txt", (later, later))
    before = task.read("a.txt")

    assert "merge in progress" in merge(user.repo, place, rivals[1], "Merge two").obstacle
    assert task.read("a.txt") == before


def test_a_merge_moves_submodules_along(user, place, task):
    user.add_submodule("lib", Checkout.create(user.top.parent / "lib", {"x": "1"}))
    assert merge(user.repo, place, user.head, "Add").is_done
    Checkout(user.top / "lib").commit({"x": "2"})

    assert merge(user.repo, place, user.commit({}), "Update").is_done
    assert task.read("lib/x") == "2"
    assert release_task(user.repo, place)


def with_failing_hooks(user, monkeypatch):
    user.add_hooks("post-checkout", "pre-commit", "commit-msg", "prepare-commit-msg")
    user.add_hooks("pre-merge-commit", "post-merge", "reference-transaction", "post-index-change")


def with_signing(user, monkeypatch):
    user.git("config", "commit.gpgSign", "true")
    user.git("config", "gpg.program", "false")


def with_no_identity(user, monkeypatch):
    user.git("config", "--global", "--remove-section", "user")
    user.git("config", "user.useConfigOnly", "true")


def with_merge_settings(user, monkeypatch):
    for name in ("merge.verifySignatures", "merge.autoStash", "rerere.enabled"):
        user.git("config", name, "true")
    user.git("config", "merge.ff", "only")
    user.git("config", "branch.okstra/t.mergeOptions", "--squash --strategy=ours")


def from_a_hook(user, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(user.top / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(user.top / ".git/index"))
    monkeypatch.setenv("GIT_WORK_TREE", str(user.top))


@pytest.mark.parametrize(
    "arrange",
    [with_failing_hooks, with_signing, with_no_identity, with_merge_settings, from_a_hook],
)
def test_a_whole_task_works_and_leaves_the_users_things_as_they_were(user, monkeypatch, arrange):
    user.commit_aside("feature", {"f": "f"})
    user.write({"a.txt": "stashed"})
    user.git("stash")
    user.write({"staged": "staged"})
    user.git("add", "staged")
    user.write({"a.txt": "unstaged", "untracked": "u", ".env": "key"})
    arrange(user, monkeypatch)
    repo, before = user.repo, user.state()

    place = registry.claim_task(repo, "t", "okstra/t")
    for name in ("s1", "s2"):
        folder = Path(f"{place.folder}-{name}")
        worktrees.ensure(repo, folder, f"{place.branch}-{name}", place.anchor)
        assert copy_in(repo, folder, [".env"]) == []
        (folder / name).write_text(name)
        git(folder, "add", "--all")
        git(folder, "commit", "-m", name, **repo.identity())
        outcome = merge(repo, place, git(folder, "rev-parse", "HEAD"), f"Merge {name}")
        assert worktrees.release(repo, folder)
    assert release_task(repo, place)

    assert [change.path for change in repo.diff(place.anchor, outcome.head)] == ["s1", "s2"]
    assert [c.subject for c in repo.commits(place.anchor, place.branch)][-1] == "Merge s2"
    assert user.state() == before
    assert not (user.top.parent / "ran").exists()
    assert not (user.top / ".git/rr-cache").exists()
