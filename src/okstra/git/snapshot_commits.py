"""Brings a review's snapshot out of its run's store and into the repository, as a commit."""

from pathlib import Path

from okstra.git import snapshots
from okstra.git.command import GitError, git, git_bytes
from okstra.git.repository import Repository


class SnapshotTree:
    """The tree that a review saw, with its parent commit. Its new objects are in a run's store."""

    def __init__(self, repo: Repository, store: Path, tree: str, parent: str) -> None:
        self._repo, self._tree, self.parent = repo, tree, parent
        self._variables = snapshots.using_store(repo.root, store) if store.is_dir() else {}

    def is_whole(self) -> bool:
        """Whether all its files are still there. The store may have been pruned."""
        listing = ("rev-list", "--objects", "--quiet", self._tree, f"^{self.parent}^{{tree}}")
        try:
            git(self._repo.top, *listing, **self._variables)
        except GitError:
            return False
        return True

    def differs_from_parent(self) -> bool:
        return self._tree != git(self._repo.top, "rev-parse", f"{self.parent}^{{tree}}")

    def file(self, path: str) -> str | None:
        """Read a file by its path from the project root, or return None if there is none."""
        try:
            name = f"{self._tree}:./{path}"
            content = git_bytes(
                self._repo.root, "cat-file", "blob", name, input=b"", **self._variables
            )
        except GitError:
            return None
        return content.decode(errors="replace")

    def commit(self, message: str) -> str:
        """Return a commit of the repository with this very tree. No ref or index is touched."""
        if not self.differs_from_parent():
            return self.parent
        top, variables = self._repo.top, self._variables | self._repo.identity()
        commit = git(top, "commit-tree", self._tree, "-p", self.parent, "-m", message, **variables)
        wanted = f"{commit}\n^{self.parent}\n".encode()
        pack = git_bytes(top, "pack-objects", "-q", "--revs", "--stdout", input=wanted, **variables)
        git_bytes(top, "index-pack", "--stdin", input=pack)
        return commit
