"""The jobs of a batch that continue another: their faults, and the settings that they inherit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace

from okstra.contracts.batch import PlannedBatch, PlannedJob, Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.jobs import Job
from okstra.contracts.validation import Faults
from okstra.intake.shape import JobEntry
from okstra.journal.selection import name_one_job
from okstra.journal.state import JobState, RunState
from okstra.providers.registry import BUILT_IN, provider_named, provider_of
from okstra.util.errors import Fault
from okstra.util.text import one_line, quoted

_NEVER_INHERITED = frozenset(
    {"worker_id", "prompt_digest", "result_path", "round", "depends_on", "duty_id", "expects"}
    | {"dispatch_kind", "step", "continues", "interrupts", "stands_alone", "shell_limit"}
    | {"group", "inputs", "base_on"}
)
"""The fields of a planned job that are about its own prompt. It inherits all the others."""
_NO_AGENT = "is a command or an analyser, which has no conversation to continue"
_PLANNED_AS = {
    "env": "env_names",
    "mcp_servers": "mcp_server_names",
    "model_execution_value": "model",
    "variant": "variants",
}
_FROM_A_COPY = (
    "(The copy of the project that you read before is gone. You are now in the project itself.)"
)


@dataclass(slots=True)
class _Link:
    """A follow-up, with the id of the job that it continues."""

    entry: JobEntry
    earlier: str
    given: set[str]
    """The fields of its planned job that it has set itself."""


class FollowUps:
    """Links each follow-up of a batch to the job that it continues, here or in the run.

    Make it before the jobs are planned, as it fills in what their checks need. Then `inherit`.
    """

    def __init__(self, entries: list[JobEntry], run: RunState, faults: Faults) -> None:
        self._run, self._faults = run, faults
        self._by_id = {entry.job.worker_id: entry for entry in reversed(entries) if entry.has_id}
        self._first_members = {e.group: e.job.worker_id for e in reversed(entries) if e.group}
        self._links: list[_Link] = []
        """Each comes after the link of the job that it continues."""
        self._named = {name for entry in entries for name in _providers_named_by(entry)}
        self.providers: dict[str, ProviderDefinition | None] = {}
        """The definitions that the continued jobs ran with, whatever the config says by now."""
        self.warnings: list[str] = []
        for entry in self._in_order(entries):
            self._link(entry)

    @property
    def continued(self) -> dict[str, str]:
        """The job that each follow-up continues, by id. An earlier turn comes first."""
        return {link.entry.job.worker_id: link.earlier for link in self._links}

    def _in_order(self, entries: list[JobEntry]) -> Iterator[JobEntry]:
        """Yield the follow-ups, each after the one that it continues. A cycle is a fault."""
        seen: set[int] = set()
        for start in entries:
            trail: list[JobEntry] = []
            entry: JobEntry | None = start
            while entry and entry.job.continues is not None and id(entry) not in seen:
                seen.add(id(entry))
                trail.append(entry)
                entry = self._by_id.get(entry.job.continues)
            if entry and any(entry is member for member in trail):
                names = [member.job.worker_id for member in trail[trail.index(entry) :]]
                shown = " -> ".join([*names[:10], *["…"] * (len(names) > 10), names[0]])
                self._refuse(trail[-1], f"cycle: {shown}; the first job must continue none")
                for member in trail:
                    member.faulty_keys |= {"provider"}
            else:
                yield from reversed(trail)

    def _link(self, entry: JobEntry) -> None:
        job, name = entry.job, entry.job.continues or ""
        given = {_PLANNED_AS.get(field, field) for field in job.model_fields_set}
        if job.command:
            return self._refuse(entry, "only a job with a prompt can continue another")
        if other := self._by_id.get(name):
            if not self._follow_in_batch(entry, other):
                return None
            settings: Job | PlannedJob | None = other.job
            model = other.job.model_execution_value or other.job.model
            routes = [Route(other.job.provider or "", model), *map(Route.parse, other.job.fallback)]
        elif earlier := self._run.jobs.get(name):
            if not self._follow_in_run(entry, earlier):
                return None
            routes = earlier.routes[earlier.fallbacks_taken :]
            plan = earlier.plan.as_run_by(routes[0].provider)
            settings = plan
            if plan.access == "shell":  # It keeps its shell, and so only the routes that had one.
                routes = [r for r in routes if plan.as_run_by(r.provider).access == "shell"]
            if _was_in_a_copy(earlier.plan):
                settings = None
        elif member := self._first_member_of(name):
            return self._refuse(entry, name_one_job(name, member))
        else:
            others = (n for ids in (self._by_id, self._run.jobs) for n in ids if n != job.worker_id)
            guess = self._faults.guess(name, others)
            return self._refuse(entry, f"no job is named {quoted(name)}", guess)
        if job.provider in (None, routes[0].provider):
            job.provider = routes[0].provider
            job.model = job.model if "model" in given else routes[0].model
            job.fallback = job.fallback if "fallback" in given else list(map(str, routes[1:]))
        if "access" not in given:
            job.access = settings.access if settings else "read"
        if job.access == "shell":
            network, sandbox = (settings.network, settings.sandbox) if settings else (None, True)
            job.network = job.network if "network" in given else network or None
            job.sandbox = job.sandbox if "sandbox" in given else sandbox
        self._links.append(_Link(entry, name, given))
        return None

    def _first_member_of(self, group: str) -> str | None:
        if members := self._run.groups.get(group):
            return members[0].id
        return self._first_members.get(group)

    def _follow_in_batch(self, entry: JobEntry, other: JobEntry) -> bool:
        job, name = entry.job, quoted(other.job.worker_id)
        built_in = BUILT_IN.get(other.job.provider or "")
        if other.job.command or (built_in and built_in.is_analyser):
            self._refuse(entry, f"{name} {_NO_AGENT}")
        elif other.job.provider is None:
            entry.faulty_keys |= {"provider"}  # The fault is the other job's.
        elif job.round < other.job.round and "round" in job.model_fields_set:
            self._refuse(entry, f"{name} is in a later round ({other.job.round})")
        else:
            job.round = max(job.round, other.job.round)
            job.depends_on = list(dict.fromkeys([*job.depends_on, other.job.worker_id]))
            return True
        return False

    def _follow_in_run(self, entry: JobEntry, earlier: JobState) -> bool:
        if earlier.batch is None:
            self._refuse(entry, f"{quoted(earlier.id)} runs inside the lead, so tell it there")
            return False
        if (provider := provider_of(earlier)) is None or provider.is_analyser:
            self._refuse(entry, f"{quoted(earlier.id)} {_NO_AGENT}")
            return False
        for name in {route.provider for route in earlier.routes} - self._named:
            self.providers[name] = earlier.batch.plan.providers.get(name)
        if _was_in_a_copy(earlier.plan):
            self.warnings.append(
                f"{earlier.id} worked in a copy of the project; its follow-up reads the project "
                "as it is now"
            )
            if entry.job.prompt and entry.job.prompt.strip():
                entry.job.prompt += f"\n\n{_FROM_A_COPY}"
        return True

    def inherit(
        self, batch: PlannedBatch, prompts: Mapping[str, str], in_worktrees: set[str]
    ) -> None:
        """Replace each follow-up of `batch` by a copy of the job it continues, under its own keys.

        `in_worktrees` has the ids of the jobs that are yet to be given a worktree.
        """
        jobs = batch.jobs
        places = {job.worker_id: place for place, job in enumerate(jobs)}
        for link in self._links:
            entry, place = link.entry, places[link.entry.job.worker_id]
            in_batch = link.earlier in self._by_id
            earlier = jobs[places[link.earlier]] if in_batch else self._run.jobs[link.earlier].plan
            jobs[place] = job = _merged(jobs[place], earlier, link)
            if earlier.isolation:
                subject = one_line(prompts.get(job.prompt_digest or "", ""), 72)
                job.isolation = earlier.isolation.for_follow_up(subject, link.earlier)
            has_worktree = bool(earlier.isolation) or link.earlier in in_worktrees
            if has_worktree:
                in_worktrees.add(job.worker_id)
            self._check_place(link, earlier, job, has_worktree=has_worktree)
            if job.mcp_server_names and "mcp_server_names" not in link.given:
                self._check_inherited_servers(link, job, batch)
            # The check for rival writers reads these.
            entry.job.cwd, entry.job.worktree = job.cwd, has_worktree

    def _check_inherited_servers(self, link: _Link, job: PlannedJob, batch: PlannedBatch) -> None:
        names = {"provider": job.provider or ""} if "provider" in link.given else {}
        if "fallback" in link.given:
            names |= {f"fallback[{i}]": Route.parse(r).provider for i, r in enumerate(job.fallback)}
        for key, name in names.items():
            definition = batch.providers.get(name)
            is_known = definition or name in BUILT_IN  # Any other name is a fault already.
            if is_known and not provider_named(name, definition).mcp_transports:
                message = (
                    f"{name} cannot be given the MCP servers of {quoted(link.earlier)}; "
                    'give "mcpServers": {} to go on without them'
                )
                self._faults.append(Fault(message, link.entry.label, key))

    def _check_place(
        self, link: _Link, earlier: PlannedJob, job: PlannedJob, *, has_worktree: bool
    ) -> None:
        name, label = quoted(link.earlier), link.entry.label
        moved = f"a follow-up works where {name} did; leave this out"
        if "cwd" in link.given and job.cwd != earlier.cwd:
            self._faults.append(Fault(moved, label, "cwd"))
        if "worktree" in link.given and link.entry.job.worktree != has_worktree:
            self._faults.append(Fault(moved, label, "worktree"))
        if has_worktree and earlier.access == "read" and job.access != "read":
            message = f"the worktree of {name} keeps no changes; start a job of its own for those"
            self._faults.append(Fault(message, label, "access"))

    def _refuse(self, entry: JobEntry, message: str, guess: str | None = None) -> None:
        found = quoted(entry.job.continues or "")
        self._faults.append(Fault(message, entry.label, "continues", found, suggestion=guess))
        entry.faulty_keys |= {"provider"}  # It had none to inherit, which is no second fault.


def _providers_named_by(entry: JobEntry) -> list[str]:
    """The providers that a job takes from the config as it is now."""
    names = [entry.job.provider, *(Route.parse(route).provider for route in entry.job.fallback)]
    return list(filter(None, names))


def _was_in_a_copy(job: PlannedJob) -> bool:
    """Whether it ran in a copy that its workflow removes, as a reviewer does."""
    return job.isolation is None and (job.in_own_checkout or job.throwaway is not None)


def _merged(own: PlannedJob, earlier: PlannedJob, link: _Link) -> PlannedJob:
    kept = _NEVER_INHERITED | link.given | {"provider", "model", "fallback"}
    kept |= {"access", "network", "sandbox"}  # `_link` has settled these.
    if own.provider != earlier.provider:
        kept |= {"args"}  # They suit one CLI.
    if own.item is not None:
        kept |= {"item"}
    if earlier.role == earlier.worker_id:
        kept |= {"role"}
    if _was_in_a_copy(earlier):
        kept |= {"cwd", "in_own_checkout", "throwaway"}
    job = replace(earlier, **{f.name: getattr(own, f.name) for f in fields(own) if f.name in kept})
    job.continues = link.earlier
    job.env_names = list(dict.fromkeys([*earlier.env_names, *own.env_names]))
    if "dispatch_kind" not in link.given:
        job.dispatch_kind = "follow-up"
    return job
