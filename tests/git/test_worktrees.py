import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from okstra.git import worktrees
from okstra.git.command import GitError
from okstra.git.ignored_copies import copy_in
from okstra.git.repository import Repository
from okstra.git.worktree_admin import Worktree
from okstra.git.worktrees import PreparedWorktree, ensure, release
from tests.git.checkout import Checkout

BRANCH = "okstra/t-s1"


@pytest.fixture
def stage(user):
    return Checkout(user.top.parent / "work trees/t-s1")


@pytest.fixture
def make(user, stage):
    return lambda base="main", branch=BRANCH: ensure(user.repo, stage.top, branch, base)


def abandon(lock):
    lock.touch()
    os.utime(lock, (1, 1))


def is_sound(stage, base):
    facts = (stage.head, stage.git("branch", "--show-current"), stage.git("status", "--porcelain"))
    return facts == (base, BRANCH, "")


def test_a_worktree_at_its_base_keeps_its_uncommitted_files(user, stage, make):
    assert make() == PreparedWorktree(is_new=True)
    assert is_sound(stage, user.head)
    stage.write({"a.txt": "edited", "new": "new"})

    assert make() == PreparedWorktree(is_new=False)
    assert (stage.read("a.txt"), stage.read("new")) == ("edited", "new")


ADD_FOUR = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from okstra.git import worktrees
from okstra.git.repository import Repository

repo = Repository.of(Path.cwd())
def cycle(name):
    folder = repo.top.parent / sys.argv[1] / "same-name" / name / "w"
    for _ in range(2):
        worktrees.ensure(repo, folder, f"{sys.argv[1]}-{name}", "main")
        assert (folder / "a.txt").exists() and worktrees.release(repo, folder)
list(ThreadPoolExecutor(4).map(cycle, "abcd"))
"""


def test_threads_and_processes_with_different_homes_add_one_at_a_time(user, tmp_path):
    # The real race is rare, so this git fails whenever two adds overlap.
    spy, real, busy = tmp_path / "bin/git", shutil.which("git"), tmp_path / "busy"
    spy.parent.mkdir()
    spy.write_text(
        f'#!/bin/sh\ncase "$*" in *"worktree add"*) ;; *) exec {real} "$@" ;; esac\n'
        f'mkdir {busy} && sleep 0.05 && {real} "$@" && rmdir {busy}\n'
    )
    spy.chmod(0o755)
    entries = set(os.listdir(user.top / ".git"))

    def run(name):
        env = os.environ | {
            "PATH": f"{spy.parent}:{os.defpath}",
            "OKSTRA_HOME": str(tmp_path / name),
        }
        return subprocess.run([sys.executable, "-c", ADD_FOUR, name], cwd=user.top, env=env)

    with ThreadPoolExecutor(3) as pool:
        assert [done.returncode for done in pool.map(run, "xyz")] == [0, 0, 0]
    assert len(user.repo.branches()) == 13
    assert set(os.listdir(user.top / ".git")) == entries


def half_add(folder, admin, *, written):
    """As git leaves it when killed, having written only some of its files."""
    link = (folder / ".git").read_text()
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / ".git").write_text(link)
    (admin / "index").unlink()
    (admin / "locked").write_text("initializing")
    for name in {"gitdir", "HEAD", "commondir"} - written:
        (admin / name).write_text("")


@pytest.mark.parametrize(
    ("damage", "is_new"),
    [
        pytest.param(lambda f, a: shutil.rmtree(f), True, id="folder-deleted"),
        pytest.param(lambda f, a: shutil.rmtree(f.parent), True, id="home-deleted"),
        pytest.param(lambda f, a: list(map(shutil.rmtree, (f, a))), True, id="branch-left"),
        pytest.param(lambda f, a: half_add(f, a, written=set()), True, id="add-begun"),
        pytest.param(
            lambda f, a: half_add(f, a, written={"gitdir", "HEAD"}), True, id="add-midway"
        ),
        pytest.param(
            lambda f, a: half_add(f, a, written={"gitdir", "HEAD", "commondir"}), True, id="added"
        ),
        pytest.param(lambda f, a: abandon(a / "index.lock"), False, id="index-lock"),
        pytest.param(
            lambda f, a: abandon(a / f"../../refs/heads/{BRANCH}.lock"), False, id="branch-lock"
        ),
        pytest.param(lambda f, a: (a / "index").unlink(), False, id="index-deleted"),
        pytest.param(lambda f, a: (f / ".git").unlink(), False, id="link-deleted"),
        pytest.param(lambda f, a: (f / ".git").write_text("gitdir: /no"), False, id="link-changed"),
        pytest.param(lambda f, a: Checkout(f).git("switch", "-c", "x"), False, id="other-branch"),
    ],
)
def test_a_half_made_worktree_is_mended(user, stage, make, damage, is_new):
    user.git("worktree", "add", "../unplugged")
    shutil.rmtree(user.top.parent / "unplugged")
    make()
    damage(stage.top, Worktree.of(user.repo, stage.top).admin)

    assert make() == PreparedWorktree(is_new)

    assert is_sound(stage, user.head)
    assert stage.commit({"b": "b"}) == user.repo.tip(BRANCH)
    assert release(user.repo, stage.top)
    assert os.listdir(user.top / ".git/worktrees") == ["unplugged"]


def test_a_neighbour_that_is_half_made_stops_nobody(user, stage, make):
    ensure(user.repo, neighbour := stage.top.with_name("t-s2"), None, "main")
    half_add(neighbour, Worktree.of(user.repo, neighbour).admin, written={"gitdir", "HEAD"})

    assert make() == PreparedWorktree(is_new=True)


def test_a_checkout_that_was_cut_short_is_not_taken_for_work(user, stage, make, monkeypatch):
    real = Worktree.git

    def cut(self, *arguments, **variables):
        if "read-tree" in arguments:
            stage.write({"a.txt": ""})
            raise KeyboardInterrupt
        return real(self, *arguments, **variables)

    with monkeypatch.context() as patch:
        patch.setattr(Worktree, "git", cut)
        with pytest.raises(KeyboardInterrupt):
            make()

    assert make() == PreparedWorktree(is_new=True)
    assert is_sound(stage, user.head)


def test_files_that_git_has_no_record_of_are_set_aside(user, stage, make):
    make()
    stage.write({"work": "precious"})
    shutil.rmtree(Worktree.of(user.repo, stage.top).admin)

    assert not release(user.repo, stage.top)
    [note] = make().notes

    assert f"{stage.top}-kept-1" in note
    assert stage.read("../t-s1-kept-1/work") == "precious"
    assert is_sound(stage, user.head)


def test_a_repository_that_a_worker_put_in_its_place_is_set_aside(user, stage, make):
    make()
    (stage.top / ".git").unlink()
    own = Checkout.create(stage.top, {}).head

    assert not release(user.repo, stage.top)
    assert len(make().notes) == 1
    assert user.git(f"--git-dir={stage.top}-kept-1", "rev-parse", "HEAD") == own
    assert is_sound(stage, user.head)


def test_a_link_in_its_place_is_not_followed(user, stage, make):
    make()
    shutil.rmtree(stage.top)
    stage.top.symlink_to(user.top)
    before = user.state()

    assert make().is_new
    assert not stage.top.is_symlink()
    assert user.state() == before


def test_a_branch_that_is_elsewhere_is_kept_with_its_uncommitted_work(user, stage, make):
    make()
    tip = stage.commit({"done": "done"})
    stage.write({"a.txt": "edited", "new\nfile": "new", "build/forced": "forced", ".env": "secret"})
    stage.git("add", "--force", "build/forced")
    stage.git("update-index", "--assume-unchanged", "a.txt")
    base = user.commit({"later": "later"})

    [note] = make(base).notes

    kept = f"{BRANCH}-kept-1"
    assert kept in note
    assert user.repo.is_ancestor(tip, kept)
    assert [user.repo.file_at(kept, name) for name in ("a.txt", "new\nfile", "build/forced")] == [
        "edited",
        "new",
        "forced",
    ]
    assert user.repo.file_at(kept, ".env") is None
    assert is_sound(stage, base)
    assert (stage.read("a.txt"), stage.read(".env")) == ("a\n", "secret")
    assert not (stage.top / "done").exists()


def test_only_what_the_base_lacks_is_kept(user, stage, make):
    make()
    assert make(user.commit({"b": "b"})).notes == []

    for number in (1, 2):
        tip = stage.commit({"c": str(number)})
        assert release(user.repo, stage.top)
        assert f"-kept-{number}" in make().notes[0]
        assert user.repo.tip(f"{BRANCH}-kept-{number}") == tip


def test_a_detached_commit_is_kept(user, stage, make):
    make(branch=None)
    commit = stage.commit({"b": "b"})

    assert not release(user.repo, stage.top)
    make(branch=None)

    assert (user.repo.tip("okstra-t-s1-kept-1"), stage.head) == (commit, user.head)
    assert release(user.repo, stage.top)


@pytest.mark.parametrize("is_rebasing", [False, True])
def test_a_branch_that_the_user_has_checked_out_is_never_moved(user, make, is_rebasing):
    tip = user.commit_aside(BRANCH, {"a.txt": "theirs"})
    user.commit({"a.txt": "ours"})
    user.git("switch", BRANCH)
    if is_rebasing:
        user.git("rebase", "main", check=False)

    with pytest.raises(GitError, match=f"checked out in {user.top}.*switch --detach"):
        make()

    assert user.repo.tip(BRANCH) == tip


def test_the_users_own_checkout_and_an_unknown_base_are_refused(user, make):
    user.git("worktree", "add", linked := user.top.parent / "linked")

    with pytest.raises(GitError, match="holds the project itself"):
        ensure(user.repo, user.top, None, "main")
    with pytest.raises(GitError, match="has no commit"):
        make("0" * 40)
    assert not release(Repository.of(linked), linked)


def test_a_sparse_checkout_gives_a_whole_worktree(user, stage, make):
    user.commit({"in/x": "", "out/x": "x"})
    user.git("sparse-checkout", "set", "--cone", "in")

    make()
    stage.commit({"out/y": "y"})

    assert stage.read("out/x") == "x"
    assert release(user.repo, stage.top)


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda s: s.commit({"b": "b", "build/x": ""}), None),
        (lambda s: shutil.rmtree(s.top), None),
        (lambda s: s.write({"a.txt": "b"}), "uncommitted work: a.txt"),
        (lambda s: s.write({"deep/new": ""}), "uncommitted work: deep/new"),
        (lambda s: s.git("update-index", "--skip-worktree", "a.txt"), "uncommitted work: a.txt"),
        (lambda s: s.git("bisect", "start"), "bisect in progress"),
        (lambda s: s.git("worktree", "lock", "."), "locked"),
    ],
)
def test_a_worktree_is_released_only_if_nothing_is_lost(user, stage, make, act, reason):
    user.git("config", "status.showUntrackedFiles", "no")
    make()
    act(stage)
    found = worktrees.unsaved_work(user.repo, Worktree.at(user.repo, stage.top))

    assert reason in found if reason else found is None
    assert release(user.repo, stage.top) == release(user.repo, stage.top) == (reason is None)
    assert stage.top.exists() == ("t-s1" in user.git("worktree", "list")) == (reason is not None)
    assert user.repo.tip(BRANCH)


class Killed(BaseException):
    pass


def test_a_release_that_is_killed_at_any_deletion_is_finished_by_the_next(user, stage, make):
    def killing(real, left):
        def delete(*arguments, **keys):
            if next(left) == 0:
                raise Killed
            return real(*arguments, **keys)

        return delete

    make()
    assert release(user.repo, stage.top)
    clean = sorted(os.listdir(user.top / ".git"))
    for deletions in count():
        make()
        left = count(deletions, -1)
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            for name in ("unlink", "rmdir"):
                patch.setattr(os, name, killing(getattr(os, name), left))
            release(user.repo, stage.top)
            break

        assert release(user.repo, stage.top)
        assert (stage.top.exists(), sorted(os.listdir(user.top / ".git"))) == (False, clean)
    assert deletions > 5


@pytest.fixture
def library(user):
    """A submodule with one of its own, whose remotes are gone: only the user has copies."""
    remotes = user.top.parent / "remotes"
    outer = Checkout.create(remotes / "outer", {"lib.py": "1"})
    outer.add_submodule("inner", Checkout.create(remotes / "inner", {"deep.py": "deep"}))
    user.add_submodule("vendor/lib", outer)
    shutil.rmtree(remotes)
    return Checkout(user.top / "vendor/lib")


def test_submodules_are_filled_from_the_users_copies(user, stage, make, library):
    before = user.state()

    assert make().notes == []
    assert stage.read("vendor/lib/inner/deep.py") == "deep"
    assert is_sound(stage, user.head)
    assert user.state() == before

    library.git("switch", "--detach")
    library.commit({"lib.py": "2"})
    assert make(user.commit({})).notes == []
    assert stage.read("vendor/lib/lib.py") == "2"
    assert release(user.repo, stage.top)


def test_a_submodule_that_the_user_lacks_gets_a_note(user, stage, make, library):
    shutil.rmtree(library.top)
    shutil.rmtree(user.top / ".git/modules")

    assert "empty in the worktree: vendor/lib." in make().notes[0]
    stage.write({"vendor/lib/unseen": "by git status"})
    assert not release(user.repo, stage.top)


@pytest.mark.parametrize("work", ["file", "commit", "stash"])
def test_work_in_a_submodule_is_never_lost(user, stage, make, library, work):
    make()
    inner = Checkout(stage.top / "vendor/lib/inner")
    inner.write({"deep.py": "precious"})
    if work == "stash":
        inner.git("stash")
    if work == "commit":  # And recorded all the way up, so that every status is clean.
        for checkout in (inner, Checkout(inner.top.parent), stage):
            checkout.commit({})

    assert not release(user.repo, stage.top)
    library.commit({"lib.py": "2"})
    make(user.commit({}))
    assert "precious" in inner.read("deep.py") + inner.git("stash", "show", "-p", check=False)


def test_an_lfs_pointer_that_cannot_be_filled_gets_a_note(user, make):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    user.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": pointer})

    [note] = make().notes

    assert "LFS pointers in the worktree: big.bin." in note


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_files_are_filled_from_the_local_store(user, stage, make):
    user.git("lfs", "install", "--skip-repo")
    user.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": "content"})
    before = user.state()

    assert make().notes == []
    assert user.repo.file_at("main", "big.bin").startswith("version ")
    assert stage.read("big.bin") == "content"
    assert release(user.repo, stage.top)
    assert user.state() == before


def test_only_ignored_files_of_the_project_are_copied_in(user, stage):
    user.commit({"app/tracked": "committed"})
    user.write({"app/.env": "key", "app/build/a b": "x", "app/tracked": "no", "app/new": ""})
    user.write({".env": "outside"})
    (user.top / "app/.env").chmod(0o750)
    (user.top / "app/build/link").symlink_to(user.top / ".env")
    repo = Repository.of(user.top / "app")
    ensure(repo, stage.top, BRANCH, "main")
    (stage.top / "app/.env").symlink_to(user.top / "a.txt")
    refused = ["tracked", "new", "absent", "build", "../.env", "build/link", "/etc/hosts", "a\0"]

    notes = copy_in(repo, stage.top, [".env", "build/a b", *refused])

    assert len(notes) == len(refused)
    assert (stage.read("app/.env"), stage.read("app/build/a b")) == ("key", "x")
    assert (stage.top / "app/.env").stat().st_mode & 0o777 == 0o750
    assert (user.read("a.txt"), stage.git("status", "--porcelain")) == ("a\n", "")
    assert os.listdir(stage.top / "app/build") == ["a b"]
