"""The config files: `$OKSTRA_HOME/config.json` and a project's `.okstra/project.json`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_serializer

from okstra.contracts import fields as f
from okstra.contracts.base import FORMAT_VERSION, FormatVersion, is_empty, is_none
from okstra.contracts.isolation import WorktreeSetup

_EXPECTED_PRICE = "US dollars for a million tokens"
_EXPECTED_MODEL = 'a model, such as "claude:opus"'
_EXPECTED_CHOICE = f'{_EXPECTED_MODEL}, or an object with "model" and "variant"'

HIDDEN_VALUE = "[redacted]"
"""What stands for each value of a provider's `env` wherever its definition is stored or shown."""


class ProviderDefinition(f.UserModel):
    """A provider that the user defines: a command, or a built-in provider with other settings."""

    command: f.Command | None = Field(
        default=None, description=f.EXPECTED_COMMAND, exclude_if=is_empty
    )
    """What to run. A string goes to `/bin/sh -c`. It may have [placeholders](own-providers.md)."""
    extends: str | None = Field(
        default=None, description='a built-in agent, such as "codex"', exclude_if=is_empty
    )
    """In place of `command`: `claude`, `codex`, `gemini`, `opencode` or `antigravity`."""
    protocol: Literal["acp"] | None = Field(default=None, description='"acp"', exclude_if=is_empty)
    """Says that `command` speaks the Agent Client Protocol."""
    args: f.Arguments = Field(
        default_factory=list, description="a list of strings", exclude_if=is_empty
    )
    """More arguments, which go at the end of `command` and before a job's own."""
    env: f.Environment = Field(
        default_factory=dict,
        repr=False,
        description="variable names, each with a string",
        exclude_if=is_empty,
    )
    """Variables for its workers. A job's `env` outranks them. Put secrets here."""
    output: Literal["text", "sarif"] = Field(default="text", description='"text" or "sarif"')
    """With `text`, stdout is the answer. With `sarif`, it is a SARIF report of at most 64 MiB, and
    exit 1 with a valid one is a success."""
    model: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    """The model of a job that names none."""
    family: f.Label | None = Field(default=None, description="the name of its model's maker")
    """By default okstra tells it from the model's name, and otherwise it is `unknown`."""
    reads: list[str] | None = Field(
        default=None,
        description='a list of globs, such as ["*.js", "*.ts"]',
        exclude_if=is_none,
    )
    """For an analyser, the files that it examines. A [review's coverage](reviews.md) rests on
    it."""

    @field_serializer("env")
    def _hide_values(self, env: dict[str, str]) -> dict[str, str]:
        return dict.fromkeys(env, HIDDEN_VALUE)

    @property
    def known_env(self) -> dict[str, str]:
        """Its `env`, which is empty if the definition was read back from a journal."""
        return {} if set(self.env.values()) == {HIDDEN_VALUE} else self.env


class Price(f.UserModel):
    """A model's prices in US dollars per million tokens. Cache prices default to `input`."""

    input: f.Amount = Field(description=_EXPECTED_PRICE)
    """The price of what the model reads."""
    output: f.Amount = Field(description=_EXPECTED_PRICE)
    """The price of what it writes."""
    cache_read: f.Amount | None = Field(default=None, description=_EXPECTED_PRICE)
    """The price of input that is read from the cache."""
    cache_write: f.Amount | None = Field(default=None, description=_EXPECTED_PRICE)
    """The price of input that is written to the cache."""


class ModelChoice(f.UserModel):
    """A model, and optionally its variant, such as a reasoning effort."""

    model: f.ModelName = Field(description=_EXPECTED_MODEL)
    """`provider:model`, `provider/model`, a provider alone, or a bare name, which goes to the
    executor's provider."""
    variant: f.Variant | None = Field(default=None, description='one word, such as "high"')
    """How hard the model is to think."""


class CatalogEntry(f.UserModel):
    """A model that is available to the user, with the variants that it offers."""

    model: f.ModelName = Field(description=_EXPECTED_MODEL)
    """A bare name allows that model on any provider."""
    variants: list[f.Variant] | None = Field(
        default=None, description='a list of words, such as ["low", "high"]'
    )
    """The variants that may be asked for. By default, any."""


def _name_as_object(value: object) -> object:
    return {"model": value} if isinstance(value, str) else value


def _one_as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


_Choice = Annotated[
    ModelChoice, BeforeValidator(_name_as_object, json_schema_input_type=ModelChoice | str)
]
_Entries = list[
    Annotated[
        CatalogEntry, BeforeValidator(_name_as_object, json_schema_input_type=CatalogEntry | str)
    ]
]


class RoleRouting(f.UserModel):
    """The preferred model for one role, and the models to fall back on."""

    preferred: _Choice = Field(description=_EXPECTED_CHOICE)
    """The [choice](#a-choice-of-model) to try first."""
    fallback: Annotated[list[_Choice], BeforeValidator(_one_as_list)] = Field(
        default_factory=list, description=f"a list, each {_EXPECTED_CHOICE}"
    )
    """Each takes over when the choice before it is unavailable: rate-limited, not logged in, not
    installed, or refusing the model. A provider that is not logged in is not tried with another
    model."""


def _choice_as_routing(value: object) -> object:
    is_choice = isinstance(value, str) or (isinstance(value, dict) and "model" in value)
    return {"preferred": value} if is_choice else value


def _scopes_as_list(value: object) -> object:
    if not isinstance(value, dict) or not value.keys() <= {"project", "global"}:
        return value
    scopes = [scope for scope in value.values() if scope is not None]
    are_lists = all(isinstance(scope, list) for scope in scopes)
    return [entry for scope in scopes for entry in scope] if are_lists else value


_Routing = Annotated[
    RoleRouting,
    BeforeValidator(_choice_as_routing, json_schema_input_type=RoleRouting | ModelChoice | str),
]
_Catalog = Annotated[
    _Entries,
    BeforeValidator(
        _scopes_as_list,
        json_schema_input_type=_Entries | dict[Literal["project", "global"], _Entries],
    ),
]


class Config(f.UserModel):
    """The contents of a config file, either the user's or a project's."""

    schema_url: str | None = Field(default=None, alias="$schema", description="a schema's address")
    """Lets an editor check and complete the file. okstra does not read it."""
    schema_version: FormatVersion = Field(default=FORMAT_VERSION, description='"1.0"')
    """The version of the file's format."""
    providers: dict[f.WorkerId, ProviderDefinition] = Field(
        default_factory=dict,
        description=f'names ({f.EXPECTED_NAME}), each with a "command" or an "extends"',
    )
    """[Providers of your own](#a-provider). A project's run only when you name them, and cannot
    replace a built-in one or one of yours."""
    workers: f.Routes = Field(default_factory=list, description='a list of "provider[:model]"')
    """The agents of a task that has no `--workers`. The project's list outranks yours, but cannot
    name the project's own providers."""
    limits: dict[str, f.PositiveCount] = Field(
        default_factory=dict, description='a whole number from 1 per provider, as in {"claude": 2}'
    )
    """[How many jobs of each provider run at a time](machine.md). Yours count all runs, and a
    project's count its own. Both hold."""
    families: dict[str, f.Label] = Field(
        default_factory=dict, description="a family's name for each provider or model"
    )
    """The maker of a `provider:model`, a model or a provider, where okstra cannot tell. Your
    entries outrank the project's."""
    prices: dict[str, Price] = Field(
        default_factory=dict, description='an object with "input" and "output" for each model'
    )
    """[Prices](#a-price) by `provider:model`, model or provider, for a CLI that reports no cost.
    Your entries outrank the project's, and both outrank the [bundled prices](budgets.md)."""
    review_rules: f.Paths = Field(
        default_factory=list, description="a list of the project's files that hold review rules"
    )
    """Workers get them with [the project's conventions](conventions.md). Your list holds for a
    project that names none."""
    worktree: WorktreeSetup | None = Field(
        default=None, description='an object with "copyFiles" or "setupCommand"'
    )
    """[How to set a new worktree up](#worktree-set-up). The project's outranks yours."""
    model_routing: dict[str, _Routing] = Field(
        default_factory=dict, description='roles, each with "preferred" and perhaps "fallback"'
    )
    """[The models](#a-roles-models) for each [role of an implementation](routing.md), or one choice
    alone. For each role, the project's outranks yours."""
    dedicated_worker_model: _Choice | None = Field(default=None, description=_EXPECTED_CHOICE)
    """A choice for the role `implement` that outranks `modelRouting`. The project's outranks
    yours."""
    model_catalog: _Catalog = Field(
        default_factory=list,
        description='a list of models, each a name or an object with "model" and "variants"',
    )
    """[The models that may be asked for](#an-entry-of-the-catalog), also as an object with the
    lists `project` and `global`. With none, any is allowed. The project's outranks yours."""
