"""Independent review of a stage, when its change calls for one."""

from itertools import pairwise

from okstra.contracts.base import Status
from okstra.contracts.findings import Analysis, ReportedFinding
from okstra.contracts.receipt import Choice, Review
from okstra.prompts import work_review
from okstra.prompts.analysis_answers import read_analysis
from okstra.rules.risk import Risk, needs_old_text, review_reasons
from okstra.rules.text import listed
from okstra.workflows.implementing.bench import Bench
from okstra.workflows.results import read_result


async def review(bench: Bench, number: int) -> list[ReportedFinding]:
    """Return the findings that block."""
    risk = await _risk(bench, number)
    reasons = _reasons(bench, risk)
    why_not = "--review never" if risk.risky else "the change is small, and touches nothing risky"
    choice = Choice(
        choice="review",
        taken=bool(reasons),
        reason="; ".join(reasons) or why_not,
        stage=bench.unit.stage,
    )
    await bench.shop.choose(f"review {number} in {bench.name}", choice)
    blocking = await _ask_reviewer(bench, number, reasons) if reasons else []
    if not blocking:  # A reviewer is a model too, so its word cannot clear these.
        bench.doubt(*(f"what checks it may be weaker: {change}" for change in risk.weakening))
    return blocking


async def _ask_reviewer(bench: Bench, number: int, reasons: list[str]) -> list[ReportedFinding]:
    shop, result, commit = bench.shop, bench.result, bench.commit

    def body() -> str:
        patch = shop.repository.patch(bench.base, commit)
        return work_review.review(shop.goal, bench.unit, patch, reasons, result.out_of_plan_edits)

    name = f"{bench.name}-review-{number}"
    job = await shop.ask("review", name, bench.isolation("refuse"), body, bench.brief)
    bench.take_in(job)
    answered = job.status is Status.COMPLETED
    verdict = Review(reviewer=str(job.route), commit=commit, answered=answered)
    if answered:
        analysis = await read_result(shop.steps, job, Analysis, read_analysis)
        verdict.findings = analysis.findings
    else:
        bench.doubt(f"it needs a review, and {job.id} gave none ({job.reason})")
    result.reviews.append(verdict)
    return verdict.blocking


async def _risk(bench: Bench, number: int) -> Risk:
    shop, commits = bench.shop, list(dict.fromkeys(bench.commits))
    checks = [*shop.goal.checks, *shop.goal.conformance_scripts]

    def between(old: str, new: str) -> Risk:
        diffs = shop.repository.diff(old, new)
        wanted = needs_old_text(diffs, checks)
        before = {path: shop.repository.file_at(old, path) or "" for path in wanted}
        return review_reasons(diffs, checks, before=before)

    def assess() -> Risk:
        risk = between(bench.base, bench.commit)
        # A fix run may take back a test that the stage itself had added.
        of_fixes = (reason for pair in pairwise(commits[1:]) for reason in between(*pair).mandatory)
        return risk._replace(mandatory=list(dict.fromkeys([*risk.mandatory, *of_fixes])))

    return await shop.steps.fact(f"risk {number} of {bench.name}", [commits, checks], Risk, assess)


def _reasons(bench: Bench, risk: Risk) -> list[str]:
    result, mode = bench.result, bench.shop.terms.review
    reasons = list(risk.mandatory)
    if declared := [edit.path for edit in result.out_of_plan_edits]:
        reasons.append(f"it declares edits outside its scope: {listed(declared)}")
    if any(earlier.blocking for earlier in result.reviews):
        reasons.append("an earlier review blocked it")
    if mode != "never":
        reasons += risk.risky
    if mode == "always" and not reasons:
        reasons.append("--review always")
    return reasons
