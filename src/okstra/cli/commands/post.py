"""`okstra post`: put a review's findings on its pull request."""

import json
from functools import partial
from typing import TYPE_CHECKING

import click

from okstra import api
from okstra.cli import options, run_options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.foreground import drive
from okstra.cli.views.next_commands import with_next
from okstra.cli.views.posting import posting_lines
from okstra.contracts.base import RunStatus
from okstra.contracts.pull_requests import Posting
from okstra.contracts.rows import Snapshot
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, id_to_type, runs_in
from okstra.supervisor.submit import admit_workflow
from okstra.tasks.hooks import TaskHooks
from okstra.tasks.reports import newest_review
from okstra.util.text import printable

if TYPE_CHECKING:
    from okstra.forge.planner import CommentPlan


@click.command("post", cls=Command)
@options.run_argument_or("the newest review")
@run_options.pull_request(
    "The pull request. Default: the one that was reviewed, this CI job's, or the branch's."
)
@click.option("--dry-run", is_flag=True, help="Print the comments, and post nothing.")
@options.detach
@options.as_json
@options.log_format
@options.project_root
def command(
    run: str | None,
    number: int | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    log_format: str | None,
    project_root: str | None,
) -> int:
    """Each confirmed finding gets an inline comment on GitHub or GitLab, and one summary gives
    coverage and cost. Posting again repeats nothing, and notes what is fixed.

    Exits 0 once all is posted, 1 if GitHub or GitLab fails, and 2 if there is no token or the
    review is not of the request's head.

    With --json it prints `review`, `pullRequest`, `summary` (`created`, `updated` or `unchanged`),
    the finding ids in `inline`, `alreadyPosted` and `inSummary`, and the headlines in `fixed`.

    Examples:
        okstra post
        okstra post --pr 12 --dry-run
    """
    from okstra.forge.preparing import prepare_post, preview_post  # Late: it loads an HTTP client.

    root = find_project_root(project_root)
    review = newest_review(root, run)
    for note in review.notes:
        terminal.say(f"okstra: {note}")
    if dry_run:
        posting, plan = preview_post(root, review.report, number, terminal.wait)
        _show_preview(posting, plan, id_to_type(root, posting.review), as_json=as_json)
        return 0
    started = _start(review.layout, prepare_post(root, review.report, number, terminal.wait))
    show = None if detach else partial(_show, as_json=as_json)
    return drive(started, detach=detach, as_json=as_json, log_format=log_format, show=show)


def _start(review: RunLayout, spec: WorkflowSpec) -> api.Run:
    """Take up the same post if it was killed, so that it is not left unfinished for ever."""
    root, key = review.root, review.task_key
    for last in runs_in(RunLayout(root, key, spec.task_type, 1).run_dir)[-1:]:
        with JournalReader(last) as journal:
            is_running, state = journal.catch_up(), journal.state
        is_same = state.workflow and state.workflow.spec == spec
        if is_same and state.needs_supervisor and not is_running:
            return api.resume_run(last, TaskHooks(), retry_failed=False)
    return api.Run(admit_workflow(root, key, spec, lambda _: None))


def _show(snapshot: Snapshot, *, as_json: bool) -> None:
    facts = {"runId": snapshot.run_id}
    if snapshot.status is RunStatus.COMPLETED:
        posting = Posting.model_validate(snapshot.result)
        as_data = json.dumps({"ok": True} | facts | posting.model_dump(mode="json"))
        next_step = with_next("After the next push, review and post again.", "okstra review --post")
        terminal.emit(as_data if as_json else "\n".join([*posting_lines(posting), next_step]))
        return
    cause = snapshot.message or f"it was {snapshot.status}"
    error = f"the post is not complete: {cause}"
    terminal.say(f"okstra: {error}\nRun `okstra post` again; it repeats nothing.")
    if as_json:
        terminal.emit(json.dumps({"ok": False, "error": error, "faults": []} | facts))


def _show_preview(posting: Posting, plan: "CommentPlan", run: str, *, as_json: bool) -> None:
    comments = [
        {"findingId": id_, "path": file.path, "line": lines[-1].new or lines[-1].old, "body": body}
        for id_, ((file, lines), body) in plan.inline.items()
    ]
    if as_json:
        bodies = {"comments": comments, "summaryBody": plan.summary}
        facts = {"ok": True, "dryRun": True} | posting.model_dump(mode="json") | bodies
        terminal.emit(json.dumps(facts))
        return
    places = [f"{comment['path']}:{comment['line']}" for comment in comments]
    bodies_shown = [*(comment.body for comment in plan.inline.values()), plan.summary]
    for place, body in zip([*places, "the summary"], bodies_shown, strict=True):
        visible = body.partition("\n\n")[2]  # The first line is the marker.
        terminal.emit(printable(f"--- {place}\n{visible}\n"))
    next_step = f"okstra post {run} --pr {posting.pull_request.number}"
    terminal.emit(with_next("\n".join(posting_lines(posting, is_dry=True)), next_step))
