"""Pull requests: which one a run is about, and what okstra has posted to it."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, is_empty
from okstra.contracts.dismissals import Anchor
from okstra.contracts.findings import Severity

ForgeName = Literal["github", "gitlab"]


class PullRequest(Model):
    """A pull request of GitHub or a merge request of GitLab, as it was when okstra looked."""

    forge: ForgeName
    api_url: str
    project: str
    """The repository's path, such as `owner/name`, or its number on GitLab."""
    number: int
    url: str
    head_commit: str = Field(pattern="^[0-9a-f]{40,64}$")
    head_branch: str
    """That of a fork has the fork's owner or number before it, as in `ann:main`."""
    base_commit: str = Field(pattern="^[0-9a-f]{40,64}$")
    """A commit of the branch that it is to be merged into."""
    base_branch: str

    @property
    def name(self) -> str:
        is_github = self.forge == "github"
        return f"pull request #{self.number}" if is_github else f"merge request !{self.number}"

    def mismatch(self, commit: str | None, has_uncommitted_work: bool) -> str | None:
        """Say why a review of that commit may not be posted here, if it may not."""
        if commit == self.head_commit and not has_uncommitted_work:
            return None
        what = "uncommitted work" if has_uncommitted_work or not commit else commit[:12]
        return (
            f"the review is of {what}, but the head of {self.name} is {self.head_commit[:12]}. "
            f"Push what is missing, and run `okstra review --pr {self.number} --post`"
        )


class PostingSpec(Model):
    """What a run is to post, and where to. It holds no token."""

    to: PullRequest
    review: str | None = None
    """The id of the run whose report is posted. None means the run itself."""


class PostedFinding(Model):
    """A finding that was posted, with what a later review needs in order to recognise it."""

    fingerprint: str
    headline: str
    summary: str
    category: str
    severity: Severity
    rule: str | None = None
    path: str | None = None
    at: Anchor | None = None
    copies: int = 1
    """How many lines of the file, at the request's head, had the code of `at`."""
    in_base: bool = False
    """Whether the cited line is one that the request deletes."""


class CommentMarker(Model):
    """The data in the first line of each of okstra's comments, which a forge does not show."""

    schema_version: FormatVersion = FORMAT_VERSION
    kind: Literal["summary", "finding"]
    findings: list[PostedFinding] = Field(default_factory=list)
    """An inline comment's finding, or all those that only the summary has ever held."""
    fixed: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The fingerprints of the findings that the summary notes as fixed."""


class Posting(Model):
    """What one post has done, or with `--dry-run` would do. Findings are given by their ids."""

    review: str
    pull_request: PullRequest
    summary: Literal["created", "updated", "unchanged"]
    inline: list[str]
    """The findings that got an inline comment now."""
    already_posted: list[str]
    in_summary: list[str]
    """The confirmed findings that have no inline comment, and are given in the summary."""
    fixed: list[str]
    """The headlines of the findings of earlier posts that are fixed."""
