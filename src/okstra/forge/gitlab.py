"""GitLab's merge requests."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from okstra.contracts.pull_requests import PullRequest
from okstra.forge.base import (
    Comment,
    Forge,
    InlineComment,
    TokenAccount,
    best_matches,
    reads_answer,
)
from okstra.forge.http import ForgeError, if_offered
from okstra.forge.rules.hunks import FilePatch


class GitLab(Forge):
    """The REST API of gitlab.com or of a GitLab of one's own."""

    max_body = 1_000_000
    batch_size = 1
    permission = "it needs the `api` scope, and at least the Reporter role"

    def _headers(self) -> dict[str, str]:
        if not (token := self.settings.token):
            return {}
        is_oauth = self.settings.token_source.startswith("glab")
        return {"Authorization": f"Bearer {token}"} if is_oauth else {"PRIVATE-TOKEN": token}

    @property
    def _requests(self) -> str:
        return f"/projects/{quote(self.settings.project, safe='')}/merge_requests"

    @reads_answer
    def account(self) -> TokenAccount:
        with if_offered():
            user = self.api.get("/user")
            return TokenAccount(user.get("username"), user.get("id"))
        return TokenAccount()

    @reads_answer
    def pull_request(self, number: int) -> PullRequest:
        found = self.api.get(f"{self._requests}/{number}")
        projects = {found.get(f"{end}_project_id", "") for end in ("source", "target")} - {""}
        fork = f"{found['source_project_id']}:" if len(projects) > 1 else ""
        branch, refs = found.get("source_branch"), found.get("diff_refs") or {}
        head = found.get("sha") or refs.get("head_sha")
        # The versions need a login, so they are asked only while `diff_refs` lags behind a push.
        if not (refs.get("head_sha") == head and (base := refs.get("start_sha"))):
            version = self._version(number, head)
            head, base = version["head_commit_sha"], version["start_commit_sha"]
        return PullRequest(
            forge="gitlab",
            api_url=self.settings.api_url,
            project=self.settings.project,
            number=number,
            url=found.get("web_url") or "",
            head_commit=head,
            head_branch=fork + branch if branch else f"merge-requests/{number}",
            base_commit=base,
            base_branch=found.get("target_branch") or base,
        )

    @reads_answer
    def _version(self, number: int, head: str | None) -> Any:
        """Return the newest version of the diff at that head. A position has to name it."""
        for version in self.api.pages(f"{self._requests}/{number}/versions"):
            if head in (None, version["head_commit_sha"]):
                return version
        raise ForgeError(f"GitLab has no diff of merge request !{number} yet. Try again shortly")

    @reads_answer
    def open_requests(self, branch: str | None, commit: str | None) -> list[int]:
        found = self.api.pages(self._requests, state="opened")
        heads = [(one["iid"], one.get("source_branch", ""), one.get("sha", "")) for one in found]
        return best_matches(heads, branch, commit)

    @reads_answer
    def diff(self, pull: PullRequest) -> list[FilePatch]:
        return [
            FilePatch(
                file["new_path"], file.get("old_path", file["new_path"]), file.get("diff") or ""
            )
            for file in self._changed_files(pull)
        ]

    def _changed_files(self, pull: PullRequest) -> Any:
        """List the changed files. Before GitLab 15.7 there are only endpoints without pages."""
        request = f"{self._requests}/{pull.number}"
        with if_offered():
            return list(self.api.pages(f"{request}/diffs"))
        with if_offered():
            return self.api.get(f"{request}/changes")["changes"]
        version = self._version(pull.number, pull.head_commit)
        return self.api.get(f"{request}/versions/{version['id']}")["diffs"]

    @reads_answer
    def comments_by(
        self, account: TokenAccount, pull: PullRequest, *, inline: bool
    ) -> list[Comment]:
        return [
            Comment(note["id"], note.get("body") or "")
            for note in self._notes(pull, inline=inline)
            if account.may_be(note.get("author", {}))
        ]

    def _notes(self, pull: PullRequest, *, inline: bool) -> list[Any]:
        """List the notes. Inline ones are read from the discussions, which is slower."""
        request = f"{self._requests}/{pull.number}"
        if not inline:
            with if_offered():  # Oldest first, so that a new note cannot push ours off its page.
                return list(self.api.pages(f"{request}/notes", sort="asc"))
        threads = self.api.pages(f"{request}/discussions")
        return [first for thread in threads for first in thread["notes"][:1]]

    @reads_answer
    def add_inline(self, pull: PullRequest, comments: Sequence[InlineComment]) -> None:
        [((file, lines), body)] = comments
        version = self._version(pull.number, pull.head_commit)
        numbers = {"old_line": lines[-1].old, "new_line": lines[-1].new}
        position = {
            "position_type": "text",
            **{f"{end}_sha": version[f"{end}_commit_sha"] for end in ("base", "start", "head")},
            "old_path": file.old_path,
            "new_path": file.path,
            **{name: number for name, number in numbers.items() if number},
        }
        thread = {"body": body, "position": position}
        self.api.send("POST", f"{self._requests}/{pull.number}/discussions", thread)

    def add_comment(self, pull: PullRequest, body: str) -> None:
        self.api.send("POST", f"{self._requests}/{pull.number}/notes", {"body": body})

    def edit_comment(self, pull: PullRequest, comment: Comment, body: str) -> None:
        self.api.send("PUT", f"{self._requests}/{pull.number}/notes/{comment.id}", {"body": body})

    def delete_comment(self, pull: PullRequest, comment: Comment, *, inline: bool) -> None:
        self.api.send("DELETE", f"{self._requests}/{pull.number}/notes/{comment.id}")

    @staticmethod
    def suggestion_fence(line_count: int) -> str:
        """Count the replaced lines upwards, since the comment is on the last of them."""
        return f"suggestion:-{line_count - 1}+0"
