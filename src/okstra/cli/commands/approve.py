"""`okstra approve`: approve a plan for implementation."""

import json
import shlex

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.views.next_commands import as_next
from okstra.journal.layout import beside, data_path
from okstra.planning.approval import approve
from okstra.planning.approval_files import unchecked_edits_note
from okstra.planning.plan_files import read_plan
from okstra.util.text import printable, quoted


@click.command("approve", cls=Command)
@click.argument(
    "report", cls=Argument, help="The plan: its Markdown file, its data file or its run id."
)
@click.option(
    "--implementation-option",
    "option",
    metavar="NAME",
    help="Which of the plan's options to approve. Default: the one in its front matter, else "
    "the recommended one.",
)
@click.option(
    "--accept-unverified", is_flag=True, help="Approve even though some items lack enough votes."
)
@click.option(
    "--user-said", metavar="TEXT", help="For an agent: the words with which its user approved."
)
@options.as_json
@options.project_root
def command(
    report: str,
    option: str | None,
    accept_unverified: bool,
    user_said: str | None,
    as_json: bool,
    project_root: str | None,
) -> int:
    """Only a plan that passed its verification can be approved. If it is edited later, it is no
    longer approved. A refusal exits 2 and changes nothing.

    Examples:
        okstra approve implementation-planning-001
    """
    path = options.find_report(report, project_root)
    stored = read_plan(path)
    note = unchecked_edits_note(stored)
    approval = approve(path, option, accept_unverified=accept_unverified, user_said=user_said)
    if note:
        terminal.say(f"okstra: {note}")
    if approval.implementation_option != (recommended := stored.plan.recommended_option.name):
        terminal.say(
            f"okstra: the steps were written and verified for {quoted(recommended, 200)}, "
            "so the executor must adapt them to your option"
        )
    markdown = beside(data_path(path), "md")
    next_command = f"okstra implement --plan {shlex.quote(str(markdown))}"
    if as_json:
        about = {"ok": True, "reportPath": str(markdown.absolute()), "next": next_command}
        terminal.emit(json.dumps(about | approval.model_dump(mode="json")))
        return 0
    lines = [f"approved, with the option {quoted(approval.implementation_option, 200)}"]
    if approval.accepted_unverified:
        lines.append(f"accepted unverified: {', '.join(approval.accepted_unverified)}")
    terminal.emit(printable("\n".join([*lines, *as_next([next_command])])))
    return 0
