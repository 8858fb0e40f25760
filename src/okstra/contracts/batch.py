"""A batch once it has been checked, as the journal keeps it: defaults filled in, no secrets."""

from typing import Literal, NamedTuple

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import Isolation
from okstra.contracts.jobs import (
    DEFAULT_MAX_LOG_BYTES,
    DEFAULT_TIMEOUT_SECONDS,
    Access,
    BackendName,
    Budget,
)
from okstra.contracts.workflow_spec import FrozenTree


class Route(NamedTuple):
    """A provider, and the model to ask it for."""

    provider: str
    model: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Route":
        provider, _, model = text.partition(":")
        return cls(provider, model or None)

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}" if self.model else self.provider


Verb = Literal["ask", "run", "step", "effect"]


class StepKey(Model):
    """A step of a workflow, and a digest of what went into it."""

    id: str
    digest: str
    verb: Verb | None = Field(default=None, exclude_if=lambda given: not given)
    """A step that was recorded without one matches any verb."""


class ThrowawayCopy(Model):
    folder: str
    tree: FrozenTree | None
    """None outside git, where the project's files are copied as they are."""


class PlannedJob(Model):
    worker_id: str
    role: str
    command: list[str] | None = None
    provider: str | None = None
    model: str | None = None
    fallback: list[str] = Field(default_factory=list)
    prompt_digest: str | None = None
    duty_id: str | None = None
    dispatch_kind: str = "initial"
    cwd: str = "."
    env_names: list[str] = Field(default_factory=list)
    result_path: str | None = None
    round: int = 1
    depends_on: list[str] = Field(default_factory=list)
    priority: int = 0
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    idle_timeout_seconds: float | None = None
    """None leaves it to the provider; 0 is no limit."""
    retries: int = 0
    backend: BackendName = "cli-wrapper"
    resources: dict[str, float] | None = Field(default=None, exclude_if=lambda given: not given)
    access: Access = "read"
    max_log_bytes: int = DEFAULT_MAX_LOG_BYTES
    expects: Expectation | None = None
    step: StepKey | None = None
    in_own_checkout: bool = False
    variants: dict[str, str] | None = Field(default=None, exclude_if=lambda given: not given)
    """By route: how hard its model is to think."""
    isolation: Isolation | None = Field(default=None, exclude_if=lambda given: not given)
    throwaway: ThrowawayCopy | None = Field(default=None, exclude_if=lambda given: not given)
    """Where it runs. It is made anew for each attempt after the first."""
    invalid_paths: list[str] | None = Field(default=None, exclude_if=lambda given: not given)
    """For the canary: the files to make invalid in its worktree, once that is set up."""
    keeps_syntax: bool = Field(default=False, exclude_if=lambda given: not given)
    """Those that are Python then fail only when they run, so that no linter catches them."""


class PlannedBatch(Model):
    jobs: list[PlannedJob]
    concurrency: int = 8
    limits: dict[str, int] = Field(default_factory=dict)
    fail_fast: bool = False
    budget: Budget = Field(default_factory=Budget)
    max_pause_seconds: float = 3600
    keep_panes: bool = False
    trace: bool = True
    providers: dict[str, ProviderDefinition] = Field(default_factory=dict)
    """Pinned, so that a resumed run is not changed by an edit of the config."""
