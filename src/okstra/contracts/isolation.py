"""The worktree or the snapshot that a job runs in, and the audit of what it wrote."""

from typing import Literal

from pydantic import Field

from okstra.contracts import fields as f
from okstra.contracts.base import Model, is_none


class WorktreeSetup(f.UserModel):
    """The files to copy into a new worktree, and the command to run there, before any job."""

    copy_files: f.Paths = Field(
        default_factory=list, description='a list of files that git ignores, such as ".env"'
    )
    """Copied from your project, since a new worktree has only what is committed."""
    setup_command: f.PathText | None = Field(
        default=None, description='a shell command, such as "npm ci"'
    )
    """Run by `/bin/sh -c` in the worktree's project root, within the job's `timeoutSeconds` and
    without its `env`. If it fails, so does the job."""


class Isolation(Model):
    """The worktree of a job, described fully enough that a resumed run can make it again."""

    folder: str
    """The absolute path of the worktree."""
    branch: str | None
    """None means a detached HEAD."""
    base: str
    """The commit that the job starts from."""
    writes: list[str] = Field(default_factory=list)
    """Files, folders or globs from the project root. "." is everything; empty is read-only."""
    changes: Literal["commit", "refuse", "discard"]
    """What happens to the files that the job changes. "commit" commits them, and a change outside
    `writes` is a violation. "refuse" undoes them, and each is a violation. "discard" undoes them
    without complaint, as after a check."""
    may_declare: bool = False
    """Whether its answer may list `implementation.outOfPlanEdits`."""
    message: str = ""
    """The commit message."""
    cleans_up: bool = False
    """Whether to remove everything but the commit and the set-up's files before checks run."""
    is_last: bool = False
    """Whether this is the worktree's last job, after whose commit the worktree is removed."""
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)

    def for_follow_up(self, subject: str, continued: str) -> "Isolation":
        """The same worktree and rules, for a job whose base is settled when its turn comes."""
        message = f"{subject}\n\nA follow-up to {continued}."
        return self.model_copy(update={"message": message, "is_last": True})


class OutOfPlanEdit(Model):
    """A change outside the write scope that an agent declared, with its reason."""

    path: str
    reason: str


class WriteAudit(Model):
    """The audit of what one attempt wrote in its worktree. Paths are from the project root."""

    commit: str
    """The commit with the job's work, violations included, or the base if nothing was kept."""
    changed: list[str] = Field(default_factory=list)
    violations: list[str] = Field(default_factory=list)
    """Each names a path or a ref, and what was done to it."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    """The edits that the agent both declared and made."""
    unattributed: list[str] = Field(default_factory=list)
    """Changes to what the worktree shares with the user, which may or may not be the job's."""
    notes: list[str] = Field(default_factory=list)
    """What the user should know, such as that a submodule is empty."""


class TaskPlace(Model):
    """The branch and worktree of a task. They are fixed when its first stage starts."""

    branch: str
    anchor: str
    folder: str
    """The absolute path of the task's worktree. A stage adds `-s<N>` to it and to the branch."""
    prefix: str = ""
    """The path of the project root within the repository."""


class FrozenTree(Model):
    """A snapshot of the project's files, kept as git objects in the run's own store."""

    base: str | None
    """The commit that the files are compared with. It is None before the first commit."""
    tree: str
    prefix: str = ""
    """The path of the project root within the repository."""
    since: str | None = Field(default=None, exclude_if=is_none)
    """For `--since-last`, the tree that the files are compared with in place of `base`."""


class FileDiff(Model):
    """The difference in one file between two commits."""

    path: str
    old_path: str | None = None
    kind: Literal["added", "modified", "deleted", "renamed"]
    added: list[str] = Field(default_factory=list)
    added_before: list[int] = Field(default_factory=list)
    """For each added line, the number of the old file's line that comes after it."""
    removed: list[str] = Field(default_factory=list)
    is_binary: bool = False
    """Whether git stores it as binary. It may still have lines, through a filter like git-crypt."""
    is_unread: bool = False
    """Whether its lines are missing, because it is binary, kept in LFS, or too big."""


class Commit(Model):
    """A git commit's id and subject line."""

    id: str
    subject: str


class Merge(Model):
    """The result of merging a stage's commit into the task branch."""

    head: str
    """The head of the task branch afterwards. A conflict leaves it where it was."""
    conflicts: list[str] = Field(default_factory=list)
    obstacle: str | None = None
    """Why the merge could not be tried, such as uncommitted work in the task worktree."""
    notes: list[str] = Field(default_factory=list)
    """What the user should know, such as where files from an interrupted merge were kept."""

    @property
    def is_done(self) -> bool:
        return not self.conflicts and self.obstacle is None
