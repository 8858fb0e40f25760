"""`okstra diff`: print the change that a run has made."""

import base64
import json
import os

import click

from okstra.applying.changes import RunChange, find_change
from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import root_flag, with_next
from okstra.journal.project import id_to_type
from okstra.util.text import spelled_out

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff", cls=Command)
@options.run_argument_or("the newest run that has a change")
@click.option("--stat", is_flag=True, help="Only list the files, with their counts of lines.")
@options.worker_with_change
@options.as_json
@options.project_root
def command(
    run: str | None, stat: bool, worker: str | None, as_json: bool, project_root: str | None
) -> int:
    """When piped, the output is a patch that `git apply` takes. Exits 2 if no run has a change.

    Examples:
        okstra diff
        okstra diff --stat
        okstra diff > fix.patch
    """
    change = find_change(run, worker=worker, project_root=options.settled_root(project_root))
    if as_json:
        terminal.emit(json.dumps(_as_json(change, with_patch=not stat)))
        return 0
    is_for_a_person = os.isatty(terminal.STDOUT)
    output = change.stat() if stat else change.patch(binary=not is_for_a_person)
    terminal.write(terminal.STDOUT, _for_a_terminal(output) if is_for_a_person else output)
    for note in change.notes:
        terminal.say(f"okstra: {note}")
    about = f"{change.layout.run_id} ({change.outcome})"
    force = " --force" if change.outcome in ("failed", "unfinished") else ""
    which = f" {change.arguments}" if run or worker else ""
    apply = f"okstra apply{which}{force}{root_flag(change.layout.root)}"
    if output:
        terminal.say(with_next(f"This is the change of {about}.", apply))
    else:
        status = f"okstra status {id_to_type(change.layout.root, change.layout.run_id)}"
        terminal.say(with_next(f"okstra: {about} has changed nothing", status))
    return 0


def _for_a_terminal(output: bytes) -> str:
    """Spell out control characters, so that code can neither hide nor drive the terminal."""
    lines = spelled_out(output.decode(errors="backslashreplace")).split("\n")
    if terminal.can_redraw(terminal.STDOUT) and not os.environ.get("NO_COLOR"):
        lines = [
            click.style(line, fg=_COLORS[line[0]]) if line[:1] in _COLORS else line
            for line in lines
        ]
    return "\n".join(lines)


def _as_json(change: RunChange, *, with_patch: bool) -> dict[str, object]:
    document: dict[str, object] = {
        "runId": change.layout.run_id,
        "outcome": change.outcome,
        "branch": change.branch,
        "anchorCommit": change.anchor,
        "headCommit": change.head,
        "files": change.files(),
        "notes": change.notes,
    }
    if with_patch:
        patch = change.patch()
        try:
            document["patch"] = patch.decode()
        except UnicodeDecodeError:
            document["patch"] = patch.decode(errors="backslashreplace")
            document["patchBase64"] = base64.b64encode(patch).decode()
    return document
