"""The state of a run as other programs read it: the team-state file, and `--json` output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from pydantic import MISSING, Field

from okstra.contracts.base import (
    FORMAT_VERSION,
    FormatVersion,
    LivenessMode,
    Model,
    Reason,
    RunStatus,
    Status,
    Timestamp,
    imported_late,
    is_none,
)

if TYPE_CHECKING:
    from okstra.contracts.pull_requests import Posting
else:
    Posting = imported_late("okstra.contracts.pull_requests", "Posting")


def _only_if_set() -> Any:
    return Field(default=None, exclude_if=is_none)


class Usage(Model):
    """The tokens, time and money that attempts consumed. None means that it was not reported."""

    total_tokens: int | None = None
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    tool_uses: int | None = None
    duration_ms: int | None = None
    cost_usd: float | None = None
    estimated_usd: float | None = _only_if_set()
    """The part of `cost_usd` that no CLI has reported, and that okstra has made from prices."""

    @classmethod
    def of_tokens(cls, *, uncached: int, cache_read: int, cache_write: int, output: int) -> "Usage":
        return cls(
            total_tokens=uncached + cache_read + cache_write + output,
            input_tokens=uncached,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
            output_tokens=output,
        )

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        """Sum each amount over the parts that report it."""
        sums: dict[str, Any] = {}
        for part in parts:
            for name, amount in vars(part).items():
                if amount is not None:
                    sums[name] = sums.get(name, 0) + amount
        return cls(**{name: round(amount, 10) for name, amount in sums.items()})


class AttemptSpan(Model):
    """The start, the end and the status of one attempt."""

    attempt: int
    started_at: Timestamp
    ended_at: Timestamp | None = None
    status: Status
    reason: Reason | None = None


class WorkerRow(Model):
    """The state of one worker in a run, with the paths of its files."""

    worker_id: str
    role: str
    status: Status
    reason: Reason | None
    message: str | None
    attempt: int
    round: int
    duty_id: str | None
    dispatch_kind: str
    provider: str | None
    model_execution_value: str | None
    fallback_from: list[str]
    backend: str | None
    degraded_from: str | None
    started_at: Timestamp | None
    ended_at: Timestamp | None
    paused_until: Timestamp | None
    exit_code: int | None
    session_id: str | None
    usage: Usage
    liveness_mode: LivenessMode
    prompt_path: str
    result_path: str
    log_path: str | None
    status_sidecar_path: str | None
    audit_sidecar_path: str | None
    errors_sidecar_path: str | None
    branch: str | None = _only_if_set()
    head_commit: str | None = _only_if_set()
    continues: str | None = _only_if_set()
    waiting_for: str | None = _only_if_set()
    """The limit or the folder that keeps a queued job from starting, and the runs that have it."""
    group: str | None = _only_if_set()
    """The id of the job with `forEach` that this one was made from."""
    item: str | None = _only_if_set()
    last_activity_at: Timestamp | None = None
    """`status` reads this from the worker's files. The team-state file does not store it."""


class PauseRow(Model):
    """A usage limit that keeps jobs from starting on one model of a provider."""

    provider: str
    model: str | None
    reason: Reason
    until: Timestamp | None
    """When it lifts. None if that is unknown, as when the credit is spent."""
    held: list[str]
    """The ids of the jobs that it has ended, for `resume` to run. Jobs that wait are not listed."""
    message: str


class TeamState(Model):
    """The team-state file: a run's status and its workers, derived from the journal."""

    schema_version: FormatVersion = FORMAT_VERSION
    team_name: str
    run_id: str
    status: RunStatus
    errors_log_path: str
    lead_usage: Usage = Field(default_factory=Usage)
    workers: list[WorkerRow]


class WorkflowResult(Model):
    """The result of a workflow, for a lead to branch on. Each task type sets its own keys."""

    gate_result: str | None = _only_if_set()
    open_questions: list[str] | None = _only_if_set()
    outcome: Literal["passed", "conditional", "failed"] | None = _only_if_set()
    branch: str | None = _only_if_set()
    head_commit: str | None = _only_if_set()
    stages_done: list[int] | None = _only_if_set()
    posted: Posting | None = _only_if_set()
    """What `review --post` has posted."""
    result: Any = MISSING
    """What the workflow returned, which may be null. It is absent if that was a report."""
    traceback: str | None = _only_if_set()
    """The traceback of the exception that failed a user's workflow."""
    stopped: Literal[True] | None = _only_if_set()
    """Set if it has neither a result nor a traceback, as when the budget or a limit stopped it."""

    @property
    def is_unfinished(self) -> bool:
        """Whether the workflow ended with no report and no value. A resume takes it up again."""
        return bool(self.stopped) or self.traceback is not None


class Snapshot(WorkflowResult):
    """The state of a run at one moment, as `--json` prints it. Its paths are absolute."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    run_dir: str
    team_state_path: str
    events_path: str
    errors_log_path: str
    status: RunStatus
    message: str | None = None
    awaits_dispatch: Literal[True] | None = _only_if_set()
    """Set if the run is `interrupted` because it waits for a dispatch. `resume` cannot help."""
    paused: Literal[True] | None = _only_if_set()
    """Set from `okstra pause` until `resume`. `status` still says whether it has a supervisor."""
    on_finish_error: str | None = _only_if_set()
    """What went wrong when the `--on-finish` command last ran."""
    supervisor_pid: int | None = _only_if_set()
    attach_command: str | None = None
    close_panes_command: str | None = None
    report_data_path: str | None = _only_if_set()
    answer: str | None = _only_if_set()
    """The answer of `ask`. The command line adds it from the report."""
    answer_is_verified: bool | None = _only_if_set()
    unattributed_changes: list[str] | None = _only_if_set()
    """Paths that changed in a shared folder while agents ran there."""
    waits: list[str] | None = _only_if_set()
    """For each limit or folder that keeps jobs waiting, a sentence that names who has it."""
    pauses: list[PauseRow] | None = _only_if_set()
    unchecked_follow_ups: list[str] | None = _only_if_set()
    """Follow-ups that have committed since the receipt. `outcome` says nothing of their work."""
    created_at: Timestamp
    counts: dict[Status, int]
    usage: Usage
    workers: list[WorkerRow]

    @property
    def goes_on(self) -> bool:
        """Whether a wait counts the run as not yet done."""
        return self.status is RunStatus.IN_PROGRESS or bool(self.paused)
