"""The write audit's state for one worktree. It is kept in the git dir, and survives a kill."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.base import FORMAT_VERSION
from okstra.git.file_stats import Stamps
from okstra.git.shared_git import SharedGit
from okstra.util import files


@dataclass
class AuditBaseline:
    """The state of a worktree before a job's first attempt. Paths are relative to its top."""

    job: str
    mark: str
    """The committer address that identifies whatever the job's own git commands do."""
    shared: SharedGit
    private_rules: str
    ignored: list[str]
    outside: dict[str, Stamps]
    """For each tracked symlink that leads out of the worktree, the files that it leads to."""
    submodules: dict[str, str]
    is_over: bool = False
    """Whether okstra has begun to commit or undo the job's changes."""
    violations: list[str] = field(default_factory=list)
    """The violations found before okstra began to commit or undo, which may erase their traces."""


@dataclass
class AuditState:
    """What the write audit stores about a worktree: its set-up, and the current job's baseline."""

    is_set_up: bool = False
    furnished: Stamps = field(default_factory=dict)
    """The untracked files that set-up created. A folder that git ignores is one entry."""
    empty_folders: list[str] = field(default_factory=list)
    """The empty folders that set-up created."""
    agent_began_ns: int | None = None
    """When the last job began, if it was an agent's."""
    baseline: AuditBaseline | None = None
    schema_version: str = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "AuditState":
        try:
            stored = json.loads(path.read_bytes())
            return cls(
                **stored | {"baseline": (was := stored["baseline"]) and AuditBaseline(**was)}
            )
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError):
            # The file is damaged, as after a power cut. Any ignored file may then be an agent's.
            return cls(agent_began_ns=1)

    def write(self, path: Path) -> None:
        # pydantic's JSON is not used, because it cannot hold a file name that is not UTF-8.
        files.write_atomically(path, json.dumps(self, default=vars).encode())
