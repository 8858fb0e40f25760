"""The task types that change code, verify the change, and hand it off."""

from okstra.contracts.report import Report
from okstra.implementation.fixes.workflow import fix_findings
from okstra.implementation.release import hand_off, verify_finally
from okstra.implementation.release_request import HandoffRequest, VerificationRequest
from okstra.implementation.report.fixes import is_unclean
from okstra.implementation.request import ImplementationRequest
from okstra.implementation.workflow import implement
from okstra.util.text import join_limited
from okstra.workflow.context import Context
from okstra.workflow.task_type import TaskType, required


async def _implement(ctx: Context) -> Report:
    spec = required(ctx.spec.implementation)
    return await (fix_findings if spec.fix else implement)(ctx, spec)


async def _verify(ctx: Context) -> Report:
    return await verify_finally(ctx, required(ctx.spec.closing))


async def _hand_off(ctx: Context) -> Report:
    return await hand_off(ctx, required(ctx.spec.closing))


def _failure(report: Report, _ctx: Context) -> str | None:
    proven = required(report.proven)
    unclean = proven.conditions[:1] if is_unclean(proven) else []  # The first says what ended it.
    return join_limited([*proven.failures, *unclean], 3, width=1500) or None


IMPLEMENTATION = TaskType(_implement, ImplementationRequest, _failure)
VERIFICATION = TaskType(_verify, VerificationRequest, _failure)
HANDOFF = TaskType(_hand_off, HandoffRequest, _failure)
