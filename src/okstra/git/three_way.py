"""Three-way merges of trees and commits that touch no checkout, no index and no branch."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from okstra.git.command import NOT_SPARSE, GitError, git, git_bytes, git_or_none
from okstra.git.diffs import SUBMODULE_MODE, read_entries
from okstra.git.repository import Repository


class Difference(NamedTuple):
    """A path's entry in two trees. An entry is a mode and an object id, or None for no file."""

    old: str | None
    new: str | None

    @property
    def is_submodule(self) -> bool:
        return any(entry and entry.startswith(SUBMODULE_MODE) for entry in self)


class MergeConflict(Exception):
    """The two sides of a merge have changed the same thing in different ways."""

    def __init__(self, paths: list[bytes]) -> None:
        self.paths = paths


class Merger:
    """Merges trees in a scratch folder. `variables` may send new objects to another store."""

    def __init__(
        self, repo: Repository, scratch: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self._repo, self._scratch, self._variables = repo, scratch, dict(variables or {})
        self._git_dir = repo.git_dir()
        # Only objects are merged, so a filter has nothing to do, and might fail in the scratch.
        listing = git_or_none(repo.top, "config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        filters = {key.rpartition(".")[0] for key in (listing or "").split("\0") if key}
        off = ("clean=", "smudge=", "process=", "required=false")
        self._settings = [*NOT_SPARSE, "-c", "merge.renormalize=false"]
        self._settings += [
            word for name in filters for key in off for word in ("-c", f"{name}.{key}")
        ]

    def differences(self, old: str, new: str) -> dict[bytes, Difference]:
        """Compare two trees. A rename is a deletion and an addition."""
        command = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        entries = read_entries(git_bytes(self._repo.top, *command, input=b"", **self._variables))
        return {
            entry.path: Difference(
                *(str(side) if side else None for side in (entry.old, entry.new))
            )
            for entry in entries
        }

    def merge(self, base: str, ours: str, theirs: str) -> str:
        """Return `ours` with the change from `base` to `theirs`. Raises `MergeConflict`."""
        # `git merge-tree` would need git 2.40. This needs a work tree, but an empty one will do.
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        variables = self._variables | {
            "GIT_DIR": str(self._git_dir),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": f"{folder}.index",
        }

        def run(*arguments: str) -> bytes:
            return git_bytes(folder, *self._settings, *arguments, input=b"", **variables)

        run("read-tree", ours)
        try:
            run("merge-recursive", base, "--", ours, theirs)
        except GitError:
            unmerged = run("ls-files", "-z", "--unmerged").split(b"\0")[:-1]
            if not unmerged:
                raise
            paths = {entry.partition(b"\t")[2] for entry in unmerged}
            # git gives a file that collides with a folder the name of its side as a suffix.
            for side in (ours, theirs):
                paths = {path.removesuffix(f"~{side}".encode()) for path in paths}
            raise MergeConflict(sorted(paths)) from None
        return run("write-tree").decode().strip()

    def bring_commits(self, onto: str, anchor: str, head: str, subject: str) -> str:
        """Return a commit that is `onto` with the commits from `anchor` to `head`, and no others.

        If `onto` lacks the anchor, a merge would bring that in too, so the commits are copied.
        """
        repo = self._repo
        if not repo.is_ancestor(anchor, onto):
            return self._copy_commits(onto, anchor, head, subject)
        if repo.is_ancestor(head, onto):
            return onto
        if repo.is_ancestor(onto, head):
            return head
        tree = self.merge(git(repo.top, "merge-base", onto, head), onto, head)
        return (
            self._commit(tree, subject.encode(), onto, head)
            if self.differences(onto, tree)
            else onto
        )

    def _copy_commits(self, onto: str, anchor: str, head: str, subject: str) -> str:
        tree = self.merge(anchor, onto, head)
        if not self.differences(onto, tree):
            return onto
        tip = onto
        try:
            for commit in reversed(self.steps(anchor, head)):
                if self.differences(tip, step := self.merge(f"{commit}^", tip, commit)):
                    tip = self._copy(commit, step, tip)
        except MergeConflict:
            tip = onto
        # A commit may conflict although a later one undoes that. Then all become one.
        return self._commit(tree, subject.encode(), onto) if self.differences(tip, tree) else tip

    def steps(self, anchor: str, head: str) -> list[str]:
        """List the commits that lead from `anchor` to `head`, newest first."""
        return git(self._repo.top, "rev-list", "--first-parent", f"{anchor}..{head}", "--").split()

    def _copy(self, commit: str, tree: str, parent: str) -> str:
        show = ("log", "-1", "--encoding=UTF-8", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B")
        *author, message = git_bytes(self._repo.top, *show, commit, "--").split(b"\0", 3)
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        variables = dict(zip(names, map(os.fsdecode, author), strict=True))
        return self._commit(tree, message, parent, **variables)

    def _commit(self, tree: str, message: bytes, *parents: str, **author: str) -> str:
        command = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", tree]
        command += [word for parent in parents for word in ("-p", parent)]
        variables = self._repo.identity() | author
        made = git_bytes(self._repo.top, *command, input=message.rstrip() + b"\n", **variables)
        return made.decode().strip()
