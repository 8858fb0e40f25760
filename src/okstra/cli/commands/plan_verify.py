"""`okstra plan-verify`: recompute a plan's gate from its votes."""

import json

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.contracts.plan_gate import GateResult
from okstra.planning.approval import approval_status
from okstra.planning.plan_files import read_plan
from okstra.planning.rules.gate import Gate
from okstra.planning.rules.verification import verify
from okstra.util.errors import BadInput


@click.command("plan-verify", cls=Command)
@click.option(
    "--report",
    required=True,
    metavar="REPORT",
    help="The plan: its Markdown file, its data file or its run id.",
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@options.project_root
def command(report: str, project_root: str | None) -> int:
    """The gate says whether the plan may be approved. This always prints one JSON object, with
    `gate`, `failures` and `approved`.

    Exits 2 if there are failures. A gate that blocks the plan, and says so, is not a failure.

    Examples:
        okstra plan-verify --report implementation-planning-001
    """
    try:
        stored = read_plan(options.find_report(report, project_root))
    except BadInput as error:
        return _finish(None, None, _failures(error))
    gate, failures = verify(stored.report, stored.history)
    approved, why_not = approval_status(stored)
    declared = stored.plan.plan_body_verification.gate_result
    return _finish(declared, gate, failures, approved=approved, notApprovedBecause=why_not)


def _failures(error: BadInput) -> list[str]:
    # A listing's first line names the file, which may be the history, and then counts its faults.
    file = str(error).partition("\n")[0].rpartition(": ")[0]
    return [f"{file}: {fault}" for fault in error.faults] or [str(error)]


def _finish(
    declared: GateResult | None, gate: Gate | None, failures: list[str], **approval: object
) -> int:
    shown = {
        "declared": declared,
        "recomputed": gate.result if gate else None,
        "blockedBy": gate.blocked_by if gate else [],
        "blockingItems": gate.blocking_items if gate else [],
        "unverifiedItems": gate.unverified_items if gate else [],
    }
    terminal.emit(json.dumps({"ok": not failures, "gate": shown, "failures": failures} | approval))
    return 2 if failures else 0
