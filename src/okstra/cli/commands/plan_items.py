import json
from collections.abc import Callable
from pathlib import Path

import click

from okstra.cli import terminal
from okstra.contracts.plan_gate import PlanQueue
from okstra.errors import BadInput, Fault
from okstra.intake.plan_files import read_plan_body
from okstra.intake.step_files import read_model
from okstra.rules.plans import items
from okstra.store.files import write_atomically
from okstra.store.layout import data_path

_FILE = click.Path(dir_okay=False, path_type=Path)
_data = click.option(
    "--data", type=_FILE, required=True, help="A file with implementationPlanning."
)


@click.group("plan-items")
def command() -> None:
    """List the items of a plan, as its verifiers get them.

    Each step prints one JSON object. Refused input exits 2 and changes nothing.
    """


def _step(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A subcommand that tolerates the flags which a lead gives to every okstra command."""
    as_json = click.option("--json", is_flag=True, hidden=True, expose_value=False)
    root = click.option("--project-root", hidden=True, expose_value=False)
    return lambda function: command.command(name)(as_json(root(function)))


@_step("example")
def example() -> None:
    """Print a small valid data file, with an item of every kind."""
    from okstra.rules.plans.example import example_report

    terminal.emit(example_report().model_dump_json(indent=2, exclude_none=True))


@_step("extract")
@_data
@click.option("--output", type=_FILE, required=True, help="Where to write the items.")
def extract(data: Path, output: Path) -> None:
    """Write every item of the plan, in order."""
    queue = PlanQueue(items=items.extract(read_plan_body(data)))
    if output.exists() and any(p.exists() and output.samefile(p) for p in (data, data_path(data))):
        raise BadInput(f"{output} holds the plan, which would be lost; name another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, queue.model_dump_json(indent=2).encode() + b"\n", durable=True)
    terminal.emit(json.dumps({"ok": True, "action": "extracted", "items": len(queue.items)}))


@_step("validate")
@_data
@click.option("--items", "queue_path", type=_FILE, required=True, help="What extract wrote.")
def validate(data: Path, queue_path: Path) -> None:
    """Exit 2 if an item is missing, extra, duplicate, reordered or changed."""
    plan, queue = read_plan_body(data), read_model(queue_path, PlanQueue)
    if faults := items.queue_faults(plan, queue.items):
        headline = f"{queue_path} differs from the plan in {data}; extract it again"
        raise BadInput(headline, [Fault(fault) for fault in faults])
    terminal.emit(json.dumps({"ok": True, "action": "validated", "items": len(queue.items)}))
