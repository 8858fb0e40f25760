"""The short account of a run that `--summary` prints, for a lead that pays for each byte."""

from typing import Final, Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Reason, RunStatus, Status
from okstra.contracts.rows import Usage

MAX_SUMMARY_BYTES: Final = 2000
"""The limit on the printed line, as UTF-8 and with its newline."""

Need = Literal["answers", "approval", "budget", "dispatch", "limit", "report", "resume"]


class FailureGroup(Model):
    """The jobs that did not complete for one reason."""

    reason: Reason | Status
    """It is their status if they have no reason."""
    count: int
    workers: list[str] | None = None
    """The first few of them."""
    message: str | None = None
    """What the first of them says."""


class TopFinding(Model):
    """A finding in one line. `okstra show` has the rest."""

    finding_id: str
    severity: str
    standing: str
    title: str
    place: str | None = None


class OpenQuestion(Model):
    """A question of a plan that waits for the user's answer."""

    id: str
    question: str


class EndedJob(Model):
    """One end of a job, as `wait --any` reports it. A job that is resumed ends again."""

    worker_id: str
    item: str | None = None
    """It is set for a job that `forEach` has made."""
    status: Status
    reason: Reason | None = None
    attempt: int
    result_path: str | None = None
    """It is set for a completed job."""


class Summary(Model):
    """The state of a run in at most 2,000 bytes. A key that has no value is left out."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    status: RunStatus
    paused: Literal[True] | None = None
    needs: Need | None = None
    """What a person or a lead must give before the run can go on."""
    message: str | None = None
    counts: dict[Status, int]
    usage: Usage
    failures: list[FailureGroup] = Field(default_factory=list)
    verdict: str | None = None
    findings: list[TopFinding] | None = None
    """The first of those that were not outvoted."""
    caveats: list[str] | None = None
    """What the report could not check, or a receipt's failures and conditions."""
    answer: str | None = None
    """The answer of `ask`, or of the follow-up that `send` gave."""
    answer_is_verified: bool | None = None
    gate_result: str | None = None
    open_questions: list[OpenQuestion] | None = None
    outcome: str | None = None
    branch: str | None = None
    result: str | None = None
    """What a user's workflow returned: a string as it is, and anything else as JSON text."""
    worker_id: str | None = None
    """The follow-up that `send` added."""
    cancelled: list[str] | None = None
    ended: list[EndedJob] | None = None
    cursor: str | None = None
    more: bool | None = None
    """Whether a `wait --any` after this cursor may have anything to give."""
    timed_out: bool | None = None
    """Whether an MCP tool has stopped waiting. The command line has an exit code for that."""
    notes: list[str] | None = None
    report_path: str | None = None
    results_dir: str | None = None
    omitted: dict[str, int] | None = None
    """How many entries of each key were left out, and how many `characters` were cut from texts."""
    next: str
    """The command to run next."""

    @property
    def goes_on(self) -> bool:
        """Whether a wait counts the run as not yet done."""
        return self.status is RunStatus.IN_PROGRESS or bool(self.paused)

    def as_line(self) -> str:
        return self.model_dump_json(exclude_none=True)
