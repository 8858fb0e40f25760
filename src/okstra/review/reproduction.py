"""Runs the commands that workers offer as proof, each in a throwaway copy of the code."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path

from okstra.contracts.base import Status
from okstra.contracts.batch import ThrowawayCopy
from okstra.contracts.convergence import EvidenceArtifact
from okstra.contracts.findings import Expectation, Reproduction
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.report import ReproductionResult
from okstra.git.copies import make_copies
from okstra.journal.layout import stored_path
from okstra.journal.retry import RETRIES_AFTER_A_LOSS
from okstra.journal.state import JobState
from okstra.review.context import Job, ReviewContext
from okstra.review.finding_groups import FindingGroup
from okstra.review.reproduction_sandbox import confined, prepare_sandbox
from okstra.util.threads import in_thread
from okstra.workflow.jobs import JobSetup

MAX_REPRODUCTIONS = 20
_TIMEOUT_SECONDS = 300
_MAX_OUTPUT_BYTES = 8 * 2**20
_COMMAND_ERROR = re.compile(
    "No such file or directory|[Ss]yntax ?[Ee]rror|No module named|Read-only file system|^bwrap: "
)
_NEVER_RAN = (126, 127)
"""The shell's codes for a command that it could not start, whose message echoes the command."""


async def reproduce(
    ctx: ReviewContext, groups: Sequence[FindingGroup]
) -> dict[str, ReproductionResult]:
    """Try the command of each group that has one. Returns the results by group id."""
    offers = {group.id: offer for group in groups if (offer := group.reproduction)}
    results = {
        group_id: ReproductionResult(command=offer.command, expect=offer.expect, outcome="not-run")
        for group_id, offer in offers.items()
    }
    tried = list(offers)[:MAX_REPRODUCTIONS] if ctx.spec.reproduce else []
    if tried:
        tree = await ctx.frozen_tree()
        copies = {group_id: _copy_for(ctx, group_id, tree) for group_id in tried}
        prepare = partial(_prepare, ctx, list(copies.values()))
        jobs = await ctx.run(
            [_job(ctx, id_, offers[id_], copy, prepare) for id_, copy in copies.items()]
        )
        for group_id, job in zip(tried, jobs, strict=True):
            if job.attempt:
                results[group_id] = await _result_of(ctx, offers[group_id], job)
    return results


def _prepare(ctx: ReviewContext, copies: Sequence[ThrowawayCopy]) -> None:
    make_copies(ctx.layout, *copies)
    for copy in copies if _is_sandboxed(ctx) else ():
        prepare_sandbox(ctx.layout.folder(copy.folder))


def _is_sandboxed(ctx: ReviewContext) -> bool | None:
    """Whether the commands are confined, or None for a run of a release that had no sandbox."""
    sandbox = ctx.spec.reproduction_sandbox
    return None if sandbox is None else sandbox.program is not None


def _copy_for(ctx: ReviewContext, group_id: str, tree: FrozenTree | None) -> ThrowawayCopy:
    folder = ctx.layout.checkouts / f"reproduce-{group_id}"
    return ThrowawayCopy(folder=stored_path(ctx.layout.root, folder), tree=tree)


def _job(
    ctx: ReviewContext,
    group_id: str,
    offer: Reproduction,
    copy: ThrowawayCopy,
    prepare: Callable[[], object],
) -> Job:
    folder = ctx.layout.folder(copy.folder)
    return ctx.kernel.run(
        f"reproduce-{group_id}",
        confined(["/bin/sh", "-c", offer.command], ctx.spec.reproduction_sandbox, folder),
        role="reproduction",
        duty_id="reproduce",
        dispatch_kind="reproduce",
        timeout_seconds=_TIMEOUT_SECONDS if ctx.spec.timeout_seconds > _TIMEOUT_SECONDS else None,
        max_log_bytes=_MAX_OUTPUT_BYTES,
        retries=RETRIES_AFTER_A_LOSS,
        inputs=offer,
        setup=JobSetup(
            prepare=prepare,
            cwd=str(Path(copy.folder, copy.tree.prefix if copy.tree else "")),
            throwaway=copy,
            in_own_checkout=True,
            expects=Expectation(kind="any-exit"),
        ),
    )


async def _result_of(ctx: ReviewContext, offer: Reproduction, job: JobState) -> ReproductionResult:
    log_path = ctx.layout.worker(job.id).log

    def read() -> tuple[bytes, str]:
        printed = path.read_bytes() if (path := ctx.layout.root / log_path).is_file() else b""
        return printed, hashlib.sha256(printed).hexdigest()

    output, digest = await in_thread(read)

    def judge() -> bool:
        has_failed = job.status is Status.COMPLETED and job.exit_code not in (0, *_NEVER_RAN)
        return has_failed and _shows_defect(offer, output.decode(errors="replace"))

    step_id, recorded = f"outcome of {job.id}", ctx.kernel.workflow_state
    if recorded.outcome is not None and step_id not in recorded.facts:
        # This is the replay of a run that an earlier release ended, which had no such step.
        is_shown = await in_thread(judge)
    else:
        inputs = [job.attempt, job.status, job.exit_code, digest]
        is_shown = await ctx.kernel.step(step_id, judge, returns=bool, inputs=inputs)
    return ReproductionResult(
        command=offer.command,
        expect=offer.expect,
        outcome="reproduced" if is_shown else "not-reproduced",
        exit_code=job.exit_code,
        sandboxed=_is_sandboxed(ctx),
        artifact=EvidenceArtifact(
            path=log_path,
            sha256=digest,
            command=offer.command,
            environment="a throwaway copy of the project",
        ),
    )


def _shows_defect(offer: Reproduction, output: str) -> bool:
    """Whether the output has the expected text, other than in an error of the command itself."""
    expected = offer.expect.strip()

    def is_about_the_command(line: str) -> bool:
        is_source_in_a_traceback = line.startswith(" ") and line.strip() in offer.command
        error = _COMMAND_ERROR.search(line)
        return is_source_in_a_traceback or bool(error and error[0] not in expected)

    return bool(expected) and expected in "\n".join(
        filterfalse(is_about_the_command, output.split("\n"))
    )
