"""A worktree's HEAD, its branch and its `.git` file, which a job must leave as they are."""

import os
from collections.abc import Mapping
from contextlib import suppress

from okstra.git.command import GitError
from okstra.git.own_index import OwnIndex
from okstra.git.worktree_admin import Worktree
from okstra.util import files


class OwnHead:
    """A job's HEAD and branch: detects that the job moved them, commits, and puts them back."""

    def __init__(self, index: OwnIndex, branch: str | None, base: str) -> None:
        self._index, self._base = index, base
        self.ref = f"refs/heads/{branch}" if branch else None

    def faults(self) -> list[str]:
        faults = [] if self._is_linked() else [".git: rewritten"]
        commit, name = self._place()
        if (commit, name) == (self._base, self.ref or "HEAD"):
            return faults
        tip = self._tip()
        if name != (self.ref or "HEAD") or not self.ref:
            where = commit[:12] if name == "HEAD" else name
            faults.append(f"HEAD: moved to {where or 'a branch with no commit'}")
        if self.ref and tip != self._base:
            faults.append(f"{self.ref}: {f'moved to {tip[:12]}' if tip else 'deleted'}")
        return faults

    def is_on_its_branch(self) -> bool:
        """Return whether the job has left all as it was, except perhaps its own branch's tip."""
        return self.ref is not None and self._is_linked() and self._place()[1] == self.ref

    def parents(self) -> list[str]:
        """Return parents for a commit that keeps both the job's commits and the base."""
        commit, name = self._place()
        candidates = filter(None, (self._tip(), commit if name == "HEAD" else "", self._base))
        return self._index.git("merge-base", "--independent", *candidates).split()

    def commit(self, parents: list[str], message: str, identity: Mapping[str, str]) -> str:
        """Commit what is staged, or reuse the job's own commit if it holds exactly that."""
        git = self._index.git
        tree = git("write-tree")
        is_on_own_commit = len(parents) == 1 and parents != [self._base]
        if is_on_own_commit and tree == git("rev-parse", f"{parents[0]}^{{tree}}"):
            return parents[0]
        lineage = [word for parent in parents for word in ("-p", parent)]
        return git("commit-tree", "--no-gpg-sign", *lineage, "-m", message, tree, **identity)

    def move(self, commit: str) -> None:
        """Point the branch, or a detached HEAD, at `commit`, without changing any file."""
        self._index.git("update-ref", "-m", "okstra", "--no-deref", self.ref or "HEAD", commit)

    def repair(self, *, has_moved: bool = True) -> list[str]:
        """Restore HEAD and the `.git` file. Return a note on anything that had to be set aside."""
        worktree = Worktree(self._index.folder, self._index.git_dir)
        worktree.forget_operation()
        if self.ref and has_moved:
            self._index.git("symbolic-ref", "HEAD", self.ref)
        return [] if self._is_linked() else worktree.repair_link()

    def _is_linked(self) -> bool:
        folder = self._index.folder
        named = files.read_tail(folder / ".git", 8192).removeprefix("gitdir:").strip()
        return os.path.realpath(folder / named) == os.path.realpath(self._index.git_dir)

    def _place(self) -> tuple[str, str]:
        """Return HEAD's commit, and its branch's ref or "HEAD" if it is detached."""
        with suppress(GitError, ValueError):
            commit, name = self._index.git(
                "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"
            ).split()
            return commit, name
        return "", ""

    def _tip(self) -> str:
        with suppress(GitError):
            return self._index.git("rev-parse", "--quiet", "--verify", self.ref or "HEAD")
        return ""
