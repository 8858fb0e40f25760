"""`okstra plan-items`: split a plan into the items that its verifiers vote on."""

from pathlib import Path

import click

from okstra.cli import terminal
from okstra.cli.command_classes import Group
from okstra.cli.step_commands import file_option, report, step, write_document
from okstra.contracts.plan_gate import PlanQueue
from okstra.contracts.step_files import read_model
from okstra.journal.layout import data_path
from okstra.planning.plan_files import read_plan_items
from okstra.planning.rules import items
from okstra.util.errors import BadInput, Fault

_data = file_option("--data", "data", "The plan's data file, which has `implementationPlanning`.")


@click.group("plan-items", cls=Group)
def command() -> None:
    """Each step prints one JSON object. Refused input exits 2 and changes nothing.

    Examples:
        okstra plan-items example
    """


@step(command, "example")
def example() -> None:
    """Print a small valid data file, with an item of every kind.

    Examples:
        okstra plan-items example > plan.json
    """
    from okstra.planning.rules.example import example_report

    terminal.emit(example_report().model_dump_json(indent=2, exclude_none=True))


@step(command, "extract")
@_data
@file_option("--output", "output", "Where to write the items.")
def extract(data: Path, output: Path) -> None:
    """Write every item of a plan to a file, in order.

    Each has its `id`, `subject` and `payload`.

    Examples:
        okstra plan-items extract --data plan.json --output items.json
    """
    queue = PlanQueue(items=read_plan_items(data))
    if output.exists() and any(p.exists() and output.samefile(p) for p in (data, data_path(data))):
        raise BadInput(f"{output} holds the plan, which would be lost; name another file")
    write_document(output, queue)
    report("extracted", items=len(queue.items))


@step(command, "validate")
@_data
@file_option("--items", "queue_path", "The items, as `extract` wrote them.")
def validate(data: Path, queue_path: Path) -> None:
    """Check a list of items against its plan.

    Exits 2 if an item is missing, extra, duplicate, reordered or changed.

    Examples:
        okstra plan-items validate --data plan.json --items items.json
    """
    extracted, queue = read_plan_items(data), read_model(queue_path, PlanQueue)
    if faults := items.queue_faults(extracted, queue.items):
        headline = f"{queue_path} differs from the plan in {data}; extract it again"
        raise BadInput(headline, [Fault(fault) for fault in faults])
    report("validated", items=len(queue.items))
