"""What travels from the supervisor to a node for one attempt."""

import os
from pathlib import Path
from typing import NamedTuple

from okstra.process import wire

PACKAGE_FOLDER = f"{Path(__file__).parents[2]}/"


class RemoteLaunch(NamedTuple):
    """A `wire.Launch`, with what a node needs in order to run it away from the project's disk."""

    launch: wire.Launch
    """Its paths are the supervisor's, and its `env` is only what goes on top of the node's."""
    resources: dict[str, float]
    result_path: str
    keeps_result_path: bool
    """The user chose that path, so the job may write there by that name."""
    starts_outside: bool
    package_folder: str
    """Where the supervisor has okstra. An argument may name a file there, such as a policy."""
    inherits_forge_tokens: bool = False

    @property
    def prompt_path(self) -> str:
        return self.launch.env.get("OKSTRA_PROMPT_PATH", "")

    def in_this_locale(self) -> "RemoteLaunch":
        launch, here = self.launch, in_this_locale
        return self._replace(
            launch=launch._replace(
                argv=[here(word) for word in launch.argv],
                cwd=here(launch.cwd),
                env={here(name): here(value) for name, value in launch.env.items()},
                stdin_path=here(launch.stdin_path),
            ),
            result_path=here(self.result_path),
            package_folder=here(self.package_folder),
        )


def in_this_locale(text: str) -> str:
    """What gives the system the supervisor's bytes, which are UTF-8, whatever Ray's locale is."""
    return os.fsdecode(text.encode(errors="surrogateescape"))
