"""`okstra answer`: answer one of a plan's questions."""

import json
import shlex
import sys

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.views.next_commands import as_next
from okstra.contracts import documents
from okstra.journal.project import id_to_type, run_of_file, with_id_to_type
from okstra.planning.answering import answer
from okstra.planning.report.next_steps import resume_command
from okstra.tasks.publishing import publish_report
from okstra.util.text import printable


@click.command("answer", cls=Command)
@click.argument(
    "report", cls=Argument, help="The plan: its Markdown file, its data file or its run id."
)
@click.argument(
    "question", cls=Argument, metavar="C-NNN", help="The question's id, as the plan gives it."
)
@click.argument(
    "text", cls=Argument, help="Your answer, or - for stdin. At most 20,000 characters."
)
@click.option(
    "--relayed", is_flag=True, help="For an agent: record that it is passing on its user's answer."
)
@options.as_json
@options.project_root
def command(
    report: str, question: str, text: str, relayed: bool, as_json: bool, project_root: str | None
) -> int:
    """`okstra resume` then plans again, with every answer so far. Exits 2 if the answer is refused.

    Examples:
        okstra answer implementation-planning-001 C-001 "Keep the old API"
    """
    path = options.find_report(report, project_root)
    words = documents.read_stream(sys.stdin.buffer, "standard input") if text == "-" else text
    answered = answer(path, question, words, publish_report, relayed=relayed)
    run = run_of_file(path)
    still_open = [item.id for item in answered.clarification_items if item.status == "open"]
    if as_json:
        run_id = run.run_id if run else None
        terminal.emit(json.dumps({"ok": True, "runId": run_id, "openQuestions": still_open}))
        return 0
    lines = [f"{question.upper()} is answered."]
    lines += [f"Still open: {', '.join(still_open)}"] if still_open else []
    if run:
        name = id_to_type(run.root, run.run_id)
        answers = [f'okstra answer {name} {shlex.quote(id_)} "your answer"' for id_ in still_open]
        resume = with_id_to_type(resume_command(answered), run.root, run.run_id)
        lines += as_next([*answers[:1], resume])
    terminal.emit(printable("\n".join(lines)))
    return 0
