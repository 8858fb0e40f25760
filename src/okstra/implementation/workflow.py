"""The workflow of an implementation: from a frozen goal to a branch and its receipt."""

import json
import os
from pathlib import Path

from pydantic import Field

from okstra.contracts import events as ev
from okstra.contracts.base import Model
from okstra.contracts.goal import Choice, Goal
from okstra.contracts.isolation import Commit
from okstra.contracts.receipt import Canary, Evidence, Receipt, StageResult
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import ImplementationSpec
from okstra.git import merging
from okstra.git.bypass import find_bypass
from okstra.implementation.base_checks import BaseChecks, check_base
from okstra.implementation.canary import run_canary
from okstra.implementation.conformance_gate import write_manifest
from okstra.implementation.context import ImplementationContext
from okstra.implementation.ledger import Ledger
from okstra.implementation.report.conclusion import conclude
from okstra.implementation.rules.goals import judging
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.implementation.rules.handoff import unit_handoff
from okstra.implementation.stage_scheduler import StageScheduler
from okstra.implementation.worktree_setup import ChosenSetup, choose_setup
from okstra.planning.approval import approved_plan
from okstra.review.finish_report import set_conclusion, stamped_outline
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.scopes import covers
from okstra.util.text import join_limited, pluralize
from okstra.workflow.context import Context
from okstra.workflow.engine import StepChanged


class _Head(Model):
    """The task branch's commit, and what it holds beyond the anchor."""

    commit: str
    commits: list[Commit] = Field(default_factory=list)
    foreign: list[str] = Field(default_factory=list)
    """The commits that no stage made."""
    changed: list[str] = Field(default_factory=list)
    """The changed paths, listed only if the write scope was revised after the stages' audits."""
    is_undone: bool = False
    """Whether its commits cancel out. Workflow version 1 does not find that out."""


async def implement(kernel: Context, spec: ImplementationSpec) -> Report:
    """Run the stages of the goal, prove the merged result, and return the report."""
    _, receipt = await build(kernel, spec, await frozen_goal(kernel, spec.goal))
    return await report_of(kernel, receipt)


async def build(
    kernel: Context, spec: ImplementationSpec, goal: Goal
) -> tuple[ImplementationContext, Receipt]:
    """Do all the work of an implementation, up to its receipt."""
    chosen = ChosenSetup(setup=spec.setup)
    if kernel.spec.workflow_version > 1:
        chosen = await choose_setup(kernel, spec)
    ctx = ImplementationContext(kernel, spec, goal, chosen.setup)
    for number, cast in enumerate(spec.casts, 1):
        whose = f"candidate {number}: " if spec.rivals else ""
        for role, assigned in cast.items():
            choice = Choice(choice="model", taken=True, reason=whose + assigned.reason)
            await ctx.choose(f"{whose}model to {role}", choice)
    task = _Implementation(ctx)
    await task.run(may_change_setup=chosen.may_change)
    return ctx, await task.receipt()


async def report_of(kernel: Context, receipt: Receipt) -> Report:
    report = await stamped_outline(kernel)
    report.implementation = receipt
    await set_conclusion(kernel, report, conclude)
    return report


async def frozen_goal(kernel: Context, first: Goal) -> Goal:
    """The goal as it was accepted, or as the user has revised it since."""
    recorded = kernel.workflow_state
    if recorded.goal is None:
        await kernel.record(ev.GoalAccepted(goal=first, fingerprint=fingerprint(first)))
    if recorded.goal is None or fingerprint(recorded.goal) != recorded.goal_fingerprint:
        raise StepChanged("the goal in the journal does not match its fingerprint")
    return recorded.goal


class _Implementation:
    """Runs the stages of a goal, checks the merged result, and collects what its receipt needs."""

    def __init__(self, ctx: ImplementationContext) -> None:
        self._ctx, self._kernel, self._ledger = ctx, ctx.kernel, Ledger(ctx)
        self._scheduler = StageScheduler(ctx, self._ledger)
        self._head = _Head(commit=ctx.place.anchor)
        self._evidence: list[Evidence] = []
        self._conditions: list[str] = []
        self._base = BaseChecks()
        self._canary: Canary | None = None
        self._bypass = ""
        """Why a check may import the user's checkout, if one may."""

    async def run(self, *, may_change_setup: bool) -> None:
        ctx, scheduler = self._ctx, self._scheduler
        due = await scheduler.find_due()
        stages = [*scheduler.done, *(unit.stage for unit in due if not unit.hold)]
        if stages and not ctx.is_version_1:
            checks = judging.checks_due(ctx.goal, stages)
            self._base = await check_base(
                ctx, ctx.place.anchor, checks, "base", looks_for_missing=may_change_setup
            )
        if self._base.obstacle:
            scheduler.call_off(due)
            await self._read_head("merged")
        else:
            await scheduler.run(due)
            await self._prove()
        if not any(result.status == "conflict" for result in scheduler.results):
            await self._kernel.effect(
                "release of the task's worktree",
                lambda _: merging.release_task(ctx.repository, ctx.place),
                returns=bool,
                inputs=self._kernel.generation,
            )

    async def _prove(self) -> None:
        """Check the merged stages, fix them if they fail only together, and run the canary."""
        scheduler = self._scheduler
        await self._check_head("merged")
        if self._is_whole and not all(check.passed for check in self._evidence):
            checks = [check.command for check in self._evidence]
            await scheduler.fix_merged_stages(self._head.commit, checks)
            await self._check_head("mended")
        if self._ctx.is_version_1:
            return
        ctx, commit = self._ctx, self._head.commit
        checks = judging.checks_due(ctx.goal, ctx.goal.stages)
        self._bypass = await self._kernel.step(
            "bypass of the redirect",
            lambda: find_bypass(ctx.repository, commit, checks, os.environ),
            returns=str,
            inputs=[commit, self._kernel.generation],
        )
        has_passed = self._is_whole and all(check.passed for check in self._evidence)
        if has_passed and self._has_changes:
            self._canary, conditions = await run_canary(
                ctx, commit, scheduler.results, self._bypass
            )
            self._conditions += conditions

    @property
    def _is_whole(self) -> bool:
        return all(result.status == "done" for result in self._scheduler.results)

    @property
    def _has_changes(self) -> bool:
        return bool(self._head.commits) and not self._head.is_undone

    async def _read_head(self, name: str) -> None:
        kernel = self._kernel
        self._head = await kernel.step(
            f"{name} head", self._find_head, returns=_Head, inputs=kernel.generation
        )

    async def _check_head(self, name: str) -> None:
        """Run the checks on the task's commit, since stages that pass alone may fail together."""
        ctx, kernel, done = self._ctx, self._kernel, self._scheduler.done
        await self._read_head(name)
        folder, commit = Path(f"{ctx.place.folder}-checks-{kernel.layout.seq}"), self._head.commit
        self._evidence, conditions = await ctx.checker.run_on_head(commit, done, folder)
        self._conditions += conditions
        await ctx.release(folder, commit)

    def _find_head(self) -> _Head:
        ctx, repository, anchor = self._ctx, self._ctx.repository, self._ctx.place.anchor
        head = _Head(commit=ctx.head())
        head.commits = repository.commits(anchor, head.commit)
        made = {row.head_commit or anchor for row in self._ledger.rows() if row.status == "done"}
        head.foreign = repository.commits_beyond(head.commit, [anchor, *made])
        if ctx.goal.write_scope != ctx.spec.goal.write_scope:
            head.changed = [diff.path for diff in repository.diff(anchor, head.commit)]
        if head.commits and not ctx.is_version_1:
            head.is_undone = not repository.diff(anchor, head.commit)
        return head

    async def receipt(self) -> Receipt:
        ctx, results = self._ctx, self._scheduler.results
        goal, plan, head = ctx.goal, ctx.spec.plan, self._head
        await self._write_handoffs(results)
        await write_manifest(ctx, results)
        every_check = [*(check for result in results for check in result.evidence), *self._evidence]
        criteria = judging.judge_criteria(goal, self._scheduler.done, head.commit, every_check)
        failures = self._failures()
        conditions = [
            _naming_stage(result, text) for result in results for text in result.conditions
        ]
        conditions += await self._conditions_of_the_whole(has_failed=bool(failures))
        return Receipt(
            outcome=judging.outcome_of(failures, conditions),
            goal=goal,
            goal_fingerprint=fingerprint(goal),
            branch=ctx.place.branch,
            anchor_commit=ctx.place.anchor,
            head_commit=head.commit,
            commits=head.commits,
            criteria=criteria,
            unmet_criteria=[criterion.id for criterion in criteria if not criterion.met],
            evidence=self._evidence,
            base_evidence=self._base.evidence,
            canary=self._canary,
            failures=failures,
            conditions=conditions,
            notes=list(dict.fromkeys([*ctx.spec.notes, *self._scheduler.notes])),
            access=ctx.spec.access,
            plan_path=plan.path if plan else None,
            implementation_option=plan.option if plan else None,
            stages=results,
            stages_left=sorted(set(goal.stages) - {r.stage for r in results}),
            out_of_plan_edits=[edit for result in results for edit in result.out_of_plan_edits],
            choices=ctx.choices,
        )

    def _failures(self) -> list[str]:
        """Why the task failed. A blocked agent comes first, as only the user can help it."""
        if self._base.obstacle:
            return [self._base.obstacle]
        undone = [result for result in self._scheduler.results if result.status != "done"]
        undone.sort(key=lambda result: result.blocked is None)
        ran = [*self._evidence, *(check for result in undone for check in result.evidence)]
        return [
            *(_naming_stage(result, result.message) for result in undone),
            *(judging.describe_failure(check) for check in self._evidence if not check.passed),
            *([self._bypass] if self._bypass and not all(check.passed for check in ran) else []),
        ]

    async def _conditions_of_the_whole(self, *, has_failed: bool) -> list[str]:
        kernel, head = self._kernel, self._head
        conditions = list(dict.fromkeys([*self._base.conditions, *self._conditions]))
        if not self._has_changes and not has_failed:
            conditions.append("nothing was changed: the checks pass as the code was")
        if not self._ctx.is_version_1:
            conditions += judging.unproven(self._ctx.goal, self._scheduler.done)
        declared = [e.path for result in self._scheduler.results for e in result.out_of_plan_edits]
        scope = [*self._ctx.goal.write_scope, *declared]
        if strays := [path for path in head.changed if not covers(scope, path)]:
            conditions.append(
                f"work from before the revision is outside its scope: {join_limited(strays)}"
            )
        if head.foreign:
            ids = join_limited([commit[:10] for commit in head.foreign])
            conditions.append(
                f"no stage made {pluralize(len(head.foreign), 'commit')} of the branch: {ids}"
            )
        editors = await kernel.step(
            "meddlers",
            lambda: list(dict.fromkeys(kernel.workflow_state.refused_goal_editors)),
            returns=list[str],
            inputs=kernel.generation,
        )
        if editors:
            conditions.append(f"{join_limited(editors)} tried to revise the goal, and was refused")
        if await kernel.step(
            "plan is changed", self._plan_is_changed, returns=bool, inputs=kernel.generation
        ):
            conditions.append(
                "the plan is no longer the one that was approved; the goal is as it was frozen"
            )
        return conditions

    def _plan_is_changed(self) -> bool:
        if (plan := self._ctx.spec.plan) is None:
            return False
        try:
            approved = approved_plan(self._kernel.layout.root / plan.path, plan.option)
        except BadInput as error:
            log.swallowed(error)
            return True
        return approved.digest != plan.digest

    async def _write_handoffs(self, results: list[StageResult]) -> None:
        layout, goal = self._kernel.layout, self._ctx.goal
        units = {unit.stage: unit for unit in goal.units}
        for result in results:
            if (unit := units.get(result.stage)) and not result.done_in:
                path = layout.state_file(f"handoff-s{result.stage}")
                handoff = unit_handoff(goal, unit, result, layout.run_id, self._kernel.began_at)
                await self._kernel.write_artifact(
                    path, json.dumps(handoff, indent=1, ensure_ascii=False) + "\n"
                )
                result.handoff_path = str(path.relative_to(layout.root))


def _naming_stage(result: StageResult, text: str | None) -> str:
    return f"stage {result.stage}: {text}" if result.stage else f"the merged stages: {text}"
