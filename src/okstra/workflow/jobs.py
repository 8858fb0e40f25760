"""The jobs of a workflow: what `ask` and `run` are given, and how that becomes a checked batch."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic.alias_generators import to_camel

from okstra.contracts.batch import PlannedBatch, PlannedJob, ShellLimit, StepKey, ThrowawayCopy
from okstra.contracts.documents import ParsedDocument
from okstra.contracts.fields import is_name
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import Isolation
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.rows import WorkerRow
from okstra.contracts.workflow_spec import AgentTools, WorkflowSpec
from okstra.intake.resolve import CheckedBatch, Overrides, check_batch
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.providers.registry import BUILT_IN
from okstra.supervisor.submit import store_prompts
from okstra.util import locks, log
from okstra.util.errors import BadInput, Fault
from okstra.util.text import digest_of, quoted
from okstra.workflow.returns import schema_of, with_schema
from okstra.workflow.values import NotData, UnusableValue, to_stored

T = TypeVar("T")

NOT_GIVEN: Any = object()
"""The default of `inputs`, for which None is a value like any other."""
_MAX_KEPT_ID_BYTES = 120
"""A worker id may have 128, and a job that is taken again gets a suffix."""

_ONLY_IN_A_JOBS_FILE = {
    "forEach": "make a step for each item, and run them with ctx.gather",
    "baseOn": "use it in a jobs file",
}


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
    return {key: _plain(value) for key, value in keys.items() if value is not None}


def worker_id_of(step_id: str) -> str:
    """The step's id if that can be part of a file name, and otherwise a name made from it."""
    if is_name(step_id, max_bytes=_MAX_KEPT_ID_BYTES):
        return step_id
    words = re.sub(r"[^\w.]+", "-", step_id).encode()[-80:].decode(errors="ignore")
    return f"{words.strip('.-') or 'job'}-{digest_of(step_id)[:8]}"


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, McpServer):
        return value.model_dump(exclude_defaults=True)
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    return value


@dataclass(frozen=True, slots=True)
class BatchPlanner:
    """Takes jobs through the intake of a batch, and stores their prompts and secrets. It blocks."""

    layout: RunLayout
    spec: WorkflowSpec
    run: RunState
    """A copy, since the run's own state changes while this works in a thread."""
    worker_ids: Mapping[str, str]
    """By step id. They differ for a job that supersedes one of an earlier generation."""

    def plan(self, jobs: Sequence[tuple[JobRequest, StepKey]], concurrency: int) -> PlannedBatch:
        requests = [request for request, _ in jobs]
        checked = self._check(requests, concurrency)
        prompts: dict[str, str] = {}
        for (request, key), plan in zip(jobs, checked.plan.jobs, strict=True):
            plan.step = key
            if "timeoutSeconds" not in request.keys:
                # It is set here, since a stored run may have a 0 that the intake would refuse.
                plan.timeout_seconds = self.spec.timeout_seconds
            if request.setup:
                _apply(request.setup, plan, self.spec.tools or AgentTools())
            if plan.prompt_digest:
                prompt = checked.prompts[plan.prompt_digest]
                if request.returns is not None:
                    prompt = with_schema(prompt, request.returns)
                    plan.prompt_digest, plan.expects = digest_of(prompt), Expectation(kind="value")
                prompts[plan.prompt_digest] = prompt
        store_prompts(self.layout, prompts)
        if checked.worktrees:
            from okstra.supervisor.branches import claim_branches  # Most jobs need no git.

            claim_branches(self.layout, checked)
        if checked.environments or checked.mcp_servers:
            with locks.locked(self.layout.journal):  # A dispatch may be adding to the same file.
                Environments(self.layout).add(checked.environments, checked.mcp_servers)
        if any(own.known_env for own in checked.plan.providers.values()):
            with locks.locked(self.layout.journal):
                Environments(self.layout).add_providers(checked.plan.providers)
        if checked.continued:
            with locks.locked(self.layout.journal):
                Environments(self.layout).inherit(checked.continued)
        for warning in checked.warnings:
            log.debug("workflow.intake-warning", warning=warning)
        return checked.plan

    def _check(self, requests: list[JobRequest], concurrency: int) -> CheckedBatch:
        spec = self.spec
        defaults = {"backend": spec.backend}
        jobs = list(map(self._as_in_a_file, requests))
        document = ParsedDocument({"jobs": jobs, "defaults": defaults, "concurrency": concurrency})
        # A definition that the user adds to the config later must not replace a built-in provider
        # in the middle of a run.
        pinned = {**dict.fromkeys(BUILT_IN), **spec.providers}
        overrides = Overrides(keep_panes=spec.keep_panes, trace=spec.trace, providers=pinned)
        source = f"ctx.{requests[0].verb}" if len(requests) == 1 else "ctx.gather"
        return check_batch(document, source, self.layout.root, self.run, overrides)

    def _run_tools(self, tools: AgentTools, job: Mapping[str, Any]) -> dict[str, Any]:
        """The keys that the run's flags give to an agent's job, unless it has them itself."""
        keys: dict[str, Any] = {"access": tools.access} if tools.access else {}
        if job.get("access", tools.access) == "shell":
            keys |= {"network": True} if tools.network else {}
            keys |= {} if tools.sandbox else {"sandbox": False}
        if tools.mcp_servers and "mcpServers" not in job:
            keys["mcpServers"] = _plain(Environments(self.layout).run_servers())
        return keys

    def _as_in_a_file(self, request: JobRequest) -> dict[str, Any]:
        job = request.keys | {"workerId": self.worker_ids[request.step_id]}
        if request.verb == "ask" and self.spec.tools:
            job = self._run_tools(self.spec.tools, job) | job
        for key, instead in _ONLY_IN_A_JOBS_FILE.items():
            if job.get(key) is not None:
                raise request.refusal(key, f"a step cannot have this; {instead}")
        if callable(compose := job.get("prompt")):
            job["prompt"] = compose()
        if needed := job.get("dependsOn"):
            names = needed if isinstance(needed, list) else [needed]
            job["dependsOn"] = [self.worker_ids.get(str(name), name) for name in names]
        if isinstance(continued := job.get("continues"), str):
            job["continues"] = self.worker_ids.get(continued, continued)
        for key, value in job.items():
            try:
                to_stored(value)
            except UnusableValue as fault:
                raise request.refusal(key, str(fault)) from None
        return job


def _apply(setup: JobSetup, plan: PlannedJob, tools: AgentTools) -> None:
    if setup.has_shell:
        if setup.shell_providers is not None:
            plan.shell_limit = ShellLimit(providers=setup.shell_providers, otherwise=plan.access)
        plan.access, plan.network, plan.sandbox = "shell", tools.network, tools.sandbox
    plan.cwd = setup.cwd or plan.cwd
    plan.isolation, plan.throwaway = setup.isolation, setup.throwaway
    plan.in_own_checkout = setup.in_own_checkout
    plan.invalid_paths, plan.keeps_syntax = setup.invalid_paths, setup.keeps_syntax
    plan.variants, plan.expects = setup.variants or plan.variants, setup.expects
    if setup.session_of:
        plan.continues, plan.stands_alone = setup.session_of, True
