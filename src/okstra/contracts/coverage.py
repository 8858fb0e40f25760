"""The coverage of a review: which of the changed files it examined."""

from pydantic import Field

from okstra.contracts.base import is_empty, is_none
from okstra.contracts.fields import UserModel


class ChangedFile(UserModel):
    """A changed file, and who is to read it. This is decided before any worker starts."""

    path: str
    parts: list[int] = Field(default_factory=list, exclude_if=is_empty)
    """The parts of the diff that hold it, counted from 1. Each agent gets each part."""
    analysers: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The analysers on the roster that read this kind of file."""
    excluded: str | None = Field(default=None, exclude_if=is_none)
    """Why it is left out on purpose."""
    unexamined: str | None = Field(default=None, exclude_if=is_none)
    """Why its diff cannot be shown whole."""


class SkippedFile(UserModel):
    """A changed file that no worker examined, and why."""

    path: str
    reason: str


class Coverage(UserModel):
    """The coverage of a review. Every changed file is in exactly one of the three lists."""

    examined: list[str] = Field(default_factory=list)
    """Files whose whole diff reached a worker that can read them, and that answered."""
    excluded: list[SkippedFile] = Field(default_factory=list)
    """Files that were left out on purpose."""
    unexamined: list[SkippedFile] = Field(default_factory=list)
    """All other files. While there are any, a gate does not pass."""


class SinceLast(UserModel):
    """Where a review with `--since-last` takes over from the one before it."""

    run_id: str
    """The last review."""
    tree: str
    """The git tree of all that has been examined, which the change is compared with."""
    covered_from: str | None = None
    """The commit since which this chain of reviews has seen every change."""
    last_number: int = 0
    """The highest number that a finding has had in the chain."""
