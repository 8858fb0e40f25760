"""`okstra ask`: get an answer to a question about the project."""

from typing import Any

import click

from okstra.ask.request import AskRequest
from okstra.cli import run_options
from okstra.cli.command_classes import Argument, Command


@click.command("ask", cls=Command)
@click.argument(
    "question", cls=Argument, required=False, help="What you want to know, or - for stdin."
)
@run_options.once(
    "--brief",
    metavar="FILE",
    help="Read the question from a file, or - for stdin. At most 1,000,000 characters.",
)
@run_options.workers
@run_options.rounds
@click.option(
    "--adversarial",
    is_flag=True,
    help="Put every claim to a vote, with the burden of proof on the claim.",
)
@run_options.min_workers
@run_options.instructions
@run_options.language
@run_options.options_of_any_run
def command(question: str | None, brief: str | None, **given: Any) -> int:
    """Each agent answers alone, okstra checks the lines that they cite, and they vote on the claims
    where they differ. The answer comes first, and then what is disputed.

    Exits 0 with an answer, and 1 with none. The run's task key is `ask`, unless you give another.
    With --json it prints the run's snapshot, with `answer`, `answerIsVerified` and
    `reportDataPath`.

    Examples:
        okstra ask "How does a refund reach the ledger?"
        okstra ask --brief question.md --workers claude,codex
    """
    output = run_options.OutputOptions.taken_from(given)
    task = run_options.read_task(question, brief, name="QUESTION")
    return output.start(AskRequest(task=task, **run_options.without_unset(given)))
