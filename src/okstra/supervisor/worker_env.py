"""What a worker inherits from its dispatcher, and how deep workers may start okstra again."""

import os
import sysconfig
from collections.abc import Mapping

from okstra.util.errors import BadInput

MAX_DEPTH = 3
CLAIMS_VARIABLE = "OKSTRA_CLAIMS"
"""It tells an okstra that a worker starts which claims the workers around it hold."""


def _depth() -> int:
    text = os.environ.get("OKSTRA_DEPTH", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0


def refuse_if_too_deep() -> None:
    if _depth() >= MAX_DEPTH:
        raise BadInput(
            f"okstra is nested {_depth()} deep in its own workers, and the nesting depth limit is "
            f"{MAX_DEPTH}; dispatch these jobs from an outer run"
        )


def enclosing_claims() -> list[str]:
    return os.environ.get(CLAIMS_VARIABLE, "").split()


def inherited_environment() -> dict[str, str]:
    env = dict(os.environ, OKSTRA_DEPTH=str(_depth() + 1))
    env.pop("CLAUDECODE", None)  # The lead's session marker can make a worker refuse to start.
    for name in ("OKSTRA_ITEM", "OKSTRA_INPUTS"):  # They belong to an outer run's job.
        env.pop(name, None)
    return env


def path_with_extras(env: Mapping[str, str]) -> str:
    """The PATH, and after it the folder where okstra's extras install their programs."""
    return os.pathsep.join([*os.get_exec_path(env), sysconfig.get_path("scripts")])
