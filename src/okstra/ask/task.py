"""The task type of `okstra ask`: answer blind, check the citations, vote, and choose the answer."""

from collections import defaultdict
from contextlib import closing
from functools import partial

from okstra.ask import rules
from okstra.ask.answers import read_answer
from okstra.ask.report.conclusion import conclude
from okstra.ask.request import AskRequest
from okstra.contracts.base import Status
from okstra.contracts.findings import Analysis, Expectation, numbered_id
from okstra.contracts.report import Report
from okstra.review.analysing import prepare_analysis
from okstra.review.build_report import Converged, Record
from okstra.review.context import ReviewContext
from okstra.review.finding_groups import CheckedClaim, FindingGroup, check_citations
from okstra.review.finish_report import set_conclusion, stamped_report
from okstra.review.prompts import bodies
from okstra.review.rules.convergence import finalize
from okstra.review.task import gate_failure
from okstra.review.workflow import vote_in_rounds
from okstra.util.threads import in_thread
from okstra.workflow.context import Context
from okstra.workflow.results import read_result
from okstra.workflow.task_type import TaskType


async def find_answer(kernel: Context) -> Report:
    with closing(ReviewContext(kernel)) as ctx:
        record = Record(await _answers(ctx))
        record.groups = await _checked_groups(ctx, record.analyses)
        await kernel.checkpoint("phase-5.5-convergence")
        state = await vote_in_rounds(ctx, record, may_regroup=False)
        final = await in_thread(finalize, state)
        await ctx.write_state_file("convergence", final)
        await kernel.checkpoint("phase-6-synthesis")
        report = await stamped_report(Converged(ctx, record, final))

    by_id = {finding.finding_id: finding for finding in report.findings}
    voted = [by_id[group.id] for group in record.groups]
    outcome = await kernel.step(
        "the answer",
        partial(rules.choose_answer, voted),
        returns=rules.Outcome,
        inputs=[final, [finding.citations for finding in voted]],
    )
    report.answer, report.other_answers = outcome.answer, outcome.other_answers
    report.disputed, report.findings = outcome.disputed, []
    report.debrief.proof.findings_without_citations = 0
    await set_conclusion(kernel, report, conclude)
    return report


async def _answers(ctx: ReviewContext) -> dict[str, Analysis]:
    """Ask each worker, none of whom sees another's answer. Returns the answers by worker."""
    await prepare_analysis(ctx)
    body, expects = partial(bodies.render, "ask", brief=ctx.brief), Expectation(kind="answer")
    jobs = await ctx.run([ctx.job(member, "analysis", expects, body) for member in ctx.spec.roster])
    return {
        member.worker_id: await read_result(ctx.kernel, job, Analysis, read_answer)
        for member, job in zip(ctx.spec.roster, jobs, strict=True)
        if job.status is Status.COMPLETED
    }


async def _checked_groups(ctx: ReviewContext, answers: dict[str, Analysis]) -> list[FindingGroup]:
    """Check each claim's citations, and group the claims that have exactly the same wording."""
    alike: dict[object, list[CheckedClaim]] = defaultdict(list)
    for worker, analysis in answers.items():
        for claim in await check_citations(ctx, worker, analysis):
            # Prose names a file without its folder, and `example.com:443` is no file at all.
            claim.citations = [
                cited
                for cited in claim.citations
                if claim.finding.category == rules.CLAIM
                or not (cited.fault == "no-such-file" and not cited.quote and "/" not in cited.path)
            ]
            alike[rules.wording_of(claim.finding)].append(claim)
    return [FindingGroup(numbered_id(n), claims) for n, claims in enumerate(alike.values(), 1)]


def _failure(report: Report, ctx: Context) -> str | None:
    unanswered = None if report.answer else "there is no answer: nothing that was said held up"
    return gate_failure(report, ctx) or unanswered


ASK = TaskType(find_answer, AskRequest, _failure)
