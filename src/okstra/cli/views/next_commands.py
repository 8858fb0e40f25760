"""The `Next:` lines that end a command's output. Each is a command that can be pasted as it is."""

import math
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from okstra.contracts.base import Reason, RunStatus, Status
from okstra.contracts.jobs import lacking_unit
from okstra.contracts.rows import Snapshot
from okstra.journal.project import current_project
from okstra.util.text import printable

if TYPE_CHECKING:  # `okstra show` reads no journal, and its events are slow to import.
    from okstra.journal.state import RunState

_LONGEST_REPEATED = 1000


def as_next(commands: Iterable[str]) -> list[str]:
    """Lay the commands out. They get no comment, which zsh would take for arguments."""
    lines = (printable(command).replace("\n", " ") for command in dict.fromkeys(commands))
    return [f"{'' if at else 'Next:':<8}{line}" for at, line in enumerate(lines)]


def with_next(text: str, *commands: str) -> str:
    return "\n".join([text, *as_next(commands)])


def root_flag(root: Path) -> str:
    """What a command needs at its end to work on that project from here, if a run's id won't do.

    `diff`, `apply` and whatever starts a run never follow an id into another project.
    """
    return "" if root == current_project() else f" --project-root {shlex.quote(str(root))}"


def after_dry_run(text: str, *, has_read_stdin: bool = False) -> str:
    """End what a dry run prints with the command that was typed, less `--dry-run`."""
    words = typed_arguments()
    words.remove("--dry-run")
    command = shlex.join(["okstra", *words])
    values = (word.partition("=")[2] if word.startswith("--") else word for word in words)
    is_piped = has_read_stdin or any(one == "-" or one.startswith("/dev/") for one in values)
    # Pasted, it would lack its input, or would not be the same command after `as_next`.
    if is_piped or not command.isprintable() or len(command) > _LONGEST_REPEATED:
        return f"{text}\nTo start it, repeat the command without --dry-run."
    return with_next(text, command)


def typed_arguments() -> list[str]:
    """The words that follow `okstra` on the command line."""
    return list(click.get_current_context().obj)


def after_run(snapshot: Snapshot, state: "RunState", run: str) -> list[str]:
    """What follows a run in this state. `run` is its id, as it has to be typed."""
    if commands := to_go_on(snapshot, state, run):
        return commands
    if snapshot.report_data_path:
        return [f"okstra show {run}"]
    if snapshot.status is RunStatus.COMPLETED:
        has_results = snapshot.counts[Status.COMPLETED]
        return [f"okstra {'results' if has_results else 'logs'} {run}"]
    groups = state.tally.failed.values()
    tried = next((job for group in groups for job in group.first if job.attempt), None)
    only = f" --worker {shlex.quote(tried.id)}" if tried else ""
    return [f"okstra logs {run}{only}", *([retry(run)] if groups else [])]


def to_go_on(snapshot: Snapshot, state: "RunState", run: str) -> list[str]:
    """How to follow a run that is live, or to finish one that has stopped short. Else nothing."""
    resume = f"okstra resume {run}"
    if snapshot.status is RunStatus.IN_PROGRESS and not snapshot.paused:
        return [f"okstra watch {run}", f"okstra wait {run}"]
    if snapshot.awaits_dispatch and state.prepared_jobs:
        return [f"okstra dispatch {shlex.quote(state.prepared_jobs)} --run {run}"]
    if snapshot.awaits_dispatch:
        return []
    if snapshot.paused or snapshot.status is RunStatus.INTERRUPTED:
        return [resume]
    if snapshot.status is RunStatus.CANCELLED:
        return [retry(run)] if any(snapshot.counts.values()) else []
    if held := [pause for pause in snapshot.pauses or () if pause.held]:
        return [resume + " --when-ready" * any(pause.until for pause in held)]
    if unpaid := state.tally.failed.get(Reason.BUDGET):
        return [f"{resume} {_more_budget(state, unpaid.first[0].message)}"]
    return [resume] if snapshot.is_unfinished else []


def retry(run: str) -> str:
    return f"okstra resume {run} --retry-failed"


def _more_budget(state: "RunState", refusal: str | None) -> str:
    """The flag that allows as much again as the run has spent."""
    if lacking_unit(refusal) == "tokens":
        return f"--budget-tokens {max(1, 2 * state.spent.tokens)}"
    return f"--budget-usd {max(1, math.ceil(200 * state.spent.usd)) / 100:.2f}"
