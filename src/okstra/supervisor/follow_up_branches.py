"""The branch of a follow-up in a worktree: where it starts, and where its commit is merged.

Every function blocks.
"""

import shlex
from pathlib import Path

from okstra.contracts.isolation import Isolation, TaskPlace
from okstra.git import merging
from okstra.git.repository import Repository
from okstra.journal.state import JobState, RunState
from okstra.util.errors import BadInput
from okstra.util.text import join_limited


def merged_into(state: RunState, job: JobState) -> TaskPlace | None:
    """Return the task whose branch holds the stage that a follow-up adds to, if there is one."""
    workflow, isolation = state.workflow, job.plan.isolation
    if job.plan.step or not (isolation and workflow and (spec := workflow.spec.implementation)):
        return None
    done = [f"{spec.place.branch}-s{stage}" for stage in workflow.upshot.stages_done or []]
    return spec.place if isolation.branch in done else None


def base_of(root: Path, job: JobState, isolation: Isolation, task: TaskPlace | None) -> str:
    """Return the newest commit of the branch, with what the user or other stages have added."""
    repo = Repository.of(root)
    tip = repo.tip(isolation.branch) if isolation.branch else None
    if job.audit and tip == job.audit.commit:
        return isolation.base  # This is its own failed work, which it is to do again.
    if tip is None:  # The branch was deleted, and is made again where the last turn left it.
        turns = job.conversation.turns if job.conversation else []
        commits = [turn.audit.commit for turn in turns if turn.audit and turn is not job]
        tip = commits[-1] if commits else isolation.base
    whole = repo.tip(task.branch) if task else None
    return whole if whole and repo.is_ancestor(tip, whole) else tip


def work_of(root: Path, job: JobState) -> str:
    """Return the commit with a completed job's work. Its follow-ups may have added to it."""
    assert job.plan.isolation  # A `baseOn` that names a job with no worktree is refused.
    branch = job.plan.isolation.branch
    tip = Repository.of(root).tip(branch) if branch else None
    return tip or (job.audit.commit if job.audit else job.plan.isolation.base)


def merge(root: Path, task: TaskPlace, isolation: Isolation, commit: str) -> list[str]:
    """Merge a follow-up's commit into the task's branch. Return what the user should know."""
    try:
        repo = Repository.of(root)
        merged = merging.merge(repo, task, commit, f"Merge {isolation.message}")
        merging.release_task(repo, task)
    except BadInput as error:
        cause, notes = str(error), []
    else:
        if merged.is_done:
            return merged.notes
        cause = merged.obstacle or f"it conflicts in {join_limited(merged.conflicts)}"
        notes = merged.notes
    command = shlex.join(["git", "merge", isolation.branch or commit])
    return [
        *notes,
        f"it is not merged into {task.branch} ({cause}); on that branch, run `{command}`",
    ]
