"""Merges of finished work into a task's branch, made in the task's own worktree."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okstra.contracts.isolation import Merge, TaskPlace
from okstra.git import submodules_lfs, worktrees
from okstra.git.command import GitError, raise_if_disk_full
from okstra.git.kept_work import keep_files
from okstra.git.repository import Repository
from okstra.git.untouched import read_status
from okstra.git.worktree_admin import Worktree, other_checkout_of, read_line
from okstra.util import files, locks
from okstra.util.text import join_limited, one_line

_OWN_MERGE = "okstra-merging"
"""The marker file that is in the admin dir while okstra merges. It holds the merge's subject."""
_MERGE = (
    *("merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-log"),
    *("--no-autostash", "--no-verify-signatures", "--cleanup=whitespace"),
)


def merge(repo: Repository, place: TaskPlace, commit: str, message: str) -> Merge:
    """Merge `commit` into the task's branch. If that fails, the branch stays as it was."""
    with _task_lock(place):
        notes = _clean_up_after_kill(repo, place)
        outcome = _merge(repo, place, commit, message.strip() or f"Merge {commit}")
    return outcome.model_copy(update={"notes": notes + outcome.notes})


def release_task(repo: Repository, place: TaskPlace) -> bool:
    """Remove the task worktree unless work would be lost, so that its branch can be checked out."""
    with _task_lock(place):
        _clean_up_after_kill(repo, place)
        return worktrees.release(repo, Path(place.folder))


@contextmanager
def _task_lock(place: TaskPlace) -> Iterator[None]:
    folder = Path(place.folder)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.locked(folder.with_name(f".{folder.name}.lock")):
        yield


def _merge(repo: Repository, place: TaskPlace, commit: str, message: str) -> Merge:
    folder = Path(place.folder)
    if (tip := repo.tip(place.branch)) is None:
        return Merge(head=place.anchor, obstacle=f"the branch {place.branch} has been deleted")
    if repo.is_ancestor(commit, tip):
        return Merge(head=tip)
    if not repo.has_commit(commit):
        return Merge(head=tip, obstacle=f"the repository has no commit {one_line(commit)}")
    with repo.locked():
        if where := other_checkout_of(repo, place.branch, folder):
            return Merge(head=tip, obstacle=str(worktrees.BranchInUse(place.branch, where)))
    worktree = Worktree.at(repo, folder)
    if worktree and (obstacle := _obstacle(repo, worktree, place.branch)):
        return Merge(head=tip, obstacle=f"{folder} {obstacle}")
    notes = worktrees.ensure(repo, folder, place.branch, tip).notes
    worktree = Worktree.of(repo, folder)
    conflicts, obstacle = _attempt(repo, worktree, place.branch, commit, message)
    head = repo.tip(place.branch) or tip
    return Merge(head=head, conflicts=conflicts, obstacle=obstacle, notes=notes)


def _obstacle(repo: Repository, worktree: Worktree, branch: str) -> str | None:
    """Say what in the task's worktree prevents a merge, if anything does.

    The user may be at work there, since that is where a conflict is resolved.
    """
    if worktree.is_half_made or not worktree.is_checked_out:
        return None
    if operation := worktree.operation():
        return f"has a {operation} in progress. Finish it, or abort it"
    if worktree.branch() != branch:
        return f"is not on its branch. Run `git switch {branch}` there"
    if changed := [repo.project_path(name) for name in worktree.changed()]:
        return f"has uncommitted work: {join_limited(changed)}. Commit it, or remove it"
    return None


def _attempt(
    repo: Repository, worktree: Worktree, branch: str, commit: str, message: str
) -> tuple[list[str], str | None]:
    """Try the merge. Return the files in conflict, or else git's reason for refusing, if any."""
    conflicts, obstacle = list[str](), None
    marker, plain = worktree.admin / _OWN_MERGE, ("-c", f"branch.{branch}.mergeOptions=")
    files.write_atomically(marker, os.fsencode(message.partition("\n")[0].strip()))
    try:
        # git will not merge into a file that it calls modified, but it will into a missing one.
        _, untouched = read_status(worktree.folder, **worktree.location)
        for path in untouched:
            (worktree.folder / path).unlink()
        worktree.git(*plain, *_MERGE, "-m", message, commit, **repo.identity())
        if untouched:
            worktrees.restore(repo, worktree)
        else:
            submodules_lfs.fill(repo, worktree)
    except GitError as error:
        raise_if_disk_full(error, worktree.folder, repo.common_dir)
        unmerged = worktree.names("ls-files", "-z", "--unmerged")
        conflicts = sorted({repo.project_path(entry.partition(b"\t")[2]) for entry in unmerged})
        obstacle = None if conflicts else str(error)
        worktrees.restore(repo, worktree)
    marker.unlink()
    return conflicts, obstacle


def _clean_up_after_kill(repo: Repository, place: TaskPlace) -> list[str]:
    worktree = Worktree.at(repo, Path(place.folder))
    if worktree is None or not (marker := worktree.admin / _OWN_MERGE).exists():
        return []
    notes = []
    tip = repo.tip(place.branch)
    if tip and worktree.is_checked_out and _is_as_left(worktree, place.branch):
        worktree.break_locks(repo, place.branch)
        if worktree.operation() is None:
            # Files that git had begun to write cannot be told from the user's edits since.
            notes = keep_files(repo, worktree, place.branch, tip, tip)
        worktrees.restore(repo, worktree)
    marker.unlink()
    return notes


def _is_as_left(worktree: Worktree, branch: str) -> bool:
    """Return whether the worktree is as a killed merge left it.

    It is not if the user has since begun something there, or started to resolve okstra's merge.
    """
    operation = worktree.operation()
    if worktree.branch() != branch or operation not in (None, "merge"):
        return False
    if operation is None:
        return True
    subject = read_line(worktree.admin / "MERGE_MSG").partition("\n")[0].strip()
    if subject not in ("", read_line(worktree.admin / _OWN_MERGE)):
        return False
    stopped_at = (worktree.admin / "MERGE_HEAD").stat().st_mtime_ns
    changed = (files.stat_or_none(worktree.folder / os.fsdecode(n)) for n in worktree.changed())
    return all(found.st_mtime_ns <= stopped_at for found in changed if found)
