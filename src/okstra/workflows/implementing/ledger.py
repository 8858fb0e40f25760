"""Which stages are finished, also by other runs of the same plan."""

from typing import Literal

from okstra.contracts.receipt import Consumer, StageResult, StageStatus
from okstra.store import consumers, files
from okstra.workflows.implementing.workshop import Workshop


class Ledger:
    def __init__(self, shop: Workshop) -> None:
        self._shop, layout = shop, shop.steps.layout
        # A small task has no plan, so its rows lie beside its own report.
        self._plan = layout.root / shop.terms.plan.path if shop.terms.plan else layout.report_data

    def finished(self) -> dict[int, Consumer]:
        """It blocks, so it is for finding out a fact."""
        rows = consumers.finished_stages(self._plan, self._shop.place.branch)
        has_commit = self._shop.repository.has_commit
        return {
            n: row for n, row in rows.items() if row.head_commit and has_commit(row.head_commit)
        }

    async def record(self, result: StageResult, status: StageStatus | Literal["started"]) -> None:
        has_started = status == "started"

        def append() -> None:
            row = Consumer(
                plan=self._plan.name,
                task_branch=self._shop.place.branch,
                run_id=self._shop.steps.layout.run_id,
                stage=result.stage,
                status=status,
                head_commit=result.head_commit,
                conditions=result.conditions,
                at=files.now(),
            )
            consumers.record_stage(self._plan, row)

        name = f"{'start' if has_started else 'end'} of s{result.stage}"
        inputs = [status, result.head_commit, len(result.conditions)]
        await self._shop.steps.fact(name, inputs, type(None), append)
