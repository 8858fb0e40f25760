"""The second pass over a batch: what each job means, here and now. It writes nothing."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from okstra.contracts import documents
from okstra.contracts.backends import BackendName
from okstra.contracts.batch import PlannedBatch, PlannedJob, Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.isolation import WorktreeSetup
from okstra.contracts.jobs import ITEM, BatchOptions
from okstra.contracts.mcp_servers import McpServer, secrets_in
from okstra.contracts.validation import Faults, format_path
from okstra.intake.config import MergedConfig, load_settings
from okstra.intake.relations import check_relations, rival_writers
from okstra.intake.shape import JobEntry, read_shape, with_lines
from okstra.intake.tools import TOOL_FIELDS, tool_faults
from okstra.journal.layout import stored_path
from okstra.journal.state import RunState
from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN, access_notes, provider_named
from okstra.providers.settings import CannotStart
from okstra.util import log
from okstra.util.errors import BadInput, Fault
from okstra.util.files import real_path
from okstra.util.text import digest_of, quoted

if TYPE_CHECKING:
    from okstra.intake.job_conventions import JobConventions

_MODEL_HEADER = re.compile(r"^\*\*Model:\*\*(.*)$", re.MULTILINE)
_OWN_FILES = re.compile(r"/\.okstra/tasks/(\.|.+/runs/[^/]+/(logs|state|prompts)/[^/]+$)")
_HEADER_CHARACTERS = 4096


@dataclass(frozen=True, slots=True)
class Overrides:
    """Flags that outrank the jobs file."""

    concurrency: int | None = None
    backend: BackendName | None = None
    keep_panes: bool = False
    trace: bool = True
    providers: Mapping[str, ProviderDefinition | None] = field(default_factory=dict)
    """The definitions that a run began with, which outrank the config. None means built in."""


@dataclass(slots=True)
class CheckedBatch:
    """A batch that has passed every check, with all that is stored when it is submitted."""

    task_key: str
    task_type: str
    plan: PlannedBatch
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each prompt, by its digest."""
    environments: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each job's `env`, by worker id. It may hold secrets."""
    warnings: list[str] = field(default_factory=list)
    worktrees: dict[str, WorktreeSetup] = field(default_factory=dict)
    """The set-up of each job that is to have a worktree, by worker id."""
    continued: dict[str, str] = field(default_factory=dict)
    """The job that each follow-up continues, by worker id. An earlier turn comes first."""
    mcp_servers: dict[str, dict[str, McpServer]] = field(default_factory=dict)
    """Each job's servers, by worker id. They may hold secrets."""


def check_batch(
    document: documents.ParsedDocument, source: str, root: Path, run: RunState, overrides: Overrides
) -> CheckedBatch:
    """Plan the batch as an addition to `run`, or raise with all of its faults."""
    faults = Faults()
    options, entries = read_shape(document, source, root, faults)
    fans_out = any(entry.job.for_each for entry in entries)
    written = [entry.label for entry in entries] if fans_out else []
    if fans_out:
        from okstra.intake import fan_out  # Imported late: most batches list their jobs.

        entries = fan_out.expand(entries, root, faults)
    log.hide(value for entry in entries for value in entry.job.env.values())
    if any(entry.job.continues is not None for entry in entries):
        checked = _plan_with_follow_ups(entries, run, root, options, overrides, faults)
    else:
        checked = _Planner(root, options, overrides, faults).plan(entries)
    check_relations(entries, run, root, faults)
    faults.extend(rival_writers(entries, checked.plan, root))
    if faults:
        found = fan_out.once_for_each_group(faults, entries) if fans_out else list(faults)
        labels = written or [entry.label for entry in entries]
        order = {label: position for position, label in enumerate(labels)}
        found.sort(key=lambda fault: order.get(fault.job or "", -1))
        raise BadInput.listing(source, with_lines(found, document) if document.lines else found)
    return checked


def _plan_with_follow_ups(
    entries: list[JobEntry],
    run: RunState,
    root: Path,
    options: BatchOptions,
    overrides: Overrides,
    faults: Faults,
) -> CheckedBatch:
    from okstra.intake.follow_ups import FollowUps  # Imported late: most batches have none.

    follow_ups = FollowUps(entries, run, faults)
    checked = _Planner(root, options, overrides, faults, follow_ups.providers).plan(entries)
    checked.continued = follow_ups.continued
    checked.warnings += follow_ups.warnings
    follow_ups.inherit(checked.plan, checked.prompts, set(checked.worktrees))
    for job in checked.plan.jobs:
        job.backend = overrides.backend or job.backend
    return checked


class _Planner:
    """Turns a batch's entries into planned jobs, and adds what is wrong with them to `faults`."""

    def __init__(
        self,
        root: Path,
        options: BatchOptions,
        overrides: Overrides,
        faults: Faults,
        inherited: Mapping[str, ProviderDefinition | None] | None = None,
    ) -> None:
        """`inherited` has the definitions that follow-ups take from the jobs that they continue."""
        self._pinned = {**(inherited or {}), **overrides.providers}
        self._root, self._options, self._overrides, self._faults = root, options, overrides, faults
        self._providers_used: dict[str, ProviderDefinition | None] = {}
        self._prompts: dict[str, str] = {}
        self._digest_by_path: dict[str, str] = {}
        self._warnings: list[str] = []
        self._filled_size = 0

    @cached_property
    def _settings(self) -> MergedConfig:
        """Loaded on demand, so that a fault in a config file does not stop plain commands."""
        settings = load_settings(self._root)
        if not self._overrides.providers:  # A workflow has said these as it started.
            self._warnings += settings.warnings
        return settings

    def plan(self, entries: list[JobEntry]) -> CheckedBatch:
        options = self._options
        jobs = [self._plan_job(entry) for entry in entries]
        worktrees = self._plan_worktrees(entries, jobs)
        self._warnings += access_notes(self._providers_used)
        for name in options.limits:
            self._check_provider(name, None, format_path(("limits", name)))
        plan = PlannedBatch(
            jobs=jobs,
            concurrency=self._overrides.concurrency or options.concurrency,
            limits=options.limits,
            fail_fast=options.fail_fast,
            budget=options.budget,
            max_pause_seconds=options.max_pause_seconds,
            keep_panes=self._overrides.keep_panes,
            trace=self._overrides.trace,
            providers={name: own for name, own in self._providers_used.items() if own},
        )
        if self._providers_used and not self._overrides.providers:
            # Imported late: a batch of plain commands never needs it.
            from okstra.intake.budgets import blind_spots, routes_of

            plan.prices = self._settings.prices
            self._warnings += blind_spots(
                plan.budget, routes_of(plan), plan.providers, plan.prices, spelled="budget."
            )
        if self._filled_size:  # No job has a prompt with `{item}` left in it, so none is stored.
            used = {job.prompt_digest for job in jobs}
            self._prompts = {key: text for key, text in self._prompts.items() if key in used}
        environments = {entry.job.worker_id: entry.job.env for entry in entries if entry.job.env}
        return CheckedBatch(
            options.task_key,
            options.task_type,
            plan,
            self._prompts,
            environments,
            self._warnings,
            worktrees,
            mcp_servers={e.job.worker_id: e.job.mcp_servers for e in entries if e.job.mcp_servers},
        )

    def _plan_worktrees(
        self, entries: list[JobEntry], jobs: list[PlannedJob]
    ) -> dict[str, WorktreeSetup]:
        pairs = zip(entries, jobs, strict=True)
        asking = {e.label: job for e, job in pairs if e.job.worktree and not e.job.continues}
        if not asking:
            return {}
        from okstra.intake.worktree_jobs import worktree_faults

        setup = self._settings.worktree
        self._faults.extend(worktree_faults(asking, self._root, setup))
        return {job.worker_id: setup for job in asking.values()}

    def _plan_job(self, entry: JobEntry) -> PlannedJob:
        job = entry.job
        if job.for_each:  # Its expansion has failed, and what holds `{item}` cannot be checked.
            return PlannedJob(worker_id=job.worker_id, role=job.worker_id)
        self._check_kind(entry)
        if not TOOL_FIELDS.isdisjoint(job.model_fields_set):
            self._check_tools(entry)
        model = job.model_execution_value or job.model
        if job.model and job.model != model:
            self._fault(
                entry, "model", f"differs from modelExecutionValue {quoted(model)}; keep one"
            )
        digest = self._take_prompt(entry)
        if digest and entry.item is not None:
            digest = self._with_item(entry, digest, entry.item)
        if digest and entry.meta and digest != entry.meta.prompt_digest:
            message = (
                f"the prompt has digest {digest}, but its metadata says {entry.meta.prompt_digest}"
            )
            self._fault(entry, "promptDigest", message)
        if digest and model:
            self._check_model_header(entry, self._prompts[digest], model)
        if job.instructions:
            digest = self._with_conventions(entry, digest)
        if digest and job.provider and not job.fallback:
            self._check_prompt_fits(entry, job.provider, self._prompts[digest])
        return PlannedJob(
            worker_id=job.worker_id,
            role=job.role or entry.group or job.worker_id,
            command=["/bin/sh", "-c", job.command] if isinstance(job.command, str) else job.command,
            provider=job.provider,
            model=model,
            fallback=job.fallback,
            prompt_digest=digest,
            duty_id=job.duty_id,
            dispatch_kind=job.dispatch_kind,
            cwd=self._take_cwd(entry),
            env_names=list(job.env),
            result_path=self._take_result_path(entry),
            round=job.round,
            depends_on=job.depends_on,
            priority=job.priority,
            timeout_seconds=job.timeout_seconds,
            idle_timeout_seconds=job.idle_timeout_seconds,
            retries=int(bool(job.provider)) if job.retries is None else job.retries,
            backend=self._overrides.backend or job.backend,
            resources=job.resources,
            access=job.access,
            network=bool(job.network),
            sandbox=job.sandbox is not False,
            mcp_server_names=list(job.mcp_servers) or None,
            args=job.args or None,
            variants={str(Route(job.provider or "", model)): job.variant} if job.variant else None,
            max_log_bytes=job.max_log_bytes or self._options.max_log_bytes,
            expects=entry.meta.expects if entry.meta else None,
            group=entry.group,
            item=entry.item,
            inputs=job.inputs,
            base_on=job.base_on,
        )

    def _check_kind(self, entry: JobEntry) -> None:
        job, faulty = entry.job, entry.faulty_keys
        if job.command and job.provider:
            self._fault(entry, "command", 'give "command" or "provider", not both')
        elif not (job.command or job.provider or faulty & {"command", "provider", "continues"}):
            self._fault(
                entry, "command", 'missing, expected "command", or "provider" with a prompt'
            )
        if job.provider is not None:
            self._check_provider(job.provider, entry.label, "provider")
            if job.prompt is None and not job.prompt_path and not faulty & {"prompt", "promptPath"}:
                self._fault(entry, "prompt", 'missing, expected "prompt" or "promptPath"')
        if job.command and job.fallback:
            self._fault(entry, "fallback", "only a job with a provider can have one")
        for index, route in enumerate(job.fallback):
            self._check_provider(Route.parse(route).provider, entry.label, f"fallback[{index}]")

    def _check_tools(self, entry: JobEntry) -> None:
        job = entry.job
        log.hide(secrets_in(job.mcp_servers))
        names = {"provider": job.provider or ""}
        names |= {f"fallback[{i}]": Route.parse(one).provider for i, one in enumerate(job.fallback)}
        providers = {
            key: (name, provider_named(name, self._providers_used[name]))
            for key, name in names.items()
            if name in self._providers_used
        }
        self._faults.extend(tool_faults(entry, providers))

    def _check_provider(self, name: str, job: str | None, key: str) -> None:
        if name in (pinned := self._pinned):
            self._providers_used[name] = pinned[name]
            return
        known = list(dict.fromkeys([*BUILT_IN, *pinned, *self._settings.providers]))
        if name in known:
            self._providers_used[name] = self._settings.providers.get(name)
            return
        expected = f"one of {', '.join(known)}, or your own from $OKSTRA_HOME/config.json"
        message = f"{quoted(name)} is not a provider, expected {expected}"
        guess = self._faults.guess(name, known)
        self._faults.append(Fault(message, job, key, quoted(name), expected, guess))

    def _take_prompt(self, entry: JobEntry) -> str | None:
        """Freeze the prompt, so that a later edit of its file cannot change a retry or a resume."""
        text, path = entry.job.prompt, entry.job.prompt_path
        if text is not None and path:
            self._fault(entry, "promptPath", 'give "prompt" or "promptPath", not both')
        elif path in self._digest_by_path:
            return self._digest_by_path[path]
        elif path:
            text = self._read_prompt(entry, path)
        if text is None:
            return None
        if entry.job.provider and not text.strip():
            self._fault(entry, "promptPath" if path else "prompt", "the prompt is empty")
            return None
        digest = digest_of(text)
        self._prompts[digest] = text
        if path:
            self._digest_by_path[path] = digest
        return digest

    def _with_item(self, entry: JobEntry, digest: str, item: str) -> str | None:
        """Freeze the prompt for one item, and return its digest."""
        from okstra.intake import fan_out

        template = self._prompts[digest]
        if ITEM not in template:
            note = f"the prompt of {entry.group} has no {ITEM}, so all its jobs get the same one"
            is_same = entry.job.provider and entry.job.prompt and entry.job.cwd == "."
            self._warnings += [note] if is_same and note not in self._warnings else []
            return digest
        self._filled_size += fan_out.size_for(template, [item])
        try:
            fan_out.check_size(self._filled_size)
        except BadInput as error:
            self._fault(entry, "promptPath", str(error))
            return None
        text = template.replace(ITEM, item)
        self._prompts[digest := digest_of(text)] = text
        return digest

    @cached_property
    def _conventions(self) -> "JobConventions":
        from okstra.intake.job_conventions import JobConventions  # Few batches ask for them.

        return JobConventions(self._settings, self._warnings)

    def _with_conventions(self, entry: JobEntry, digest: str | None) -> str | None:
        """Freeze the project's conventions with the prompt, and return the new digest."""
        job = entry.job
        if job.command:
            self._fault(entry, "instructions", "only a job with a provider can have this")
        if digest is None or self._faults:
            return digest
        names = [job.provider or "", *(Route.parse(route).provider for route in job.fallback)]
        used = self._providers_used
        agents = {name: provider_named(name, used[name]) for name in names if name in used}
        text = self._conventions.added_to(self._prompts[digest], self._resolve(job.cwd), agents)
        digest = digest_of(text)
        self._prompts[digest] = text
        return digest

    def _read_prompt(self, entry: JobEntry, path: str) -> str | None:
        file = self._resolve(path)
        if not os.path.exists(file):
            neighbours = next(os.walk(file.parent), ("", [], []))[2]
            guess = self._faults.guess(file.name, neighbours)
            message = f"there is no file {quoted(path, 200)}; paths start at {self._root}"
            suggestion = guess and os.path.join(os.path.dirname(path), guess)
            self._faults.append(
                Fault(message, entry.label, "promptPath", quoted(path), "a text file", suggestion)
            )
            return None
        try:
            return documents.read_file(file, regular_only=True)
        except BadInput as error:
            self._fault(entry, "promptPath", str(error))
            return None

    def _check_prompt_fits(self, entry: JobEntry, name: str, prompt: str) -> None:
        """A run's pinned providers are left to their attempts, so that its other workers go on."""
        definition = None if name in self._overrides.providers else self._providers_used.get(name)
        if definition and (provider := provider_named(name, definition)).needs_prompt_text:
            try:
                provider.invocation(AgentOptions(prompt=prompt))
            except CannotStart as refusal:
                self._fault(
                    entry, "promptPath" if entry.job.prompt_path else "prompt", str(refusal)
                )

    def _check_model_header(self, entry: JobEntry, prompt: str, model: str) -> None:
        if header := _MODEL_HEADER.search(prompt, endpos=_HEADER_CHARACTERS):
            # The header may name the role as well, as in "Codex worker, gpt-5".
            named = header[1].strip()
            if model != named and model not in re.split(r"[\s,`()]+", named):
                message = (
                    f"the prompt's **Model:** header says {quoted(named)}, "
                    f"but the job's model is {quoted(model)}; make them agree"
                )
                self._faults.append(
                    Fault(message, entry.label, "modelExecutionValue", quoted(model), quoted(named))
                )

    def _take_cwd(self, entry: JobEntry) -> str:
        job = entry.job
        if job.cwd == ".":
            return job.cwd
        folder = self._resolve(job.cwd)
        # An earlier job may yet make it.
        if not (os.path.isdir(folder) or job.round > 1 or job.depends_on or job.worktree):
            self._fault(entry, "cwd", f"there is no folder {quoted(job.cwd, 200)}")
        return stored_path(self._root, folder)

    def _take_result_path(self, entry: JobEntry) -> str | None:
        if (path := entry.job.result_path) is None:
            return None
        file = self._resolve(path)
        if os.path.islink(file):  # The user's own link, which an answer must not replace.
            file = real_path(file)
        nearest_parent = next(filter(os.path.exists, file.parents), file)
        if path.endswith("/") or (os.path.exists(file) and not os.path.isfile(file)):
            self._fault(
                entry, "resultPath", f"{quoted(path, 200)} is a folder or device, expected a file"
            )
        elif _OWN_FILES.search(os.path.realpath(file)):
            self._fault(
                entry, "resultPath", "okstra keeps its own files there; use worker-results/"
            )
        elif not os.path.isdir(nearest_parent):
            self._fault(entry, "resultPath", f"{nearest_parent} is a file, expected a folder")
        elif any(len(os.fsencode(part)) > 255 for part in file.parts):
            self._fault(entry, "resultPath", "a part of this path is longer than 255 bytes")
        return stored_path(self._root, file)

    def _resolve(self, path: str) -> Path:
        return Path(os.path.normpath(self._root / os.path.expanduser(path)))

    def _fault(self, entry: JobEntry, key: str, message: str) -> None:
        self._faults.append(Fault(message, entry.label, key))
