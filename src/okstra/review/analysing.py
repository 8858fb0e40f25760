"""The first round of a review: each worker examines the code, and sees no other's answer."""

from dataclasses import dataclass, field

from okstra.contracts.base import Status
from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import Analysis, ReportedFinding
from okstra.contracts.workflow_spec import RosterMember, WorkflowSpec
from okstra.journal.state import JobState
from okstra.review.analyser_scope import within_change
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.answers.sarif import read_sarif
from okstra.review.context import Job, ReviewContext
from okstra.review.duties import analysis_expected_of, part_suffix
from okstra.review.prompts import bodies
from okstra.review.rules.coverage import Readers, judge_coverage
from okstra.workflow.results import read_result


@dataclass(slots=True)
class Analyses:
    """The findings that the workers reported, and how much of the change they covered."""

    by_worker: dict[str, Analysis] = field(default_factory=dict)
    """The analysis of each worker that answered for at least one part."""
    failed_parts: dict[str, list[int]] = field(default_factory=dict)
    """The parts that each of those workers gave no answer for."""
    coverage: Coverage | None = None


async def analyse(ctx: ReviewContext) -> Analyses:
    """Give each agent each part of the change, and read the answers of those that succeed."""
    await prepare_analysis(ctx)
    roster = [] if ctx.has_nothing_to_examine else ctx.spec.roster
    asked = [(member, part) for part in ctx.parts for member in roster if _reads(member, part)]
    jobs = await ctx.run([_job(ctx, member, part) for member, part in asked])
    answers: dict[str, dict[int, Analysis]] = {member.worker_id: {} for member in roster}
    for (member, part), job in zip(asked, jobs, strict=True):
        if answer := await analysis_of(ctx, job):
            answers[member.worker_id][part] = answer
    found = Analyses(coverage=_coverage(ctx.spec, answers))
    for member in roster:
        if by_part := answers[member.worker_id]:
            parts = [part for part in ctx.parts if _reads(member, part)]
            found.by_worker[member.worker_id] = joined(by_part, len(parts))
            found.failed_parts[member.worker_id] = [part for part in parts if part not in by_part]
    return found


async def prepare_analysis(ctx: ReviewContext) -> None:
    """Write the task's packet, and freeze the code if the workers need copies of it."""
    await ctx.kernel.write_artifact(ctx.layout.packet, bodies.packet(ctx.brief))
    if ctx.has_shell:
        await ctx.frozen_tree()  # The workers' copies are made from it.


async def analysis_of(ctx: ReviewContext, job: JobState) -> Analysis | None:
    """Read the analysis in a job's answer. Returns None if the job failed."""
    kind = job.plan.expects.kind if job.plan.expects else None

    def read(answer: str) -> Analysis:
        if kind == "sarif":
            return _read_scan(ctx, answer)
        if kind == "plan-analysis":
            return read_plan_analysis(answer, has_shell=ctx.has_shell)
        return read_analysis(answer, strict=ctx.spec.workflow_version > 1, has_shell=ctx.has_shell)

    if job.status is not Status.COMPLETED:
        return None
    return await read_result(ctx.kernel, job, Analysis, read)


def joined(by_part: dict[int, Analysis], part_count: int) -> Analysis:
    """Join one worker's answers on several parts. Each finding's id then names its part."""
    if part_count == 1:
        return by_part[1]
    distinct: dict[object, ReportedFinding] = {}
    for part, analysis in by_part.items():
        for finding in analysis.findings:
            # A worker reads the whole project, so it may report one defect for every part.
            key = (
                finding.summary,
                finding.severity,
                *((c.path, c.line) for c in finding.citations),
            )
            distinct.setdefault(key, finding.model_copy(update={"id": f"part-{part}/{finding.id}"}))
    summaries = dict.fromkeys(analysis.summary for analysis in by_part.values())
    return Analysis(summary="\n".join(filter(None, summaries)), findings=list(distinct.values()))


def _read_scan(ctx: ReviewContext, answer: str) -> Analysis:
    analysis = read_sarif(answer, str(ctx.code), with_fixes=ctx.spec.workflow_version > 1)
    if (change := ctx.spec.change) is None:
        return analysis
    excluded = {file.path for file in change.files if file.excluded}
    return within_change(analysis, ctx.diff, ctx.prepare_code(), excluded)


def _reads(member: RosterMember, part: int) -> bool:
    """Whether a worker gets that part. An analyser reads files, not the diff, and runs once."""
    return part == 1 or not member.is_analyser


def _job(ctx: ReviewContext, member: RosterMember, part: int) -> Job:
    def body() -> str:
        return bodies.analysis(ctx.brief_of_part(part), ctx.packet_path)

    suffix = "" if member.is_analyser else part_suffix(part, len(ctx.parts))
    expects = analysis_expected_of(member, ctx.spec.task_type)
    return ctx.job(member, "analysis", expects, body, suffix=suffix)


def _coverage(spec: WorkflowSpec, answers: dict[str, dict[int, Analysis]]) -> Coverage | None:
    if not (spec.change and spec.change.files):
        return None
    agents = [member.worker_id for member in spec.roster if not member.is_analyser]
    scans = {name: parts[1] for name, parts in answers.items() if parts and name not in agents}
    results = (finding for scan in scans.values() for finding in scan.findings)
    readers = Readers(
        agents={name: answers.get(name, {}).keys() for name in agents},
        analysers={name: set(scan.unparsed_files) for name, scan in scans.items()},
        reported={cited.path for finding in results for cited in finding.citations},
        is_fallback=spec.roster_is_fallback,
    )
    return judge_coverage(spec.change.files, readers)
