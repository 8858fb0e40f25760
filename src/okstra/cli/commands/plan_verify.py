import json
from pathlib import Path

import click

from okstra.cli import terminal
from okstra.contracts.plan_gate import GateResult
from okstra.errors import BadInput
from okstra.intake.plan_files import read_plan
from okstra.rules.plans.gate import Gate
from okstra.rules.plans.verification import verify


@click.command("plan-verify")
@click.option(
    "--report",
    type=click.Path(readable=False, path_type=Path),
    required=True,
    help="The report's Markdown, HTML or data file.",
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@click.option("--project-root", hidden=True, expose_value=False)
def command(report: Path) -> int:
    """Recompute a plan's gate from its votes, and print one JSON object.

    Exit 2 if there are failures. A gate that blocks, and says so, is none.
    """
    try:
        stored = read_plan(report)
    except BadInput as error:
        # Its first line names the file, which may be the history.
        headline = str(error).partition("\n")[0]
        return _finish(None, None, [headline, *map(str, error.faults)])
    gate, failures = verify(stored.report, stored.history)
    return _finish(stored.plan.plan_body_verification.gate_result, gate, failures)


def _finish(declared: GateResult | None, gate: Gate | None, failures: list[str]) -> int:
    shown = {
        "declared": declared,
        "recomputed": gate.result if gate else None,
        "blockedBy": gate.blocked_by if gate else [],
        "blockingItems": gate.blocking_items if gate else [],
        "unverifiedItems": gate.unverified_items if gate else [],
    }
    terminal.emit(json.dumps({"ok": not failures, "gate": shown, "failures": failures}))
    return 2 if failures else 0
