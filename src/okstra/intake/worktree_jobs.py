"""Whether a plain job can have the worktree that it asks for. Nothing is made here."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.isolation import WorktreeSetup
from okstra.contracts.plan import PlannedJob
from okstra.errors import Fault
from okstra.rules.text import one_line, quoted


def worktree_faults(
    jobs: dict[str, PlannedJob], root: Path, setup: WorktreeSetup
) -> Iterator[Fault]:
    """`jobs` are by label."""
    if obstacle := _obstacle(root):
        yield Fault(obstacle, next(iter(jobs)), "worktree")
        return
    folders = {job.cwd for job in jobs.values()}
    committed = {cwd for cwd in folders if _git(root, "cat-file", "-t", f"HEAD:./{cwd}") == "tree"}
    for label, job in jobs.items():
        if os.path.isabs(job.cwd):
            message = "is outside the project, so the job's worktree has no such folder"
        elif job.cwd not in committed and not setup.setup_command:
            message = "has no committed file, so the job's worktree would lack it; commit it first"
        else:
            continue
        yield Fault(f"{quoted(job.cwd, 200)} {message}", label, "cwd")


def _obstacle(root: Path) -> str | None:
    answer = _git(root, "rev-parse", "--is-inside-work-tree")
    if "not a git repository" in answer or answer == "false":
        return f"{root} is not in a git repository; run `git init` there, and commit the project"
    if answer != "true":
        return f"a worktree needs git, which says: {one_line(answer)}"
    if _git(root, "cat-file", "-t", "HEAD") != "commit":
        return "the repository has no commit yet, and a worktree starts from one; commit first"
    return None


def _git(root: Path, *arguments: str) -> str:
    """What it prints, or else its complaint."""
    # Inherited from a hook, these would speak of another repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, env=env | {"LC_ALL": "C"}, input=b"", capture_output=True
        )
    except OSError as error:
        return f"git: {error.strerror}"
    return (done.stderr if done.returncode else done.stdout).decode(errors="replace").strip()
