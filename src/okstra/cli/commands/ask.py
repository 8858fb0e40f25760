"""`okstra ask`: get an answer to a question about the project."""

from typing import Any

import click

from okstra.ask.request import AskRequest
from okstra.cli import run_options


@click.command("ask")
@click.argument("question", required=False)
@run_options.once("--brief", metavar="FILE", help="Read the question from a file, or - for stdin.")
@run_options.workers
@run_options.rounds
@click.option("--adversarial", is_flag=True, help="Vote on every claim, with the burden on it.")
@run_options.min_workers
@run_options.instructions
@run_options.language
@run_options.options_of_any_run
def command(question: str | None, brief: str | None, **given: Any) -> int:
    """Answer a question about the project, with proof.

    The workers answer blind, code checks their citations, and they vote on the claims where they
    differ. The answer comes first, and then what is disputed. The workers are the configured
    roster, else the agent CLIs that are logged in. Exit 1 if there is no answer.

    Example: okstra ask "How does a refund reach the ledger?"
    """
    output = run_options.OutputOptions.taken_from(given)
    task = run_options.read_task(question, brief, name="QUESTION")
    return output.start(AskRequest(task=task, **run_options.without_unset(given)))
