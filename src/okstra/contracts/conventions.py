"""A project's instructions for agents, as a run keeps them from its start to its end."""

from pydantic import Field

from okstra.contracts.base import Model

NAMES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
"""The files in which projects keep their instructions for agents."""


class ConventionFile(Model):
    """An instruction file such as AGENTS.md, or one of the project's `reviewRules`."""

    path: str
    """From the project root."""
    text: str
    """Only the start of a long file."""
    length: int
    """The number of characters in the whole file."""
    folder: str = ""
    """The folder whose files it is about. It is empty for the whole project."""
    is_review_rule: bool = False


class Conventions(Model):
    """The instruction files that a run's agents may be given, the most general first."""

    files: list[ConventionFile] = Field(default_factory=list)
    hidden: list[str] = Field(default_factory=list)
    """The files that are not passed on, because the settings of an agent's CLI hide them."""
    notes: list[str] = Field(default_factory=list)
    """What was left out or shortened, in words for the user."""

    def or_none(self) -> "Conventions | None":
        """Return None for a project that has no conventions, whose runs then store nothing."""
        return self if self.files or self.notes else None
