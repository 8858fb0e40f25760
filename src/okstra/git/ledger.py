"""What the audit remembers of a worktree. It lies in its git dir, and outlives a kill."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.base import FORMAT_VERSION
from okstra.git.file_stats import Stamps
from okstra.git.shared_git import SharedGit
from okstra.util import files


@dataclass
class Baseline:
    """How things stood before a job's first attempt. Paths are from the worktree's top."""

    job: str
    mark: str
    """The committer's address in whatever the job's own git does."""
    shared: SharedGit
    private_rules: str
    ignored: list[str]
    outside: dict[str, Stamps]
    """For each tracked symlink that leads out of the worktree, the files that it leads to."""
    submodules: dict[str, str]
    is_over: bool = False
    """okstra has begun to commit or undo the job's changes."""
    violations: list[str] = field(default_factory=list)
    """Those that were found by then, and whose traces may be gone."""


@dataclass
class Ledger:
    is_set_up: bool = False
    furnished: Stamps = field(default_factory=dict)
    """What set-up left untracked. A folder that git ignores is one entry."""
    empty_folders: list[str] = field(default_factory=list)
    """Those that set-up made."""
    agent_began_ns: int | None = None
    """When the last job began, if it was an agent's."""
    baseline: Baseline | None = None
    schema_version: str = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        try:
            stored = json.loads(path.read_bytes())
            return cls(**stored | {"baseline": (was := stored["baseline"]) and Baseline(**was)})
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError):
            # It is damaged, as by a power cut, so any ignored file may be an agent's.
            return cls(agent_began_ns=1)

    def write(self, path: Path) -> None:
        # Not pydantic's JSON, which cannot hold a file name that is not UTF-8.
        files.write_atomically(path, json.dumps(self, default=vars).encode())
