"""The worktree registry, which is stored as `$OKSTRA_HOME/worktrees/registry.json`."""

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model
from okstra.contracts.isolation import TaskPlace


class RegisteredTask(Model):
    """A task that has a branch and a worktree."""

    project_root: str
    common_dir: str
    """The repository's own git folder, which all its worktrees share."""
    key: str
    place: TaskPlace


class StageHolder(Model):
    """The run that last claimed a stage."""

    project_root: str
    task_key: str
    task_type: str
    seq: int


class WorktreeRegistry(Model):
    """The registry of every task's worktree, and of the run that holds each stage."""

    schema_version: FormatVersion = FORMAT_VERSION
    tasks: list[RegisteredTask]
    holders: dict[str, StageHolder] = Field(default_factory=dict)
    """The holders, by the folder of the stage's worktree."""
