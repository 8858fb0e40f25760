"""What the okstra processes of one machine tell each other, in `$OKSTRA_HOME/machine/`."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model


class Claim(Model):
    """One job's claim to a provider's place, to a folder, or to both at once."""

    id: str
    ticket: int
    """Its position in the queue. The lowest goes first."""
    state: Literal["waiting", "held"] = "waiting"
    provider: str | None = None
    limit: int | None = None
    """The user's limit for that provider, over all projects."""
    project_limit: int | None = None
    """The project's limit, over its own runs."""
    folder: str | None = None
    """The real path of the folder that the job writes in."""


class Claimant(Model):
    """A supervisor or a lone worker, with all its claims."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str | None = None
    """A lone worker has none."""
    project_root: str
    pid: int
    workers_lock: str
    """A file that stays locked until the last of its workers is gone."""
    inside: list[str] = Field(default_factory=list)
    """The ids of the claims of the workers that it runs inside, if it is nested."""
    claims: list[Claim] = Field(default_factory=list)
