"""`okstra token-usage`: count the tokens of the lead, and of the workers inside it."""

import json
import os
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.contracts.rows import Usage
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run
from okstra.upkeep.token_usage import fill_hand_written, fill_run
from okstra.upkeep.usage_attribution import LeadUsage
from okstra.util import files
from okstra.util.text import pluralize, printable


@click.command("token-usage", cls=Command)
@click.argument(
    "team_state",
    cls=Argument,
    help="A run's id, or the path of a team-state file, also of one written by hand.",
)
@click.option(
    "--record-observed-session",
    "record_session",
    is_flag=True,
    help="Record the host's current session as the lead's. Then other sessions do not count.",
)
@options.as_json
@options.project_root
def command(team_state: str, record_session: bool, as_json: bool, project_root: str | None) -> int:
    """The counts come from the transcripts of Claude Code and Codex, within the time of the run.
    They cover the lead and the workers that run inside it.

    Examples:
        okstra token-usage dispatch-001
    """
    root = find_project_root(project_root)
    path = next(filter(os.path.isfile, (Path(team_state), root / team_state)), None)
    layout = RunLayout.of_team_state(path) if path else find_run(root, team_state)
    if layout and project_root is None:
        root = layout.root
    if layout and files.modified_at(layout.journal, non_empty=True):
        path, found = layout.team_state, fill_run(layout, root, record_session=record_session)
    else:
        path = files.real_path(path or Path(team_state))
        found = fill_hand_written(path, root, record_session=record_session)
    if not found.sessions:
        terminal.say(f"okstra: no transcript of the lead in {root} has a reply from during the run")
    terminal.emit(_as_json(path, found) if as_json else printable(_as_text(found)))
    return 0


def _as_json(path: Path, found: LeadUsage) -> str:
    workers = [{"workerId": id_, "usage": used.model_dump()} for id_, used in found.workers.items()]
    return json.dumps(
        {
            "ok": True,
            "teamStatePath": str(path),
            "sessionIds": found.sessions,
            "leadUsage": (found.lead or Usage()).model_dump(),
            "workers": workers,
        }
    )


def _as_text(found: LeadUsage) -> str:
    usages = [("lead", found.lead), *found.workers.items()]
    return "\n".join(f"{name}: {_in_words(usage)}" for name, usage in usages)


def _in_words(usage: Usage | None) -> str:
    if usage is None or usage.total_tokens is None:
        return "unknown"
    return (
        f"{pluralize(usage.total_tokens, 'token')} ({usage.input_tokens:,} input, "
        f"{usage.cache_read_tokens:,} cache read, {usage.cache_write_tokens:,} cache write, "
        f"{usage.output_tokens:,} output), {pluralize(usage.tool_uses or 0, 'tool use')}"
    )
