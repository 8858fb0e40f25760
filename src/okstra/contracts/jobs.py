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
    provider: str | None = Field(default=None, description='a provider\'s name, such as "claude"')
    prompt: str | None = Field(default=None, description="the text of the prompt")
    prompt_path: f.PathText | None = Field(default=None, description="the path of a text file")
    meta_path: f.PathText | None = Field(default=None, description="the path of a .meta.json")
    model_execution_value: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    model: f.ModelName | None = Field(default=None, description=f.EXPECTED_MODEL)
    role: f.Label | None = Field(default=None, description="a label of 1 to 200 characters")
    duty_id: f.Label | None = Field(default=None, description='a label, such as "analysis"')
    dispatch_kind: f.Label = Field(default="initial", description='a label, such as "reverify"')
    cwd: f.PathText = Field(default=".", description="the path of a folder")
    env: f.Environment = Field(
        default_factory=dict, repr=False, description="variable names, each with a string"
    )
    result_path: f.PathText | None = Field(default=None, description="the path of a file")
    round: f.PositiveCount = Field(default=1, description="a whole number from 1")
    depends_on: f.WorkerIds = Field(default_factory=list, description="a list of worker ids")
    priority: f.WholeNumber = Field(default=0, description="a whole number; higher starts first")
    timeout_seconds: f.Seconds = Field(
        default=DEFAULT_TIMEOUT_SECONDS, description=f.EXPECTED_SECONDS
    )
    idle_timeout_seconds: f.Amount | None = Field(
        default=None, description="a number of seconds, such as 600, or 0 for no limit"
    )
    retries: f.Count | None = Field(default=None, description="a whole number from 0")
    fallback: f.Routes = Field(default_factory=list, description='a list of "provider[:model]"')
    backend: BackendName = Field(default="cli-wrapper", description=EXPECTED_BACKEND)
    resources: dict[f.Label, f.Amount] = Field(
        default_factory=dict, description='an amount of each Ray resource, as in {"GPU": 1}'
    )
    access: Access = Field(default="read", description='"read", "write" or "shell"')
    network: bool | None = Field(default=None, description="true or false")
    sandbox: bool | None = Field(default=None, description="true or false")
    mcp_servers: McpServers = Field(default_factory=dict, repr=False, description=EXPECTED_SERVERS)
    args: f.Arguments = Field(default_factory=list, description="a list of strings")
    variant: f.Variant | None = Field(default=None, description='one word, such as "high"')
    instructions: bool = Field(default=False, description="true or false")
    worktree: bool = Field(default=False, description="true or false")
    max_log_bytes: f.PositiveCount | None = Field(default=None, description="a number of bytes")


class ForEach(f.UserModel):
    """The items that a job is run for, once each. Give one of the three keys."""

    glob: f.PathText | None = Field(default=None, description='a pattern, such as "src/**/*.py"')
    items: f.Items | None = Field(default=None, description="a list of strings")
    lines: f.PathText | None = Field(default=None, description="the path of a text file")


class Job(JobDefaults):
    """One worker: a `command`, a `provider` with a prompt, or a prompt that `continues` a job."""

    worker_id: f.WorkerId = Field(description=f.EXPECTED_NAME)
    continues: str | None = Field(default=None, description="the id of an agent's job")
    for_each: ForEach | None = Field(
        default=None, description='an object with "glob", "items" or "lines"'
    )
    inputs: bool = Field(default=False, description="true or false")
    base_on: str | None = Field(default=None, description="the id of a job with a worktree")


class Budget(f.UserModel):
    """A limit on spending. Once either amount is spent, no new job starts."""

    usd: f.Amount | None = Field(default=None, description="a number of US dollars, such as 2.5")
    tokens: f.Count | None = Field(default=None, description="a whole number of tokens")


class BatchOptions(f.UserModel):
    """The keys of a batch apart from its jobs."""

    schema_url: str | None = Field(default=None, alias="$schema", description="a schema's address")
    schema_version: FormatVersion = Field(default=FORMAT_VERSION, description='"1.0"')
    task_key: f.TaskKey = Field(default=DEFAULT_TASK_KEY, description=EXPECTED_TASK_KEY)
    task_type: f.TaskType = Field(
        default=DEFAULT_TASK_TYPE, description='letters, digits, ".", "_" and "-", at most 64 bytes'
    )
    concurrency: Annotated[f.PositiveCount, Field(le=MAX_CONCURRENCY)] = Field(
        default=8, description=f"a whole number from 1 to {MAX_CONCURRENCY}"
    )
    limits: dict[str, f.PositiveCount] = Field(
        default_factory=dict, description='a whole number from 1 per provider, as in {"claude": 2}'
    )
    fail_fast: bool = Field(default=False, description="true or false")
    budget: Budget = Field(default_factory=Budget, description='an object with "usd" or "tokens"')
    max_pause_seconds: f.Amount = Field(default=3600, description="a number of seconds from 0")
    max_log_bytes: f.PositiveCount = Field(
        default=DEFAULT_MAX_LOG_BYTES, description="a number of bytes"
    )
    defaults: JobDefaults = Field(default_factory=JobDefaults, description="an object of job keys")


class Batch(BatchOptions):
    """A batch of jobs, which are checked, queued and limited together."""

    jobs: list[Job] = Field(description="a list of jobs")
