"""Running git for okstra's own bookkeeping: no hooks, no prompts, no writes to the user's index."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from okstra.errors import BadInput
from okstra.rules.text import one_line

_LOCATION_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_WORK_TREE",
    }
)
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false")


class GitError(BadInput):
    pass


def without_git_location(env: Mapping[str, str]) -> dict[str, str]:
    """Inherited from a hook, these would point git at the user's index whatever the folder."""
    return {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}


def git(folder: Path, *arguments: str, **variables: str) -> str:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=without_git_location(os.environ) | _QUIET | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if done.returncode:
        cause = one_line(done.stderr.decode(errors="replace"))
        raise GitError(f"git {arguments[0]} failed in {folder}: {cause}")
    return done.stdout.decode(errors="replace").removesuffix("\n")
