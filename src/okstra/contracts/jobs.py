"""The jobs file, as users write it."""

from typing import Annotated, Literal

from pydantic import Field

from okstra.contracts import fields as f
from okstra.contracts.backends import EXPECTED_BACKEND, BackendName
from okstra.contracts.base import FORMAT_VERSION, FormatVersion
from okstra.contracts.mcp_servers import EXPECTED_SERVERS, McpServers

MAX_JOBS = 100_000
MAX_CONCURRENCY = 1000
DEFAULT_TIMEOUT_SECONDS = 2400
DEFAULT_MAX_LOG_BYTES = 4 * 2**30
ITEM = "{item}"
DEFAULT_TASK_KEY, DEFAULT_TASK_TYPE = "adhoc", "dispatch"

EXPECTED_TASK_KEY = (
    'names joined by "/", each a letter or digit and then letters, digits, ".", "_", ":" or "-", '
    "with at most 128 bytes in a name and 255 characters in all"
)

Access = Literal["read", "write", "shell"]


class JobDefaults(f.UserModel):
    """The keys of a job apart from its id, which a batch may set once for all its jobs."""

    command: f.Command | None = Field(default=None, description=f.EXPECTED_COMMAND)
    """What to run. A string goes to `/bin/sh -c`."""
    provider: str | None = Field(default=None, description='a provider\'s name, such as "claude"')
    """In place of `command`: the [agent](providers.md) that gets the prompt."""
    prompt: str | None = Field(default=None, description="the text of the prompt")
    """It arrives on stdin. A provider needs this or `promptPath`, and a command may have one."""
    prompt_path: f.PathText | None = Field(default=None, description="the path of a text file")
    """The prompt, read at dispatch. A `**Model:**` header in it must name the job's model."""
    meta_path: f.PathText | None = Field(default=None, description="the path of a .meta.json")
    """It gives the id, provider, model and prompt. One beside `promptPath` counts too."""
    model_execution_value: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    """Another name for `model`."""
    model: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    """The model to ask for. By default, the CLI's own."""
    role: f.Label | None = Field(default=None, description="a label of 1 to 200 characters")
    """Kept in the job's row. By default, its id."""
    duty_id: f.Label | None = Field(default=None, description='a label, such as "analysis"')
    """The job's duty, which is kept in its row."""
    dispatch_kind: f.Label = Field(default="initial", description='a label, such as "reverify"')
    """Why the job was dispatched, which is kept in its row."""
    cwd: f.PathText = Field(default=".", description="the path of a folder")
    """Where the job runs, from the project root."""
    env: f.Environment = Field(
        default_factory=dict, repr=False, description="variable names, each with a string"
    )
    """Extra variables for [the worker's environment](jobs.md#a-workers-environment)."""
    result_path: f.PathText | None = Field(default=None, description="the path of a file")
    """Where the job must leave [its result](jobs.md#results). By default, results go under
    `worker-results/`."""
    round: f.PositiveCount = Field(default=1, description="a whole number from 1")
    """A round starts when the batch's round before it has ended, however that ended."""
    depends_on: f.WorkerIds = Field(default_factory=list, description="a list of worker ids")
    """Jobs or `forEach` groups, of this or an earlier round, that must complete first. If one does
    not, this job is `not-run`."""
    priority: f.WholeNumber = Field(default=0, description="a whole number; higher starts first")
    """Jobs of equal priority start in the order of the file."""
    timeout_seconds: f.Seconds = Field(
        default=DEFAULT_TIMEOUT_SECONDS, description=f.EXPECTED_SECONDS
    )
    """How long one attempt may take."""
    idle_timeout_seconds: f.Amount | None = Field(
        default=None, description="a number of seconds, such as 600, or 0 for no limit"
    )
    """The longest time without progress. A CLI's pings and retry notices are not progress. By
    default 600 or [1800](providers.md) for an agent, and no limit for a command."""
    retries: f.Count | None = Field(default=None, description="a whole number from 0")
    """How often a failed job is [tried again](jobs.md#statuses-and-reasons). By default 1 for an
    agent, and 0 for a command."""
    fallback: f.Routes = Field(default_factory=list, description='a list of "provider[:model]"')
    """The providers to try, in turn, when this one is unavailable."""
    backend: BackendName = Field(default="cli-wrapper", description=EXPECTED_BACKEND)
    """Where the worker runs: as a plain process, in a [pane](panes.md) or on a
    [cluster](cluster.md)."""
    resources: dict[f.Label, f.Amount] = Field(
        default_factory=dict, description='an amount of each Ray resource, as in {"GPU": 1}'
    )
    """What the job needs of a [Ray cluster](cluster.md). The other backends ignore it."""
    access: Access = Field(default="read", description='"read", "write" or "shell"')
    """`write` lets an agent edit its folder, and `shell` also lets it [run commands in a
    sandbox](tools.md). Two such jobs that could run at once in one folder, or one inside the other,
    are refused."""
    network: bool | None = Field(default=None, description="true or false")
    """With `shell`, `true` lets commands reach the network. By default they cannot."""
    sandbox: bool | None = Field(default=None, description="true or false")
    """With `shell`, `false` runs commands with your rights. By default they are sandboxed."""
    mcp_servers: McpServers = Field(default_factory=dict, repr=False, description=EXPECTED_SERVERS)
    """The only [MCP servers](#an-mcp-server) that the agent loads."""
    args: f.Arguments = Field(default_factory=list, description="a list of strings")
    """[More arguments](tools.md) for the agent's CLI."""
    variant: f.Variant | None = Field(default=None, description='one word, such as "high"')
    """How hard the model is to think."""
    instructions: bool = Field(default=False, description="true or false")
    """`true` puts [the project's conventions](conventions.md), such as `AGENTS.md`, before the
    prompt."""
    worktree: bool = Field(default=False, description="true or false")
    """`true` runs the job in a [git worktree and branch of its own](worktrees.md), and audits its
    writes."""
    max_log_bytes: f.PositiveCount | None = Field(default=None, description="a number of bytes")
    """The most output of one attempt. By default, the batch's."""


class ForEach(f.UserModel):
    """The items that a job is run for, once each. Give one of the three keys."""

    glob: f.PathText | None = Field(default=None, description='a pattern, such as "src/**/*.py"')
    """The items are the files that match."""
    items: f.Items | None = Field(default=None, description="a list of strings")
    """The items themselves."""
    lines: f.PathText | None = Field(default=None, description="the path of a text file")
    """The items are the lines of this file."""


class Job(JobDefaults):
    """One worker: a `command`, a `provider` with a prompt, or a prompt that `continues` a job."""

    worker_id: f.WorkerId = Field(description=f.EXPECTED_NAME)
    """The job's id, which is unique in the run. The letters may be of any script."""
    continues: str | None = Field(default=None, description="the id of an agent's job")
    """In place of `provider`: the job to which this is a [follow-up](follow-ups.md), with the same
    session and settings."""
    for_each: ForEach | None = Field(
        default=None, description='an object with "glob", "items" or "lines"'
    )
    """Makes [one job for each item](#foreach). See [fan out, then merge](fan-out.md)."""
    inputs: bool = Field(default=False, description="true or false")
    """`true` [adds the results](fan-out.md) of `dependsOn` to the prompt."""
    base_on: str | None = Field(default=None, description="the id of a job with a worktree")
    """This job [starts from that job's branch](fan-out.md). It implies `worktree` and
    `dependsOn`."""


class Budget(f.UserModel):
    """A limit on spending. Once either amount is spent, no new job starts."""

    usd: f.Amount | None = Field(default=None, description="a number of US dollars, such as 2.5")
    """The most to spend. Estimated costs count."""
    tokens: f.Count | None = Field(default=None, description="a whole number of tokens")
    """The most tokens to use."""


def lacking_unit(message: str | None) -> Literal["usd", "tokens"]:
    """Which amount was spent, by the message of a job that a budget kept from starting.

    Stored journals and reports hold nothing else, so that message must go on naming the flag.
    """
    return "tokens" if "--budget-tokens" in (message or "") else "usd"


class BatchOptions(f.UserModel):
    """The keys of a batch apart from its jobs."""

    schema_url: str | None = Field(default=None, alias="$schema", description="a schema's address")
    """Lets an editor check and complete the file. okstra does not read it."""
    schema_version: FormatVersion = Field(default=FORMAT_VERSION, description='"1.0"')
    """The version of the file's format."""
    task_key: f.TaskKey = Field(default=DEFAULT_TASK_KEY, description=EXPECTED_TASK_KEY)
    """Names the run and its folder. `--run` ignores it."""
    task_type: f.TaskType = Field(
        default=DEFAULT_TASK_TYPE, description='letters, digits, ".", "_" and "-", at most 64 bytes'
    )
    """The last part of the run's id, before its number. `--run` ignores it."""
    concurrency: Annotated[f.PositiveCount, Field(le=MAX_CONCURRENCY)] = Field(
        default=8, description=f"a whole number from 1 to {MAX_CONCURRENCY}"
    )
    """How many of the batch's jobs run at a time. With [too few files or processes](machine.md),
    okstra runs fewer and says so."""
    limits: dict[str, f.PositiveCount] = Field(
        default_factory=dict, description='a whole number from 1 per provider, as in {"claude": 2}'
    )
    """How many jobs of each provider run at a time, counted over the whole run."""
    fail_fast: bool = Field(default=False, description="true or false")
    """`true` lets the first job that fails for good cancel the rest of the batch."""
    budget: Budget = Field(default_factory=Budget, description='an object with "usd" or "tokens"')
    """Once the batch has spent [this much](#a-budget), nothing new starts and running agents are
    [ended](budgets.md)."""
    max_pause_seconds: f.Amount = Field(default=3600, description="a number of seconds from 0")
    """How long a rate-limited model is waited for. Past that, [nothing more starts on
    it](budgets.md)."""
    max_log_bytes: f.PositiveCount = Field(
        default=DEFAULT_MAX_LOG_BYTES, description="a number of bytes"
    )
    """The most output of one attempt. The default is 4 GiB."""
    defaults: JobDefaults = Field(default_factory=JobDefaults, description="an object of job keys")
    """Keys for every job, apart from `workerId`, `continues`, `forEach`, `inputs` and `baseOn`. A
    job's own keys win, and `env` is merged."""


class Batch(BatchOptions):
    """A batch of jobs, which are checked, queued and limited together."""

    jobs: list[Job] = Field(description="a list of jobs")
    """The [jobs](#a-job) to run."""
