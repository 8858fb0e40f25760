"""Requests for a question or a review, and the checks that make a workflow spec of one."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from okstra.contracts.batch import Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.conventions import Conventions
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.findings import REVIEW_TASK, REVIEW_TYPES, Severity
from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.pull_requests import PostingSpec, PullRequest
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import (
    AgentTools,
    Baseline,
    Change,
    ReproductionSandbox,
    RosterMember,
    WorkflowSpec,
)
from okstra.git.snapshots import is_repository
from okstra.intake.config import MergedConfig, load_settings
from okstra.intake.conventions import conventions_at, conventions_on_disk
from okstra.journal.layout import RunLayout, data_path, stored_path
from okstra.providers.analysers import Analyser
from okstra.providers.base import Provider
from okstra.providers.conventions import named_in
from okstra.providers.registry import access_notes, provider_named
from okstra.review.changes import Scope, freeze_change
from okstra.review.dismissals import place_dismissals
from okstra.review.last_review import LastReview, find_last_review
from okstra.review.reproduction_sandbox import describe_sandbox, find_sandbox
from okstra.review.rules.baseline import as_known
from okstra.review.rules.coverage import by_reason, planned_coverage
from okstra.util.errors import BadInput, Fault
from okstra.util.scopes import covers
from okstra.util.scratch import temporary_folder
from okstra.util.text import join_limited, normalized, pluralize, quoted
from okstra.workflow.default_roster import default_roster
from okstra.workflow.options import budget_notes, task_faults, task_key_faults
from okstra.workflow.roster import RosterBuilder
from okstra.workflow.task_type import (
    DryRun,
    TaskRequest,
    ValidatedSpec,
    describe_agents,
    member_lines,
)
from okstra.workflow.tools import ToolCheck, describe_shell

REVIEW_TASK_KEY = "review"
_NO_READS = '{} does not say which files it examines; give its definition `reads`, as ["*.js"]'

AgentsByDuty = Mapping[str, RosterMember | None]


@dataclass(slots=True)
class ValidatedReview(ValidatedSpec):
    """A checked question. If it is about a change, that has been frozen."""

    store: Path | None = None
    """The temporary folder that holds the frozen change until the run exists."""

    def prepare_run_dir(self, layout: RunLayout) -> None:
        if self.store and self.spec.change:
            shutil.copytree(self.store, layout.frozen_store)

    def describe(self) -> DryRun:
        spec, change, facts = self.spec, self.spec.change, ValidatedSpec.describe(self).facts
        planner = spec.planning.planner if spec.planning else None
        lines = member_lines([*spec.roster, spec.critic, spec.report_writer, planner])
        what = spec.task_type
        if change:
            coverage = planned_coverage(spec, change)
            facts |= {"changedFiles": change.paths, "parts": change.part_count}
            facts["coverage"] = coverage.model_dump(mode="json")
            what += f" of {pluralize(len(change.paths), 'changed file')}"
            what += f" in {pluralize(change.part_count, 'part')}" if change.part_count else ""
            what += f" since {spec.since_last.run_id}" if spec.since_last else ""
            left_out = {"excluded": coverage.excluded, "unexamined": coverage.unexamined}
            lines += [
                f"  {name} ({reason}): {join_limited(paths)}"
                for name, files in left_out.items()
                for reason, paths in by_reason(files).items()
            ]
        if spec.posting:
            lines.append(f"  posts to: {spec.posting.to.name}, {spec.posting.to.url}")
        lines += describe_agents(spec.conventions, spec.tools).lines
        votes = f"with up to {pluralize(spec.rounds, 'round')} of votes"
        return DryRun(facts, [f"{what}, {votes}; nothing was started", *lines])


@dataclass(frozen=True, slots=True, kw_only=True)
class VotedRequest(TaskRequest):
    """The fields of every request whose workers vote on each other's findings."""

    workers: Sequence[str] = ()
    """Each is `provider[:model]`. By default, the configured roster or whoever is logged in."""
    critic: str | None = None
    rounds: Annotated[int, Field(ge=0, le=10)] = 2
    adversarial: bool = False
    reproduce: bool = False
    min_workers: PositiveInt | None = None
    instructions: bool = True
    """Whether workers get the project's conventions: files such as AGENTS.md, and `reviewRules`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QuestionRequest(VotedRequest):
    """A question about the project for several workers, as `okstra run` puts it."""

    task: str
    task_key: str = DEFAULT_TASK_KEY
    task_type: str = "error-analysis"
    """Or "improvement-discovery"."""
    report_writer: str | None = None
    baseline: str | Path | None = None
    fail_on: Severity | None = None
    allow_incomplete: bool = False
    scope: Scope | None = None
    """The change that it is about, if any."""
    post_to: PullRequest | None = None
    """The pull request that gets the report as comments. The change must be its head."""

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedReview]:
        """Check the question, and freeze its change. Nothing is written to the project."""
        pull = self.scope.pull_request if self.scope else None
        settings = load_settings(root, at=pull.base_commit if pull else None)
        notes, builder = list(settings.warnings), RosterBuilder(settings)
        names, source = self._worker_names(settings, notes)
        roster = self._usable_members(builder.roster(names, source), notes)
        agents = {duty: builder.agent(name, duty, roster) for duty, name in self._duties().items()}
        used = {
            member.provider: settings.providers.get(member.provider)
            for member in filter(None, [*roster, *agents.values()])
        }
        check = ToolCheck(self)
        if not builder.faults:
            self._check_tools(check, [*roster, agents["critic"]], used)
        if faults := [
            *self._faults(roster, has_workers=bool(names)),
            *builder.faults,
            *check.faults,
        ]:
            raise BadInput.listing("the request", faults)
        sandbox = find_sandbox(check.tools or AgentTools()) if self.reproduce else None
        has_an_agent = not all(member.is_analyser for member in roster)
        notes += self._tool_notes(check, sandbox)
        notes += self._roster_notes(settings, roster, agents, used)
        with temporary_folder() as folder:
            last = self._last_review(root, notes)
            change, conventions = self._change_and_conventions(settings, folder, roster, used, last)
            notes += conventions.notes if conventions else []
            spec = WorkflowSpec(
                task_type=self.task_type,
                task=normalized(self.task),
                roster=roster,
                critic=agents["critic"],
                **self._own_spec_fields(settings, agents, conventions),
                tools=check.tools,
                rounds=self.rounds,
                adversarial=self.adversarial,
                reproduce=self.reproduce,
                reproduction_sandbox=sandbox,
                baseline=_baseline(root, Path(self.baseline)) if self.baseline else None,
                change=change,
                dismissals=self._dismissals(root, folder, change, notes),
                since_last=last and last.since,
                posting=self._posting(change),
                conventions=conventions and conventions.or_none(),
                max_parts=(self.scope or Scope()).max_parts,
                fail_on=self.fail_on,
                allow_incomplete=self.allow_incomplete,
                min_workers=self.min_workers,
                roster_is_fallback=not (self.workers or settings.workers or has_an_agent),
                providers={name: own for name, own in used.items() if own},
                prices=settings.prices,
                project_name=root.name,
                **self.as_spec_fields(),
            )
            yield ValidatedReview(root, self.task_key, spec, notes, folder, servers=check.servers)

    def _worker_names(self, settings: MergedConfig, notes: list[str]) -> tuple[Sequence[str], str]:
        """Return the workers that were named, or else the default ones, and their source."""
        if self.workers:
            return self.workers, "--workers"
        names, source, left_out = default_roster(settings)
        if left_out and not names:
            raise BadInput.listing("the request", [Fault(why, key="--workers") for why in left_out])
        notes += [*left_out, f"the workers are {source}: {', '.join(names)}"]
        if len(names) == 1 and not settings.workers:
            notes.append("nobody can check a single worker; `okstra doctor` shows how to add one")
        return names, source

    def _tool_notes(self, check: ToolCheck, sandbox: ReproductionSandbox | None) -> Iterator[str]:
        if self.access == "shell":
            yield f"each worker has a shell in a copy of its own, {describe_shell(check.tools)}"
        if sandbox:
            yield describe_sandbox(sandbox)

    def _roster_notes(
        self,
        settings: MergedConfig,
        roster: Sequence[RosterMember],
        agents: AgentsByDuty,
        definitions: Mapping[str, ProviderDefinition | None],
    ) -> Iterator[str]:
        has_an_agent = not all(member.is_analyser for member in roster)
        if agents["critic"] and not (self.rounds and len(roster) >= 2 and has_an_agent):
            yield (
                "a critic's gaps need a vote, "
                "which takes rounds, two workers, and an agent among them"
            )
        members = filter(None, [*roster, *agents.values()])
        yield from budget_notes(self, [Route(one.provider, one.model) for one in members], settings)
        yield from access_notes(definitions)
        if self.scope and not has_an_agent:
            for name, definition in definitions.items():
                if definition and not definition.reads:
                    yield _NO_READS.format(name)

    def _posting(self, change: Change | None) -> PostingSpec | None:
        if self.post_to is None:
            return None
        head, has_more = (
            (change.head_commit, change.has_uncommitted_work) if change else (None, True)
        )
        if why := self.post_to.mismatch(head, has_more):
            raise BadInput(f"--post: {why}")
        return PostingSpec(to=self.post_to)

    def _check_tools(
        self,
        check: ToolCheck,
        examiners: Sequence[RosterMember | None],
        definitions: Mapping[str, ProviderDefinition | None],
    ) -> None:
        agents = agents_among(definitions)
        check.refuse_access("write", "these workers change nothing; use read or shell")
        if not self.reproduce:
            check.refuse_shell_flags_without_shell("--access shell or --reproduce")
        if self.access == "shell":
            names = [one.provider for one in examiners if one and not one.is_analyser]
            check.require_shell({name: agents[name] for name in names})
        check.require_servers(agents)
        unused = {"--access": self.access == "shell", "--mcp-config": bool(check.servers)}
        for flag in filter(unused.get, unused) if definitions and not agents else ():
            check.faults.append(Fault("analysers have no use for this; name an agent", key=flag))

    def _change_and_conventions(
        self,
        settings: MergedConfig,
        store: Path,
        roster: Sequence[RosterMember],
        definitions: Mapping[str, ProviderDefinition | None],
        last: LastReview | None,
    ) -> tuple[Change | None, Conventions | None]:
        """Freeze the change, if there is one, and read the conventions that apply."""
        agents = list(agents_among(definitions).values())
        if self.scope is None:
            if not (self.instructions and agents):
                return None, None
            return None, conventions_on_disk(settings, agents, named_in(self.task))
        read = partial(conventions_at, settings, agents) if self.instructions else None
        return freeze_change(
            settings.root,
            store,
            self.scope,
            agents=agents,
            analysers=analysers_among(roster, definitions),
            read_conventions=read,
            last=last,
        )

    def _last_review(self, root: Path, notes: list[str]) -> LastReview | None:
        if not (self.scope and self.scope.since_last and is_repository(root)):
            return None
        if not (last := find_last_review(root, self.task_type, self.min_workers or 0, notes)):
            notes.append("this branch has had no review yet, so this is an ordinary one")
        return last

    def _dismissals(
        self, root: Path, store: Path, change: Change | None, notes: list[str]
    ) -> list[PlacedDismissal]:
        """Place the dismissals, for a review. Other task types share this request and have none."""
        if self.task_type not in REVIEW_TYPES:
            return []
        return place_dismissals(root, store, self.scope, change, notes)

    def _usable_members(self, roster: list[RosterMember], notes: list[str]) -> list[RosterMember]:
        """The members that can do this task. Whoever is left out gets a note."""
        return roster

    def _duties(self) -> dict[str, str | None]:
        """The provider that the user named for each duty outside the roster."""
        return {"critic": self.critic, "report-writer": self.report_writer}

    def _own_spec_fields(
        self, settings: MergedConfig, agents: AgentsByDuty, conventions: Conventions | None
    ) -> dict[str, Any]:
        return {"report_writer": agents["report-writer"]}

    def _faults(self, roster: Sequence[RosterMember], *, has_workers: bool) -> Iterator[Fault]:
        yield from task_faults(self.task)
        yield from task_key_faults(self.task_key)
        if self.baseline == "":
            yield Fault("found nothing, expected the path of a report", key="--baseline")
        if not has_workers:
            message = (
                "no agent CLI is installed and logged in. `okstra doctor` says how to set up "
                "claude or codex, or how to review Python without an agent"
            )
            yield Fault(message)
        if self.scope:
            yield from _scope_faults(self.scope)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewRequest(QuestionRequest):
    """A review of a change, as `okstra review` does it. By default, of the uncommitted work."""

    task: str = REVIEW_TASK
    task_key: str = REVIEW_TASK_KEY
    scope: Scope = field(default_factory=Scope)


def _scope_faults(scope: Scope) -> Iterator[Fault]:
    if scope.staged and scope.base is not None:
        yield Fault("give --staged or --base, not both", key="--staged")
    if scope.staged and scope.commit is not None:
        yield Fault("give --staged or --commit, not both", key="--staged")
    if scope.since_last and (scope.staged or scope.commit is not None):
        message = "it reviews the checkout, so it cannot go with --staged, --commit or --pr"
        yield Fault(message, key="--since-last")
    if scope.max_parts < 1:
        yield Fault(f"found {scope.max_parts}, expected at least 1", key="--max-parts")
    for flag, globs in {"--path": scope.include, "--exclude": scope.exclude}.items():
        if isinstance(globs, str):
            yield Fault(f"found {quoted(globs)}, expected a list of globs", key=flag)
            continue
        for glob in globs:
            if not glob.strip():
                yield Fault("found nothing, expected a file, a folder or a glob", key=flag)
            elif glob.startswith(("/", "~")) or ".." in glob.split("/"):
                yield Fault(f"{quoted(glob)} must be written from the project's root", key=flag)


def _baseline(root: Path, path: Path) -> Baseline:
    report = read_model(data_path(path), Report)
    return Baseline(
        path=stored_path(root, path.absolute()),
        change=report.meta.change,
        base_commit=report.meta.base_commit,
        findings=list(map(as_known, report.findings)),
    )


def agents_among(definitions: Mapping[str, ProviderDefinition | None]) -> dict[str, Provider]:
    providers = {name: provider_named(name, own) for name, own in definitions.items()}
    return {name: provider for name, provider in providers.items() if not provider.is_analyser}


def analysers_among(
    roster: Sequence[RosterMember], definitions: Mapping[str, ProviderDefinition | None]
) -> dict[str, Callable[[str], bool]]:
    """Which paths each analyser reads, by its worker id."""
    return {
        member.worker_id: _files_read_by(member.provider, definitions[member.provider])
        for member in roster
        if member.is_analyser
    }


def _files_read_by(name: str, definition: ProviderDefinition | None) -> Callable[[str], bool]:
    if isinstance(provider := provider_named(name, definition), Analyser):
        return lambda path: path.endswith(provider.suffixes)
    return partial(covers, definition.reads or () if definition else ())
