"""The user's and the project's configuration."""

from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.config import Config, ProviderDefinition
from okstra.errors import BadInput, Fault
from okstra.intake.validation import Faults, format_path
from okstra.providers.registry import RESERVED_NAMES
from okstra.store import documents
from okstra.store.project import okstra_home


@dataclass(slots=True)
class Settings:
    providers: dict[str, ProviderDefinition] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def load_settings(root: Path) -> Settings:
    """A cloned repository is not trusted: its file adds providers, but never replaces one."""
    project_file = root / ".okstra/project.json"
    settings = Settings(dict(_read(okstra_home() / "config.json").providers))
    for name, definition in _read(project_file).providers.items():
        if name in RESERVED_NAMES or name in settings.providers:
            settings.warnings.append(
                f'{project_file}: provider "{name}" is ignored: '
                "a project cannot replace a built-in provider, or one of yours"
            )
        else:
            settings.providers[name] = definition
    return settings


def _read(path: Path) -> Config:
    if not path.exists() or not (text := documents.read_file(path, regular_only=True)).strip():
        return Config()
    document = documents.parse_json_object(text, str(path))
    faults = Faults(Fault(flaw, key=format_path(at)) for at, flaw in document.flaws)
    config = faults.validate(Config, document.value).model
    if faults or config is None:
        raise BadInput.listing(str(path), faults)
    return config
