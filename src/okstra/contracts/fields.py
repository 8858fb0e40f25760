"""The validated types of the values that users write.

A field's `description` completes the sentence "expected ...", in schemas and in error messages.
"""

import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from okstra.contracts.base import Model

MAX_AMOUNT = 10**9


class UserModel(Model):
    """The base of documents that people write. Unknown keys are errors, and null is "not given"."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data


def _such_that(holds: Callable[[Any], object]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError("not an allowed value")
        return value

    return check


def is_name(text: str, *, max_bytes: int, punctuation: str = "._-") -> bool:
    """Whether `text` is safe in a file name.

    Combining marks are allowed, as many languages need.
    """
    return (
        all(char in punctuation or unicodedata.category(char)[0] in "LMN" for char in text)
        and bool(text.strip("."))
        and len(text.encode()) <= max_bytes
    )


def is_worker_id(text: str) -> bool:
    return is_name(text, max_bytes=128)


def is_task_key(text: str) -> bool:
    return len(text) <= 255 and all(
        is_name(part, max_bytes=128, punctuation="._-:") and part[0] not in ".-"
        for part in text.split("/")
    )


def _is_model(text: str) -> bool:
    return bool(text) and text.isprintable() and not text.startswith("-")


def is_route(text: str) -> bool:
    provider, colon, model = text.partition(":")
    return is_worker_id(provider) and (not colon or _is_model(model))


def _is_command(command: object) -> bool:
    words = [command] if isinstance(command, str) else command
    return (
        isinstance(words, list | tuple)
        and all(isinstance(word, str) and "\0" not in word for word in words)
        and bool(words and words[0].strip())
    )


def _is_variable_name(name: str) -> bool:
    return bool(name) and "=" not in name and name.isprintable()


_NOT_A_BOOLEAN = BeforeValidator(_such_that(lambda value: not isinstance(value, bool)))
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_INTEGER_AS_TEXT = BeforeValidator(lambda value: str(value) if type(value) is int else value)

WholeNumber = Annotated[int, Field(ge=-(2**53), le=2**53), _NOT_A_BOOLEAN]
Count = Annotated[int, Field(ge=0, le=2**53), _NOT_A_BOOLEAN]
PositiveCount = Annotated[int, Field(ge=1, le=2**53), _NOT_A_BOOLEAN]
Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT), _NOT_A_BOOLEAN]
Seconds = Annotated[float, Field(gt=0, le=MAX_AMOUNT), _NOT_A_BOOLEAN]

Text = Annotated[str, StringConstraints(pattern=r"\S")]
Label = Annotated[
    str, AfterValidator(_such_that(lambda text: 0 < len(text) <= 200 and "\0" not in text))
]
PathText = Annotated[str, AfterValidator(_such_that(lambda text: text and "\0" not in text))]
Paths = Annotated[list[PathText], _ONE_OR_MANY]
WorkerId = Annotated[str, AfterValidator(_such_that(is_worker_id))]
WorkerIds = Annotated[list[str], _ONE_OR_MANY]
TaskKey = Annotated[str, AfterValidator(_such_that(is_task_key))]
TaskType = Annotated[str, AfterValidator(_such_that(lambda text: is_name(text, max_bytes=64)))]
ModelName = Annotated[str, AfterValidator(_such_that(_is_model))]
Routes = Annotated[list[Annotated[str, AfterValidator(_such_that(is_route))]], _ONE_OR_MANY]
Command = Annotated[str | list[str], BeforeValidator(_such_that(_is_command))]
Arguments = list[
    Annotated[str, AfterValidator(_such_that(lambda text: "\0" not in text)), _INTEGER_AS_TEXT]
]
Items = list[Annotated[str, _INTEGER_AS_TEXT]]
Variant = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Environment = dict[
    Annotated[str, AfterValidator(_such_that(_is_variable_name))],
    Annotated[str, AfterValidator(_such_that(lambda text: "\0" not in text)), _INTEGER_AS_TEXT],
]

EXPECTED_NAME = 'letters, digits, ".", "_" and "-", at most 128 bytes'
EXPECTED_COMMAND = "a shell command, or a list of strings that starts with the program"
EXPECTED_MODEL = 'a model name that does not start with "-"'
EXPECTED_SECONDS = "a number of seconds above 0, such as 600"
