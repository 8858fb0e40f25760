"""`$OKSTRA_HOME/config.json` and `.okstra/project.json`."""

from typing import Literal

from pydantic import Field

from okstra.contracts import fields as f
from okstra.contracts.base import FORMAT_VERSION, FormatVersion
from okstra.contracts.isolation import WorktreeSetup

_EXPECTED_PRICE = "US dollars for a million tokens"


class ProviderDefinition(f.UserModel):
    """The user's own agent: the prompt goes to stdin, and stdout is the answer."""

    command: f.Command = Field(description=f.EXPECTED_COMMAND)
    output: Literal["text", "sarif"] = Field(default="text", description='"text" or "sarif"')
    model: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    family: f.Label | None = Field(default=None, description="the name of its model's maker")


class Price(f.UserModel):
    """US dollars for a million tokens. A cache price that is not given is the input price."""

    input: f.Amount = Field(description=_EXPECTED_PRICE)
    output: f.Amount = Field(description=_EXPECTED_PRICE)
    cache_read: f.Amount | None = Field(default=None, description=_EXPECTED_PRICE)
    cache_write: f.Amount | None = Field(default=None, description=_EXPECTED_PRICE)


class Config(f.UserModel):
    schema_url: str | None = Field(default=None, alias="$schema", description="a schema's address")
    schema_version: FormatVersion = Field(default=FORMAT_VERSION, description='"1.0"')
    providers: dict[f.WorkerId, ProviderDefinition] = Field(
        default_factory=dict,
        description=f'names ({f.EXPECTED_NAME}), each with an object that has a "command"',
    )
    workers: f.Routes = Field(default_factory=list, description='a list of "provider[:model]"')
    families: dict[str, f.Label] = Field(
        default_factory=dict, description="a family's name for each provider or model"
    )
    prices: dict[str, Price] = Field(
        default_factory=dict, description='an object with "input" and "output" for each model'
    )
    review_rules: f.Paths = Field(
        default_factory=list, description="a list of the project's files that hold review rules"
    )
    worktree: WorktreeSetup | None = Field(
        default=None, description='an object with "copyFiles" or "setupCommand"'
    )
