"""The arguments of each tool.

A field's description goes into the tool's schema, and completes "expected …" in an error.
"""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SkipValidation

from okstra.contracts import fields as f
from okstra.contracts.backends import EXPECTED_BACKEND, BackendName
from okstra.contracts.base import DOCSTRING_NOT_IN_SCHEMA, Level
from okstra.contracts.findings import QuestionKind, Severity
from okstra.contracts.jobs import EXPECTED_TASK_KEY, Job
from okstra.contracts.translation import EXPECTED_CODE

MAX_WAIT_SECONDS = 600
DEFAULT_WAIT_SECONDS = 45
"""This is under a minute, after which hosts commonly give up on a tool call."""

Word = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
"""Text that can be a path, or an argument of a program."""
Limit = Annotated[f.PositiveCount, Field(le=1000)]

_RUN = "a run id, the end of one, or a team-state path"
_ROUTE = '"provider[:model]"'


class InProject(f.UserModel):
    """The argument that every tool takes: the project to work in."""

    model_config = DOCSTRING_NOT_IN_SCHEMA

    project_root: Word | None = Field(
        default=None, description="the project's folder; by default the server's"
    )


class OfRun(InProject):
    """The arguments of a tool that is about one run."""

    run: Word | None = Field(default=None, description=f"{_RUN}; by default the newest run")


class Paged(OfRun):
    """The arguments of a tool that returns one page of a list, such as `status`."""

    offset: f.Count = Field(default=0, description="0, or the last reply's nextOffset")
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
    run: Word | None = Field(default=None, description=f"{_RUN}, to add the batch to that run")
    request_id: Word | None = Field(
        default=None, description="a key which, given again, joins the first run and starts nothing"
    )


class Question(InProject):
    """Every key but `task` is the flag of `okstra run` that has its name."""

    model_config = ConfigDict(json_schema_extra=None)  # The host's model is shown this docstring.

    task: str = Field(description="the question or task, as text")
    type: QuestionKind | None = Field(
        default=None,
        description='"error-analysis" (the default), "improvement-discovery" or '
        '"implementation-planning"',
    )
    workers: f.Routes = Field(
        default_factory=list, description=f"a list of {_ROUTE}; by default whoever is logged in"
    )
    rounds: Annotated[f.Count, Field(le=10)] | None = Field(
        default=None, description="the most rounds of votes, from 0 to 10; by default 2"
    )
    adversarial: bool = Field(default=False, description="true to vote on every finding")
    critic: Word | None = Field(default=None, description=f"a {_ROUTE} to look for what was missed")
    report_writer: Word | None = Field(
        default=None, description=f"a {_ROUTE} to put the conclusion into words"
    )
    planner: Word | None = Field(default=None, description=f"a {_ROUTE} to write the plan")
    reproduce: bool = Field(
        default=False, description="true to run the commands that workers offer as proof"
    )
    access: Literal["read", "shell"] | None = Field(
        default=None, description='"shell" to let each worker run commands in a sandboxed copy'
    )
    baseline: Word | None = Field(default=None, description="the path of an earlier report")
    fail_on: Severity | None = Field(
        default=None, description='"critical", "high", "medium" or "low", to fail at or above it'
    )
    budget_usd: f.Amount | None = Field(default=None, description="a number of US dollars")
    timeout: f.Seconds | None = Field(
        default=None, description="a number of seconds for one attempt; by default 2400"
    )
    lang: Word | None = Field(default=None, description=f"for the report, {EXPECTED_CODE}")
    task_key: f.TaskKey | None = Field(default=None, description=EXPECTED_TASK_KEY)
    backend: BackendName | None = Field(default=None, description=EXPECTED_BACKEND)


class Wait(Paged):
    """The arguments of the `wait` tool."""

    timeout_seconds: Annotated[f.Amount, Field(le=MAX_WAIT_SECONDS)] = Field(
        default=DEFAULT_WAIT_SECONDS,
        description=f"a number of seconds from 0 to {MAX_WAIT_SECONDS}",
    )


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


class Findings(Paged):
    """The arguments of the `report` tool."""

    finding: Word | None = Field(
        default=None, description='a finding\'s id, such as "F-001", to get that one in full'
    )
