"""The jobs of a workflow: what `ask` and `run` are given, and what they return."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic.alias_generators import to_camel

from okstra.contracts.batch import ThrowawayCopy
from okstra.contracts.fields import is_name
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import Isolation
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.rows import WorkerRow
from okstra.journal.state import JobState
from okstra.util.errors import BadInput, Fault
from okstra.util.text import digest_of, quoted
from okstra.workflow.returns import schema_of
from okstra.workflow.values import NotData, UnusableValue

T = TypeVar("T")

NOT_GIVEN: Any = object()
"""The default of `inputs`, for which None is a value like any other."""
_MAX_KEPT_ID_BYTES = 120
"""A worker id may have 128, and a job that is taken again gets a suffix."""


@dataclass(frozen=True, slots=True)
class JobSetup:
    """Settings of a job that a jobs file has no keys for. Few workflows need any of them."""

    prepare: Callable[[], object] | None = None
    """Called in a thread before the job starts or starts again, but not when it is replayed."""
    cwd: str | None = None
    """The job's folder, if that does not exist until the job starts."""
    isolation: Isolation | None = None
    """A worktree that several jobs use in turn, and what this job may change in it."""
    throwaway: ThrowawayCopy | None = None
    """A copy of the code to run in, which is made anew for each retry."""
    in_own_checkout: bool = False
    """Whether the job's folder is a copy, so that git's variables must not lead out of it."""
    invalid_paths: list[str] | None = None
    """Files of the worktree to make invalid first, to learn whether a check depends on them."""
    keeps_syntax: bool = False
    """Whether those files are to stay valid Python, and fail only when they are run."""
    variants: dict[str, str] | None = None
    """How hard each `provider[:model]` is to think."""
    has_shell: bool = False
    """Whether the job gets a shell, with the run's `--network` and `--no-sandbox`. Its folder is
    taken to be its own, so it may run beside other jobs that write."""
    shell_providers: list[str] | None = None
    """If only some providers are to get that shell, their names. The others keep `access`."""
    expects: Expectation | None = None
    """One of okstra's own checks of the answer. The answer is then not read into `.value`."""
    session_of: str | None = None
    """A worker whose session to continue, if that can be done. Unlike with the key `continues`,
    nothing is inherited and no earlier turn is told, so the prompt must be complete."""


@dataclass(frozen=True, slots=True)
class JobResult(NotData, Generic[T]):
    """What became of a job that `Context.ask` or `Context.run` started."""

    ADVICE: ClassVar[str] = "give its `.value`, `.ok` or `.row` instead"

    ok: bool
    """Whether it completed. If not, `row.reason` and `row.message` say why."""
    value: T
    """The agent's answer, or None if it gave none. For a command, its output, even if it failed."""
    row: WorkerRow
    """The job as `okstra status --json` shows it."""
    job: JobState = field(repr=False, compare=False)
    """All that the journal knows of the job, such as the audit of its worktree."""


@dataclass(frozen=True, slots=True)
class JobRequest:
    """The arguments of one `ask` or `run`."""

    verb: Literal["ask", "run"]
    step_id: str
    keys: dict[str, Any]
    """As a jobs file spells them. The prompt may be a function that gives it."""
    returns: Any = None
    inputs: object = NOT_GIVEN
    setup: JobSetup | None = None

    def __post_init__(self) -> None:
        if callable(self.keys.get("prompt")) and self.inputs is NOT_GIVEN:
            raise self.refusal("prompt", "a function needs `inputs`: what the prompt is made from")
        if self.setup is not None and not isinstance(self.setup, JobSetup):
            raise self.refusal("setup", "expected an okstra.JobSetup")
        if self.returns is not None:
            try:
                schema_of(self.returns)
            except UnusableValue as fault:
                raise self.refusal("returns", str(fault)) from None

    @property
    def digested(self) -> object:
        """What must stay the same for the job's record to hold."""
        if self.inputs is not NOT_GIVEN:
            return self.inputs
        keys = dict(sorted(self.keys.items()))
        if isinstance(env := keys.get("env"), dict):
            keys["env"] = sorted(map(str, env))  # A short secret could be guessed from its digest.
        if isinstance(servers := keys.get("mcpServers"), dict):
            keys["mcpServers"] = sorted(map(str, servers))
        return [keys, None if self.returns is None else schema_of(self.returns)]

    def refusal(self, key: str, message: str) -> BadInput:
        return BadInput.listing(f"ctx.{self.verb}", [Fault(message, quoted(self.step_id), key)])


def job_keys(verb: str, step_id: str, own: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """The verb's `own` arguments and any `more`, spelled and typed as in a jobs file."""
    keys = dict(own)
    for name, value in more.items():
        key = to_camel(name) if "_" in name else name
        if key in keys or key == "workerId":
            fault = Fault("it is given twice", quoted(step_id), key)
            raise BadInput.listing(f"ctx.{verb}", [fault])
        keys[key] = value
    return {key: as_plain_data(value) for key, value in keys.items() if value is not None}


def worker_id_of(step_id: str) -> str:
    """The step's id if that can be part of a file name, and otherwise a name made from it."""
    if is_name(step_id, max_bytes=_MAX_KEPT_ID_BYTES):
        return step_id
    words = re.sub(r"[^\w.]+", "-", step_id).encode()[-80:].decode(errors="ignore")
    return f"{words.strip('.-') or 'job'}-{digest_of(step_id)[:8]}"


def as_plain_data(value: object) -> object:
    """Convert paths, tuples and `McpServer`s to what a jobs file would hold in their place."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return list(map(as_plain_data, value))
    if isinstance(value, McpServer):
        return value.model_dump(exclude_defaults=True)
    if isinstance(value, Mapping):
        return {key: as_plain_data(member) for key, member in value.items()}
    return value
