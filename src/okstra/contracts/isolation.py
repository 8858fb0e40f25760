"""The worktree that a job runs in, and what the audit of its writes has found."""

from typing import Literal

from pydantic import Field

from okstra.contracts import fields as f
from okstra.contracts.base import Model


class WorktreeSetup(f.UserModel):
    """What a new worktree needs before anything can run in it."""

    copy_files: f.Paths = Field(
        default_factory=list, description='a list of files that git ignores, such as ".env"'
    )
    setup_command: f.PathText | None = Field(
        default=None, description='a shell command, such as "npm ci"'
    )


class Isolation(Model):
    """Enough to make the worktree anew, so that a resumed job needs nothing else."""

    folder: str
    """The worktree's top, absolute."""
    branch: str | None
    """None for a detached HEAD."""
    base: str
    """The commit that the job starts from."""
    writes: list[str] = Field(default_factory=list)
    """Files, folders or globs from the project root. "." is everything; empty is read-only."""
    changes: Literal["commit", "refuse", "discard"]
    """What becomes of the files that it changes: okstra commits them, and any outside `writes`
    is a violation; or any is a violation, and is undone; or they are undone, as after a check."""
    may_declare: bool = False
    """Whether its answer may list `implementation.outOfPlanEdits`."""
    message: str = ""
    """For the commit."""
    cleans_up: bool = False
    """Whether to leave only its commit and what set-up made, for the checks that follow."""
    is_last: bool = False
    """No other job will use the worktree, so it goes once its work is on the branch."""
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)


class OutOfPlanEdit(Model):
    path: str
    reason: str


class WriteAudit(Model):
    """Paths are from the project root."""

    commit: str
    """Holds the job's work, violations included. It is the base if nothing was kept."""
    changed: list[str] = Field(default_factory=list)
    violations: list[str] = Field(default_factory=list)
    """Each names a path or a ref, and what was done to it."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    """Those that were declared and made."""
    unattributed: list[str] = Field(default_factory=list)
    """Changes to what the worktree shares with the user, which may or may not be the job's."""
    notes: list[str] = Field(default_factory=list)
    """What the user should know, such as that a submodule is empty."""


class TaskPlace(Model):
    """Where a task's work goes. The registry fixes it when the task's first stage starts."""

    branch: str
    anchor: str
    folder: str
    """The task worktree's top, absolute. A stage's is this with `-s<N>`, as for the branch."""
    prefix: str = ""
    """The project root's place in the repository."""


class FileDiff(Model):
    """One file between two commits."""

    path: str
    old_path: str | None = None
    kind: Literal["added", "modified", "deleted", "renamed"]
    added: list[str] = Field(default_factory=list)
    removed: list[str] = Field(default_factory=list)
    is_binary: bool = False
    """As it is stored. It still has its lines if a filter, such as git-crypt, turns it to text."""
    is_unread: bool = False
    """Its lines are missing: it is binary, kept in LFS, or too big."""


class Commit(Model):
    id: str
    subject: str


class Merge(Model):
    """Of a stage's commit into the task branch."""

    head: str
    """Of the task branch afterwards. After a conflict, it is where it was."""
    conflicts: list[str] = Field(default_factory=list)
    obstacle: str | None = None
    """Why it could not be tried, such as uncommitted work in the task worktree."""
    notes: list[str] = Field(default_factory=list)
    """What the user should know, such as where files from an interrupted merge were kept."""

    @property
    def is_done(self) -> bool:
        return not self.conflicts and self.obstacle is None
