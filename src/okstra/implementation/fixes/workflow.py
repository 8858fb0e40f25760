"""The workflow of `okstra fix`: an implementation, and then the proof of each finding by a test."""

from okstra.contracts.receipt import Fix, Receipt
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import ImplementationSpec
from okstra.implementation.context import ImplementationContext
from okstra.implementation.fixes.proving import prove
from okstra.implementation.report.fixes import explain
from okstra.implementation.rules.goals.judging import outcome_of
from okstra.implementation.workflow import build, frozen_goal, report_of
from okstra.render.i18n import Words
from okstra.workflow.context import Context
from okstra.workflow.task_type import required


async def fix_findings(kernel: Context, spec: ImplementationSpec) -> Report:
    ctx, receipt = await build(kernel, spec, await frozen_goal(kernel, spec.goal))
    await add_proofs(ctx, receipt)
    return await report_of(kernel, receipt)


async def add_proofs(ctx: ImplementationContext, receipt: Receipt) -> None:
    """Put each finding's proof into the receipt. One that is missing is a condition."""
    spec, proofs = required(ctx.spec.fix), await prove(ctx, receipt)
    receipt.fix = Fix(review_run=spec.review_run, proofs=proofs.by_finding)
    receipt.anchor_is_snapshot, receipt.canary = spec.anchor_is_snapshot, None
    if not ctx.goal.checks:  # The stage has then run the commands that its executor named.
        ran = (check for stage in receipt.stages for check in stage.evidence)
        receipt.evidence = [check for check in ran if check.commit == receipt.head_commit]
        for criterion in receipt.criteria:
            criterion.evidence = receipt.evidence
    unproved = [one for one in proofs.by_finding if one.result not in ("proved", "not-fixed")]
    # The words are journaled, so that a later release may change them and still replay this run.
    explained = await ctx.kernel.step(
        "conditions of the proof",
        lambda: [
            f"{one.finding_id} is not proved: {explain(one, Words('en'))}" for one in unproved
        ],
        returns=list[str],
        inputs=unproved,
    )
    receipt.conditions = list(dict.fromkeys([*explained, *receipt.conditions, *proofs.conditions]))
    receipt.outcome = outcome_of(receipt.failures, receipt.conditions)
