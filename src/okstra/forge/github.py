"""GitHub's pull requests."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from okstra.contracts.pull_requests import PullRequest
from okstra.forge.base import (
    Comment,
    Forge,
    InlineComment,
    TokenAccount,
    best_matches,
    reads_answer,
)
from okstra.forge.http import ForgeError, TryAgain, if_offered
from okstra.forge.rules.hunks import FilePatch
from okstra.util import log

_REVIEW_BODY = "okstra's summary comment lists every finding, and what the review has covered."


class GitHub(Forge):
    """The REST API of github.com or of GitHub Enterprise."""

    max_body = 65_536
    batch_size = 50
    permission = (
        "it needs `pull-requests: write`, which a fork's `pull_request` workflow never gets"
    )

    def _headers(self) -> dict[str, str]:
        login = {"Authorization": f"Bearer {token}"} if (token := self.settings.token) else {}
        return {"Accept": "application/vnd.github+json", **login}

    @property
    def _repo(self) -> str:
        return f"/repos/{self.settings.project}"

    @reads_answer
    def account(self) -> TokenAccount:
        try:
            with if_offered():
                return TokenAccount(self.api.get("/user")["login"])
        except ForgeError as error:
            if error.status != 403:
                raise
            return TokenAccount(self._app_name(), is_an_app=True)
        return TokenAccount()

    def _app_name(self) -> str | None:
        """Ask GraphQL for the name of an app, such as Actions, whose token may not read /user."""
        # An Enterprise server has /api/graphql beside /api/v3.
        path = "/../graphql" if self.settings.api_url.endswith("/v3") else "/graphql"
        tries = count(1)
        while True:
            try:
                answer = self.api.send("POST", path, {"query": "{ viewer { login } }"})
            except TryAgain as error:
                self.api.pause(error, next(tries))
                continue
            except ForgeError as error:
                log.swallowed(error)
                answer = None
            match answer:
                case {"data": {"viewer": {"login": str(login)}}}:
                    return f"{login.removesuffix('[bot]')}[bot]"
            return None

    @reads_answer
    def pull_request(self, number: int) -> PullRequest:
        found = self.api.get(f"{self._repo}/pulls/{number}")
        head, base = found["head"], found["base"]
        branch = head.get("ref") if _repository(head) == _repository(base) else head.get("label")
        return PullRequest(
            forge="github",
            api_url=self.settings.api_url,
            project=self.settings.project,
            number=number,
            url=found.get("html_url") or "",
            head_commit=head["sha"],
            head_branch=branch or f"pull/{number}",
            base_commit=base["sha"],
            base_branch=base.get("ref") or base["sha"],
        )

    @reads_answer
    def open_requests(self, branch: str | None, commit: str | None) -> list[int]:
        pulls = self.api.pages(f"{self._repo}/pulls", state="open")
        heads = [
            (pull["number"], pull["head"].get("ref", ""), pull["head"]["sha"]) for pull in pulls
        ]
        return best_matches(heads, branch, commit)

    @reads_answer
    def diff(self, pull: PullRequest) -> list[FilePatch]:
        return [
            FilePatch(path, file.get("previous_filename") or path, file.get("patch") or "")
            for file in self.api.pages(f"{self._repo}/pulls/{pull.number}/files")
            if (path := file["filename"])
        ]

    @reads_answer
    def comments_by(
        self, account: TokenAccount, pull: PullRequest, *, inline: bool
    ) -> list[Comment]:
        listed = self.api.pages(f"{self._repo}/{_kind(inline)}/{pull.number}/comments")
        return [
            Comment(comment["id"], comment.get("body") or "")
            for comment in listed
            if account.may_be(comment.get("user", {}))
        ]

    def add_inline(self, pull: PullRequest, comments: Sequence[InlineComment]) -> None:
        review = {
            "commit_id": pull.head_commit,
            "event": "COMMENT",
            "body": _REVIEW_BODY,
            "comments": list(map(_review_comment, comments)),
        }
        self.api.send("POST", f"{self._repo}/pulls/{pull.number}/reviews", review)

    def add_comment(self, pull: PullRequest, body: str) -> None:
        self.api.send("POST", f"{self._repo}/issues/{pull.number}/comments", {"body": body})

    def edit_comment(self, pull: PullRequest, comment: Comment, body: str) -> None:
        self.api.send("PATCH", f"{self._repo}/issues/comments/{comment.id}", {"body": body})

    def delete_comment(self, pull: PullRequest, comment: Comment, *, inline: bool) -> None:
        self.api.send("DELETE", f"{self._repo}/{_kind(inline)}/comments/{comment.id}")

    @staticmethod
    def suggestion_fence(line_count: int) -> str:
        return "suggestion"


def _repository(end: Any) -> object:
    repo = end.get("repo") or {}
    return repo.get("id") or repo.get("full_name")


def _kind(inline: bool) -> str:
    return "pulls" if inline else "issues"


def _review_comment(comment: InlineComment) -> dict[str, object]:
    file, lines = comment.anchor
    last = lines[-1]
    place = {"line": last.new or last.old, "side": "RIGHT" if last.new else "LEFT"}
    if len(lines) > 1:
        place |= {"start_line": lines[0].new, "start_side": "RIGHT"}
    return {"path": file.path, "body": comment.body, **place}
