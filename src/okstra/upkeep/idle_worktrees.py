"""Finding the project's worktrees that nothing needs any more, and releasing them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.registry import WorktreeRegistry
from okstra.git import merging, registry, worktrees
from okstra.git.repository import Repository
from okstra.git.worktree_admin import Worktree
from okstra.upkeep.disk import StoredRun, size_of
from okstra.util import files, locks, log
from okstra.util.errors import BadInput


@dataclass(frozen=True, slots=True)
class IdleWorktree:
    """A worktree that no run needs, and that holds no unsaved work."""

    folder: Path
    branch: str | None
    size: int
    """Its size in bytes."""


def sweep(
    root: Path, runs: Sequence[StoredRun], older_than: float, *, release: bool
) -> tuple[list[IdleWorktree], list[str]]:
    """Find the idle worktrees, and with `release` remove them.

    Also returns a sentence for each old worktree that is kept, which says why.
    """
    try:
        repo = Repository.of(root)
    except BadInput as error:
        log.swallowed(error)
        return [], []
    idle, kept = list[IdleWorktree](), list[str]()
    homes = {registry.project_folder(repo)}
    with log.suppress(BadInput):  # A damaged registry is reported below, for each worktree.
        # A project that was moved has worktrees in the folder that was named for its old place.
        homes |= {Path(t.place.folder).parent for t in registry.tasks_of(registry.read(), repo)}
    for worktree in Worktree.all_of(repo.common_dir):
        if worktree.folder.parent not in homes or _idle_seconds(worktree) < older_than:
            continue
        try:
            need = _reason_to_keep(worktree, runs, registry.read())
            if reason := need or worktrees.unsaved_work(repo, worktree):
                kept.append(f"{worktree.folder} is kept, as it {reason}")
                continue
            branch = None if worktree.is_half_made else worktree.branch()
            found = IdleWorktree(worktree.folder, branch, size_of([worktree.folder]))
            if not release or _release(repo, worktree):
                idle.append(found)
        except BadInput as error:
            kept.append(f"{worktree.folder} is kept: {error}")
    return idle, kept


def _idle_seconds(worktree: Worktree) -> float:
    paths = (worktree.folder, *(worktree.admin / name for name in ("gitdir", "HEAD", "index")))
    times = [found.st_mtime for path in paths if (found := files.stat_or_none(path))]
    return time.time() - max(times, default=0)


def _reason_to_keep(
    worktree: Worktree, runs: Sequence[StoredRun], registered: WorktreeRegistry
) -> str | None:
    folder = str(worktree.folder)
    holder = registry.holders(registered).get(folder)
    if holder and locks.is_held(holder.owner_lock):
        return f"belongs to {holder.run_id}, which is in progress"
    for run in runs:
        if run.has_ended:
            continue
        if run.status is None:
            return f"may belong to {run.layout.run_id}, whose journal cannot be read"
        # The folders of a task's stages and checks are named after the task's own.
        if run.layout == holder or any(f"{folder}-".startswith(f"{own}-") for own in run.worktrees):
            return f"belongs to {run.layout.run_id}, which is {run.status}"
    return None


def _release(repo: Repository, worktree: Worktree) -> bool:
    # Checked again under the lock, so that no run claims the stage while it is removed.
    with registry.locked() as registered:
        if _reason_to_keep(worktree, [], registered):
            return False
        for task in registered.tasks:
            if task.place.folder == str(worktree.folder):
                return merging.release_task(repo, task.place)
        return worktrees.release(repo, worktree.folder)
