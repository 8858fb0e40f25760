"""The arguments of the tools that start a task. Each has the name of the command's flag.

A host's model reads every schema in every conversation. So the flags that are seldom needed are
under `options`, whose schema only names them. They are checked like any other.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from okstra.contracts import fields as f
from okstra.contracts.backends import EXPECTED_BACKEND, BackendName
from okstra.contracts.findings import QuestionKind, Severity
from okstra.contracts.jobs import EXPECTED_TASK_KEY, Access
from okstra.contracts.translation import EXPECTED_CODE
from okstra.contracts.workflow_spec import ReviewMode
from okstra.mcp_server.arguments import ROUTE, InProject, Switch, WantsSummary, Word

Task = Annotated[str, Field(description="the task, as text")]
Text = Annotated[Word | None, Field(description="a text")]
File = Annotated[Word | None, Field(description="the path of a file")]
Number = Annotated[f.Count | None, Field(description="a whole number")]
Provider = Annotated[Word | None, Field(description=f"a {ROUTE}")]
Workers = Annotated[
    f.Routes, Field(default=[], description=f"a list of {ROUTE}; by default who is logged in")
]
Globs = Annotated[list[Word], Field(default=[], description="a list of globs")]
Checks = Annotated[
    list[Word], Field(default=[], description="a list of commands that exit 0 once it is done")
]
Budget = Annotated[f.Amount | None, Field(description="a number of US dollars")]
FailOn = Annotated[Severity | None, Field(description='"critical", "high", "medium" or "low"')]
Review = Annotated[Word | None, Field(description="a review's run id; by default the newest")]
_NAMES_ONLY = WithJsonSchema({"type": "object"})


def _naming(options: type[f.UserModel]) -> Any:
    names = ", ".join(field.alias or name for name, field in options.model_fields.items())
    return Field(default_factory=options, description=f"an object of other flags: {names}")


class CommonOptions(f.UserModel):
    """The options of any task."""

    dry_run: Switch = False
    task_key: f.TaskKey | None = Field(default=None, description=EXPECTED_TASK_KEY)
    timeout: f.Seconds | None = Field(default=None, description="a number of seconds")
    backend: BackendName | None = Field(default=None, description=EXPECTED_BACKEND)
    access: Access | None = Field(default=None, description='"read", "write" or "shell"')
    network: Switch = False


class ReportOptions(CommonOptions):
    """The options of a task that ends in a report."""

    lang: Word | None = Field(default=None, description=EXPECTED_CODE)
    no_instructions: Switch = False


class VoteOptions(ReportOptions):
    """The options of a task whose workers vote."""

    rounds: Number = None
    adversarial: Switch = False
    min_workers: Number = None


class PlanOptions(VoteOptions):
    """The options of the `plan` tool."""

    critic: Provider = None
    planner: Provider = None
    max_repairs: Number = None


class ReviewOptions(VoteOptions):
    """The options of the `review` tool."""

    type: QuestionKind | None = Field(default=None, description="a type, as for the run tool")
    exclude: Globs
    critic: Provider = None
    report_writer: Provider = None
    reproduce: Switch = False
    baseline: File = None
    allow_incomplete: Switch = False
    max_parts: Number = None


class WorkflowToolOptions(CommonOptions):
    """The options of the `workflow` tool."""

    no_sandbox: Switch = False
    mcp_config: File = None


class ExecutorOptions(ReportOptions, WorkflowToolOptions):
    """The options of a task in which an executor edits files."""

    workers: Workers
    write: Globs
    review: ReviewMode | None = Field(default=None, description='"auto", "always" or "never"')
    max_fixes: Number = None
    max_parts: Number = None


class FixOptions(ExecutorOptions):
    """The options of the `fix` tool."""

    fail_on: FailOn = None
    max_passes: Number = None


class ImplementOptions(ExecutorOptions):
    """The options of the `implement` tool. `--approve` is not one, so approval has one way in."""

    accept: list[Word] = Field(default=[], description="a list of acceptance criteria")
    gap: Text = None
    stage: Number = None
    no_canary: Switch = False


class Question(InProject):
    """The arguments of the `run` tool."""

    task: str = Field(description="the question or task, as text")
    type: QuestionKind | None = Field(
        default=None,
        description='"error-analysis" (the default), "improvement-discovery" or '
        '"implementation-planning"',
    )
    workers: f.Routes = Field(
        default_factory=list, description=f"a list of {ROUTE}; by default whoever is logged in"
    )
    rounds: Annotated[f.Count, Field(le=10)] | None = Field(
        default=None, description="the most rounds of votes, from 0 to 10; by default 2"
    )
    adversarial: bool = Field(default=False, description="true to vote on every finding")
    critic: Word | None = Field(default=None, description=f"a {ROUTE} to look for what was missed")
    report_writer: Word | None = Field(
        default=None, description=f"a {ROUTE} to put the conclusion into words"
    )
    planner: Word | None = Field(default=None, description=f"a {ROUTE} to write the plan")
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
    summary: WantsSummary = False


class AnyTask(InProject):
    """The arguments of every tool that starts a task and replies with its summary."""

    budget_usd: Budget = None


class Ask(AnyTask):
    """The arguments of the `ask` tool."""

    question: str = Field(description="the question, as text")
    workers: Workers
    options: Annotated[VoteOptions, _NAMES_ONLY] = _naming(VoteOptions)


class ReviewChange(AnyTask):
    """The arguments of the `review` tool."""

    task: str | None = Field(default=None, description="what to look for, as text")
    staged: Switch = False
    base: Word | None = Field(default=None, description="a ref, for all since the branch left it")
    commit: Word | None = Field(default=None, description="a commit")
    since_last: Switch = False
    pr: f.PositiveCount | None = Field(default=None, description="a pull request's number")
    path: Globs
    fail_on: FailOn = None
    workers: Workers
    options: Annotated[ReviewOptions, _NAMES_ONLY] = _naming(ReviewOptions)


class PlanTask(AnyTask):
    """The arguments of the `plan` tool."""

    task: Task
    workers: Workers
    options: Annotated[PlanOptions, _NAMES_ONLY] = _naming(PlanOptions)


class FixFindings(AnyTask):
    """The arguments of the `fix` tool."""

    # An empty list is more likely a filter that matched nothing than a wish to fix everything.
    findings: Annotated[list[Word], Field(min_length=1)] | None = Field(
        default=None, description="a list of at least one id; leave it out for all confirmed ones"
    )
    source: Review = Field(default=None, alias="from")
    check: Checks
    until_clean: bool = Field(default=False, description="true to review the fix, and fix again")
    executor: Provider = None
    options: Annotated[FixOptions, _NAMES_ONLY] = _naming(FixOptions)


class Implement(AnyTask):
    """The arguments of the `implement` tool."""

    task: str | None = Field(default=None, description="the task, as text")
    check: Checks
    plan: Word | None = Field(default=None, description="an approved plan's run id or path")
    executor: Provider = None
    options: Annotated[ImplementOptions, _NAMES_ONLY] = _naming(ImplementOptions)


class Close(AnyTask):
    """The arguments of the `close` tool."""

    type: Literal["final-verification", "release-handoff"] = Field(
        description='"final-verification" or "release-handoff"'
    )
    source: Word | None = Field(
        default=None,
        alias="from",
        description="the run id of the step before; by default the newest",
    )
    workers: Workers


class Workflow(AnyTask):
    """The arguments of the `workflow` tool."""

    function: Word = Field(description='"FILE.py:FUNCTION" or "package.module:FUNCTION"')
    arg: list[Word] = Field(default=[], description='a list of "NAME=VALUE"')
    options: Annotated[WorkflowToolOptions, _NAMES_ONLY] = _naming(WorkflowToolOptions)
