"""Runs the stages of a goal, at the same time where that is safe, and merges their commits."""

import shlex

import anyio

from okstra.contracts.base import Model
from okstra.contracts.goal import StageGoal
from okstra.contracts.isolation import Merge
from okstra.contracts.receipt import StageRecord, StageResult, StageStatus
from okstra.git import registry
from okstra.implementation.best_of import run_best_of
from okstra.implementation.context import ImplementationContext
from okstra.implementation.ledger import Ledger
from okstra.implementation.rules.goals.ordering import (
    MERGED_STAGE,
    StageOrder,
    name_stages,
    order_stages,
)
from okstra.implementation.stage import StageRun
from okstra.implementation.stage_state import StageState
from okstra.util.scopes import covers
from okstra.util.text import join_limited, one_line

STAGES_AT_ONCE = 8
_MERGED_TITLE = "Make the merged stages pass their checks together"


class _StageBase(Model):
    """The commit that a stage starts from."""

    base: str
    conditions: list[str]
    """The conditions of the stage's earlier work, if the base holds such work."""


class _StageClaim(Model):
    """The result of claiming a stage. `rival` is another live run of the plan that has it."""

    rival: str | None
    is_settled: bool
    finished: StageRecord | None


class StageScheduler:
    """Runs the stages of a goal, and holds their results."""

    def __init__(self, ctx: ImplementationContext, ledger: Ledger) -> None:
        self._ctx, self._kernel, self._ledger = ctx, ctx.kernel, ledger
        self._ended = {unit.stage: anyio.Event() for unit in ctx.goal.units}
        self._slots = anyio.Semaphore(STAGES_AT_ONCE)
        self._results: dict[int, StageResult] = {}
        self._notes: dict[int, list[str]] = {}
        self._merges: dict[int, Merge] = {}

    @property
    def results(self) -> list[StageResult]:
        return sorted(self._results.values(), key=lambda r: (r.stage == MERGED_STAGE, r.stage))

    @property
    def notes(self) -> list[str]:
        of_merges = (merge.notes for _, merge in sorted(self._merges.items()))
        of_stages = (notes for _, notes in sorted(self._notes.items()))
        return [note for notes in (*of_stages, *of_merges) for note in notes]

    @property
    def done(self) -> dict[int, str]:
        """The commit of each stage that is done and merged."""
        return {r.stage: r.head_commit or "" for r in self.results if r.status == "done"}

    async def find_due(self) -> list[StageGoal]:
        """The stages that this run is to do, once it has taken over those that others have done."""
        units, only = self._ctx.goal.units, self._ctx.spec.only_stage
        await self._take_over_all("before")
        return [u for u in units if u.stage not in self._results and only in (None, u.stage)]

    def call_off(self, due: list[StageGoal]) -> None:
        """Mark the stages as not run. None was claimed, so the ledger has nothing to record."""
        for unit in due:
            result = StageResult(stage=unit.stage, title=unit.title, status="not-run")
            self._results[unit.stage] = result

    async def run(self, due: list[StageGoal]) -> None:
        for number in self._ended.keys() - {unit.stage for unit in due}:
            self._ended[number].set()
        async with anyio.create_task_group() as running:
            for order in order_stages(due):
                running.start_soon(self._run_when_ready, order)
        await self._take_over_all("meanwhile")
        self._explain_conflicts()

    async def fix_merged_stages(self, head: str, checks: list[str]) -> None:
        """Run the extra stage for checks that fail only on the merged `head`."""
        goal, earlier = self._ctx.goal, self._results.get(MERGED_STAGE)
        writes = [path for u in goal.units if u.stage in self.done for path in u.write_paths]
        unit = StageGoal(stage=MERGED_STAGE, title=_MERGED_TITLE, write_paths=writes, checks=checks)
        start = _StageBase(base=head, conditions=earlier.conditions if earlier else [])
        await self._build(unit, start)
        self._explain_conflicts()

    async def _take_over_all(self, moment: str) -> None:
        kernel, name = self._kernel, f"stages finished {moment}"
        rows = await kernel.step(
            name, self._ledger.finished, returns=dict[int, StageRecord], inputs=kernel.generation
        )
        for row in rows.values():
            if row.stage not in self._results and self._should_take_over(row):
                await self._take_over(row)

    def _should_take_over(self, row: StageRecord) -> bool:
        """Whether to take a finished stage over. Ours are replayed, and revised ones redone."""
        is_ours = row.run_id == self._kernel.layout.run_id or self._ctx.is_revised(row.stage)
        return row.stage == MERGED_STAGE or not is_ours

    async def _take_over(self, row: StageRecord) -> None:
        """Count a stage that another run has finished as done, and merge it."""
        titles = {unit.stage: unit.title for unit in self._ctx.goal.units}
        self._results[row.stage] = result = StageResult(
            stage=row.stage,
            title=titles.get(row.stage, _MERGED_TITLE),
            status="done",
            done_in=row.run_id,
            branch=row.branch or f"{row.task_branch}-s{row.stage}",
            head_commit=row.head_commit,
            conditions=row.conditions,
        )
        await self._merge(result)

    async def _run_when_ready(self, order: StageOrder) -> None:
        unit = order.unit
        await self._ctx.choose(f"parallel in s{unit.stage}", order.choice)
        for number in (*unit.depends_on, *order.after):
            await self._ended[number].wait()
        if unit.hold:
            await self._skip(unit, unit.hold, unit.hold_reason)
        elif missing := [number for number in unit.depends_on if number not in self.done]:
            await self._skip(unit, "not-run", f"it needs {name_stages(missing)}")
        else:
            await self._claim_and_build(unit)
        self._ended[unit.stage].set()

    async def _claim_and_build(self, unit: StageGoal) -> None:
        """Claim a stage and run it. If another run of the plan has it, wait for that run."""
        ctx, kernel, number = self._ctx, self._kernel, unit.stage

        def claim() -> _StageClaim:
            rival = registry.claim_stage(ctx.repository, ctx.place, number, kernel.layout)
            has_ended = rival is not None and self._ledger.has_ended(rival, number)
            finished = self._ledger.finished().get(number)
            return _StageClaim(rival=rival, is_settled=has_ended or not rival, finished=finished)

        await kernel.wait_until(lambda: claim().is_settled)
        found = await kernel.effect(
            f"claim on s{number}", lambda _: claim(), returns=_StageClaim, inputs=kernel.generation
        )
        if found.finished and self._should_take_over(found.finished):
            await self._take_over(found.finished)
        elif found.rival:
            await self._skip(unit, "not-run", f"the run {found.rival} has it, and has not done it")
        else:
            async with self._slots:
                await self._build(unit, await self._start_of(unit))

    async def _skip(self, unit: StageGoal, status: StageStatus, message: str | None) -> None:
        result = StageResult(stage=unit.stage, title=unit.title, status=status, message=message)
        self._results[unit.stage] = result
        await self._ledger.record(result, status)

    async def _start_of(self, unit: StageGoal) -> _StageBase:
        ctx, needed = self._ctx, [self.done[number] for number in unit.depends_on]

        def find() -> _StageBase:
            earlier = self._ledger.finished().get(unit.stage)
            # Whatever is done has been merged, so the task's head contains each of those commits.
            base = ctx.head() if earlier or len(needed) > 1 else (needed or [ctx.place.anchor])[0]
            return _StageBase(base=base, conditions=earlier.conditions if earlier else [])

        inputs = [needed, ctx.goal.brief_of(unit)]
        return await self._kernel.step(
            f"base of s{unit.stage}", find, returns=_StageBase, inputs=inputs
        )

    async def _build(self, unit: StageGoal, start: _StageBase) -> None:
        stage = StageState(self._ctx, unit, start.base)
        stage.add_condition(*start.conditions)
        await self._ledger.record(stage.result, "started")
        if self._ctx.spec.rivals and unit.stage != MERGED_STAGE:
            stage = await run_best_of(stage)
        else:
            await StageRun(stage).run(is_implemented=unit.stage == MERGED_STAGE)
        result = stage.result
        await self._ledger.record(result, result.status)  # First, so no merged commit is unknown.
        if result.status == "done":
            await self._merge(result)
            await self._ctx.release(stage.folder, stage.commit)
        self._results[unit.stage], self._notes[unit.stage] = result, stage.notes

    async def _merge(self, result: StageResult) -> None:
        ctx, commit = self._ctx, result.head_commit or ""
        message = one_line(f"Merge stage {result.stage}: {result.title}", 72)
        self._merges[result.stage] = merge = await ctx.merge(result.stage, commit, message)
        if not merge.is_done:
            result.status = "conflict"
            await self._ledger.record(result, result.status)

    def _explain_conflicts(self) -> None:
        """Write the message of each conflict. It names other stages, so all must have ended."""
        place, run_id = self._ctx.place, shlex.quote(self._kernel.layout.run_id)
        for result in (result for result in self.results if result.status == "conflict"):
            merge = self._merges[result.stage]
            others = [
                unit.stage
                for unit in self._ctx.goal.units
                if unit.stage in self.done
                and any(covers(unit.write_paths, p) for p in merge.conflicts)
            ]
            command = shlex.join(["git", "-C", place.folder, "merge", result.branch or ""])
            resume = f"`okstra resume {run_id}`"
            if merge.obstacle:
                result.message = f"it cannot be merged: {merge.obstacle}. Then run {resume}"
            else:
                result.message = (
                    f"it conflicts with {name_stages(others) if others else place.branch} in "
                    f"{join_limited(merge.conflicts, 20)}. Run `{command}`, "
                    f"resolve and commit there, and then run {resume}"
                )
