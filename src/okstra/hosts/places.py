"""The host agents, and the folder where each looks for what okstra installs."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Host(NamedTuple):
    name: str
    home_variable: str
    """Moves the user's own folder of this host."""
    below_variable: str
    below_home: str

    @property
    def user_folder(self) -> Path:
        if moved := os.environ.get(self.home_variable):
            return Path(moved, self.below_variable).absolute()
        return Path.home() / self.below_home

    def is_found(self, project: Path | None) -> bool:
        folders = (self.user_folder, Place.of(self, project).folder)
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
class Place:
    """One host's folder, in a project or for the user."""

    host: Host
    folder: Path
    is_global: bool

    @classmethod
    def of(cls, host: Host, project: Path | None) -> "Place":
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
        """What is true of this machine alone. git ignores it."""
        return self.folder / "okstra"

    @property
    def folders(self) -> dict[str, Path]:
        """Those that `init` may have to make, innermost first, by a name that survives a move."""
        folders = {name: self.folder / name for name in ("skills/okstra", "skills", ".")}
        in_config = self.is_global and self.folder.parent == Path.home() / ".config"
        return folders | {"..": self.folder.parent} if in_config else folders
