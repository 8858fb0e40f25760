"""What each tool takes. A description serves the tool's schema, and completes "expected …"."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation

from okstra.contracts import fields as f
from okstra.contracts.base import Level
from okstra.contracts.findings import Language, QuestionKind, Severity
from okstra.contracts.jobs import EXPECTED_BACKEND, EXPECTED_TASK_KEY, BackendName, Job

MAX_WAIT_SECONDS = 600
PATIENCE_SECONDS = 45
"""Hosts commonly give up on a tool call after a minute."""

Word = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
"""Text that can be a path, or an argument of a program."""
Limit = Annotated[f.PositiveCount, Field(le=1000)]

_RUN = "a run id, the end of one, or a team-state path"
_ROUTE = '"provider[:model]"'


class InProject(f.UserModel):
    project_root: Word | None = Field(
        default=None, description="the project's folder; by default the server's"
    )


class OfRun(InProject):
    run: Word | None = Field(default=None, description=f"{_RUN}; by default the newest run")


class Paged(OfRun):
    offset: f.Count = Field(default=0, description="0, or the last reply's nextOffset")
    limit: Limit = Field(default=50, description="the most entries to return, from 1 to 1000")


class Dispatch(InProject):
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
    baseline: Word | None = Field(default=None, description="the path of an earlier report")
    fail_on: Severity | None = Field(
        default=None, description='"critical", "high", "medium" or "low", to fail at or above it'
    )
    budget_usd: f.Amount | None = Field(default=None, description="a number of US dollars")
    timeout: f.Seconds | None = Field(
        default=None, description="a number of seconds for one attempt; by default 2400"
    )
    lang: Language | None = Field(default=None, description='"en" or "ko", for the report')
    task_key: f.TaskKey | None = Field(default=None, description=EXPECTED_TASK_KEY)
    backend: BackendName | None = Field(default=None, description=EXPECTED_BACKEND)


class Wait(Paged):
    timeout_seconds: Annotated[f.Amount, Field(le=MAX_WAIT_SECONDS)] = Field(
        default=PATIENCE_SECONDS, description=f"a number of seconds from 0 to {MAX_WAIT_SECONDS}"
    )


class Logs(OfRun):
    workers: f.WorkerIds = Field(default_factory=list, description="a list of worker ids")
    level: Level = Field(
        default="info", description='"debug", "info" (as workers\' output is), "warning" or "error"'
    )
    offset: f.Count | None = Field(
        default=None, description="the number of entries to skip; by default all but the last"
    )
    limit: Limit = Field(default=100, description="the most entries to return, from 1 to 1000")


class Cancel(OfRun):
    # An empty list is more likely a filter that matched nothing than a wish to end everything.
    workers: Annotated[f.WorkerIds, Field(min_length=1)] | None = Field(
        default=None, description="a list of at least one worker id; leave it out for the whole run"
    )


class Findings(Paged):
    finding: Word | None = Field(
        default=None, description='a finding\'s id, such as "F-001", to get that one in full'
    )
