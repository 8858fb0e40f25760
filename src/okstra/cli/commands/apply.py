"""`okstra apply`: put the change that a run has made into the checkout."""

import click

from okstra.applying.apply import apply_change
from okstra.applying.changes import find_change
from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import as_next
from okstra.contracts.applying import ApplyResult
from okstra.util.text import join_limited, one_line, pluralize, printable, spelled_out

_FILES_SHOWN = 40


@click.command("apply", cls=Command)
@options.run_argument_or("the newest run that has a change")
@click.option("--merge", is_flag=True, help="Bring the change in as commits.")
@click.option(
    "--force",
    is_flag=True,
    help="Also take the change of a failed or unfinished run. It never overrides a conflict.",
)
@options.worker_with_change
@options.as_json
@options.project_root
def command(
    run: str | None,
    merge: bool,
    force: bool,
    worker: str | None,
    as_json: bool,
    project_root: str | None,
) -> int:
    """The change is merged with your files as they are now, and is left uncommitted.

    On a conflict nothing changes, and it exits 1, as it does if the change is refused. Exits 2 if
    no run has a change.

    Examples:
        okstra apply
        okstra apply --merge
    """
    change = find_change(run, worker=worker, project_root=project_root)
    result = apply_change(change, merge=merge, force=force)
    if as_json:
        terminal.emit(result.model_dump_json())
    elif result.ok:
        terminal.emit(printable(_summary(result)))
    else:
        for note in result.notes:
            terminal.say(f"okstra: {note}")
    if not result.ok:
        terminal.say(f"okstra: nothing of {result.run_id} was applied: {result.error}")
    return 0 if result.ok else 1


def _summary(result: ApplyResult) -> str:
    about, count = f"{result.run_id} ({result.outcome})", pluralize(len(result.files), "file")
    headline = {
        "applied": f"Applied {about} to {count}, as uncommitted edits.",
        "merged": f"Merged {about} into {count}. HEAD is now {(result.commit or '')[:10]}.",
        "already-applied": f"The change of {about} is already applied, so nothing was changed.",
        "no-change": f"{about} has changed nothing, so there is nothing to apply.",
    }[result.status]
    lines = [headline]
    for file in result.files[:_FILES_SHOWN]:
        lines.append(f"  {file.kind:<8}  " + spelled_out(file.path).replace("\n", "\\n"))
    if len(result.files) > _FILES_SHOWN:
        lines.append(f"  and {len(result.files) - _FILES_SHOWN:,} more")
    for heading, items in (("Failures", result.failures), ("Conditions", result.conditions)):
        if items:
            lines += [f"{heading}:", *(f"  - {one_line(item, 1500)}" for item in items)]
    lines += result.notes
    if removed := join_limited(result.removed_branches):
        lines.append(f"Removed okstra's temporary branches: {removed}")
    if result.status == "applied":
        lines += as_next(["okstra review --since-last"])
    elif result.status == "merged":
        lines += as_next(["git log HEAD@{1}.."])
    else:
        lines += as_next(["git status"])
    return "\n".join(lines)
