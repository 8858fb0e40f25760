"""The base model, the timestamp format, and the statuses that all documents share."""

import operator
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Annotated, Any, Final, Literal

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    PlainSerializer,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema

FormatVersion = Literal["1.0"]
FORMAT_VERSION: Final = "1.0"


class Model(BaseModel):
    """The base of every document. Its keys are snake_case in Python and camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=cache(to_camel),
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,  # A short command pays only for the models that it uses.
    )


# These two run for many keys of every job, so they are built-ins and not Python functions.
is_empty: Final[Callable[[Any], bool]] = operator.not_
"""An `exclude_if` test, for a key that is written only if it is true or holds something.

A key that was added to a released format needs this or `is_none`, so that documents which do
not use it keep their bytes and their digests.
"""
is_none: Final[Callable[[Any], bool]] = partial(operator.is_, None)
"""An `exclude_if` test, for a key whose 0, false or empty value is worth writing."""


def _drop_description(schema: dict[str, Any]) -> None:
    schema.pop("description", None)


DOCSTRING_NOT_IN_SCHEMA: Final = ConfigDict(json_schema_extra=_drop_description)
"""The config for a model whose schema an agent reads, and whose docstring is for programmers."""


def imported_late(module: str, name: str) -> Any:
    """The type of a field whose model is imported only once the field's validator is built.

    pydantic holds its one lock for building then, so that module must not use a model as it loads.
    """

    def schema(_: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(getattr(import_module(module), name))

    return Annotated[Any, GetPydanticSchema(schema)]


def build_now(*models: type[Model]) -> None:
    """Build the models' validators now, and not on first use.

    A command that is about to wait calls this, so that it can exit as soon as the result arrives.
    """
    for model in models:
        model.model_rebuild()


@lru_cache(maxsize=64)  # Events that are written together share a stamp, and rows repeat them.
def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Timestamp = Annotated[
    AwareDatetime,
    # The bounds leave room to convert any offset to UTC without an overflow.
    Field(gt=datetime(2, 1, 1, tzinfo=UTC), lt=datetime(9999, 12, 1, tzinfo=UTC)),
    PlainSerializer(format_time, when_used="json"),
]

Level = Literal["debug", "info", "warning", "error"]
LEVELS: Final[tuple[Level, ...]] = ("debug", "info", "warning", "error")


class Status(StrEnum):
    """The status of a job, or of one attempt at it."""

    QUEUED = "queued"
    IN_PROGRESS = "in-progress"
    COMPLETED = "completed"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    NOT_RUN = "not-run"


OPEN_STATUSES: Final = frozenset({Status.QUEUED, Status.IN_PROGRESS})


class RunStatus(StrEnum):
    """The status of a run. `interrupted` means that it is unfinished and has no supervisor."""

    IN_PROGRESS = "in-progress"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


class Reason(StrEnum):
    """The reason that a job or an attempt did not complete."""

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


USAGE_LIMITS: Final = frozenset({Reason.RATE_LIMITED, Reason.QUOTA_EXHAUSTED})


class LivenessMode(StrEnum):
    """The file that shows whether a worker is alive: its status sidecar or its heartbeat file."""

    WRAPPER_STATUS = "wrapper-status"
    AUDIT_HEARTBEAT = "audit-heartbeat"
