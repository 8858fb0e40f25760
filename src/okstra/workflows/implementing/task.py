"""From a frozen goal to a branch and its receipt."""

import json
from pathlib import Path

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.inquiry import ImplementationTerms
from okstra.contracts.isolation import Commit
from okstra.contracts.receipt import Choice, Evidence, Receipt, StageResult
from okstra.contracts.report import Report
from okstra.errors import BadInput
from okstra.rules.goals import judging
from okstra.rules.goals.framing import fingerprint
from okstra.rules.handoffs.writing import unit_handoff
from okstra.rules.scopes import covers
from okstra.rules.text import counted, listed
from okstra.workflows.approval import approved_plan
from okstra.workflows.implementing.conforming import keep_manifest
from okstra.workflows.implementing.ledger import Ledger
from okstra.workflows.implementing.staging import Staging
from okstra.workflows.implementing.workshop import Workshop
from okstra.workflows.steps import Steps
from okstra.workflows.writing import sign_off, stamped_outline
from okstra.workspace import merging


class _Head(Model):
    commit: str
    commits: list[Commit] = Field(default_factory=list)
    foreign: list[str] = Field(default_factory=list)
    """The commits that no stage made."""
    changed: list[str] = Field(default_factory=list)
    """Only once the goal has been revised, as each stage's own audit holds until then."""


async def implement(steps: Steps, terms: ImplementationTerms) -> Report:
    shop = Workshop(steps, terms, await steps.frozen_goal(terms.goal))
    for role, casting in terms.cast.items():
        await shop.choose(
            f"model to {role}", Choice(choice="model", taken=True, reason=casting.reason)
        )
    task = _Task(shop)
    await task.run()
    receipt = await task.receipt()
    report = await stamped_outline(steps)
    report.implementation = receipt
    await sign_off(steps, report)
    return report


class _Task:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._steps, self._ledger = shop, shop.steps, Ledger(shop)
        self._staging = Staging(shop, self._ledger)
        self._head = _Head(commit=shop.place.anchor)
        self._evidence: list[Evidence] = []
        self._doubts: list[str] = []

    async def run(self) -> None:
        shop, staging = self._shop, self._staging
        await staging.run()
        await self._check_head("merged")
        is_whole = all(result.status == "done" for result in staging.results)
        if is_whole and not all(check.passed for check in self._evidence):
            checks = [check.command for check in self._evidence]
            await staging.mend_together(self._head.commit, checks)
            await self._check_head("mended")
        if not any(result.status == "conflict" for result in staging.results):
            await self._steps.fact(
                "release of the task's worktree",
                self._steps.generation,
                bool,
                lambda: merging.release_task(shop.repository, shop.place),
            )

    async def _check_head(self, name: str) -> None:
        """Done means that the checks pass on the task's commit, and not only on each stage's."""
        shop, steps, done = self._shop, self._steps, self._staging.done
        self._head = await steps.fact(f"{name} head", steps.generation, _Head, self._find_head)
        folder, commit = Path(f"{shop.place.folder}-checks-{steps.layout.seq}"), self._head.commit
        self._evidence, doubts = await shop.checker.run_on_head(commit, done, folder)
        self._doubts += doubts
        await shop.release(folder, commit)

    def _find_head(self) -> _Head:
        shop, repository, anchor = self._shop, self._shop.repository, self._shop.place.anchor
        head = _Head(commit=shop.head())
        head.commits = repository.commits(anchor, head.commit)
        made = {row.head_commit or anchor for row in self._ledger.rows() if row.status == "done"}
        head.foreign = repository.commits_beyond(head.commit, [anchor, *made])
        if shop.goal.write_scope != shop.terms.goal.write_scope:
            head.changed = [diff.path for diff in repository.diff(anchor, head.commit)]
        return head

    async def receipt(self) -> Receipt:
        shop, results = self._shop, self._staging.results
        goal, plan, head = shop.goal, shop.terms.plan, self._head
        self._keep_handoffs(results)
        keep_manifest(shop, results)
        every_check = [*(check for result in results for check in result.evidence), *self._evidence]
        criteria = judging.judge_criteria(goal, self._staging.done, head.commit, every_check)
        failures = [_of(result, result.message) for result in results if result.status != "done"]
        failures += [
            judging.describe_failure(check) for check in self._evidence if not check.passed
        ]
        conditions = [_of(result, doubt) for result in results for doubt in result.conditions]
        conditions += await self._doubts_about_the_whole(has_failed=bool(failures))
        return Receipt(
            outcome=judging.outcome_of(failures, conditions),
            goal=goal,
            goal_fingerprint=fingerprint(goal),
            branch=shop.place.branch,
            anchor_commit=shop.place.anchor,
            head_commit=head.commit,
            commits=head.commits,
            criteria=criteria,
            unmet_criteria=[criterion.id for criterion in criteria if not criterion.met],
            evidence=self._evidence,
            failures=failures,
            conditions=conditions,
            notes=list(dict.fromkeys([*shop.terms.notes, *self._staging.notes])),
            plan_path=plan.path if plan else None,
            implementation_option=plan.option if plan else None,
            stages=results,
            stages_left=sorted(set(goal.stages) - {r.stage for r in results}),
            out_of_plan_edits=[edit for result in results for edit in result.out_of_plan_edits],
            choices=shop.choices,
        )

    async def _doubts_about_the_whole(self, *, has_failed: bool) -> list[str]:
        steps, head, doubts = self._steps, self._head, list(dict.fromkeys(self._doubts))
        if not head.commits and not has_failed:
            doubts.append("nothing was changed: the checks pass as the code was")
        declared = [e.path for result in self._staging.results for e in result.out_of_plan_edits]
        scope = [*self._shop.goal.write_scope, *declared]
        if strays := [path for path in head.changed if not covers(scope, path)]:
            doubts.append(f"work from before the revision is outside its scope: {listed(strays)}")
        if head.foreign:
            ids = listed([commit[:10] for commit in head.foreign])
            doubts.append(
                f"no stage made {counted(len(head.foreign), 'commit')} of the branch: {ids}"
            )
        meddlers = await steps.fact(
            "meddlers", steps.generation, list[str], lambda: steps.goal_meddlers
        )
        if meddlers:
            doubts.append(f"{listed(meddlers)} tried to revise the goal, and was refused")
        if await steps.fact("plan is changed", steps.generation, bool, self._plan_is_changed):
            doubts.append(
                "the plan is no longer the one that was approved; the goal is as it was frozen"
            )
        return doubts

    def _plan_is_changed(self) -> bool:
        if (plan := self._shop.terms.plan) is None:
            return False
        try:
            approved = approved_plan(self._steps.layout.root / plan.path, plan.option)
        except BadInput:
            return True
        return approved.digest != plan.digest

    def _keep_handoffs(self, results: list[StageResult]) -> None:
        layout, goal = self._steps.layout, self._shop.goal
        units = {unit.stage: unit for unit in goal.units}
        for result in results:
            if (unit := units.get(result.stage)) and not result.done_in:
                path = layout.state_file(f"handoff-s{result.stage}")
                handoff = unit_handoff(goal, unit, result, layout.run_id, self._steps.began_at)
                self._steps.keep(path, json.dumps(handoff, indent=1, ensure_ascii=False) + "\n")
                result.handoff_path = str(path.relative_to(layout.root))


def _of(result: StageResult, text: str | None) -> str:
    return f"stage {result.stage}: {text}" if result.stage else f"the merged stages: {text}"
