"""The findings that a worker reports, once its answer has been parsed."""

import re
from typing import Final, Literal

from pydantic import Field

from okstra.contracts.base import Model, is_empty, is_none
from okstra.contracts.clarification import Clarification

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: Final[tuple[Severity, ...]] = ("critical", "high", "medium", "low")
"""All severities, the worst first."""

Language = Literal["en", "ko"]
QuestionKind = Literal["error-analysis", "improvement-discovery", "implementation-planning"]
TaskKind = Literal[QuestionKind, "ask", "implementation", "final-verification", "release-handoff"]

REVIEW_TYPES: Final = ("error-analysis", "improvement-discovery")
"""The task types whose findings are the point of the run, and can be fixed or dismissed."""
REVIEW_TASK: Final = "Review this change. Find the defects that it brings in."
"""The task of a review for which the user gave none."""
LONGEST_TITLE: Final = 80


class Citation(Model):
    """A place in the project that a finding cites, with the code that it quotes from there."""

    path: str
    line: int | None = None
    end_line: int | None = None
    quote: str | None = None


class Reproduction(Model):
    """A shell command that fails while the defect exists, and text that its failure prints."""

    command: str
    expect: str


class Edit(Model):
    """An analyser's replacement of a stretch of text. Lines and columns count from 1."""

    line: int
    column: int
    end_line: int
    end_column: int
    """The column after the last character that is replaced."""
    text: str


class ProposedFix(Model):
    """A fix as a worker gave it, which nothing has checked yet."""

    path: str | None = None
    """Without one, the fix is for the file that its finding cites."""
    line: int | None = None
    end_line: int | None = None
    original: str | None = None
    replacement: str | None = None
    """It is None if the worker gave nothing that can be used, or if there are `edits`."""
    edits: list[Edit] = Field(default_factory=list)


Basis = Literal["observed", "reasoned"]
"""Whether a worker with a shell saw a defect happen, or worked it out from the code."""


class ReportedFinding(Model):
    """A finding as one worker reported it."""

    id: str
    """The id is unique only within one answer."""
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
    basis: Basis | None = Field(default=None, exclude_if=is_none)
    title: str | None = Field(default=None, exclude_if=is_none)
    proposed_fix: ProposedFix | None = Field(default=None, exclude_if=is_none)


class Analysis(Model):
    """One worker's parsed analysis: a summary and its findings."""

    summary: str = ""
    findings: list[ReportedFinding] = Field(default_factory=list)
    unparsed_files: list[str] = Field(default_factory=list)
    """Files that an analyser could not read."""
    set_aside: int = 0
    """How many of an analyser's results were not findings, such as an `assert` in a test."""


class Claim(Model):
    """One worker's finding, before it is grouped with those of others."""

    worker: str
    finding: ReportedFinding


class Expectation(Model):
    """The kind of answer that a job must give for its attempt to count as completed."""

    kind: Literal[
        "analysis",
        "plan-analysis",
        "answer",
        "sarif",
        "votes",
        "conclusion",
        "any-exit",
        "plan",
        "plan-votes",
        "work",
        "value",
        "translation",
    ]
    items: list[str] = Field(default_factory=list)
    """For votes, the id of each item to vote on."""
    task: str | None = Field(default=None, exclude_if=is_none)
    """For a plan, the task whose headings and tickets it must cite."""
    asked: list[Clarification] = Field(default_factory=list, exclude_if=is_empty)
    """For a plan, the questions so far, with the user's answers."""
    requirements: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """For a repaired plan, the id of each requirement that it may not drop."""


def numbered_id(number: int) -> str:
    """Return the id that okstra gives to its finding of that number, such as F-007."""
    return f"F-{number:03d}"


def id_number(finding_id: str) -> int:
    """Return the number in an id such as F-007, or 0 if the id has another form."""
    return int(match[1]) if (match := re.fullmatch("F-([0-9]{1,18})", finding_id)) else 0
