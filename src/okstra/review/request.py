"""Turning what a user asked of `okstra run` or `okstra review` into a checked workflow spec."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from okstra.contracts.config import ProviderDefinition
from okstra.contracts.findings import Severity, TaskKind
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import (
    Baseline,
    Change,
    PlanningSpec,
    ReleaseSpec,
    RosterMember,
    WorkflowSpec,
)
from okstra.git.exclusions import PathFilter
from okstra.intake.config import load_settings
from okstra.intake.review_rules import read_review_rules
from okstra.journal.layout import RunLayout, data_path, stored_path
from okstra.providers.analysers import Analyser
from okstra.providers.registry import provider_named
from okstra.review.changes import Scope, freeze_change
from okstra.review.rules.baseline import as_known
from okstra.supervisor.submit import Submission, admit_workflow
from okstra.util.errors import BadInput, Fault
from okstra.util.scopes import covers
from okstra.util.text import normalized, quoted
from okstra.workflow.options import RunOptions, budget_notes, task_faults, task_key_faults
from okstra.workflow.roster import RosterBuilder, default_workers

DEFAULT_REPAIRS = 2
_NO_READS = '{} does not say which files it examines; give its definition `reads`, as ["*.js"]'


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewRequest(RunOptions):
    """What a user asked `okstra run` or `okstra review` for."""

    task: str
    task_key: str
    task_type: TaskKind = "error-analysis"
    workers: Sequence[str] = ()
    critic: str | None = None
    report_writer: str | None = None
    planner: str | None = None
    max_repairs: int | None = None
    rounds: int = 2
    adversarial: bool = False
    reproduce: bool = False
    baseline: str | None = None
    fail_on: Severity | None = None
    allow_incomplete: bool = False
    min_workers: int | None = None
    scope: Scope | None = None
    closing: ReleaseSpec | None = None


@dataclass(slots=True)
class ValidatedReview:
    root: Path
    task_key: str
    spec: WorkflowSpec
    store: Path | None
    """Of the frozen change. It lasts until this is admitted."""
    notes: list[str] = field(default_factory=list)

    def admit(self) -> Submission:
        def prepare_run_dir(layout: RunLayout) -> None:
            if self.store and self.spec.change:
                shutil.copytree(self.store, layout.frozen_store)

        ticket = admit_workflow(self.root, self.task_key, self.spec, prepare_run_dir)
        ticket.notes = self.notes
        return ticket


@contextmanager
def prepare(root: Path, question: ReviewRequest) -> Iterator[ValidatedReview]:
    """Check the question, and freeze a review's change. Nothing is written to the project."""
    settings = load_settings(root)
    notes, seating = list(settings.warnings), RosterBuilder(settings)
    names, source = question.workers, "--workers"
    if not names:
        names, source = default_workers(settings)
        notes.append(f"the workers are {source}: {', '.join(names)}")
    roster = seating.roster(names, source)
    critic = seating.agent(question.critic, "critic", roster)
    writer = seating.agent(question.report_writer, "report-writer", roster)
    planner = seating.agent(question.planner, "planner", roster)
    if faults := [
        *_faults(question, has_workers=bool(names)),
        *_planning_faults(question, roster),
        *_path_faults(question),
        *seating.faults,
    ]:
        raise BadInput.listing("the question", faults)
    used = {
        seat.provider: settings.providers.get(seat.provider)
        for seat in filter(None, [*roster, critic, writer, planner])
    }
    has_an_agent = not all(seat.is_analyser for seat in roster)
    if critic and not (question.rounds and len(roster) >= 2 and has_an_agent):
        notes.append(
            "a critic's gaps need a vote, which takes rounds, two workers, and an agent among them"
        )
    notes += budget_notes(question, used)
    if question.scope and not has_an_agent:
        notes += [_NO_READS.format(name) for name, own in used.items() if own and not own.reads]
    planning = None
    if question.task_type == "implementation-planning":
        planning = PlanningSpec(
            planner=planner or writer,
            max_repairs=question.max_repairs or DEFAULT_REPAIRS,
            review_rules=read_review_rules(root, settings.review_rules),
        )
    with tempfile.TemporaryDirectory(prefix="okstra-") as folder:
        spec = WorkflowSpec(
            task_type=question.task_type,
            task=normalized(question.task),
            roster=roster,
            critic=critic,
            report_writer=None if planning else writer,
            planning=planning,
            rounds=question.rounds,
            adversarial=question.adversarial,
            reproduce=question.reproduce,
            baseline=_baseline(root, Path(question.baseline)) if question.baseline else None,
            change=_change(root, Path(folder), question, roster, used),
            fail_on=question.fail_on,
            allow_incomplete=question.allow_incomplete,
            min_workers=question.min_workers,
            roster_is_fallback=not (question.workers or settings.workers or has_an_agent),
            closing=question.closing,
            providers={name: own for name, own in used.items() if own},
            prices=settings.prices,
            project_name=root.name,
            **question.as_spec_fields(),
        )
        yield ValidatedReview(root, question.task_key, spec, Path(folder), notes)


def _faults(question: ReviewRequest, *, has_workers: bool) -> Iterator[Fault]:
    yield from task_faults(question.task)
    yield from task_key_faults(question.task_key)
    if question.baseline == "":
        yield Fault("found nothing, expected the path of a report", key="--baseline")
    if not has_workers:
        message = (
            "no agent CLI is logged in, and no analyser is installed; log in to claude or codex, "
            "or install okstra with its `analyzers` extra"
        )
        yield Fault(message, key="--workers")


def _planning_faults(question: ReviewRequest, roster: Sequence[RosterMember]) -> Iterator[Fault]:
    if question.task_type != "implementation-planning":
        given = {"--planner": question.planner, "--max-repairs": question.max_repairs}
        for flag in filter(given.get, given):
            yield Fault("this is for --type implementation-planning", key=flag)
    elif roster and all(seat.is_analyser for seat in roster):
        yield Fault("analysers cannot write or verify a plan; name an agent", key="--workers")


def _path_faults(question: ReviewRequest) -> Iterator[Fault]:
    paths = question.scope.paths if question.scope else PathFilter()
    for flag, globs in {"--path": paths.include, "--exclude": paths.exclude}.items():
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


def _change(
    root: Path,
    store: Path,
    question: ReviewRequest,
    roster: Sequence[RosterMember],
    definitions: Mapping[str, ProviderDefinition | None],
) -> Change | None:
    if question.scope is None:
        return None
    analysers = {
        seat.worker_id: _files_read_by(seat.provider, definitions[seat.provider])
        for seat in roster
        if seat.is_analyser
    }
    agents = [provider_named(name, own) for name, own in definitions.items()]
    return freeze_change(
        root,
        store,
        question.scope,
        max_parts=question.max_parts,
        agents=[provider for provider in agents if not provider.is_analyser],
        analysers=analysers,
    )


def _files_read_by(name: str, definition: ProviderDefinition | None) -> Callable[[str], bool]:
    if isinstance(provider := provider_named(name, definition), Analyser):
        return lambda path: path.endswith(provider.suffixes)
    return partial(covers, definition.reads or () if definition else ())
