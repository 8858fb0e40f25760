from typing import Any

import click

from okstra.cli import asking
from okstra.contracts.findings import QuestionKind
from okstra.workflows.questions import Question, Scope

_DEFAULT_TASK = "Review this change. Find the defects that it brings in."


@click.command("review")
@click.option("--staged", is_flag=True, help="Only what is staged.")
@click.option("--base", metavar="REF", help="Everything since this branch left REF.")
@asking.task_type(QuestionKind)
@asking.question_options
def command(
    task: str | None,
    brief: str | None,
    task_key: str | None,
    staged: bool,
    base: str | None,
    **choices: Any,
) -> int:
    """Cross-verify a change: by default, the uncommitted work.

    This is `okstra run` on a frozen copy, so you can go on editing. It has the same default
    workers and exit codes.
    """
    if staged and base is not None:
        raise click.UsageError("give --staged or --base, not both")
    text = asking.read_task(task, brief, _DEFAULT_TASK)
    key = "review" if task_key is None else task_key
    delivery, scope = asking.Delivery.taken_from(choices), Scope(staged, base)
    return asking.ask(delivery, Question(task=text, task_key=key, scope=scope, **choices))
