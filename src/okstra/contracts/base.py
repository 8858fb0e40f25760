"""Conventions that every stored or printed document shares."""

from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, lru_cache
from typing import Annotated, Final, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

FormatVersion = Literal["1.0"]
FORMAT_VERSION: Final = "1.0"


class Model(BaseModel):
    """snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=cache(to_camel),
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,  # A short command pays only for the models that it uses.
    )


def build_now(*models: type[Model]) -> None:
    """For whoever has time to spare before a result lands, and none after."""
    for model in models:
        model.model_rebuild()


@lru_cache(maxsize=64)  # Events that are written together share a stamp, and rows repeat them.
def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Timestamp = Annotated[
    AwareDatetime,
    Field(gt=datetime(2, 1, 1, tzinfo=UTC), lt=datetime(9999, 12, 1, tzinfo=UTC)),  # Within UTC.
    PlainSerializer(format_time, when_used="json"),
]

Level = Literal["debug", "info", "warning", "error"]
LEVELS: Final[tuple[Level, ...]] = ("debug", "info", "warning", "error")


class Status(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in-progress"
    COMPLETED = "completed"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    NOT_RUN = "not-run"


OPEN_STATUSES: Final = frozenset({Status.QUEUED, Status.IN_PROGRESS})


class RunStatus(StrEnum):
    IN_PROGRESS = "in-progress"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


class Reason(StrEnum):
    EXIT_NONZERO = "exit-nonzero"
    SIGNAL = "signal"
    PROVIDER_ERROR = "provider-error"
    RESULT_MISSING = "result-missing"
    RESULT_INVALID = "result-invalid"
    IDLE_TIMEOUT = "idle-timeout"
    DID_NOT_LAUNCH = "did-not-launch"
    RATE_LIMITED = "rate-limited"
    QUOTA_EXHAUSTED = "quota-exhausted"
    PROMPT_TOO_LONG = "prompt-too-long"
    AUTH = "auth"
    MODEL_REJECTED = "model-rejected"
    DEADLINE = "deadline"
    LOG_LIMIT = "log-limit"
    WRITE_VIOLATION = "write-violation"
    DEPENDENCY_FAILED = "dependency-failed"
    BUDGET = "budget"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


class LivenessMode(StrEnum):
    WRAPPER_STATUS = "wrapper-status"
    AUDIT_HEARTBEAT = "audit-heartbeat"
