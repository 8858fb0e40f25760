from typing import Any

import click

from okstra.cli import asking
from okstra.contracts.jobs import DEFAULT_TASK_KEY


@click.command("run")
@asking.question_options
def command(task: str | None, brief: str | None, task_key: str | None, **choices: Any) -> int:
    """Put a question to several workers, and report what held up.

    They examine the project blind, code checks their citations, and they vote on each other's
    findings. The workers are the configured roster, else the agent CLIs that are logged in, else
    the installed analysers.

    Exit 0 once a report is made, and 1 if no worker answered or --fail-on is met.
    """
    key = DEFAULT_TASK_KEY if task_key is None else task_key
    return asking.ask(task=asking.read_task(task, brief), task_key=key, scope=None, **choices)
