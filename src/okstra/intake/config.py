"""The loading of okstra's configuration, from the user's file and the project's."""

from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.batch import Route
from okstra.contracts.config import (
    CatalogEntry,
    Config,
    ModelChoice,
    Price,
    ProviderDefinition,
    RoleRouting,
)
from okstra.contracts.isolation import WorktreeSetup
from okstra.contracts.validation import Faults
from okstra.contracts.workflow_spec import Role
from okstra.intake.definitions import definition_faults
from okstra.intake.routing import by_role, role_faults
from okstra.journal.project import okstra_home
from okstra.providers.registry import BUILT_IN
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.text import nearest, quoted

PROJECT_FILE = ".okstra/project.json"


@dataclass(slots=True)
class MergedConfig:
    """okstra's configuration, merged from the user's `config.json` and the `project.json`."""

    root: Path
    """The project root."""
    providers: dict[str, ProviderDefinition] = field(default_factory=dict)
    project_providers: set[str] = field(default_factory=set)
    """The providers that only the project defines. They run only when the user names them."""
    workers: list[str] = field(default_factory=list)
    families: dict[str, str] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    review_rules: list[str] = field(default_factory=list)
    users_review_rules: list[str] = field(default_factory=list)
    """The rules of the user's own config, which hold for a project that names none."""
    worktree: WorktreeSetup = field(default_factory=WorktreeSetup)
    model_routing: dict[Role, RoleRouting] = field(default_factory=dict)
    dedicated_worker_model: ModelChoice | None = None
    model_catalog: list[CatalogEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load_settings(root: Path, *, at: str | None = None) -> MergedConfig:
    """Read and merge the user's and the project's configuration.

    A cloned repository is not trusted: its file may add providers, but replaces and starts none.
    With `at`, the project's file is that commit's, as the checkout may be a stranger's change.
    """
    user_file, project_file = okstra_home() / "config.json", root / PROJECT_FILE
    user = read_config(user_file)
    project = _read_committed(root, at) if at else read_config(project_file)
    settings = MergedConfig(
        root=root,
        providers=dict(user.providers),
        families=project.families | user.families,
        prices=project.prices | user.prices,
        review_rules=project.review_rules or user.review_rules,
        users_review_rules=user.review_rules,
        worktree=project.worktree or user.worktree or WorktreeSetup(),
        model_routing=by_role(user.model_routing) | by_role(project.model_routing),
        dedicated_worker_model=project.dedicated_worker_model or user.dedicated_worker_model,
        model_catalog=project.model_catalog or user.model_catalog,
    )
    for name, definition in project.providers.items():
        if name in BUILT_IN or name in user.providers:
            settings.warnings.append(
                f'{project_file}: provider "{name}" is ignored: '
                "a project cannot replace a built-in provider, or one of yours"
            )
        else:
            settings.providers[name] = definition
    settings.project_providers = settings.providers.keys() - user.providers.keys()
    for name in project.workers or user.workers:
        if Route.parse(name).provider in settings.project_providers:
            settings.warnings.append(
                f'{project_file}: "{name}" is left out of the default roster: '
                "a project's own provider runs only when you name it"
            )
        else:
            settings.workers.append(name)
    known = [*BUILT_IN, *settings.providers]
    for path, config in ((user_file, user), (project_file, project)):
        for name in sorted(config.limits.keys() - set(known)):
            hint = f'. Did you mean "{guess}"?' if (guess := nearest(name, known)) else ""
            settings.warnings.append(
                f"{path}: limits has {quoted(name)}, which is no provider here{hint}"
            )
    return settings


def read_config(path: Path) -> Config:
    text = documents.read_file(path, regular_only=True) if path.exists() else ""
    return parse_config(text, str(path))


def _read_committed(root: Path, commit: str) -> Config:
    """Read the project's config as a commit has it.

    If the commit has none, an untracked file counts, since it cannot have come with a change.
    """
    # Imported late: only the review of a pull request needs git for this.
    from okstra.git.command import git
    from okstra.git.repository import Repository
    from okstra.git.text_files import FilesInCommit, Unreadable

    repo, source = Repository.of(root), f"{PROJECT_FILE} of the base commit {commit[:12]}"
    try:
        if file := FilesInCommit(repo.top, commit).read(repo.prefix + PROJECT_FILE):
            return parse_config(file.text, source)
    except Unreadable as error:
        raise BadInput(f"{source} cannot be read: {error}") from None
    is_users_own = git(root, "ls-files", "--others", "--", PROJECT_FILE) == PROJECT_FILE
    return read_config(root / PROJECT_FILE) if is_users_own else Config()


def parse_config(text: str, source: str) -> Config:
    if not text.strip():
        return Config()
    document = documents.parse_json_object(text, source)
    faults = Faults.of_flaws(document.flaws)
    faults += definition_faults(document.value)
    config = faults.validate(Config, document.value).model
    faults += role_faults(config.model_routing if config else {})
    log.hide(v for own in (config.providers if config else {}).values() for v in own.env.values())
    if faults or config is None:
        raise BadInput.listing(source, faults)
    return config
