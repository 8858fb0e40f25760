"""What the commands that start a task share: their options, and starting a request.

A command picks single options or groups of them with `pick`. Each option has the name of the
request's field that it fills.
"""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from click.core import ParameterSource

from okstra.api import Run
from okstra.cli import options, short_output, terminal
from okstra.cli.command_classes import Argument
from okstra.cli.foreground import drive
from okstra.cli.views.next_commands import after_dry_run
from okstra.contracts import documents
from okstra.contracts.backends import BackendName
from okstra.contracts.findings import SEVERITIES
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS, Access
from okstra.contracts.workflow_spec import DEFAULT_MAX_PARTS, ReviewMode
from okstra.journal.project import find_project_root
from okstra.tasks.hooks import TaskHooks, Workflow
from okstra.tasks.table import TASK_TYPES, task_type_named
from okstra.util.errors import BadInput, Fault
from okstra.util.text import printable, quoted
from okstra.workflow.task_type import TaskRequest, ValidatedRequest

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


def pull_request(help_text: str) -> Callable[[F], F]:
    return once("--pr", "number", type=click.IntRange(1, 10**12), metavar="N", help=help_text)


task_argument = click.argument(
    "task",
    cls=Argument,
    required=False,
    help="What the agents are to do, in your own words, or - for stdin.",
)
brief = once(
    "--brief",
    metavar="FILE",
    help="Read the task from a file, or - for stdin. At most 1,000,000 characters.",
)
workers_option = partial(
    click.option, "--workers", metavar="A,B:MODEL", multiple=True, callback=_names
)
workers = workers_option(
    help="The agents to use, at most 32, such as claude,codex:gpt-5. One provider may appear "
    "twice, with different models. Default: `workers` in the config, else the agent CLIs "
    "that are logged in.",
)
language = once(
    "--lang",
    "language",
    metavar="CODE",
    default=["en"],
    help="The language of the report, such as ko, ja or pt-BR. Default: en.",
)
instructions = click.option(
    "--no-instructions",
    "instructions",
    flag_value=False,
    default=True,
    help="Do not give agents the project's conventions: AGENTS.md, CLAUDE.md, GEMINI.md and "
    "reviewRules.",
)

max_parts = click.option(
    "--max-parts",
    type=click.IntRange(1),
    default=DEFAULT_MAX_PARTS,
    metavar="N",
    help=f"Split a big diff into at most N parts. Default: {DEFAULT_MAX_PARTS}.",
)

# Of a task whose workers vote

rounds = click.option(
    "--rounds",
    type=click.IntRange(0, 10),
    default=2,
    show_default=True,
    metavar="N",
    help="The most rounds of voting. With 0, nothing is verified.",
)
adversarial = click.option(
    "--adversarial",
    is_flag=True,
    help="Put every finding to a vote, with the burden of proof on the claim.",
)
critic = once(
    "--critic", metavar="PROVIDER", help="Have this agent look for what all the workers missed."
)
reproduce = click.option(
    "--reproduce", is_flag=True, help="Run the commands that workers offer as proof of a finding."
)
min_workers = click.option(
    "--min-workers",
    type=click.IntRange(1),
    metavar="N",
    help="Exit 1 if fewer than N workers answered.",
)
OF_A_VOTE = (workers, rounds, adversarial, critic, reproduce, min_workers)

# Of a report with findings

report_writer = once(
    "--report-writer",
    metavar="PROVIDER",
    help="Have this agent put the report's conclusion into words.",
)
baseline = once(
    "--baseline",
    metavar="REPORT",
    help="Compare with an earlier report, and mark each finding as new, known or gone.",
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES, case_sensitive=False),
    metavar="SEVERITY",
    help="Exit 1 if a finding is this severe or worse, or if a file was not examined.",
)
allow_incomplete = click.option(
    "--allow-incomplete",
    is_flag=True,
    help="Let --fail-on pass even if some files were not examined.",
)
OF_FINDINGS = (report_writer, baseline, fail_on, allow_incomplete)

OF_PLANNING = (
    once(
        "--planner",
        metavar="PROVIDER",
        help="The agent that writes the plan. Default: the report writer, else the first agent "
        "that answered.",
    ),
    click.option(
        "--max-repairs",
        type=click.IntRange(1, 10),
        metavar="N",
        help="The most rounds in which a faulty plan is repaired. Default: 2.",
    ),
)

# Of an implementation

checks = click.option(
    "--check",
    "checks",
    metavar="CMD",
    multiple=True,
    help="A shell command that exits 0 once the work is done, such as your tests. Repeatable, "
    "up to 100.",
)
write = click.option(
    "--write",
    metavar="GLOB",
    multiple=True,
    help="A file, folder or glob that may be edited. Repeatable. Default: the whole project.",
)
OF_A_GOAL = (
    checks,
    write,
    click.option(
        "--accept",
        metavar="TEXT",
        multiple=True,
        help="Something that must be true of the finished work. Repeatable.",
    ),
    once(
        "--gap", metavar="TEXT", help="A question that an agent looks into before the work begins."
    ),
)
OF_AN_APPROVED_PLAN = (
    once(
        "--plan",
        "--approved-plan",
        "approved_plan",
        metavar="REPORT",
        help="The approved plan to implement: its Markdown file, its data file or its run id.",
    ),
    click.option(
        "--approve", is_flag=True, help="Approve the plan first, as `okstra approve` would."
    ),
    once(
        "--implementation-option",
        metavar="NAME",
        help="Which of the plan's options to implement. Default: the approved one.",
    ),
    once(
        "--stage",
        type=click.IntRange(1),
        metavar="N",
        help="Implement only this stage of the plan. Those that it depends on must be done.",
    ),
)
OF_AN_EXECUTOR = (
    once(
        "--executor",
        metavar="A[:MODEL],B",
        help="The agent that edits the files. Several compete, and the best work is kept. Default: "
        "as the config routes it, else the first worker.",
    ),
    click.option(
        "--review",
        type=click.Choice(get_args(ReviewMode)),
        default="auto",
        help="When another agent reviews the work. Default: auto, which is when the change is "
        "risky.",
    ),
    click.option(
        "--max-fixes",
        type=click.IntRange(0, 20),
        default=2,
        metavar="N",
        help="How often to try to fix a stage that fails, before giving up. Default: 2.",
    ),
)
canary = click.option(
    "--no-canary",
    "canary",
    flag_value=False,
    default=True,
    help="Skip the proof that a check really depends on the change.",
)

OF_A_QUESTION = (
    *(task_argument, brief, *OF_A_VOTE, *OF_FINDINGS, *OF_PLANNING),
    *(instructions, language, max_parts),
)
OF_ANY_RUN = (
    click.option(
        "--task-key", metavar="KEY", help="A name for the run and its folder, such as shop/refunds."
    ),
    once(
        "--access",
        type=click.Choice(get_args(Access)),
        help="Whether agents may only read, also edit files, or also run commands in a sandbox. "
        "Default: read, and for an executor shell.",
    ),
    click.option("--network", is_flag=True, help="Let the agents' commands reach the network."),
    click.option(
        "--no-sandbox",
        "sandbox",
        flag_value=False,
        default=True,
        help="Run the agents' commands with your own rights, outside the sandbox.",
    ),
    once(
        "--mcp-config",
        metavar="FILE",
        help="Give the agents the MCP servers that this file defines.",
    ),
    click.option(
        "--budget-usd",
        type=options.AMOUNT,
        metavar="USD",
        help="Stop the agents once the whole run has cost this many US dollars.",
    ),
    click.option(
        "--timeout",
        "timeout_seconds",
        type=options.AMOUNT,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        show_default=True,
        help="How long one attempt of one worker may take.",
    ),
    click.option(
        "--backend",
        type=click.Choice(get_args(BackendName)),
        default="cli-wrapper",
        metavar="NAME",
        show_default=True,
        help="Where the workers run: as plain processes (cli-wrapper), in panes, or on a Ray "
        "cluster.",
    ),
    options.trace,
    click.option("--keep-panes", is_flag=True, help="Leave every round's tmux or cmux panes open."),
    options.detach,
    options.on_finish,
    click.option(
        "--dry-run",
        is_flag=True,
        help="Check the request and show what would run, without running it.",
    ),
    options.json_or_summary,
    options.log_format,
    options.project_root,
)


def task_type(names: Iterable[str]) -> Callable[[F], F]:
    return click.option(
        "--type",
        "task_type",
        type=click.Choice(list(names)),
        metavar="TYPE",
        default="error-analysis",
        show_default=True,
        help="The kind of task. error-analysis looks for defects, and improvement-discovery for "
        "what could be better.",
    )


def pick(*picked: Callable[[Any], Any]) -> Callable[[F], F]:
    """Give a command these options, in the order in which its help is to list them."""

    def decorate(function: F) -> F:
        for option in reversed(picked):
            function = option(function)
        return function

    return decorate


def question_options(function: F) -> F:
    return pick(*OF_A_QUESTION, *OF_ANY_RUN)(function)


def options_of_any_run(function: F) -> F:
    return pick(*OF_ANY_RUN)(function)


def read_task(
    task: str | None, brief: str | None, default: str | None = None, *, name: str = "TASK"
) -> str:
    if task is not None and brief is not None:
        raise click.UsageError(f"give {name} or --brief, not both")
    if "-" in (task, brief):
        return documents.read_stream(sys.stdin.buffer, "standard input")
    if brief is not None:
        return documents.read_file(Path(brief))
    if (task := default if task is None else task) is None:
        raise click.UsageError(f"give {name}, or --brief FILE")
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

    def start(self, request: TaskRequest, workflow: Workflow | None = None) -> int:
        """Check the request, and then run it or only show it. Return the exit code."""
        root = options.settled_root(self.project_root)
        with request.validated(root, is_dry=self.dry_run) as validated:
            if self.dry_run:
                return self._show(validated)
            run = Run(validated.admit(), TaskHooks(workflow))
        return drive(run, detach=self.detach, as_json=self.as_json, log_format=self.log_format)

    def _show(self, validated: ValidatedRequest) -> int:
        facts, lines = validated.describe()
        if options.wants_summary():
            terminal.emit(short_output.dry_run_line(facts | {"notes": validated.notes}))
            return 0
        for note in validated.notes:
            terminal.say(f"okstra: {note}")
        if self.as_json:
            terminal.emit(json.dumps({"ok": True, "dryRun": True} | facts))
        else:
            terminal.emit(after_dry_run(printable("\n".join(lines))))
        return 0


def start_task(task_type: str, choices: dict[str, Any], output: OutputOptions) -> int:
    """Make a request of that type from a command's options, and start it."""
    choices, request = without_unset(choices), task_type_named(task_type).request
    needs_task = any(field.name == "task" and field.default is MISSING for field in fields(request))
    if needs_task or choices.keys() & {"task", "brief"}:
        choices["task"] = read_task(choices.get("task"), choices.pop("brief", None))
    if "approved_plan" in choices:
        choices["approved_plan"] = options.find_report(
            choices["approved_plan"], str(output.root), here_only=True
        )
    return output.start(request(**choices))


def without_unset(choices: dict[str, Any]) -> dict[str, Any]:
    """Leave out the options that have no value, so that the request's own defaults hold."""
    return {name: value for name, value in choices.items() if value is not None}


def those_that_apply(context: click.Context, given: dict[str, Any]) -> dict[str, Any]:
    """The options that the task type's request has a field for. Typing another one is an error."""
    applying = _options_of(given["task_type"])
    for parameter in context.command.params:
        name = parameter.name or ""
        is_typed = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if is_typed and name in given and name not in applying:
            flag = parameter.get_error_hint(context).replace("'", "").strip("[]")
            others = [other for other in TASK_TYPES if name in _options_of(other)]
            advice = f"this is for --type {', '.join(others)}" if others else "leave it out"
            headline = f"{flag} does not apply to --type {given['task_type']}"
            raise BadInput(headline, [Fault(advice, key=flag)])
    return without_unset({name: value for name, value in given.items() if name in applying})


def _options_of(task_type: str) -> set[str]:
    names = {field.name for field in fields(task_type_named(task_type).request)}
    return names | {"brief"} if "task" in names else names
