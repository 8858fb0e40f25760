"""Has another agent review a stage, when the stage's change calls for it."""

from functools import cached_property, partial
from itertools import pairwise

from okstra.contracts.base import Status
from okstra.contracts.coverage import ChangedFile
from okstra.contracts.findings import Analysis, ReportedFinding
from okstra.contracts.goal import Choice
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.receipt import Review
from okstra.git.exclusions import ATTRIBUTES, PathFilter, select_files
from okstra.git.tree_diff import TreeDiff
from okstra.implementation.prompts import bodies
from okstra.implementation.rules.risk import Risk, needs_old_text, review_reasons
from okstra.implementation.stage_state import StageState
from okstra.providers.conventions import above
from okstra.review.analysing import joined
from okstra.review.answers.analysis import read_analysis
from okstra.review.changes import assign_parts
from okstra.review.duties import part_suffix
from okstra.review.prompts.bodies import ChangeView
from okstra.review.rules.coverage import Readers, describe_unexamined, judge_coverage
from okstra.util.text import join_limited
from okstra.workflow.results import read_result

REVIEW_GAP = "in its review, "
"""Opens the condition about unexamined files, which a final verification can clear."""


async def review(stage: StageState, number: int) -> list[ReportedFinding]:
    """Review the stage if that is called for, and return the findings that block it."""
    risk = await assess_risk(stage, number)
    reasons = _reasons(stage, risk)
    why_not = "--review never" if risk.risky else "the change is small, and touches nothing risky"
    choice = Choice(
        choice="review",
        taken=bool(reasons),
        reason="; ".join(reasons) or why_not,
        stage=stage.unit.stage,
    )
    await stage.ctx.choose(f"review {number} in {stage.name}", choice)
    blocking = await _ask_reviewer(stage, number, reasons) if reasons else []
    if not blocking:  # A reviewer is a model too, so its word cannot clear these.
        stage.add_condition(
            *(f"what checks it may be weaker: {change}" for change in risk.weakening)
        )
    return blocking


async def _ask_reviewer(
    stage: StageState, number: int, reasons: list[str]
) -> list[ReportedFinding]:
    """Run one job for each part of the diff, and return the blocking findings of them all."""
    ctx, result = stage.ctx, stage.result
    prompts, is_version_1 = _Prompts(stage, reasons), ctx.is_version_1
    files = [] if is_version_1 else await prompts.changed_files(number)
    part_count = max((part for file in files for part in file.parts), default=1)
    has_shell = ctx.shell_of("review") is not None
    # What a reviewer's commands write is thrown away, as after a check.
    where = stage.isolation("discard" if has_shell else "refuse")
    answers: dict[int, Analysis] = {}
    for part in range(1, part_count + 1):
        name = f"{stage.name}-review-{number}{part_suffix(part, part_count)}"
        body = partial(prompts.body, part)
        job = await ctx.ask("review", name, where, body, stage.brief, above(result.changed))
        stage.apply_audit(job)
        if job.status is Status.COMPLETED:
            could_run = job.plan.as_run_by(job.provider).access == "shell"
            read = partial(read_analysis, strict=not is_version_1, has_shell=could_run)
            answers[part] = await read_result(ctx.kernel, job, Analysis, read)
        else:
            stage.add_condition(f"it needs a review, and {job.id} gave none ({job.reason})")
    verdict = Review(reviewer=str(job.route), commit=stage.commit, answered=bool(answers))
    verdict.findings = joined(answers, part_count).findings if answers else []
    if not is_version_1:
        verdict.coverage = judge_coverage(files, Readers(agents={verdict.reviewer: answers.keys()}))
        # A review that blocks is followed by another, which looks at the whole diff again.
        if answers and verdict.coverage.unexamined and not verdict.blocking:
            stage.add_condition(f"{REVIEW_GAP}{describe_unexamined(verdict.coverage)}")
    result.reviews.append(verdict)
    return verdict.blocking


class _Prompts:
    """The prompts of one review. They need git, so a replay never writes them."""

    def __init__(self, stage: StageState, reasons: list[str]) -> None:
        self._stage, self._ctx = stage, stage.ctx
        self._about = (stage.ctx.goal, stage.unit, stage.result, reasons)

    async def changed_files(self, number: int) -> list[ChangedFile]:
        stage = self._stage
        return await self._ctx.kernel.step(
            f"parts of review {number} of {stage.name}",
            lambda: self._split[0],
            returns=list[ChangedFile],
            inputs=[stage.base, stage.commit, stage.brief],
        )

    def body(self, part: int) -> str:
        files, parts = self._split
        change = ChangeView.of_part(files, parts[part - 1] if parts else "", part, len(parts))
        return bodies.review(*self._about, change, self._ctx.shell_of("review"))

    @cached_property
    def _split(self) -> tuple[list[ChangedFile], list[str]]:
        stage, kernel = self._stage, self._ctx.kernel
        tree = FrozenTree(base=stage.base, tree=stage.commit, prefix=self._ctx.place.prefix)
        with TreeDiff(kernel.layout.root, tree, {}, whole=True) as diff:
            files = select_files(diff.facts(), diff.base_attributes(ATTRIBUTES), PathFilter())
            room = bodies.room_for_diff(*self._about, self._ctx.reserved)
            return files, assign_parts(files, diff, kernel.spec.max_parts, room)


async def assess_risk(stage: StageState, number: int) -> Risk:
    """Find the reasons to review the stage's work as it is before its review `number`."""
    ctx, commits = stage.ctx, list(dict.fromkeys(stage.commits))
    checks = [*ctx.goal.checks, *ctx.goal.conformance_scripts]

    def between(old: str, new: str) -> Risk:
        diffs = ctx.repository.diff(old, new)
        wanted = needs_old_text(diffs, checks)
        before = {path: ctx.repository.file_at(old, path) or "" for path in wanted}
        return review_reasons(diffs, checks, before=before)

    def assess() -> Risk:
        risk = between(stage.base, stage.commit)
        # A fix run may take back a test that the stage itself had added.
        of_fixes = (reason for pair in pairwise(commits[1:]) for reason in between(*pair).mandatory)
        return risk._replace(mandatory=list(dict.fromkeys([*risk.mandatory, *of_fixes])))

    return await ctx.kernel.step(
        f"risk {number} of {stage.name}", assess, returns=Risk, inputs=[commits, checks]
    )


def _reasons(stage: StageState, risk: Risk) -> list[str]:
    result, mode = stage.result, stage.ctx.spec.review
    reasons = list(risk.mandatory)
    if declared := [edit.path for edit in result.out_of_plan_edits]:
        reasons.append(f"it declares edits outside its scope: {join_limited(declared)}")
    if any(earlier.blocking for earlier in result.reviews):
        reasons.append("an earlier review blocked it")
    if mode != "never":
        reasons += risk.risky
    if mode == "always" and not reasons:
        reasons.append("--review always")
    return reasons
