"""The workflow of `okstra fix`: an implementation and its proof, once or until all is clean."""

from collections.abc import Sequence

from okstra.contracts.base import Reason
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import TaskPlace
from okstra.contracts.receipt import Ending, Fix, FixPass, Passes, Receipt
from okstra.contracts.report import Finding, Report
from okstra.contracts.workflow_spec import ImplementationSpec, UntilClean
from okstra.git import registry
from okstra.implementation.context import ImplementationContext
from okstra.implementation.fixes.proving import prove
from okstra.implementation.fixes.reviewing import PassReviewer, Reviewed
from okstra.implementation.report.fixes import ending_of, explain
from okstra.implementation.rules.fixes.framing import goal_of_pass
from okstra.implementation.rules.fixes.passes import (
    ending_after,
    joined,
    next_findings,
    unproved_start,
)
from okstra.implementation.rules.goals.judging import outcome_of
from okstra.implementation.workflow import build, frozen_goal, report_of
from okstra.render.i18n import Words
from okstra.review.rules.gate import gate_failures, severe_findings
from okstra.workflow.context import Context
from okstra.workflow.parts import Part
from okstra.workflow.task_type import required


async def fix_findings(kernel: Context, spec: ImplementationSpec) -> Report:
    ctx, receipt = await _fix(kernel, spec, await frozen_goal(kernel, spec.goal))
    if (wanted := required(spec.fix).until_clean) is None:
        return await report_of(kernel, receipt)
    return await _UntilClean(ctx, wanted, receipt).run()


async def _fix(
    kernel: Context, spec: ImplementationSpec, goal: Goal
) -> tuple[ImplementationContext, Receipt]:
    """Implement the goal, and prove each finding. A proof that is missing is a condition."""
    ctx, receipt = await build(kernel, spec, goal)
    own, proofs = required(spec.fix), await prove(ctx, receipt)
    receipt.fix = Fix(review_run=own.review_run, proofs=proofs.by_finding)
    receipt.anchor_is_snapshot, receipt.canary = own.anchor_is_snapshot, None
    if not goal.checks:  # The stage has then run the commands that its executor named.
        ran = (check for stage in receipt.stages for check in stage.evidence)
        receipt.evidence = [check for check in ran if check.commit == receipt.head_commit]
        for criterion in receipt.criteria:
            criterion.evidence = receipt.evidence
    unproved = [one for one in proofs.by_finding if one.result not in ("proved", "not-fixed")]
    # The words are journaled, so that a later release may change them and still replay this run.
    explained = await kernel.step(
        "conditions of the proof",
        lambda: [unproved_start(one.finding_id) + explain(one, Words("en")) for one in unproved],
        returns=list[str],
        inputs=unproved,
    )
    receipt.conditions = list(dict.fromkeys([*explained, *receipt.conditions, *proofs.conditions]))
    receipt.outcome = outcome_of(receipt.failures, receipt.conditions)
    return ctx, receipt


class _UntilClean:
    """Reviews the first pass, and then fixes and reviews again until something ends that."""

    def __init__(self, first: ImplementationContext, wanted: UntilClean, receipt: Receipt) -> None:
        self._first, self._kernel, self._wanted, self._whole = first, first.kernel, wanted, receipt
        self._reviewer = PassReviewer(first.kernel, required(receipt.fix).review_run, wanted)
        self._passes: list[FixPass] = []
        self._last: Reviewed | None = None

    async def run(self) -> Report:
        ending, whole = await self._take_passes(), self._whole
        unexamined = gate_failures(self._last.report, self._last.spec) if self._last else []
        required(whole.fix).passes = passes = Passes(
            fail_on=self._wanted.fail_on,
            ending=ending,
            detail="; ".join(unexamined) if ending == "unexamined" else "",
            passes=self._passes,
        )
        if ending != "clean":
            said = await self._kernel.step(
                "ending", lambda: ending_of(passes, Words("en")), returns=str, inputs=passes
            )
            whole.conditions.insert(0, said)
        whole.outcome = outcome_of(whole.failures, whole.conditions)
        report = await report_of(self._kernel, whole)
        report.findings = self._last.report.findings if self._last else []
        return report

    async def _take_passes(self) -> Ending:
        receipt, tried, seen = self._whole, set[str](), set[str | None]()
        while True:
            number = len(self._passes) + 1
            ids = [proof.finding_id for proof in required(receipt.fix).proofs]
            self._passes.append(this := FixPass(findings=ids, head_commit=receipt.head_commit))
            if receipt.failures or receipt.head_commit == receipt.anchor_commit:
                return (
                    "budget" if self._is_unpaid else "failed" if receipt.failures else "no-progress"
                )
            self._last = await self._reviewer.review(
                number, receipt.anchor_commit, receipt.head_commit
            )
            review, spec, _ = self._last
            severe = severe_findings(review, self._wanted.fail_on)
            this.fixed = [one.finding_id for one in review.fixed_findings]
            this.still_open = [one.finding_id for one in severe]
            tried.update(ids)
            due = next_findings(review, severe, tried)
            gone = set(ids) - {one.finding_id for one in review.findings}
            if ending := ending_after(
                is_clean=not any(gate_failures(review, spec)),
                is_unpaid=self._is_unpaid,
                is_answered=any(member.answered for member in review.roster),
                # A pass that brings back the code of an earlier one has gone round in a circle.
                has_progressed=bool(gone) and review.meta.tree not in seen,
                is_last=number == self._wanted.max_passes,
                severe=len(severe),
                due=len(due),
            ):
                return ending
            seen |= {review.meta.tree, required(review.meta.since_last).tree}
            receipt = await self._fix_again(number + 1, due)
            self._whole = joined(self._whole, receipt)

    @property
    def _is_unpaid(self) -> bool:
        return any(job.reason is Reason.BUDGET for job in self._kernel.jobs.values())

    async def _fix_again(self, number: int, findings: Sequence[Finding]) -> Receipt:
        """Run another pass on a branch of its own, so a resume finds the earlier ones unmoved."""
        first, kernel, anchor = self._first, self._kernel, self._whole.head_commit
        name, branch = f"pass-{number}", f"{first.place.branch}-pass-{number}"
        # Without --check, the tests of the earlier passes are what a later one must not break.
        checks = first.goal.checks or [check.command for check in self._whole.evidence]
        goal = goal_of_pass(number, findings, checks, first.goal.write_scope)
        place = await kernel.effect(
            f"branch of {name}",
            lambda key: registry.claim_task(first.repository, key, branch, anchor),
            returns=TaskPlace,
            inputs=anchor,
        )
        spec = first.spec.model_copy(update={"goal": goal, "place": place, "setup": first.setup})
        _, receipt = await _fix(Part(kernel, name, kernel.spec, anchor), spec, goal)
        return receipt
