"""`$OKSTRA_HOME/config.json` and `.okstra/project.json`."""

from typing import Literal

from pydantic import Field

from okstra.contracts import fields as f
from okstra.contracts.base import FORMAT_VERSION, FormatVersion


class ProviderDefinition(f.UserModel):
    """The user's own agent: the prompt goes to stdin, and stdout is the answer."""

    command: f.Command = Field(description=f.EXPECTED_COMMAND)
    output: Literal["text", "sarif"] = Field(default="text", description='"text" or "sarif"')
    model: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)


class Config(f.UserModel):
    schema_url: str | None = Field(default=None, alias="$schema", description="a schema's address")
    schema_version: FormatVersion = Field(default=FORMAT_VERSION, description='"1.0"')
    providers: dict[f.WorkerId, ProviderDefinition] = Field(
        default_factory=dict,
        description=f'names ({f.EXPECTED_NAME}), each with an object that has a "command"',
    )
