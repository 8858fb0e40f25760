"""The last steps of a run, which date its report and give it a conclusion.

Code makes the report. A report writer only puts the conclusion into words.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from okstra.contracts.base import Model, Status
from okstra.contracts.findings import Expectation
from okstra.contracts.report import Report
from okstra.review.answers.conclusions import Conclusion, read_conclusion, task_block
from okstra.review.build_report import Converged, assemble, jobs_before_translation, outline
from okstra.review.prompts import bodies
from okstra.review.report.conclusion import conclude
from okstra.util import clock
from okstra.util.threads import in_thread
from okstra.util.version import VERSION
from okstra.workflow.context import Context
from okstra.workflow.results import read_result


class _Stamp(Model):
    at: datetime
    version: str


async def write_up(analysis: Converged) -> Report:
    """Make the report of a review, with the report writer's conclusion if there is one."""
    ctx = analysis.ctx
    writer, conclusion = ctx.spec.report_writer, await _writers_conclusion(analysis)
    report = await stamped_report(analysis)
    if own := task_block(report.meta.task_type):
        key, block = own
        prose = block.model_validate(conclusion.blocks[key] if conclusion else {})
        setattr(report, report.meta.task_type.replace("-", "_"), prose)
    if writer and conclusion:
        report.verdict_card.written_by = writer.worker_id
        report.verdict_card.final_conclusion = conclusion.text
    else:
        await set_conclusion(ctx.kernel, report, conclude)
    return report


async def draft_report(analysis: Converged) -> Report:
    """Assemble the report as it stands, to be shown in a prompt while the run goes on."""
    draft = await _outline(analysis.ctx.kernel, clock.now(), VERSION)
    return await in_thread(assemble, analysis, draft)


async def stamped_report(analysis: Converged) -> Report:
    return await in_thread(assemble, analysis, await stamped_outline(analysis.ctx.kernel))


async def stamped_outline(kernel: Context) -> Report:
    """Record when the run ended, and outline its report. Call it after the last job."""
    stamp = await kernel.step(
        "end",
        lambda: _Stamp(at=clock.now(), version=VERSION),
        returns=_Stamp,
        inputs=_progress(kernel),
    )
    return await _outline(kernel, stamp.at, stamp.version)


async def _outline(kernel: Context, ended_at: datetime, version: str) -> Report:
    # The first report would build its validator on the event loop, which takes 50 ms.
    await in_thread(Report.model_rebuild)
    return outline(kernel, ended_at=ended_at, version=version)


async def set_conclusion(
    kernel: Context, report: Report, conclude: Callable[[Report], str]
) -> None:
    report.verdict_card.final_conclusion = await kernel.step(
        "verdict", partial(conclude, report), returns=str, inputs=_progress(kernel)
    )


async def _writers_conclusion(analysis: Converged) -> Conclusion | None:
    ctx = analysis.ctx
    if not ((writer := ctx.spec.report_writer) and analysis.record.analyses):
        return None
    draft = await draft_report(analysis)
    outcome = [(finding.summary, finding.standing) for finding in draft.findings]
    body = partial(bodies.report_writer, ctx.brief, draft)
    expects = Expectation(kind="conclusion")
    [job] = await ctx.run([ctx.job(writer, "report-writer", expects, body, inputs=outcome)])
    if job.status is not Status.COMPLETED:
        return None
    return await read_result(ctx.kernel, job, Conclusion, read_conclusion, "conclusion")


def _progress(kernel: Context) -> list[object]:
    """The input of the last steps, which differs whenever the report may differ."""
    attempts = [(job.id, job.attempt) for job in jobs_before_translation(kernel)]
    # With no new attempt, a merge that had a conflict may still go through.
    return [*attempts, *([kernel.generation] if kernel.spec.implementation else [])]
