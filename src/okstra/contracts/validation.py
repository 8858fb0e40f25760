"""Validating a user's object against a model, with errors in the user's own terms."""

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
_MAX_SUGGESTION_COST = 20_000_000
"""The most pairs of characters to compare in search of suggestions, for one input."""
_KEYS_OF_OTHER_TOOLS = {
    "id": "workerId",
    "name": "workerId",
    "cmd": "command",
    "needs": "dependsOn",
}


class PartialModel(NamedTuple, Generic[M]):
    """The result of validating an object: a model of its valid keys, and the faulty keys."""

    model: M | None
    """It is built from the valid keys alone, so that later checks can still find more faults."""
    faulty_keys: set[str]


class Faults(list[Fault]):
    """A list that collects every fault of one input, so that they can be reported together."""

    _suggestion_cost = 0
    is_cut_short = False
    """Whether there were too many faults to list, so that looking for more is of no use."""

    @classmethod
    def of_flaws(cls, flaws: Iterable[tuple[KeyPath, str]]) -> "Faults":
        """Start with what the parser has found, such as a repeated key."""
        return cls(Fault(flaw, key=format_path(at)) for at, flaw in flaws)

    def guess(self, word: str, candidates: Iterable[str]) -> str | None:
        """Suggest what `word` was meant to be, until the limit on that work is reached.

        The limit is there so that a huge batch full of faults is still refused quickly.
        """
        if self._suggestion_cost > _MAX_SUGGESTION_COST:
            return None
        candidates = list(candidates)
        self._suggestion_cost += max(len(word), 10) * sum(map(len, candidates))
        return nearest(word, candidates)

    def validate(
        self, model: type[M], raw: dict[str, Any], *, job: str | None = None, at: KeyPath = ()
    ) -> PartialModel[M]:
        """Validate `raw` as a `model`, and add each of its faults to this list."""
        try:
            return PartialModel(model.model_validate(raw, by_name=False), set())
        except ValidationError as error:
            if len(self) + error.error_count() > MAX_FAULTS:
                self.is_cut_short = True
                message = f"too many faults to list; the limit is {MAX_FAULTS:,}"
                self.append(Fault(message, job, format_path(at) or None))
                return PartialModel(None, set(raw))
            details = error.errors(include_url=False)
        self.extend(dict.fromkeys(self._explain(model, detail, job, at) for detail in details))
        faulty = {str(detail["loc"][0]) for detail in details if detail["loc"]}
        valid = {key: value for key, value in raw.items() if key not in faulty}
        try:
            return PartialModel(model.model_validate(valid, by_name=False), faulty)
        except ValidationError:
            return PartialModel(None, faulty)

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
        is_secret = "env" in path or "mcpServers" in path or "defaults" in path[-1:]
        found = _describe(error["input"], secret=is_secret)
        is_choice = error["type"] == "literal_error" and field and isinstance(error["input"], str)
        guess = (
            self.guess(error["input"], _choices(field.annotation)) if is_choice and field else None
        )
        expected = expected or _expected_by_pydantic(error)
        return Fault(f"found {found}, expected {expected}", job, key, found, expected, guess)


def _choices(annotation: Any) -> list[str]:
    """Return the words of a `Literal`, also of one that is optional."""
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _choices(part)]


def _expected_by_pydantic(error: ErrorDetails) -> str:
    """Say what a field with no description expects, without naming Python's types."""
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "an object"
    rest = error["msg"].removeprefix("Input should be ")
    return rest if rest != error["msg"] else f"another value ({rest})"


def format_path(path: KeyPath) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return one_line(text.removeprefix("."), 120)


def _describe(value: object, *, secret: bool = False) -> str:
    """Describe a value for an error message. Objects are not shown, as they may hold an `env`."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list) and (secret or any(isinstance(v, dict | list) for v in value)):
        return "a list"
    return "a value that is not shown" if secret else quoted(value)


def _field_at(model: type[BaseModel], path: KeyPath) -> tuple[type[BaseModel], FieldInfo | None]:
    """Return the innermost model along `path`, and its field there."""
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
