"""Writing a run up. Code makes the report; a writer only puts its conclusion into words."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from okstra.contracts.base import Model, Status
from okstra.contracts.findings import Expectation
from okstra.contracts.report import Report
from okstra.review.answers.conclusions import Conclusion, read_conclusion, task_block
from okstra.review.build_report import Converged, assemble, outline
from okstra.review.prompts import bodies
from okstra.review.report.conclusion import conclude
from okstra.util import clock
from okstra.util.version import VERSION
from okstra.workflow.results import read_result
from okstra.workflow.steps import Steps


class _Stamp(Model):
    at: datetime
    version: str


async def write_up(analysis: Converged) -> Report:
    exam = analysis.exam
    writer, conclusion = exam.spec.report_writer, await _writers_conclusion(analysis)
    report = await stamped_report(analysis)
    if own := task_block(report.meta.task_type):
        key, block = own
        prose = block.model_validate(conclusion.blocks[key] if conclusion else {})
        setattr(report, report.meta.task_type.replace("-", "_"), prose)
    if writer and conclusion:
        report.verdict_card.written_by = writer.worker_id
        report.verdict_card.final_conclusion = conclusion.text
    else:
        await set_conclusion(exam.steps, report, conclude)
    return report


def draft_report(analysis: Converged) -> Report:
    """For a prompt, while the run goes on."""
    return assemble(analysis, outline(analysis.exam.steps, ended_at=clock.now(), version=VERSION))


async def stamped_report(analysis: Converged) -> Report:
    return assemble(analysis, await stamped_outline(analysis.exam.steps))


async def stamped_outline(steps: Steps) -> Report:
    """Once the last job has ended."""
    stamp = await steps.fact(
        "end", _progress(steps), _Stamp, lambda: _Stamp(at=clock.now(), version=VERSION)
    )
    return outline(steps, ended_at=stamp.at, version=stamp.version)


async def set_conclusion(steps: Steps, report: Report, conclude: Callable[[Report], str]) -> None:
    report.verdict_card.final_conclusion = await steps.fact(
        "verdict", _progress(steps), str, partial(conclude, report)
    )


async def _writers_conclusion(analysis: Converged) -> Conclusion | None:
    exam = analysis.exam
    if not ((writer := exam.spec.report_writer) and analysis.record.analyses):
        return None
    draft = draft_report(analysis)
    outcome = [(finding.summary, finding.standing) for finding in draft.findings]
    body = partial(bodies.report_writer, exam.brief, draft)
    expects = Expectation(kind="conclusion")
    [job] = await exam.run([exam.job(writer, "report-writer", expects, body, inputs=outcome)])
    if job.status is not Status.COMPLETED:
        return None
    return await read_result(exam.steps, job, Conclusion, read_conclusion, "conclusion")


def _progress(steps: Steps) -> list[object]:
    """It differs whenever the report may."""
    attempts = [(job.id, job.attempt) for job in steps.state.jobs.values() if job.plan.step]
    # With no new attempt, a merge that had a conflict may still go through.
    return [*attempts, *([steps.generation] if steps.spec.implementation else [])]
