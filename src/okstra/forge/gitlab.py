"""GitLab's merge requests."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from okstra.contracts.pull_requests import PullRequest
from okstra.forge.base import Comment, Forge, InlineComment, best_matches, reads_answer
from okstra.forge.http import ForgeError
from okstra.forge.rules.hunks import FileDiff


class GitLab(Forge):
    """The REST API of gitlab.com or of a GitLab of one's own, from version 15.7 on."""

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
    def account(self) -> str:
        return str(self.api.get("/user")["id"])

    @reads_answer
    def pull_request(self, number: int) -> PullRequest:
        found = self.api.get(f"{self._requests}/{number}")
        source = found.get("source_project_id")
        fork = "" if source == found.get("target_project_id") else f"{source}:"
        # The versions need a login, so they are asked only while `diff_refs` lags behind a push.
        if (refs := found.get("diff_refs") or {}).get("head_sha") == found["sha"]:
            base = refs["start_sha"]
        else:
            base = self._version(number, found["sha"])["start_commit_sha"]
        return PullRequest(
            forge="gitlab",
            api_url=self.settings.api_url,
            project=self.settings.project,
            number=number,
            url=found.get("web_url", ""),
            head_commit=found["sha"],
            head_branch=fork + found["source_branch"],
            base_commit=base,
            base_branch=found["target_branch"],
        )

    @reads_answer
    def _version(self, number: int, head: str) -> Any:
        """Return the newest version of the diff at that head. A position has to name it."""
        for version in self.api.pages(f"{self._requests}/{number}/versions"):
            if version["head_commit_sha"] == head:
                return version
        raise ForgeError(f"GitLab has no diff of merge request !{number} yet. Try again shortly")

    @reads_answer
    def open_requests(self, branch: str | None, commit: str | None) -> list[int]:
        found = self.api.pages(self._requests, state="opened")
        heads = [(one["iid"], one["source_branch"], one["sha"]) for one in found]
        return best_matches(heads, branch, commit)

    @reads_answer
    def diff(self, pull: PullRequest) -> list[FileDiff]:
        return [
            FileDiff(file["new_path"], file["old_path"], file.get("diff") or "")
            for file in self.api.pages(f"{self._requests}/{pull.number}/diffs")
        ]

    @reads_answer
    def comments_by(self, account: str, pull: PullRequest, *, inline: bool) -> list[Comment]:
        request = f"{self._requests}/{pull.number}"
        if inline:
            notes = [thread["notes"][0] for thread in self.api.pages(f"{request}/discussions")]
        else:  # Oldest first, so that a new note cannot push one of ours off its page.
            notes = list(self.api.pages(f"{request}/notes", sort="asc"))
        return [
            Comment(note["id"], note["body"])
            for note in notes
            if str(note["author"]["id"]) == account
        ]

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
        """The comment is on the last line, and the suggestion reaches up from there."""
        return f"suggestion:-{line_count - 1}+0"
