"""The MCP servers that a job names, in the shape that MCP clients commonly use."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from okstra.contracts import fields as f
from okstra.util.loose_json import KeyPath

EXPECTED_SERVERS = (
    'an object for each server, by a name of at most 64 letters, digits, "_" and "-", '
    'as in {"docs": {"command": "docs-server"}}'
)
_URL = re.compile(r"(?:https?://[^\s/?#]|\$\{)\S*", re.IGNORECASE)
_HEADER_NAME = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
_CREDENTIAL = re.compile(r"[^\s/?&=:@#,]{12,}")


def _url(text: str) -> str:
    if not (_URL.fullmatch(text) and text.isprintable()):
        raise ValueError("not an address")
    return text


class McpServer(f.UserModel):
    """An MCP server: a `command` that speaks on stdin and stdout, or a `url`."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = Field(
        default=None, description='"stdio", "http" or "sse"'
    )
    """How to talk to it. A `url` that ends in `/sse` implies `sse`, which `codex` does not
    support."""
    command: f.PathText | None = Field(
        default=None, repr=False, description='a program, with its arguments under "args"'
    )
    """A server that speaks on stdin and stdout."""
    args: f.Arguments = Field(default_factory=list, repr=False, description="a list of strings")
    """The program's arguments. They show in `ps`, so put secrets in `env` or `headers`."""
    env: f.Environment = Field(
        default_factory=dict, repr=False, description="variable names, each with a string"
    )
    """Variables for the program, which also gets the job's `env`."""
    cwd: f.PathText | None = Field(default=None, description="the path of a folder")
    """Where the program runs. By default, where the job does."""
    url: Annotated[str, AfterValidator(_url)] | None = Field(
        default=None, repr=False, description="an address that starts with http:// or https://"
    )
    """In place of `command`: a server that speaks streamable HTTP."""
    headers: dict[
        Annotated[str, StringConstraints(pattern=_HEADER_NAME)],
        Annotated[str, StringConstraints(pattern=r"^[^\x00\r\n]*$")],
    ] = Field(default_factory=dict, repr=False, description="header names, each with a string")
    """Sent with each request to `url`."""

    @property
    def transport(self) -> Literal["stdio", "http", "sse"]:
        """Its `type`. Many files give none, and tell the older transport by the address alone."""
        if not self.url:
            return "stdio"
        looks_old = self.url.partition("?")[0].rstrip("/").endswith("/sse")
        return "sse" if self.type == "sse" or (looks_old and not self.type) else "http"

    def contradictions(self) -> Iterator[tuple[KeyPath, str]]:
        """Yield each key that does not fit the others, and why."""
        if bool(self.command) == bool(self.url):
            both = 'give "command" or "url", not both'
            yield (), both if self.url else 'missing, expected "command" or "url"'
            return
        kind, other = ("command", "url") if self.command else ("url", "command")
        for key in ("headers",) if self.command else ("args", "env", "cwd"):
            if getattr(self, key):
                yield (key,), f'only a server with a "{other}" can have this'
        for key in (kind, "args", "env", "headers"):
            if "${input:" in str(getattr(self, key)):
                yield (key,), "okstra cannot ask for an ${input:...}; use a variable, as in ${NAME}"
        if self.type and (self.type == "stdio") != bool(self.command):
            yield ("type",), f'"{self.type}" does not fit a server with a "{kind}"'

    def secrets(self) -> Iterator[str]:
        """Yield the values that may be secret, and the parts of them that may be shown alone."""
        yield from self.env.values()
        for value in (*self.headers.values(), *self.args, *filter(None, [self.url])):
            yield value
            yield from _CREDENTIAL.findall(value)


ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$")]
McpServers = dict[ServerName, McpServer]


def secrets_in(servers: Mapping[str, McpServer]) -> list[str]:
    return [secret for server in servers.values() for secret in server.secrets()]
