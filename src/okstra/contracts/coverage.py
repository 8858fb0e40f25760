"""Which of the changed files a review looked at."""

from pydantic import Field

from okstra.contracts.fields import UserModel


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
