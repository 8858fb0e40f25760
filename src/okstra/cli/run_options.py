"""What `run` and `review` share: their options, and taking a question to its report."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from okstra.api import Run
from okstra.cli import options, terminal
from okstra.cli.foreground import drive
from okstra.contracts import documents
from okstra.contracts.backends import BackendName
from okstra.contracts.batch import Route
from okstra.contracts.findings import SEVERITIES, Language
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS
from okstra.contracts.workflow_spec import DEFAULT_MAX_PARTS, Change, WorkflowSpec
from okstra.journal.project import find_project_root
from okstra.review.request import ReviewRequest, ValidatedReview, prepare
from okstra.review.rules.coverage import by_reason, planned_coverage
from okstra.supervisor.submit import Submission
from okstra.util.text import join_limited, pluralize, printable, quoted

F = TypeVar("F", bound=Callable[..., int])


def _names(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if values and not names:
        raise click.BadParameter("expected at least one provider")
    return names


def once(*names: str, **keys: Any) -> Callable[[F], F]:
    """An option that refuses a second value, which click would let replace the first."""

    def only_one(_ctx: click.Context, _param: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            given = " and ".join(map(quoted, dict.fromkeys(values)))
            raise click.BadParameter(f"it takes one value, but was given {given}")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only_one, **keys)


task_argument = click.argument("task", required=False)
brief = once("--brief", metavar="FILE", help="Read the task from a file, or - for stdin.")
workers = click.option(
    "--workers",
    metavar="A,B:MODEL",
    multiple=True,
    callback=_names,
    help="Providers. Default: see above.",
)
language = click.option("--lang", "language", type=click.Choice(get_args(Language)), default="en")

_OPTIONS = (
    task_argument,
    brief,
    workers,
    click.option("--task-key", metavar="KEY", help="Names the run and its folder."),
    click.option(
        "--rounds",
        type=click.IntRange(0, 10),
        default=2,
        show_default=True,
        help="Of voting, at most.",
    ),
    click.option(
        "--adversarial", is_flag=True, help="Vote on every finding, with the burden on the claim."
    ),
    once("--critic", metavar="PROVIDER", help="Looks for what all the workers missed."),
    once("--report-writer", metavar="PROVIDER", help="Puts the conclusion into words."),
    once("--planner", metavar="PROVIDER", help="Writes a plan. Default: the first worker."),
    click.option(
        "--max-repairs", type=click.IntRange(1, 10), help="Rounds of repair of a plan. Default: 2."
    ),
    click.option("--reproduce", is_flag=True, help="Run the commands that workers offer as proof."),
    once("--baseline", metavar="REPORT", help="Mark findings new, known or gone."),
    click.option("--budget-usd", type=options.AMOUNT, help="Once it is spent, nothing new starts."),
    language,
    click.option(
        "--fail-on",
        type=click.Choice(SEVERITIES, case_sensitive=False),
        help="Exit 1 at or above it.",
    ),
    click.option("--allow-incomplete", is_flag=True, help="Let --fail-on pass unexamined files."),
    click.option(
        "--min-workers", type=click.IntRange(1), metavar="N", help="Exit 1 if fewer answered."
    ),
    click.option(
        "--max-parts",
        type=click.IntRange(1),
        default=DEFAULT_MAX_PARTS,
        metavar="N",
        help=f"Split a big diff into at most N parts. Default: {DEFAULT_MAX_PARTS}.",
    ),
    click.option(
        "--timeout",
        "timeout_seconds",
        type=options.AMOUNT,
        default=DEFAULT_TIMEOUT_SECONDS,
        help="Seconds for one attempt.",
    ),
    click.option("--backend", type=click.Choice(get_args(BackendName)), default="cli-wrapper"),
    options.trace,
    click.option("--keep-panes", is_flag=True, help="Leave every round's panes open."),
    options.detach,
    click.option(
        "--dry-run", is_flag=True, help="Check the question and show the roster. Run nothing."
    ),
    options.as_json,
    options.log_format,
    options.project_root,
)


def task_type(kinds: object) -> Callable[[F], F]:
    choice = click.Choice(get_args(kinds))
    return click.option("--type", "task_type", type=choice, default="error-analysis")


def question_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def read_task(task: str | None, brief: str | None, default: str | None = None) -> str:
    if task is not None and brief is not None:
        raise click.UsageError("give TASK or --brief, not both")
    if "-" in (task, brief):
        return documents.read_stream(sys.stdin.buffer, "standard input")
    if brief is not None:
        return documents.read_file(Path(brief))
    if (task := default if task is None else task) is None:
        raise click.UsageError("give TASK, or --brief FILE")
    return task


@dataclass(frozen=True, slots=True)
class OutputOptions:
    """What to do with a request once it has been checked."""

    detach: bool
    dry_run: bool
    as_json: bool
    log_format: str | None
    project_root: str | None

    @classmethod
    def taken_from(cls, choices: dict[str, Any]) -> "OutputOptions":
        return cls(**{field.name: choices.pop(field.name) for field in fields(cls)})

    @property
    def root(self) -> Path:
        return find_project_root(self.project_root)

    def deliver(self, prepared: ValidatedReview) -> int:
        if self.dry_run:
            return self.show(prepared.notes, _facts(prepared.spec), _lines(prepared.spec))
        return self.drive(prepared.admit())

    def show(self, notes: list[str], facts: dict[str, Any], lines: list[str]) -> int:
        for note in notes:
            terminal.say(f"okstra: {note}")
        as_json = json.dumps({"ok": True, "dryRun": True} | facts)
        terminal.emit(as_json if self.as_json else printable("\n".join(lines)))
        return 0

    def drive(self, submission: Submission) -> int:
        run = Run(submission)
        return drive(run, detach=self.detach, as_json=self.as_json, log_format=self.log_format)


def ask(delivery: OutputOptions, question: ReviewRequest) -> int:
    with prepare(delivery.root, question) as prepared:
        return delivery.deliver(prepared)


def _facts(spec: WorkflowSpec) -> dict[str, Any]:
    facts = spec.model_dump(mode="json", exclude={"change", "baseline", "providers", "prices"})
    if change := spec.change:
        coverage = planned_coverage(spec, change).model_dump(mode="json")
        facts |= {"changedFiles": change.paths, "parts": change.part_count, "coverage": coverage}
    return facts


def _lines(spec: WorkflowSpec) -> list[str]:
    change = spec.change
    of = f" of {pluralize(len(change.paths), 'changed file')}" if change else ""
    parts = f" in {pluralize(change.part_count, 'part')}" if change and change.part_count else ""
    votes = f", with up to {pluralize(spec.rounds, 'round')} of votes" if spec.roster else ""
    planner = spec.planning.planner if spec.planning else None
    seats = filter(None, [*spec.roster, spec.critic, spec.report_writer, planner])
    return [
        f"{spec.task_type}{of}{parts}{votes}; nothing was started",
        *(f"  {s.worker_id}: {Route(s.provider, s.model)} (family {s.family})" for s in seats),
        *(_left_out(spec, change) if change else []),
    ]


def _left_out(spec: WorkflowSpec, change: Change) -> Iterator[str]:
    coverage = planned_coverage(spec, change)
    for name, files in {"excluded": coverage.excluded, "unexamined": coverage.unexamined}.items():
        for reason, paths in by_reason(files).items():
            yield f"  {name} ({reason}): {join_limited(paths)}"
