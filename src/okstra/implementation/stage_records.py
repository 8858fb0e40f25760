"""`consumers.jsonl`, beside a plan: what each run has done with each of its stages."""

from pathlib import Path

from pydantic import ValidationError

from okstra.contracts.receipt import StageRecord
from okstra.util import files, log


def record_stage(plan: Path, row: StageRecord) -> None:
    plan.parent.mkdir(exist_ok=True)
    files.append_line(_ledger(plan), row.model_dump_json().encode())
    files.sync(_ledger(plan))


def rows_of(plan: Path, task_branch: str) -> list[StageRecord]:
    rows = []
    for line in _ledger(plan).read_bytes().split(b"\n") if _ledger(plan).exists() else []:
        with log.suppress(ValidationError):  # A line that a crash has torn.
            rows.append(StageRecord.model_validate_json(line))
    return [row for row in rows if (row.plan, row.task_branch) == (plan.name, task_branch)]


def _ledger(plan: Path) -> Path:
    return plan.with_name("consumers.jsonl")
