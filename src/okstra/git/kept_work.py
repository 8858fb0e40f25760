"""Puts work on a `-kept-N` branch before a worktree is reset or its branch is moved."""

from itertools import count

from okstra.git.command import (
    NOT_SPARSE,
    git,
    git_bytes,
    ignoring_empty_repositories,
    nul_separated,
)
from okstra.git.repository import Repository
from okstra.git.worktree_admin import (
    Worktree,
)


def keep_files(
    repo: Repository, worktree: Worktree, branch: str | None, base: str, tip: str | None
) -> list[str]:
    """Put on a new branch whatever would be lost with the worktree's files and HEAD."""
    commit = head = worktree.head()
    if worktree.is_checked_out and worktree.changed():
        commit = _commit_everything(repo, worktree, head)
    if commit is None or commit == base or repo.is_ancestor(commit, base):
        return []
    if commit == head and (head == tip or repo.is_on_a_branch(head)):
        return []
    kept = _keep(repo, branch or f"okstra-{worktree.admin.name}", commit)
    return [f"Work that was in {worktree.folder} is kept on the branch {kept}."]


def keep_tip(repo: Repository, branch: str, tip: str | None, base: str) -> list[str]:
    """Put a branch's commits beyond `base` on a new branch, before the branch is moved."""
    if tip is None or repo.is_ancestor(tip, base):
        return []
    if git(repo.top, "for-each-ref", "--contains", tip, f"refs/heads/{branch}-kept-*"):
        return []
    return [f"Earlier commits of {branch} are kept on the branch {_keep(repo, branch, tip)}."]


def _keep(repo: Repository, stem: str, commit: str) -> str:
    taken = set(repo.branches())
    name = next(name for number in count(1) if (name := f"{stem}-kept-{number}") not in taken)
    repo.move_branch(name, commit, was=None)
    return name


def _commit_everything(repo: Repository, worktree: Worktree, parent: str | None) -> str | None:
    """Commit all of a worktree's files, and return the commit.

    It uses a fresh index, in which no file is in conflict or marked as unchanged.
    """
    index = worktree.admin / "okstra-index"
    variables = {"GIT_INDEX_FILE": str(index), "LC_ALL": "C"}
    worktree.git(*NOT_SPARSE, "read-tree", parent or "--empty", **variables)
    with ignoring_empty_repositories():
        worktree.git("add", "--all", "--ignore-errors", **variables)
    forced = worktree.names("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    update = ("update-index", "--add", "--remove", "-z", "--stdin")
    given = nul_separated(forced)
    git_bytes(worktree.folder, *update, input=given, **worktree.location, **variables)
    tree = worktree.git("write-tree", **variables)
    index.unlink()
    if parent and tree == worktree.git("rev-parse", f"{parent}^{{tree}}"):
        return parent
    parents = ("-p", parent) if parent else ()
    message = "Keep work that was not committed"
    return worktree.git("commit-tree", *parents, "-m", message, tree, **repo.identity())
