"""Runs the checks before the work, to learn whether they pass and whether they can run at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from okstra.contracts.comparison import content_digest
from okstra.contracts.receipt import Evidence
from okstra.git.missing import Missing, find_missing, names_missing_in
from okstra.implementation.checking import conditions_from, never_started
from okstra.implementation.context import ImplementationContext
from okstra.implementation.worktree_setup import explain_missing
from okstra.util.text import one_line


@dataclass(slots=True)
class BaseChecks:
    """How the checks stand on the commit that some work starts from."""

    evidence: list[Evidence] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    obstacle: str | None = None
    """Why a check cannot run in a worktree, which no agent could fix."""


async def check_base(
    ctx: ImplementationContext,
    commit: str,
    commands: Sequence[str],
    name: str,
    *,
    looks_for_missing: bool,
) -> BaseChecks:
    """Run the checks in a worktree of their own, so that the work cannot use what they build."""
    kernel, found = ctx.kernel, BaseChecks()
    # A worktree is set up once, so a new set-up needs a new folder.
    suffix = f"{name}-{kernel.layout.seq}-{content_digest(ctx.setup)[:6]}"
    folder = Path(f"{ctx.place.folder}-{suffix}")
    where, lacking = ctx.checker.detached(folder, commit), dict[str, list[Missing]]()
    for command in commands:
        job, evidence = await ctx.checker.run(command, where)
        found.evidence.append(evidence)
        found.conditions += conditions_from(job)
        if never_started(job):
            found.obstacle = f"`{one_line(command, 120)}` did not start: {job.message}"
            break
        if looks_for_missing and not evidence.passed and job.plan.isolation:
            find = partial(_missing_for, ctx, evidence, Path(job.plan.isolation.folder))
            step = f"what {job.id} lacks"
            if missing := await ctx.shared.step(
                step, find, returns=list[Missing], inputs=job.attempt
            ):
                lacking[command] = missing
    await ctx.release(folder, commit)
    if lacking:
        by_path = {one.path: one for missing in lacking.values() for one in missing}
        first, run_id = next(iter(lacking)), kernel.layout.run_id
        found.obstacle = explain_missing(first, list(by_path.values()), ctx.setup, run_id)
    return found


def _missing_for(ctx: ImplementationContext, check: Evidence, worktree: Path) -> list[Missing]:
    output = ctx.checker.output_of(check)
    sought = names_missing_in(check.command, check.exit_code, output)
    return find_missing(ctx.repository, worktree, sought) if any(sought) else []
