"""What `run` and `review` share: their options, and taking a question to its report."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from okstra.api import Run
from okstra.cli import options, terminal
from okstra.cli.driving import drive
from okstra.contracts.findings import SEVERITIES, Language, QuestionKind
from okstra.contracts.inquiry import Inquiry
from okstra.contracts.jobs import BackendName
from okstra.contracts.plan import Route
from okstra.rules.text import counted, printable
from okstra.store import documents
from okstra.store.project import find_project_root
from okstra.workflows.questions import Question, Scope, prepare

F = TypeVar("F", bound=Callable[..., int])


def _names(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if values and not names:
        raise click.BadParameter("expected at least one provider")
    return names


task_argument = click.argument("task", required=False)
brief = click.option("--brief", metavar="FILE", help="Read the task from a file, or - for stdin.")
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
    click.option(
        "--type", "task_type", type=click.Choice(get_args(QuestionKind)), default="error-analysis"
    ),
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
    click.option("--critic", metavar="PROVIDER", help="Looks for what all the workers missed."),
    click.option("--report-writer", metavar="PROVIDER", help="Puts the conclusion into words."),
    click.option("--planner", metavar="PROVIDER", help="Writes a plan. Default: the first worker."),
    click.option(
        "--max-repairs", type=click.IntRange(1, 10), help="Rounds of repair of a plan. Default: 2."
    ),
    click.option("--reproduce", is_flag=True, help="Run the commands that workers offer as proof."),
    click.option("--baseline", metavar="REPORT", help="Mark findings new, known or gone."),
    click.option("--budget-usd", type=options.AMOUNT, help="Once it is spent, nothing new starts."),
    language,
    click.option(
        "--fail-on",
        type=click.Choice(SEVERITIES, case_sensitive=False),
        help="Exit 1 at or above it.",
    ),
    click.option(
        "--timeout",
        "timeout_seconds",
        type=options.AMOUNT,
        default=2400,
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


def ask(
    *,
    task: str,
    task_key: str,
    scope: Scope | None,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    log_format: str | None,
    project_root: str | None,
    **choices: Any,
) -> int:
    question = Question(task=task, task_key=task_key, scope=scope, **choices)
    with prepare(find_project_root(project_root), question) as prepared:
        if dry_run:
            for note in prepared.notes:
                terminal.say(f"okstra: {note}")
            terminal.emit(_as_json(prepared.inquiry) if as_json else _as_text(prepared.inquiry))
            return 0
        run = Run(prepared.admit())
    return drive(run, detach=detach, as_json=as_json, log_format=log_format)


def _as_json(inquiry: Inquiry) -> str:
    plan = inquiry.model_dump(mode="json", exclude={"change", "baseline", "providers", "prices"})
    changed = {"changedFiles": list(inquiry.change.lines)} if inquiry.change else {}
    return json.dumps({"ok": True, "dryRun": True} | plan | changed)


def _as_text(inquiry: Inquiry) -> str:
    of = f" of {counted(len(inquiry.change.lines), 'changed file')}" if inquiry.change else ""
    rounds = counted(inquiry.rounds, "round")
    lines = [f"{inquiry.task_type}{of}, with up to {rounds} of votes; nothing was started"]
    planner = inquiry.planning.planner if inquiry.planning else None
    for seat in filter(None, [*inquiry.roster, inquiry.critic, inquiry.report_writer, planner]):
        lines.append(
            f"  {seat.worker_id}: {Route(seat.provider, seat.model)} (family {seat.family})"
        )
    return printable("\n".join(lines))
