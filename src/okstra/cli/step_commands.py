"""Helpers for the subcommands of `okstra convergence` and `okstra plan-items`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from okstra.cli import terminal
from okstra.contracts.base import Model
from okstra.contracts.convergence import FinalState
from okstra.contracts.step_files import read_model
from okstra.review.rules import convergence_replay
from okstra.util.errors import BadInput, Fault
from okstra.util.files import write_atomically

F = TypeVar("F", bound=Callable[..., object])


def step(group: click.Group, name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Declare a subcommand that accepts and ignores `--json` and `--project-root`.

    A lead gives those flags to every okstra command.
    """
    as_json = click.option("--json", is_flag=True, hidden=True, expose_value=False)
    root = click.option("--project-root", hidden=True, expose_value=False)
    return lambda function: group.command(name)(as_json(root(function)))


def file_option(flag: str, name: str, purpose: str, *, required: bool = True) -> Callable[[F], F]:
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(flag, name, type=kind, metavar="FILE", required=required, help=purpose)


def read_final_state(path: Path) -> FinalState:
    """Read a final state, and refuse one whose classes do not follow from its votes."""
    final = read_model(path, FinalState)
    if problems := convergence_replay.validate(final):
        raise BadInput(f"{path} does not follow from its votes", [Fault(p) for p in problems])
    return final


def write_document(path: Path, document: Model) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, document.model_dump_json(indent=2).encode() + b"\n", durable=True)


def report(action: str, **facts: object) -> None:
    """Print the JSON object with which a step reports its success."""
    terminal.emit(json.dumps({"ok": True, "action": action, **facts}))
