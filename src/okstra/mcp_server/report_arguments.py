"""The arguments of the tools that read a run's report or change, and that act on it."""

from typing import Annotated

from pydantic import Field

from okstra.contracts import fields as f
from okstra.mcp_server.arguments import InProject, Offset, OfRun, Paged, Switch, Word

PlanName = Annotated[Word, Field(description="the plan's run id or path")]


class Findings(Paged):
    """The arguments of the `report` tool."""

    finding: Word | None = Field(
        default=None, description='a finding\'s id, such as "F-001", to get that one in full'
    )


class Show(OfRun):
    """The arguments of the `show` tool."""

    finding: Word | None = Field(default=None, description='a finding\'s id, such as "F-001"')
    offset: Offset = 0


class OfChange(InProject):
    """The arguments of a tool that is about a run's change."""

    run: Word | None = Field(
        default=None, description="a run id; by default the newest with a change"
    )
    worker: Word | None = Field(default=None, description="a job's id, if several have a change")


class Diff(OfChange):
    """The arguments of the `diff` tool."""

    stat: bool = Field(default=False, description="true to only list the files")
    offset: Offset = 0


class Apply(OfChange):
    """The arguments of the `apply` tool."""

    merge: bool = Field(default=False, description="true to bring it as commits")
    force: bool = Field(default=False, description="true to take a failed or unfinished run's")


class Dismiss(InProject):
    """The arguments of the `dismiss` tool."""

    findings: list[Word] = Field(default=[], description='a list of ids, such as "F-001"')
    reason: Word | None = Field(default=None, description="why they do not count, as text")
    source: Word | None = Field(
        default=None, alias="from", description="a review's run id; by default the newest"
    )
    undo: Switch = False
    is_listing: bool = Field(
        default=False, alias="list", description="true to only list dismissals"
    )
    offset: Offset = 0


class Post(OfRun):
    """The arguments of the `post` tool."""

    pr: f.PositiveCount | None = Field(default=None, description="a pull request's number")
    dry_run: Switch = False


class AnswerQuestion(InProject):
    """The arguments of the `answer` tool."""

    plan: PlanName
    question: Word = Field(description='an id such as "C-001"')
    text: str = Field(description="the user's answer, in their words")


class Approve(InProject):
    """The arguments of the `approve` tool."""

    plan: PlanName
    user_said: Word = Field(description="the words with which the user approved this plan")
    implementation_option: Word | None = Field(
        default=None, description="an option's name; by default the recommended one"
    )
    accept_unverified: bool = Field(
        default=False, description="true if the user accepts the items that lack votes"
    )
