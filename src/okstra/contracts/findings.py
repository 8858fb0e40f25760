"""What a worker reports, once its answer has been read."""

from typing import Final, Literal

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.clarification import Clarification

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: Final[tuple[Severity, ...]] = ("critical", "high", "medium", "low")
"""The worst first."""

Language = Literal["en", "ko"]
QuestionKind = Literal["error-analysis", "improvement-discovery", "implementation-planning"]
TaskKind = Literal[QuestionKind, "implementation", "final-verification", "release-handoff"]


class Citation(Model):
    path: str
    line: int | None = None
    end_line: int | None = None
    quote: str | None = None


class Reproduction(Model):
    """A shell command that fails while the defect exists, and text that its failure prints."""

    command: str
    expect: str


class ReportedFinding(Model):
    id: str
    """Unique within one answer."""
    summary: str
    category: str = "bug"
    severity: Severity = "medium"
    evidence: str = ""
    citations: list[Citation] = Field(default_factory=list)
    ticket_ids: list[str] = Field(default_factory=list)
    reproduction: Reproduction | None = None
    rule: str | None = None
    """An analyser's rule, as `<rule set>/<id>`. A port of a rule has the name of the original."""
    help_url: str | None = None


class Analysis(Model):
    summary: str = ""
    findings: list[ReportedFinding] = Field(default_factory=list)
    unparsed_files: list[str] = Field(default_factory=list)
    """Files that an analyser could not read."""
    set_aside: int = 0
    """An analyser's results that are not findings, such as an `assert` in a test."""


class Claim(Model):
    """One worker's finding, before it is grouped with those of others."""

    worker: str
    finding: ReportedFinding


class Expectation(Model):
    """What an answer must be, for its attempt to count as completed."""

    kind: Literal[
        "analysis",
        "plan-analysis",
        "sarif",
        "votes",
        "conclusion",
        "any-exit",
        "plan",
        "plan-votes",
        "work",
        "value",
    ]
    items: list[str] = Field(default_factory=list)
    """For votes: the id of each item."""
    task: str | None = Field(default=None, exclude_if=lambda task: task is None)
    """For a plan: the task, whose headings and tickets it must cite."""
    asked: list[Clarification] = Field(default_factory=list, exclude_if=lambda asked: not asked)
    """For a plan: the questions so far, with the user's answers."""
    requirements: list[str] = Field(default_factory=list, exclude_if=lambda ids: not ids)
    """For a repaired plan: the id of each requirement that it may not drop."""
