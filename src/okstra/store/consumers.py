"""`consumers.jsonl`, beside a plan: what each run has done with each of its stages."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from okstra.contracts.receipt import Consumer
from okstra.store import files


def record_stage(plan: Path, row: Consumer) -> None:
    plan.parent.mkdir(exist_ok=True)
    files.append_line(_ledger(plan), row.model_dump_json().encode())
    files.sync(_ledger(plan))


def finished_stages(plan: Path, task_branch: str) -> dict[int, Consumer]:
    """The last row of each stage that has passed its checks, merged or not."""
    rows = {}
    for line in _ledger(plan).read_bytes().split(b"\n") if _ledger(plan).exists() else []:
        with suppress(ValidationError):  # A line that a crash has torn.
            row = Consumer.model_validate_json(line)
            is_ours = (row.plan, row.task_branch) == (plan.name, task_branch)
            if is_ours and row.status in ("done", "conflict"):
                rows[row.stage] = row
    return rows


def _ledger(plan: Path) -> Path:
    return plan.with_name("consumers.jsonl")
