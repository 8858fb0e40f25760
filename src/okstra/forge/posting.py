"""Bringing a pull request's comments up to date with a report, without ever saying a thing twice.

The forge is the only memory. Before each write, okstra reads its own comments there and works out
what is still missing. So it does not matter whether an earlier write was cut off by a kill or a
dropped connection, or was made from another clone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from okstra.contracts.pull_requests import CommentMarker, Posting, PullRequest
from okstra.contracts.report import Meta, Report
from okstra.forge.base import Comment, Forge
from okstra.forge.fetching import fetch
from okstra.forge.http import ForgeError, TryAgain, Wait
from okstra.forge.planner import CommentPlan, CommentPlanner
from okstra.forge.rules.markers import read_marker
from okstra.git.repository import Repository
from okstra.journal.project import okstra_home
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.forge_tokens import SHORTEST_TOKEN
from okstra.util.locks import Ownership
from okstra.util.text import digest_of, redact

_LOCK_POLL_SECONDS = 0.2
_SUMMARY = "the summary"


class _OwnComment(NamedTuple):
    """One of okstra's comments on the request."""

    comment: Comment
    marker: CommentMarker


class Poster:
    """One post of a report to the pull request whose head it is about."""

    def __init__(self, repo: Repository, forge: Forge, pull: PullRequest, report: Report) -> None:
        self._forge, self._pull, self._meta = forge, pull, report.meta
        refuse_if_stale(pull, report.meta)
        if not repo.has_commit(pull.head_commit):
            fetch(repo, forge.settings.remote, pull)
        self._account = forge.account() if forge.settings.token else None
        self._planner = CommentPlanner(
            repo, forge, pull, _redact_token(forge.settings.token, report)
        )
        self._own: list[_OwnComment] = []
        self._batch_size = forge.batch_size
        self._refused: set[str] = set()
        self._accepted: set[str] = set()
        """The comments that the forge has accepted, which must never be sent again."""

    def preview(self) -> tuple[Posting, CommentPlan]:
        """Say what `post` would do, and write nothing."""
        plan = self._read_and_plan()
        return self._outcome(plan), plan

    def post(self, wait: Wait) -> Posting:
        if self._account and not self._account.is_known:
            whose = "any app's" if self._account.is_an_app else "any"
            wait(0, f"the token's account is unknown, so {whose} comment with our marker counts")
        with _posting_lock(self._pull, wait):
            plan, failures = self._read_and_plan(), 0
            posting, before = self._outcome(plan), {own.comment.id for own in self._own}
            while plan.inline or not self._has_summary(plan):
                try:
                    self._write_next(plan, wait)
                    failures = 0
                except TryAgain as error:
                    failures += 1
                    self._forge.api.pause(error, failures)
                plan = self._read_and_plan()
            self._delete_duplicates(before)
        posting.inline = [id_ for id_ in posting.inline if id_ not in plan.in_summary]
        posting.in_summary = plan.in_summary
        return posting

    def _read_and_plan(self) -> CommentPlan:
        forge, pull, self._own = self._forge, self._pull, []
        refuse_if_stale(forge.pull_request(pull.number), self._meta)
        if self._account:
            self._own = [
                _OwnComment(comment, marker)
                for kind in ("finding", "summary")
                for comment in forge.comments_by(self._account, pull, inline=kind == "finding")
                if (marker := read_marker(comment.body)) and marker.kind == kind
            ]
        self._own.sort(key=lambda own: own.comment.id)
        return self._planner.plan([own.marker for own in self._own], self._refused)

    @property
    def _summary(self) -> Comment | None:
        return next((own.comment for own in self._own if own.marker.kind == "summary"), None)

    def _has_summary(self, plan: CommentPlan) -> bool:
        if (summary := self._summary) is None:
            return False
        is_same = summary.body.replace("\r\n", "\n").strip() == plan.summary
        return is_same or plan.summary in self._accepted  # A forge may tidy a body up.

    def _write_next(self, plan: CommentPlan, wait: Wait) -> None:
        wait(0, "")  # An interrupt takes effect here, between two writes.
        if plan.inline:
            self._write_inline(plan, wait)
        elif summary := self._summary:
            self._forge.edit_comment(self._pull, summary, plan.summary)
            self._accepted.add(plan.summary)
        else:
            self._refuse_repeat([_SUMMARY])
            self._forge.add_comment(self._pull, plan.summary)
            self._accepted.add(_SUMMARY)

    def _write_inline(self, plan: CommentPlan, wait: Wait) -> None:
        ids = list(plan.inline)[: self._batch_size]
        self._refuse_repeat(ids)
        try:
            self._forge.add_inline(self._pull, [plan.inline[id_] for id_ in ids])
        except ForgeError as error:
            if error.status not in (400, 422):
                raise
            # GitHub does not say which comment it objects to, so halving has to find it.
            self._batch_size = len(ids) // 2 or self._forge.batch_size
            if len(ids) == 1:
                self._refused.update(ids)
                wait(0, f"{ids[0]} goes into the summary, since {error}")
        else:
            self._accepted.update(ids)

    def _refuse_repeat(self, names: list[str]) -> None:
        if self._accepted.intersection(names):
            name = (self._account and self._account.name) or "the token's account"
            raise TryAgain(f"the forge took a comment, but did not list it as one by {name}")

    def _delete_duplicates(self, before: set[int]) -> None:
        """Delete the newer of two equal comments, which two machines may post at one instant."""
        said = set()
        for comment, marker in self._own:
            is_inline = marker.kind == "finding"
            subject = tuple(old.fingerprint for old in marker.findings) if is_inline else _SUMMARY
            if subject in said and comment.id not in before:
                with log.suppress(ForgeError):  # The other machine may have been quicker.
                    self._forge.delete_comment(self._pull, comment, inline=is_inline)
            said.add(subject)

    def _outcome(self, plan: CommentPlan) -> Posting:
        posting = Posting(
            review=self._meta.run_id,
            pull_request=self._pull,
            summary="created",
            inline=list(plan.inline),
            already_posted=plan.already_posted,
            in_summary=plan.in_summary,
            fixed=plan.fixed,
        )
        if self._summary:
            posting.summary = "unchanged" if self._has_summary(plan) else "updated"
        return posting


def refuse_if_stale(pull: PullRequest, meta: Meta) -> None:
    """Raise `BadInput` unless the report is about exactly the head of the pull request."""
    if why := pull.mismatch(meta.head_commit, meta.has_uncommitted_work):
        raise BadInput(f"{meta.run_id} cannot be posted: {why}")


@contextmanager
def _posting_lock(pull: PullRequest, wait: Wait) -> Iterator[None]:
    """Wait until no other post to this request is under way on this machine."""
    name = digest_of(f"{pull.api_url} {pull.url.lower()} {pull.number}")[:32]
    (folder := okstra_home() / "posting").mkdir(parents=True, exist_ok=True)
    why = f"waiting for another post to {pull.name}"
    while (lock := Ownership.claim(folder / f"{name}.lock")) is None:
        wait(_LOCK_POLL_SECONDS, why)
        why = ""
    try:
        yield
    finally:
        lock.release()


def _redact_token(token: str | None, report: Report) -> Report:
    """Hide the token in a report, since a worker could have found it in a file and quoted it."""
    if token is None or len(token) < SHORTEST_TOKEN:
        return report
    return Report.model_validate_json(redact(report.model_dump_json(), [token]))
