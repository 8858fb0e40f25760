"""The supported host agents, and the folders in which each looks for skills and settings."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Host(NamedTuple):
    """A host agent, and where it keeps the user's settings."""

    name: str
    home_variable: str
    """The environment variable that moves the user's folder of this host."""
    below_variable: str
    """The folder's path below the value of that variable, if it is set."""
    below_home: str
    """The folder's path below the user's home, otherwise."""

    @property
    def user_folder(self) -> Path:
        if moved := os.environ.get(self.home_variable):
            return Path(moved, self.below_variable).absolute()
        return Path.home() / self.below_home

    def is_found(self, project: Path | None) -> bool:
        folders = (self.user_folder, HostFolder.of(self, project).folder)
        return bool(shutil.which(self.name)) or any(map(os.path.isdir, folders))


CLAUDE = Host("claude", "CLAUDE_CONFIG_DIR", "", ".claude")
HOSTS = {
    host.name: host
    for host in (
        CLAUDE,
        Host("codex", "CODEX_HOME", "", ".codex"),
        Host("opencode", "XDG_CONFIG_HOME", "opencode", ".config/opencode"),
        Host("gemini", "GEMINI_CLI_HOME", ".gemini", ".gemini"),
    )
}


@dataclass(frozen=True, slots=True)
class HostFolder:
    """One host's settings folder, either in a project or for the user."""

    host: Host
    folder: Path
    is_global: bool

    @classmethod
    def of(cls, host: Host, project: Path | None) -> "HostFolder":
        folder = project / f".{host.name}" if project else host.user_folder
        return cls(host, folder, os.path.realpath(folder) == os.path.realpath(host.user_folder))

    @property
    def skill(self) -> Path:
        return self.folder / "skills/okstra/SKILL.md"

    @property
    def settings(self) -> Path:
        return self.folder / "settings.json"

    @property
    def local(self) -> Path:
        """The folder for what is specific to this machine. git ignores it."""
        return self.folder / "okstra"

    @property
    def folders(self) -> dict[str, Path]:
        """The folders that `init` may create, innermost first, by relative name."""
        folders = {name: self.folder / name for name in ("skills/okstra", "skills", ".")}
        in_config = self.is_global and self.folder.parent == Path.home() / ".config"
        return folders | {"..": self.folder.parent} if in_config else folders
