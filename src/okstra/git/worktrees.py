"""The creation and removal of worktrees, from any state that a kill can leave.

Work that would be lost is first put on a branch of its own. One caller at a time may use a folder.
Different folders may be made and removed at once.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from okstra.git import submodules_lfs
from okstra.git.command import (
    NOT_SPARSE,
    GitError,
    git,
)
from okstra.git.kept_work import keep_files, keep_tip
from okstra.git.repository import Repository
from okstra.git.worktree_admin import (
    Worktree,
    delete,
    forget,
    has_files,
    other_checkout_of,
    real_place,
    set_aside,
)
from okstra.util import files
from okstra.util.errors import describe_os_error
from okstra.util.text import join_limited, one_line


@dataclass(frozen=True, slots=True)
class PreparedWorktree:
    """The result of making a worktree ready, with notes for the user."""

    is_new: bool
    """Whether its files were checked out from nothing, so that it has not been set up."""
    notes: list[str] = field(default_factory=list)


class BranchInUse(GitError):
    """The error for a branch that okstra cannot move, as another worktree has checked it out."""

    def __init__(self, branch: str, where: Path) -> None:
        way = f"`git -C {where} switch --detach`" if where.exists() else "`git worktree prune`"
        super().__init__(
            f"the branch {branch} is checked out in {where}, and okstra does not move it there. "
            f"Let go of it, such as with {way}, and run this again"
        )


def ensure(repo: Repository, folder: Path, branch: str | None, base: str) -> PreparedWorktree:
    """Make `folder` a worktree on `branch`, at `base`. If it is there already, its files stay."""
    if (commit := repo.find_commit(base)) is None:
        raise GitError(f"the repository at {repo.top} has no commit {one_line(base)}")
    base = commit
    with _explaining(folder):
        with repo.locked():
            if branch and (where := other_checkout_of(repo, branch, folder)):
                raise BranchInUse(branch, where)
            worktree, notes = _attach(repo, real_place(folder), base)
        worktree.break_locks(repo, branch)
        submodules_lfs.share_filter_state(repo, worktree)
        is_new = not worktree.is_checked_out
        if not is_new and not (worktree.admin / "index").exists():
            worktree.git("read-tree", worktree.head() or base)
        head, tip = worktree.head(), repo.tip(branch) if branch else None
        must_move = is_new or head != base
        if must_move and not (is_new and head == base):  # A fresh one has nothing to lose.
            notes += keep_files(repo, worktree, branch, base, tip)
        if branch and tip != base:
            notes += keep_tip(repo, branch, tip, base)
        if must_move:
            worktree.busy_marker.touch()
        _point(repo, worktree, branch, base, tip)
        may_be_unfilled = restore(repo, worktree) if must_move else True
        if may_be_unfilled:
            notes += submodules_lfs.unfilled_notes(repo, worktree)
        return PreparedWorktree(is_new, notes)


def release(repo: Repository, folder: Path) -> bool:
    """Remove a worktree and keep its branch. If work would be lost, do nothing and return False."""
    worktree = Worktree.at(repo, folder)
    if unsaved_work(repo, worktree) if worktree else os.path.lexists(folder):
        return False
    with _explaining(folder):
        if worktree:
            worktree.busy_marker.touch()
            # This is the slow part, so it is done before the lock is taken.
            delete(worktree.folder)
        with repo.locked():
            forget(repo, worktree.admin if worktree else None)
    return True


def unsaved_work(repo: Repository, worktree: Worktree) -> str | None:
    """Say why the worktree cannot be removed, in words that follow "it". Nothing is changed."""
    if repo.root.is_relative_to(worktree.folder):
        return "is the project's own checkout"
    if worktree.is_half_made or worktree.folder.is_file():
        return "has files that git has no record of" if has_files(worktree.folder) else None
    try:
        if (head := worktree.head()) and not repo.is_on_a_branch(head):
            return f"has the commit {head[:12]}, which is on no branch"
        return _uncommitted(repo, worktree) if worktree.is_checked_out else None
    except (GitError, OSError) as error:
        return f"cannot be examined: {error}"


def restore(repo: Repository, worktree: Worktree) -> bool:
    """Reset a worktree's files to HEAD, except for those that git ignores.

    Return whether it had submodules or LFS files to fill in.
    """
    worktree.busy_marker.touch()
    worktree.forget_operation()
    worktree.git(*NOT_SPARSE, "read-tree", "--reset", "-u", "HEAD")
    worktree.git("clean", "--force", "-d", "--quiet")
    had_any = submodules_lfs.fill(repo, worktree)
    worktree.busy_marker.unlink()
    return had_any


def _attach(repo: Repository, folder: Path, base: str) -> tuple[Worktree, list[str]]:
    """Link the folder and the repository. Files are checked out later, outside the lock."""
    if repo.root.is_relative_to(folder) or repo.common_dir.is_relative_to(folder):
        raise GitError(f"{folder} holds the project itself, so it cannot be okstra's worktree")
    notes = _clear_away(folder) if folder.is_symlink() or folder.is_file() else []
    worktree = Worktree.at(repo, folder)
    if worktree and not worktree.is_half_made:
        if not worktree.is_checked_out:
            worktree.busy_marker.touch()
            # git holds this lock while it adds a worktree, and a kill leaves it behind.
            delete(worktree.admin / "locked")
            folder.mkdir(parents=True, exist_ok=True)
        return worktree, notes + worktree.repair_link()
    namesake = repo.common_dir / "worktrees" / folder.name
    if worktree or not files.modified_at(namesake / "gitdir", non_empty=True):
        forget(repo, worktree.admin if worktree else namesake)
    notes += _clear_away(folder)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    git(repo.top, *NOT_SPARSE, "worktree", "add", "--detach", "--no-checkout", str(folder), base)
    return Worktree.of(repo, folder), notes


def _clear_away(folder: Path) -> list[str]:
    """Make room for a worktree. Any files in its place are moved aside, with a note."""
    if folder.is_symlink() or not has_files(folder):
        delete(folder)
        return []
    aside = set_aside(folder, beside=folder)
    return [f"{folder} was no worktree of this repository. What it held is now {aside}."]


def _point(
    repo: Repository, worktree: Worktree, branch: str | None, base: str, tip: str | None
) -> None:
    """Put the worktree's HEAD, and its branch if it has one, at `base`. No file is changed."""
    if branch is None:
        worktree.git("update-ref", "--no-deref", "HEAD", base)
        return
    if tip != base:
        repo.move_branch(branch, base, was=tip)
    worktree.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")


def _uncommitted(repo: Repository, worktree: Worktree) -> str | None:
    if (worktree.admin / "locked").exists():
        return "has been locked with `git worktree lock`"
    if (worktree.folder / ".git").is_dir():
        return "has become a repository of its own"
    if operation := worktree.operation():
        return f"has a {operation} in progress"
    submodules = submodules_lfs.submodules_with_work(worktree)
    names = worktree.changed() + [bytes(path.relative_to(worktree.folder)) for path in submodules]
    paths = list(dict.fromkeys(map(repo.project_path, names)))
    return f"has uncommitted work: {join_limited(paths)}" if paths else None


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    """Turn an `OSError` into a `GitError` that names the worktree."""
    try:
        yield
    except OSError as error:
        cause = describe_os_error(error)
        raise GitError(f"the worktree {folder} cannot be written: {cause}") from None
