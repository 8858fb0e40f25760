"""Which of the changed files a review looked at."""

from pydantic import Field

from okstra.contracts.fields import UserModel


class ChangedFile(UserModel):
    """A file of a change, and who is to read it. It is decided before any worker starts."""

    path: str
    parts: list[int] = Field(default_factory=list, exclude_if=lambda parts: not parts)
    """The parts of the diff that hold it, counted from 1. Each agent gets each part."""
    analysers: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    """The analysers on the roster that read this kind of file."""
    excluded: str | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Why it is left out on purpose."""
    unexamined: str | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Why its diff cannot be shown whole."""


class SkippedFile(UserModel):
    """A changed file that no worker examined, and why."""

    path: str
    reason: str


class Coverage(UserModel):
    """Every changed file, each in one of three lists."""

    examined: list[str] = Field(default_factory=list)
    """Its whole diff reached a worker that can read that kind of file, and that answered."""
    excluded: list[SkippedFile] = Field(default_factory=list)
    """Left out on purpose."""
    unexamined: list[SkippedFile] = Field(default_factory=list)
    """All others. Any of them keeps a gate shut."""
