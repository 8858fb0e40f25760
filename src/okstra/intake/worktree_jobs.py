"""Checks that a plain job can have the worktree that it asks for. Nothing is made here."""

import os
from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.batch import PlannedJob
from okstra.contracts.isolation import WorktreeSetup
from okstra.git.command import GitError, git, git_or_none, require_supported_git
from okstra.util import log
from okstra.util.errors import Fault
from okstra.util.text import one_line, quoted


def worktree_faults(
    jobs: dict[str, PlannedJob], root: Path, setup: WorktreeSetup
) -> Iterator[Fault]:
    """Yield the reasons why `jobs`, which are keyed by label, cannot have worktrees."""
    if obstacle := _obstacle(root):
        yield Fault(obstacle, next(iter(jobs)), "worktree")
        return
    folders = {job.cwd for job in jobs.values()}
    committed = {cwd for cwd in folders if _is_committed_folder(root, cwd)}
    for label, job in jobs.items():
        if os.path.isabs(job.cwd):
            message = "is outside the project, so the job's worktree has no such folder"
        elif job.cwd not in committed and not (setup.setup_command or job.base_on):
            message = "has no committed file, so the job's worktree would lack it; commit it first"
        else:
            continue
        yield Fault(f"{quoted(job.cwd, 200)} {message}", label, "cwd")


def _obstacle(root: Path) -> str | None:
    no_repository = (
        f"{root} is not in a git repository; run `git init` there, and commit the project"
    )
    try:
        require_supported_git()
        if git(root, "rev-parse", "--is-inside-work-tree", LC_ALL="C") != "true":
            return no_repository
        if git_or_none(root, "rev-parse", "--quiet", "--verify", "HEAD^{commit}") is None:
            return "the repository has no commit yet, and a worktree starts from one; commit first"
    except GitError as error:
        if error.is_outside_a_repository:
            return no_repository
        return f"a worktree needs git: {one_line(str(error), 500)}"
    return None


def _is_committed_folder(root: Path, cwd: str) -> bool:
    try:
        return git(root, "cat-file", "-t", f"HEAD:./{cwd}") == "tree"
    except GitError as error:
        log.swallowed(error)
        return False
