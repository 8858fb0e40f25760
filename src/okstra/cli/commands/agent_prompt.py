"""`okstra agent-prompt`: write a review's prompts, for a lead that dispatches them itself."""

import json
import shlex
from pathlib import Path
from typing import get_args

import click

from okstra.cli import options, run_options, terminal
from okstra.cli.command_classes import Group
from okstra.cli.views.next_commands import root_flag, with_next
from okstra.contracts import events as ev
from okstra.contracts.convergence import WorkState
from okstra.contracts.fields import is_task_key
from okstra.contracts.findings import Language, QuestionKind
from okstra.contracts.jobs import DEFAULT_TASK_KEY, EXPECTED_TASK_KEY
from okstra.contracts.step_files import read_model
from okstra.intake.config import load_settings
from okstra.journal.file import Journal
from okstra.journal.layout import RunLayout, stored_path
from okstra.journal.project import find_project_root, find_run, reserve_run
from okstra.journal.projection import publish_current
from okstra.review import export_prompts
from okstra.review.prompts.bodies import Brief
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import normalized, printable
from okstra.workflow.options import task_faults
from okstra.workflow.roster import RosterBuilder


@click.group("agent-prompt", cls=Group)
def command() -> None:
    """This is for a lead agent that takes the steps of `okstra run` itself.

    Examples:
        okstra agent-prompt materialize "Find the race" --workers claude,codex
    """


@command.command()
@run_options.task_argument
@run_options.brief
@run_options.workers_option(help="The agents to write prompts for, such as claude,codex. Required.")
@click.option(
    "--duty",
    type=click.Choice(["analysis", "reverify", "critic"]),
    default="analysis",
    metavar="DUTY",
    show_default=True,
    help="What the prompts ask for: findings, votes on them, or what all the workers missed. "
    "The last two need --work-state.",
)
@click.option(
    "--type",
    "task_type",
    type=click.Choice([*get_args(QuestionKind), "final-verification"]),
    default="error-analysis",
    metavar="TYPE",
    show_default=True,
    help="The kind of task, as for `okstra run`.",
)
@click.option(
    "--task-key",
    metavar="KEY",
    default=DEFAULT_TASK_KEY,
    help="A name for the new run and its folder.",
)
@click.option("--run", metavar="RUN", help="The run that the prompts are for. Default: a new run.")
@click.option(
    "--work-state",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The findings so far, as `okstra convergence` keeps them.",
)
@click.option(
    "--directive",
    metavar="TEXT",
    help="Instructions for this run, in at most 40 lines that are not blank.",
)
@click.option(
    "--lang",
    "language",
    type=click.Choice(get_args(Language)),
    default="en",
    help="The language that the workers write in. Default: en.",
)
@run_options.instructions
@options.as_json
@options.project_root
def materialize(
    task: str | None,
    brief: str | None,
    workers: list[str],
    duty: str,
    task_type: str,
    task_key: str,
    run: str | None,
    work_state: Path | None,
    directive: str | None,
    language: Language,
    instructions: bool,
    as_json: bool,
    project_root: str | None,
) -> int:
    """Write each worker's prompt, and a jobs file that runs them.

    Each prompt has a .meta.json beside it, and opens with the paths of the files that its worker is
    to write. `okstra dispatch` runs the jobs file.

    Examples:
        okstra agent-prompt materialize "Find the race" --workers claude,codex
    """
    if not workers:
        raise click.UsageError("give --workers, such as --workers claude,codex")
    if duty != "analysis" and not (work_state and run):
        raise click.UsageError(f"--duty {duty} needs --run and --work-state")
    if not is_task_key(task_key):
        raise click.BadParameter(f"expected {EXPECTED_TASK_KEY}", param_hint="--task-key")
    root, text = find_project_root(project_root), normalized(run_options.read_task(task, brief))
    asked = Brief(task_type, text, language, directive=directive)
    settings = load_settings(root)
    builder = RosterBuilder(settings)
    roster = builder.roster(workers)
    if faults := [*task_faults(text), *builder.faults]:
        raise BadInput.listing("the question", faults)
    export_prompts.check_brief(asked)
    state = read_model(work_state, WorkState) if work_state else None
    layout = find_run(root, run, here_only=True) if run else _new_run(root, task_key, task_type)
    if state is None or duty == "analysis":
        drafts = export_prompts.analysis_drafts(layout, asked, roster)
    elif duty == "critic":
        drafts = export_prompts.critic_drafts(layout, asked, roster, state)
    else:
        drafts = export_prompts.reverify_drafts(asked, roster, state)
    # A final verification is judged by the rules of its base, which is not known here.
    if instructions and task_type != "final-verification":
        drafts, notes = export_prompts.with_conventions(drafts, settings)
        for note in notes:
            terminal.say(f"okstra: {note}")
    _write(layout, duty, drafts, as_json=as_json)
    return 0


def _new_run(root: Path, task_key: str, task_type: str) -> RunLayout:
    layout = reserve_run(root, task_key, task_type)
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id)])
        journal.sync()
    return layout


def _write(
    layout: RunLayout, duty: str, drafts: list[export_prompts.PromptDraft], *, as_json: bool
) -> None:
    if not drafts:
        raise BadInput("no round is due for these workers, so there is no prompt to write")
    with Journal(layout) as journal, journal.locked() as state:
        if sent := [draft.worker_id for draft in drafts if draft.worker_id in state.jobs]:
            raise BadInput(
                f"the prompts of {', '.join(sent)} have been dispatched, and stay as they were sent"
            )
    written = [export_prompts.write_prompt(layout, draft) for draft in drafts]
    jobs_path = layout.state_file(f"jobs-{duty}")
    jobs = [{"metaPath": stored_path(layout.root, path)} for path, _ in written]
    files.write_atomically(jobs_path, json.dumps(jobs, indent=1).encode() + b"\n")
    with Journal(layout) as journal:
        journal.append([ev.PromptsWritten(jobs_path=stored_path(layout.root, jobs_path))])
        journal.sync()
        publish_current(journal)
    prompts = [
        {
            "workerId": meta.worker_id,
            "metaPath": str(path),
            "promptPath": str(layout.root / meta.prompt_path),
            "resultPath": str(layout.root / meta.result_path),
        }
        for path, meta in written
    ]
    if as_json:
        run = {
            "runId": layout.run_id,
            "runDir": str(layout.run_dir),
            "teamStatePath": str(layout.team_state),
        }
        terminal.emit(json.dumps(run | {"jobsPath": str(jobs_path), "prompts": prompts}))
    else:
        lines = [f"{prompt['workerId']}: {prompt['promptPath']}" for prompt in prompts]
        dispatch = shlex.join(["okstra", "dispatch", str(jobs_path)]) + root_flag(layout.root)
        terminal.emit(with_next(printable("\n".join([f"run {layout.run_id}", *lines])), dispatch))
