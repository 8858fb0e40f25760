"""Removing the branches of finished stages, once the task's own branch holds all of their work."""

from pathlib import Path

from okstra.applying.changes import RunChange, branch_tips, stage_of
from okstra.git import registry, worktrees
from okstra.git.command import git
from okstra.git.repository import Repository
from okstra.git.worktree_admin import other_checkout_of
from okstra.util import locks
from okstra.util.errors import OkstraError


def remove_merged_stages(change: RunChange) -> tuple[list[str], list[str]]:
    """Return the branches that were removed, and a note on each merged one that had to stay.

    The task's branch stays for `diff`, a final verification and a release handoff. A run that may
    yet be resumed keeps all its branches.
    """
    repo, removed, notes = change.repo, list[str](), list[str]()
    if change.outcome not in ("passed", "conditional"):
        return removed, notes
    try:
        for place in change.places:
            tips = branch_tips(repo, place.branch)
            for branch, tip in tips.items():
                stage = stage_of(branch, place.branch)
                # Stage 0 mends the merged stages, and is not listed among those that are done.
                if stage not in (0, *change.stages_done):
                    continue
                if not repo.is_ancestor(tip, tips.get(place.branch, place.anchor)):
                    continue
                folder = Path(place.folder + branch.removeprefix(place.branch))
                if reason := _remove(repo, branch, tip, folder, f"{place.folder}-s{stage}"):
                    notes.append(f"The branch {branch} is kept, as {reason}.")
                else:
                    removed.append(branch)
    except (OkstraError, OSError) as error:  # The change is applied, so this is no failure.
        notes.append(f"The merged stage branches could not all be removed: {error}")
    return removed, notes


def _remove(repo: Repository, branch: str, tip: str, folder: Path, claim: str) -> str | None:
    """Remove a branch and its idle worktree, or say why they stay."""
    with registry.locked() as registered:  # So that no run claims the stage meanwhile.
        holder = registry.holders(registered).get(claim)
        if holder and locks.is_held(holder.owner_lock):
            return f"{holder.run_id} is in progress"
        if not worktrees.release(repo, folder):
            return f"its worktree {folder} holds unsaved work"
        with repo.locked():
            if where := other_checkout_of(repo, branch, folder):
                return f"it is checked out in {where}"
            git(repo.top, "update-ref", "-d", f"refs/heads/{branch}", tip)
    return None
