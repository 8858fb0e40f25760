"""The arguments of the tools for batches and runs, and what all arguments share.

A field's description goes into the tool's schema, and completes "expected …" in an error.
"""

from typing import Annotated, Any

from pydantic import Field, SkipValidation

from okstra.contracts import fields as f
from okstra.contracts.base import DOCSTRING_NOT_IN_SCHEMA, Level
from okstra.contracts.costs import Grouping
from okstra.contracts.jobs import Job
from okstra.util.loose_json import Json

MAX_WAIT_SECONDS = 600
DEFAULT_WAIT_SECONDS = 45
"""This is under a minute, after which hosts commonly give up on a tool call."""

Word = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
"""Text that can be a path, or an argument of a program."""
Limit = Annotated[f.PositiveCount, Field(le=1000)]

Switch = Annotated[bool, Field(description="true or false")]
Offset = Annotated[f.Count, Field(description="0, or the last reply's nextOffset")]
WantsSummary = Annotated[bool, Field(description="true for a reply of at most 2,000 bytes")]

ROUTE = '"provider[:model]"'


class InProject(f.UserModel):
    """The argument that every tool takes: the project to work in."""

    model_config = DOCSTRING_NOT_IN_SCHEMA

    project_root: Word | None = Field(default=None, description="another project's folder")

    def as_flags(self, *but: str) -> Json:
        """The arguments that were given, less those named. The command has the defaults."""
        flags = self.model_dump(exclude={"project_root", *but}, exclude_unset=True)
        options: Json = flags.pop("options", {})
        return flags | options


class OfRun(InProject):
    """The arguments of a tool that is about one run."""

    run: Word | None = Field(default=None, description="a run id; by default the newest")


class Paged(OfRun):
    """The arguments of a tool that returns one page of a list, such as `status`."""

    offset: Offset = 0
    limit: Limit = Field(default=50, description="the most entries to return, from 1 to 1000")


class Dispatch(InProject):
    """The arguments of the `dispatch` tool."""

    # The batch is checked as a whole by `okstra dispatch`, which lists all its faults at once.
    jobs: list[SkipValidation[Job]] | None = Field(default=None, description="a list of jobs")
    options: dict[str, Any] = Field(
        default_factory=dict,
        description="an object of the batch's other keys, such as taskKey, concurrency, limits, "
        "failFast, budget and defaults",
    )
    jobs_path: Word | None = Field(
        default=None, description="the path of a jobs file, in place of jobs and options"
    )
    run: Word | None = Field(default=None, description="a run id, to add the batch to that run")
    request_id: Word | None = Field(
        default=None, description="a key which, given again, joins the first run and starts nothing"
    )
    dry_run: Switch = False
    summary: WantsSummary = False


class Send(OfRun):
    """The arguments of the `send` tool."""

    worker: Word = Field(description="the id of an agent's job")
    text: str = Field(description="the follow-up, as text")
    interrupt: bool = Field(default=False, description="true to end its current attempt first")


class StatusQuery(Paged):
    """The arguments of the `status` tool."""

    summary: WantsSummary = False
    all: bool = Field(default=False, description="true to list the project's runs instead")


class Wait(Paged):
    """The arguments of the `wait` tool."""

    timeout_seconds: Annotated[f.Amount, Field(le=MAX_WAIT_SECONDS)] = Field(
        default=DEFAULT_WAIT_SECONDS,
        description=f"a number of seconds from 0 to {MAX_WAIT_SECONDS}",
    )
    summary: WantsSummary = False
    any: bool = Field(default=False, description="true to return once a job has ended")
    after: Word | None = Field(default=None, description="the last reply's cursor")


class Results(Paged):
    """The arguments of the `results` tool."""

    workers: f.WorkerIds = Field(default_factory=list, description="a list of worker or group ids")
    text_offset: f.Count = Field(default=0, description="0, or one result's nextTextOffset")


class Logs(OfRun):
    """The arguments of the `logs` tool."""

    workers: f.WorkerIds = Field(default_factory=list, description="a list of worker ids")
    level: Level = Field(
        default="info", description='"debug", "info" (as workers\' output is), "warning" or "error"'
    )
    offset: f.Count | None = Field(
        default=None, description="the number of entries to skip; by default all but the last"
    )
    limit: Limit = Field(default=100, description="the most entries to return, from 1 to 1000")


class Cancel(OfRun):
    """The arguments of the `cancel` tool."""

    # An empty list is more likely a filter that matched nothing than a wish to end everything.
    workers: Annotated[f.WorkerIds, Field(min_length=1)] | None = Field(
        default=None, description="a list of at least one worker id; leave it out for the whole run"
    )
    summary: WantsSummary = False


class Resume(OfRun):
    """The arguments of the `resume` tool."""

    retry_failed: bool = Field(default=False, description="true to also run failed jobs again")
    when_ready: bool = Field(default=False, description="true to wait out a usage limit first")
    provider: Word | None = Field(default=None, description=f"a {ROUTE} for what is left")
    budget_usd: f.Amount | None = Field(default=None, description="a new total, in US dollars")
    budget_tokens: f.Count | None = Field(default=None, description="a new total of tokens")


class Ps(InProject):
    """The arguments of the `ps` tool."""

    project_root: Word | None = Field(default=None, description="a folder, for its runs alone")
    offset: Offset = 0


class CostQuery(InProject):
    """The arguments of the `cost` tool."""

    since: Word = Field(default="30d", description='an age such as "7d", a date, or "all"')
    by: Grouping = Field(default="model", description='"model", "project" or "day"')
    offset: Offset = 0
