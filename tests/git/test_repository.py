import os
import re

import pytest

from okstra.contracts.isolation import FrozenTree
from okstra.git.command import GitError, git, git_bytes
from okstra.git.repository import Repository
from okstra.git.tree_diff import TreeDiff
from okstra.util.errors import BadInput
from tests.git.checkout import Checkout


def test_no_repository_and_no_commit_are_refused_with_what_to_do(user, tmp_path):
    with pytest.raises(BadInput, match=r"not in a git repository.*`git init`"):
        Repository.of(tmp_path)
    with pytest.raises(BadInput, match="is not a folder"):
        Repository.of(tmp_path / "absent")
    user.git("init", tmp_path / "new")
    with pytest.raises(BadInput, match=r"no commit yet.*`git commit`"):
        Repository.of(tmp_path / "new")


def test_a_worktree_whose_repository_has_moved_is_not_told_to_start_a_new_one(user, tmp_path):
    user.git("worktree", "add", "--detach", tmp_path / "linked")
    user.top.rename(tmp_path / "moved")

    with pytest.raises(BadInput, match=re.escape(f"not a git repository: {user.top}")):
        Repository.of(tmp_path / "linked")


def test_the_checkout_may_be_a_detached_worktree_of_a_shallow_clone(user, tmp_path):
    first, head = user.head, user.commit({"app/x": "x"})
    user.git("clone", "--depth=1", f"file://{user.top}", tmp_path / "shallow")
    Checkout(tmp_path / "shallow").git("worktree", "add", "--detach", tmp_path / "linked")

    repo = Repository.of(tmp_path / "linked/app")

    assert (repo.top, repo.common_dir) == (tmp_path / "linked", tmp_path / "shallow/.git")
    assert (repo.prefix, repo.head()) == ("app/", head)
    assert not repo.has_commit(first)
    assert not repo.is_ancestor(first, head)


def test_a_folder_may_have_a_line_break_in_its_name(user):
    top = Checkout.create(user.top.with_name("two\nlines"), {"a\nb/x": "x"}).top

    repo = Repository.of(top / "a\nb")

    assert (repo.top, repo.common_dir, repo.prefix) == (top, top / ".git", "a\nb/")


def test_history(user):
    first, second, third = user.head, user.commit({}, "één"), user.commit({}, "two\n\nbody")
    user.git("tag", "v1")
    repo = user.repo

    assert [(c.id, c.subject) for c in repo.commits(first, third)] == [
        (second, "één"),
        (third, "two"),
    ]
    assert (repo.is_ancestor(first, third), repo.is_ancestor(third, first)) == (True, False)
    assert [repo.tip(name) for name in ("main", "main~1", "v1", "m*")] == [third, None, None, None]
    assert not any(map(repo.has_commit, ("", "--all", "0" * 40, "a\0b", "HEAD^{tree}")))


def test_a_diff_has_every_kind_of_change_from_the_project_root(user):
    text, odd = "".join(f"line {n}\n" for n in range(20)), os.fsdecode(b"app/caf\xe9\n 1")
    base = user.commit({"app/old": text, "app/gone": "-- x\n", "app/type": "t\n", "app/mode": ""})
    user.git("config", "diff.external", "false")
    user.git("mv", "app/old", "app/new name")
    user.git("rm", "app/gone", "app/type")
    (user.top / "app/type").symlink_to("target")
    (user.top / "app/mode").chmod(0o755)
    head = user.commit(
        {
            "a.txt": "++ b\n",
            "app/new name": text + "more\n",
            "app/binary": "\0",
            "app/long": "x\n" * 6000,
            odd: "diff --git a b\n",
        }
    )
    repo = Repository.of(user.top / "app")

    changes = {change.path: change for change in repo.diff(base, head)}

    assert {path: (c.kind, c.added, c.removed) for path, c in changes.items()} == {
        "../a.txt": ("modified", ["++ b"], ["a"]),
        "binary": ("added", [], []),
        "caf\\xe9\n 1": ("added", ["diff --git a b"], []),
        "gone": ("deleted", [], ["-- x"]),
        "long": ("added", ["x"] * 6000, []),
        "mode": ("modified", [], []),
        "new name": ("renamed", ["more"], []),
        "type": ("modified", ["target"], ["t"]),
    }
    assert changes["new name"].old_path == "old"
    assert [path for path, change in changes.items() if change.is_binary] == ["binary"]
    assert repo.diff(head, head) == []
    assert [repo.file_at(head, p) for p in ("../a.txt", "caf\\xe9\n 1", "gone", ".", "../..")] == [
        *("++ b\n", "diff --git a b\n"),
        *(None, None, None),
    ]


def test_a_patch_omits_nothing_without_saying_so(user):
    base, inside, outside = user.head, user.commit({"app/x": "x\n"}), user.commit({"a.txt": "b\n"})

    def shown(head):
        tree = FrozenTree(base=base, tree=head, prefix="app/")
        with TreeDiff(user.top / "app", tree, {}, whole=True) as diff:
            return "".join(map(diff.patch, diff.entries))

    assert "+++ b/x\n" in shown(inside)
    assert "+++ b/../a.txt\n" in shown(outside)


def test_looking_for_uncommitted_work_does_not_write_the_index(user):
    user.write({".okstra/x": "", "build/x": ""})
    os.utime(user.top / "a.txt", (1, 1))
    before = user.state()

    assert not user.repo.has_uncommitted_work()
    assert user.state() == before
    user.git("status")
    assert user.state() != before, "plain git would have written it"

    user.git("config", "status.showUntrackedFiles", "no")
    user.write({"new": ""})
    assert user.repo.has_uncommitted_work()


def test_the_notes_say_how_the_commits_differ_from_the_users(user):
    assert (user.repo.identity(), user.repo.commit_notes()) == ({}, [])

    user.git("config", "--global", "--unset", "user.email")
    user.git("config", "commit.gpgsign", "yes")
    user.add_hooks("pre-commit")

    unsigned, identity, hooks = user.repo.commit_notes()
    assert "unsigned" in unsigned
    assert "okstra <okstra@localhost>" in identity
    assert hooks.endswith("did not run: pre-commit.")

    user.git("config", "core.hooksPath", "elsewhere")
    assert user.repo.commit_notes() == [unsigned, identity]


def test_git_takes_bytes_and_names_the_command_that_failed(user):
    blob = git_bytes(user.top, "hash-object", "-w", "--stdin", input=b"\xff\0").decode().strip()

    assert git_bytes(user.top, "cat-file", "blob", blob) == b"\xff\0"
    with pytest.raises(GitError, match="git cat-file failed"):
        git(user.top, "-c", "a.b=c", "cat-file", "blob", "absent")
