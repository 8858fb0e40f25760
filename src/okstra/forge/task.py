"""Posting as a durable effect: at the end of a review, or as a run of its own."""

import time
from functools import partial

from anyio import from_thread

from okstra.contracts import events as ev
from okstra.contracts.pull_requests import Posting
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.git.repository import Repository
from okstra.journal.project import layout_of
from okstra.util.errors import OkstraError, describe_os_error
from okstra.workflow.context import Context
from okstra.workflow.engine import StepChanged
from okstra.workflow.task_type import TaskType, WorkflowFailed, required

_CANCEL_POLL_SECONDS = 0.1


async def post_report(ctx: Context) -> Posting:
    """Post the report that the run's spec names. Raises `WorkflowFailed` if that is not done."""
    try:
        # A run that is reopened may end with another report, which is then posted too.
        return await ctx.effect("post", partial(_post, ctx), returns=Posting, inputs=ctx.generation)
    except StepChanged:
        raise
    except OkstraError as error:
        raise WorkflowFailed(str(error)) from None


def _post(ctx: Context, _key: str) -> Posting:
    """Post the report. The effect's key is unused: a post from another clone must count too."""
    # Imported late: the HTTP client is slow to load, and a replay does not need it.
    from okstra.forge.connection import connect, settings_for
    from okstra.forge.posting import Poster

    root, spec, wait = ctx.layout.root, required(ctx.spec.posting), partial(_wait, ctx)
    review = required(layout_of(root, spec.review)) if spec.review else ctx.layout
    try:
        with connect(settings_for(root, spec.to), wait) as forge:
            report = read_model(review.report_data, Report)
            return Poster(Repository.of(root), forge, spec.to, report).post(wait)
    except OSError as error:
        raise OkstraError(describe_os_error(error)) from None


def _wait(ctx: Context, seconds: float, why: str) -> None:
    if why:
        news = ev.Progress(level="warning", phase="post", message=f"PROGRESS: post {why}")
        from_thread.run(ctx.record, news)
    until = time.monotonic() + seconds
    from_thread.check_cancelled()
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, _CANCEL_POLL_SECONDS))
        from_thread.check_cancelled()


POST = TaskType(post_report)
