"""Turns the jobs that a workflow asks for into a checked batch, as if they were in a jobs file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from okstra.contracts.batch import PlannedJob, ShellLimit, StepKey
from okstra.contracts.documents import ParsedDocument
from okstra.contracts.findings import Expectation
from okstra.contracts.workflow_spec import AgentTools, WorkflowSpec
from okstra.intake.resolve import CheckedBatch, Overrides, check_batch
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.providers.registry import BUILT_IN
from okstra.supervisor.submit import store_prompts
from okstra.util import locks
from okstra.util.text import digest_of
from okstra.workflow.jobs import JobRequest, JobSetup, as_plain_data
from okstra.workflow.returns import with_schema
from okstra.workflow.values import UnusableValue, to_stored

_ONLY_IN_A_JOBS_FILE = {
    "forEach": "make a step for each item, and run them with ctx.gather",
    "baseOn": "use it in a jobs file",
}


@dataclass(frozen=True, slots=True)
class BatchPlanner:
    """Takes jobs through the intake of a batch, and stores their prompts and secrets. It blocks."""

    layout: RunLayout
    spec: WorkflowSpec
    run: RunState
    """A copy, since the run's own state changes while this works in a thread."""
    earlier_jobs: Mapping[str, JobState]
    """The newest job of each step so far, by step id."""
    worker_ids: Mapping[str, str]
    """Those of the new jobs, by step id. They differ for a job that supersedes an earlier one."""

    def plan(self, jobs: Sequence[tuple[JobRequest, StepKey]], concurrency: int) -> CheckedBatch:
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
        self._store_secrets(checked)
        return checked

    def _store_secrets(self, checked: CheckedBatch) -> None:
        of_jobs = checked.environments or checked.mcp_servers
        of_providers = any(own.known_env for own in checked.plan.providers.values())
        if not (of_jobs or of_providers or checked.continued):
            return
        with locks.locked(self.layout.journal):  # A dispatch may be adding to the same file.
            if of_jobs:
                Environments(self.layout).add(checked.environments, checked.mcp_servers)
            if of_providers:
                Environments(self.layout).add_providers(checked.plan.providers)
            if checked.continued:
                Environments(self.layout).inherit(checked.continued)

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
            keys["mcpServers"] = as_plain_data(Environments(self.layout).run_servers())
        return keys

    def _worker_id(self, step_id: str) -> str | None:
        earlier = self.earlier_jobs.get(step_id)
        return self.worker_ids.get(step_id, earlier.id if earlier else None)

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
            job["dependsOn"] = [self._worker_id(str(name)) or name for name in names]
        if isinstance(continued := job.get("continues"), str):
            job["continues"] = self._worker_id(continued) or continued
        for key, value in job.items():
            try:
                to_stored(value)
            except UnusableValue as fault:
                raise request.refusal(key, str(fault)) from None
        return job


def _apply(setup: JobSetup, plan: PlannedJob, tools: AgentTools) -> None:
    """Put the settings that a jobs file has no keys for into a checked job."""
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
