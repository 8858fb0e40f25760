"""A checked batch, as the journal stores it: with its defaults filled in, and no secrets."""

from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field
from pydantic.dataclasses import dataclass

from okstra.contracts.backends import BackendName
from okstra.contracts.base import Model, is_empty, is_none
from okstra.contracts.config import Price, ProviderDefinition
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import FrozenTree, Isolation
from okstra.contracts.jobs import (
    DEFAULT_MAX_LOG_BYTES,
    DEFAULT_TIMEOUT_SECONDS,
    Access,
    Budget,
)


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
    """The identity of a workflow step: its id, and a digest of its inputs."""

    id: str
    digest: str
    verb: Verb | None = Field(default=None, exclude_if=is_empty)
    """A step that was recorded without one matches any verb."""


class ThrowawayCopy(Model):
    """A temporary copy of the project for a job to run in, whose changes are discarded."""

    folder: str
    tree: FrozenTree | None
    """The snapshot to copy. It is None outside git, where the files are copied as they are."""
    lasts_one_attempt: bool = Field(default=False, exclude_if=is_empty)
    """Whether it is made as each attempt starts, and removed as that ends."""
    without_instructions: bool = Field(default=False, exclude_if=is_empty)
    """Whether files such as GEMINI.md are left out of it."""


class ShellLimit(Model):
    """The providers that get a job's shell, for a job that can also do without one."""

    providers: list[str]
    otherwise: Access
    """The access of any other provider, such as a fallback with no sandbox."""


# A run keeps one for each job, and with slots it takes a sixth of the memory of a `Model`.
@dataclass(config=Model.model_config, slots=True)
class PlannedJob:
    """A checked job, with its defaults filled in. It holds the names in `env`, not the values."""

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
    """None means the provider's own limit, and 0 means no limit."""
    retries: int = 0
    backend: BackendName = "cli-wrapper"
    resources: dict[str, float] | None = Field(default=None, exclude_if=is_empty)
    access: Access = "read"
    network: bool = Field(default=False, exclude_if=is_empty)
    sandbox: bool = Field(default=True, exclude_if=lambda given: given)
    shell_limit: ShellLimit | None = Field(default=None, exclude_if=is_empty)
    mcp_server_names: list[str] | None = Field(default=None, exclude_if=is_empty)
    """The servers themselves may hold secrets, so they are kept with the values of `env`."""
    args: list[str] | None = Field(default=None, exclude_if=is_empty)
    """More arguments for the CLI of `provider`. A fallback to another CLI is not given them."""
    max_log_bytes: int = DEFAULT_MAX_LOG_BYTES
    expects: Expectation | None = None
    step: StepKey | None = None
    in_own_checkout: bool = False
    variants: dict[str, str] | None = Field(default=None, exclude_if=is_empty)
    """The model variant (its reasoning effort) to ask for, by route."""
    isolation: Isolation | None = Field(default=None, exclude_if=is_empty)
    throwaway: ThrowawayCopy | None = Field(default=None, exclude_if=is_empty)
    """The copy that the job runs in. It is made anew for each attempt after the first."""
    invalid_paths: list[str] | None = Field(default=None, exclude_if=is_empty)
    """For a canary job, the files to make invalid in its worktree after set-up."""
    keeps_syntax: bool = Field(default=False, exclude_if=is_empty)
    """Whether invalid Python files fail only when they run, so that no linter catches them."""
    continues: str | None = Field(default=None, exclude_if=is_empty)
    """The worker whose conversation this job takes up."""
    interrupts: bool = Field(default=False, exclude_if=is_empty)
    """Whether it ends the turn of that conversation that is under way."""
    stands_alone: bool = Field(default=False, exclude_if=is_empty)
    """Whether its prompt and its base are complete, so that it takes only the session over."""
    group: str | None = Field(default=None, exclude_if=is_empty)
    """The id of the job with `forEach` that this one was made from. `depends_on` may name it."""
    item: str | None = Field(default=None, exclude_if=is_none)
    inputs: bool = Field(default=False, exclude_if=is_empty)
    """Whether the results of its dependencies are added to its prompt."""
    base_on: str | None = Field(default=None, exclude_if=is_empty)
    """The worker whose branch its worktree starts from."""

    def as_run_by(self, provider: str | None) -> "PlannedJob":
        """Return the job with the access that it has on that provider."""
        if self.shell_limit is None or provider in self.shell_limit.providers:
            return self
        return replace(self, access=self.shell_limit.otherwise, network=False, sandbox=True)


class PlannedBatch(Model):
    """A checked batch: its jobs, and the limits that apply to them together."""

    jobs: list[PlannedJob]
    concurrency: int = 8
    limits: dict[str, int] = Field(default_factory=dict)
    fail_fast: bool = False
    budget: Budget = Field(default_factory=Budget)
    max_pause_seconds: float = 3600
    keep_panes: bool = False
    trace: bool = True
    providers: dict[str, ProviderDefinition] = Field(default_factory=dict)
    """The user's providers, copied here so that editing the config cannot change a resumed run."""
    prices: dict[str, Price] = Field(default_factory=dict, exclude_if=is_empty)
    """The user's prices, copied for the same reason. A workflow has them in its spec."""
    inside: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """If a worker added it to a run, the ids of the claims that this worker lends to its jobs."""
