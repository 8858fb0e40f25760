"""What `review --pr`, `review --post` and `okstra post` check before they start a run."""

import os
from dataclasses import replace
from pathlib import Path

from okstra.contracts.pull_requests import Posting, PostingSpec, PullRequest
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import WORKFLOW_VERSION, WorkflowSpec
from okstra.forge.base import Forge
from okstra.forge.connection import connect, find_request
from okstra.forge.fetching import fetch
from okstra.forge.http import Wait
from okstra.forge.planner import CommentPlan
from okstra.forge.posting import Poster, refuse_if_stale
from okstra.forge.settings import find_settings
from okstra.git import revisions
from okstra.git.command import git
from okstra.git.repository import Repository
from okstra.git.snapshots import is_repository
from okstra.review.changes import Scope
from okstra.util.errors import BadInput

_AS_PUSHED = "Commit and push it, or review what has been pushed with `--pr N`"


def prepare_review(
    root: Path, scope: Scope, number: int | None, wait: Wait, *, posts: bool
) -> tuple[Scope, PullRequest]:
    """Find the pull request and, unless `scope` names another change, make it the scope."""
    repo = _repository(root)
    names_a_change = scope.since_last or (scope.base, scope.commit) != (None, None)
    settings = find_settings(root, os.environ)
    if posts:
        settings.require_token()
    if not (number or names_a_change) and git(root, "status", "--porcelain", "-uno"):
        raise BadInput(f"--post: there is uncommitted work, which no request has. {_AS_PUSHED}")
    with connect(settings, wait) as forge:
        head = revisions.named_commit(root, scope.commit or "HEAD")
        pull = find_request(forge, number, revisions.current_branch(root), head)
        if posts:
            forge.account()  # Anybody may read a public request, so only this tries the token.
    if names_a_change:
        return scope, pull
    fetch(repo, settings.remote, pull)
    return replace(scope, base=pull.base_commit, commit=pull.head_commit, pull_request=pull), pull


def prepare_post(root: Path, report: Report, number: int | None, wait: Wait) -> WorkflowSpec:
    """Check that the report can be posted, and return the spec of the run that will do it."""
    _repository(root)
    _refuse_unless_of_a_commit(report)
    settings = find_settings(root, os.environ)
    settings.require_token()
    with connect(settings, wait) as forge:
        pull = _request_of(forge, report, number)
    return WorkflowSpec(
        workflow_version=WORKFLOW_VERSION,
        task_type="post",
        task=f"Post {report.meta.run_id} to {pull.name}",
        roster=[],
        posting=PostingSpec(to=pull, review=report.meta.run_id),
        project_name=root.name,
    )


def preview_post(
    root: Path, report: Report, number: int | None, wait: Wait
) -> tuple[Posting, CommentPlan]:
    repo = _repository(root)
    _refuse_unless_of_a_commit(report)
    with connect(find_settings(root, os.environ), wait) as forge:
        if not forge.settings.token:
            wait(0, "there is no token, so what has been posted before is not taken into account")
        return Poster(repo, forge, _request_of(forge, report, number), report).preview()


def _repository(root: Path) -> Repository:
    if not is_repository(root):
        raise BadInput(f"{root} is not in a git repository, so it has no pull request")
    return Repository.of(root)


def _refuse_unless_of_a_commit(report: Report) -> None:
    meta = report.meta
    if meta.head_commit is None or meta.has_uncommitted_work:
        what = "is of uncommitted work" if meta.has_uncommitted_work else "names no commit"
        raise BadInput(
            f"{meta.run_id} cannot be posted: it {what}. Commit and push the change, "
            "and run `okstra review --post`"
        )


def _request_of(forge: Forge, report: Report, number: int | None) -> PullRequest:
    meta = report.meta
    pull = find_request(forge, number or meta.pull_request, meta.branch, meta.head_commit)
    refuse_if_stale(pull, meta)
    return pull
