"""The findings that a project has decided to live with, stored as `.okstra/dismissed.json`."""

from typing import Final

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Timestamp, is_none
from okstra.contracts.fields import Label, PathText, PositiveCount, Text, UserModel
from okstra.contracts.findings import Severity

DISMISSED_FILE: Final = ".okstra/dismissed.json"
MAX_DISMISSALS: Final = 5_000


class Anchor(UserModel):
    """A line of code with its surroundings, by which it is found again after it has moved."""

    line: PositiveCount | None = Field(default=None, description="a line number")
    code: str = ""
    before: list[str] = Field(default_factory=list)
    after: list[str] = Field(default_factory=list)
    within: list[str] = Field(default_factory=list)
    """The lines that open the blocks around it, such as a class and a method, outermost first."""
    has_copies: bool = False
    """Whether other lines of its file had the same code, so that the code alone proves nothing."""


class Dismissal(UserModel):
    """One dismissed finding: what it said, where it was, and why it does not count."""

    id: Label = Field(default="", description='a short name of its own, such as "D-3f9a1c"')
    reason: Text = Field(description="a sentence on why the finding does not count")
    title: str | None = Field(default=None, exclude_if=is_none)
    summary: Text = Field(description="the finding's own sentence")
    other_wordings: list[str] = Field(default_factory=list)
    severity: Severity | None = None
    rule: str | None = None
    path: PathText | None = Field(default=None, description="a path from the project root")
    at: Anchor | None = None
    cites_deleted_code: bool = False
    run_id: str | None = None
    finding_id: str | None = None
    """Its id in the report of that run. Other reports number their findings anew."""
    dismissed_at: Timestamp | None = None


class DismissedFile(UserModel):
    """All of a project's dismissals, in the order of their files and lines."""

    schema_url: str | None = Field(default=None, alias="$schema")
    schema_version: FormatVersion = Field(
        default=FORMAT_VERSION, description='"1.0"; a later version needs a later okstra'
    )
    dismissals: list[Dismissal] = Field(
        max_length=MAX_DISMISSALS, description=f"a list of at most {MAX_DISMISSALS:,} dismissals"
    )


class PlacedDismissal(Model):
    """A dismissal, with the place that its code has in the files under review."""

    dismissal: Dismissal
    path: str | None = None
    line: int | None = None
    from_base: bool = False
    """Whether it was read from the base of the change, and not from the checkout."""
    added_by_change: bool = False
    """Whether the change under review adds it, in which case it is listed but not honoured."""
