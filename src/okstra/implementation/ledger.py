"""`consumers.jsonl`, beside a plan: the ledger of what all its runs have done with each stage."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from okstra.contracts.receipt import StageRecord, StageResult, StageStatus
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.implementation.context import ImplementationContext
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import layout_of
from okstra.util import clock, files, log
from okstra.util.errors import BadInput

_ROW = "row: "
_RowKey = tuple[int, str, str | None, tuple[str, ...]]


class Ledger:
    """Reads and extends a plan's list of started and finished stages. Reading it blocks."""

    def __init__(self, ctx: ImplementationContext) -> None:
        self._ctx, self._layout = ctx, ctx.kernel.layout
        plan = ctx.spec.plan
        # A small task has no plan, so its rows lie beside its own report.
        self._plan = self._layout.root / plan.path if plan else self._layout.report_data

    def rows(self) -> list[StageRecord]:
        """The rows that their runs' own records confirm, since a worker could write the file."""
        confirmed_by = cache(lambda run_id: _confirmed_by(layout_of(self._layout.root, run_id)))
        rows = rows_of(self._plan, self._ctx.place.branch)
        return [row for row in rows if _key_of(row) in confirmed_by(row.run_id)]

    def finished(self) -> dict[int, StageRecord]:
        """The last row of each stage that has passed its checks, merged or not."""
        done = {row.stage: row for row in self.rows() if row.status == "done"}
        has_commit = self._ctx.repository.has_commit
        return {number: row for number, row in done.items() if has_commit(row.head_commit or "")}

    def has_ended(self, run_id: str, stage: int) -> bool:
        theirs = [row for row in self.rows() if (row.run_id, row.stage) == (run_id, stage)]
        return bool(theirs) and theirs[-1].status != "started"

    async def record(self, result: StageResult, status: StageStatus | Literal["started"]) -> None:
        def append(_: str) -> StageRecord:
            row = StageRecord(
                plan=self._plan.name,
                task_branch=self._ctx.place.branch,
                run_id=self._layout.run_id,
                stage=result.stage,
                status=status,
                head_commit=result.head_commit,
                branch=result.branch if result.contest else None,
                conditions=result.conditions,
                at=clock.now(),
            )
            _append(self._plan, row)
            return row

        kernel = self._ctx.kernel
        name = f"{_ROW}s{result.stage} {status} at {result.head_commit}"
        await self._ctx.shared.effect(name, append, returns=StageRecord, inputs=kernel.generation)


def _confirmed_by(run: RunLayout | None) -> set[_RowKey]:
    """The rows that a run has written, by its journal or, once that is pruned, its report."""
    with log.suppress(BadInput, OSError):
        if run and run.journal.exists():
            with JournalReader(run) as journal:
                journal.refresh()
            facts = journal.state.workflow.facts if journal.state.workflow else {}
            values = (fact.value for name, fact in facts.items() if name.startswith(_ROW))
            return {_key_of(row) for row in map(StageRecord.model_validate, values)}
        if run and (receipt := read_model(run.report_data, Report).implementation):
            return {_key_of(result) for result in receipt.stages}
    return set()


def _key_of(about: StageRecord | StageResult) -> _RowKey:
    return about.stage, about.status, about.head_commit, tuple(about.conditions)


def _append(plan: Path, row: StageRecord) -> None:
    plan.parent.mkdir(exist_ok=True)
    files.append_line(_file_beside(plan), row.model_dump_json().encode())
    files.sync(_file_beside(plan))


def rows_of(plan: Path, task_branch: str) -> list[StageRecord]:
    """Read a task's rows as they stand in the file. `Ledger.rows` also checks them."""
    rows = []
    for line in _file_beside(plan).read_bytes().split(b"\n") if _file_beside(plan).exists() else []:
        with log.suppress(ValidationError):  # A line that a crash has torn.
            rows.append(StageRecord.model_validate_json(line))
    return [row for row in rows if (row.plan, row.task_branch) == (plan.name, task_branch)]


def _file_beside(plan: Path) -> Path:
    return plan.with_name("consumers.jsonl")
