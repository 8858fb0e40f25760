"""Checking a user's object against a model, and saying what is wrong in the user's terms."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from okstra.util.errors import Fault
from okstra.util.loose_json import KeyPath
from okstra.util.text import nearest, one_line, quoted

M = TypeVar("M", bound=BaseModel)

MAX_FAULTS = 100_000
_MAX_GUESSWORK = 20_000_000
"""In pairs of characters that may have to be compared."""
_KEYS_OF_OTHER_TOOLS = {
    "id": "workerId",
    "name": "workerId",
    "cmd": "command",
    "needs": "dependsOn",
}


class Salvaged(NamedTuple, Generic[M]):
    model: M | None
    """Built from the keys that are sound, so that further checks can still be made."""
    faulty_keys: set[str]


class Faults(list[Fault]):
    """Every fault of one input."""

    _guesswork = 0
    is_cut_short = False
    """There were too many to list, so there is no use in looking for more."""

    def guess(self, word: str, candidates: Iterable[str]) -> str | None:
        """A "did you mean". Rationed: a huge batch full of faults must still be refused quickly."""
        if self._guesswork > _MAX_GUESSWORK:
            return None
        candidates = list(candidates)
        self._guesswork += max(len(word), 10) * sum(map(len, candidates))
        return nearest(word, candidates)

    def validate(
        self, model: type[M], raw: dict[str, Any], *, job: str | None = None, at: KeyPath = ()
    ) -> Salvaged[M]:
        try:
            return Salvaged(model.model_validate(raw, by_name=False), set())
        except ValidationError as error:
            if len(self) + error.error_count() > MAX_FAULTS:
                self.is_cut_short = True
                message = f"too many faults to list; the limit is {MAX_FAULTS:,}"
                self.append(Fault(message, job, format_path(at) or None))
                return Salvaged(None, set(raw))
            details = error.errors(include_url=False)
        self.extend(dict.fromkeys(self._explain(model, detail, job, at) for detail in details))
        faulty = {str(detail["loc"][0]) for detail in details if detail["loc"]}
        sound = {key: value for key, value in raw.items() if key not in faulty}
        try:
            return Salvaged(model.model_validate(sound, by_name=False), faulty)
        except ValidationError:
            return Salvaged(None, faulty)

    def _explain(
        self, model: type[BaseModel], error: ErrorDetails, job: str | None, at: KeyPath
    ) -> Fault:
        path = tuple(part for part in error["loc"] if part != "[key]")
        key = format_path((*at, *path))
        owner, field = _field_at(model, path)
        if error["type"] == "extra_forbidden":
            known = _fields_by_key(owner)
            usual = _KEYS_OF_OTHER_TOOLS.get(str(path[-1]))
            guess = usual if usual in known else self.guess(str(path[-1]), known)
            return Fault("unknown key", job, key, suggestion=guess)
        expected = field.description if field else None
        if error["type"] == "missing":
            message = f"missing, expected {expected}" if expected else "missing, and required"
            return Fault(message, job, key, expected=expected)
        found = _describe(error["input"], secret="env" in path or "defaults" in path[-1:])
        is_choice = error["type"] == "literal_error" and field and isinstance(error["input"], str)
        guess = (
            self.guess(error["input"], get_args(field.annotation)) if is_choice and field else None
        )
        expected = expected or _expected_by_pydantic(error)
        return Fault(f"found {found}, expected {expected}", job, key, found, expected, guess)


def _expected_by_pydantic(error: ErrorDetails) -> str:
    """For a field that has no description. Its own words for these would name Python's types."""
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "an object"
    rest = error["msg"].removeprefix("Input should be ")
    return rest if rest != error["msg"] else f"another value ({rest})"


def format_path(path: KeyPath) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return one_line(text.removeprefix("."), 120)


def _describe(value: object, *, secret: bool = False) -> str:
    """A value as an error message may show it. An object or list could hold an `env`."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list) and (secret or any(isinstance(v, dict | list) for v in value)):
        return "a list"
    return "a value that is not shown" if secret else quoted(value)


def _field_at(model: type[BaseModel], path: KeyPath) -> tuple[type[BaseModel], FieldInfo | None]:
    """The innermost model along `path`, and its field there."""
    field = None
    for part in path:
        model = _model_within(field.annotation) or model if field else model
        field = _fields_by_key(model).get(str(part), field)
    return model, field


@cache
def _fields_by_key(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in model.model_fields.items()}


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)
