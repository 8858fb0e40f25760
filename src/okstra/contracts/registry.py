"""`$OKSTRA_HOME/worktrees/registry.json`: where each task's work goes, and who has each stage."""

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model
from okstra.contracts.isolation import TaskPlace


class RegisteredTask(Model):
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
    schema_version: FormatVersion = FORMAT_VERSION
    tasks: list[RegisteredTask]
    holders: dict[str, StageHolder] = Field(default_factory=dict)
    """By the folder of the stage's worktree."""
