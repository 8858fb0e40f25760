"""`okstra dismiss`: record that a finding does not count, list such findings, or take one back."""

import gc
import json
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.views.next_commands import with_next
from okstra.contracts.dismissals import DISMISSED_FILE, Dismissal
from okstra.review.dismissed_file import read_dismissals
from okstra.tasks import dismissing
from okstra.util.text import one_line, pluralize


@click.command("dismiss", cls=Command)
@click.argument(
    "names",
    cls=Argument,
    metavar="[F-NNN]...",
    nargs=-1,
    help="The findings to dismiss, or with --undo the dismissals to take back.",
)
@click.option(
    "--reason",
    metavar="TEXT",
    help="Why it does not count. A dismissal needs one, and later reviews show it to their "
    "workers.",
)
@click.option("--list", "is_listing", is_flag=True, help="List the dismissals, with their ids.")
@click.option(
    "--undo",
    is_flag=True,
    help="Take back dismissals, named by their own ids or by their findings'.",
)
@click.option(
    "--from",
    "run",
    metavar="RUN",
    help="The review that has the findings. Default: the branch's newest.",
)
@options.as_json
@options.project_root
def command(
    names: tuple[str, ...],
    reason: str | None,
    is_listing: bool,
    undo: bool,
    run: str | None,
    as_json: bool,
    project_root: str | None,
) -> int:
    """The dismissal goes into .okstra/dismissed.json, which you can commit. Later reviews list the
    finding apart and do not fail on it, even if it is reworded or its code moves.

    With --json it prints `dismissed`, `undone` or `dismissals`, each a list of that file's entries.

    Examples:
        okstra dismiss F-003 --reason "That charge is the tip"
        okstra dismiss --list
        okstra dismiss --undo F-003
    """
    gc.disable()  # Everything that we read lives until we exit, so collecting is wasted.
    root = options.settled_root(project_root)
    if is_listing:
        if names or undo or run or reason is not None:
            raise click.UsageError("--list takes no finding, --reason, --undo or --from")
        _list(root, as_json=as_json)
        return 0
    names = tuple(name for word in names for name in word.split(",") if name or word == "")
    if not names:
        raise click.UsageError("name a finding, such as F-003; `okstra show` lists them")
    if undo and reason is not None:
        raise click.UsageError("--undo takes no --reason")
    if not (undo or (reason and reason.strip())):
        raise click.UsageError('say why it does not count, with --reason "TEXT"')
    done = (
        dismissing.undo(root, names, run)
        if undo
        else dismissing.dismiss(root, names, reason or "", run)
    )
    for note in done.notes:
        terminal.say(f"okstra: {note}")
    if as_json:
        _emit_json(root, "undone" if undo else "dismissed", done.dismissals)
    elif undo:
        lines = [line for each in done.dismissals for line in _describe(each, "Took back ")]
        terminal.emit(
            "\n".join([*lines, with_next("It counts again.", "okstra review --since-last")])
        )
    else:
        lines = [line for each in done.dismissals for line in _describe(each, "Dismissed ")]
        back = f"okstra dismiss --undo {' '.join(each.id for each in done.dismissals)}"
        last = f"Commit {DISMISSED_FILE} to share it. To take it back: {one_line(back, 2000)}"
        terminal.emit(with_next("\n".join([*lines, last]), "okstra show"))
    return 0


def _list(root: Path, *, as_json: bool) -> None:
    dismissals = read_dismissals(root)
    if as_json:
        _emit_json(root, "dismissals", dismissals)
    elif dismissals:
        lines = [line for each in dismissals for line in _describe(each)]
        count = pluralize(len(dismissals), "dismissal")
        lines.append(f"{count} in {DISMISSED_FILE}. To take one back: okstra dismiss --undo ID")
        terminal.emit("\n".join(lines))
    else:
        how = 'To dismiss one: okstra dismiss F-001 --reason "…"'
        terminal.emit(with_next(f"No finding is dismissed. {how}", "okstra show"))


def _describe(dismissal: Dismissal, verb: str = "") -> list[str]:
    line = f":{dismissal.at.line}" if dismissal.at and dismissal.at.line else ""
    facts = [
        dismissal.path and dismissal.path + line,
        dismissal.finding_id and f"{dismissal.finding_id} of {dismissal.run_id}",
    ]
    return [
        f"{verb}{one_line(dismissal.id)}  {one_line(', '.join(filter(None, facts)))}".rstrip(),
        f"  Finding: {one_line(dismissal.title or dismissal.summary)}",
        f"  Reason:  {one_line(dismissal.reason)}",
    ]


def _emit_json(root: Path, key: str, dismissals: list[Dismissal]) -> None:
    listed = [dismissal.model_dump(mode="json") for dismissal in dismissals]
    terminal.emit(json.dumps({"ok": True, "path": str(root / DISMISSED_FILE), key: listed}))
