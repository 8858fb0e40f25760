"""Judging the sound parts of a plan whose shape is broken, as its planner has only one retry."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from okstra.contracts.validation import M
from okstra.util.errors import Fault


class Unreadable(Exception):
    """A rule has come to a value of the wrong shape, which is a fault of its own."""


def while_readable(*rules: Iterator[Fault]) -> Iterator[Fault]:
    """Each rule stops at the first broken value that it needs, so none has to guess."""
    for rule in rules:
        with suppress(Unreadable):
            yield from rule


def salvage(model: type[M], raw: object) -> M:
    """`raw` as a `model`, whose broken fields raise `Unreadable` when they are read."""
    with suppress(ValidationError):
        return model.model_validate(raw, by_name=False)
    remains = _Remains(model)
    if isinstance(raw, dict):
        for name, field in model.model_fields.items():
            with suppress(ValidationError):
                setattr(remains, name, _value(field, raw.get(field.alias or name)))
    return cast(M, remains)


class _Remains:
    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model

    def __getattr__(self, name: str) -> object:
        if isinstance(derived := getattr(self._model, name, None), property):
            return derived.__get__(self)
        raise Unreadable(name)


def _value(field: FieldInfo, raw: object) -> object:
    if raw is None and not field.is_required():
        return field.get_default(call_default_factory=True)
    if raw and isinstance(raw, list) and get_origin(field.annotation) is list:
        [element] = get_args(field.annotation)
        if isinstance(element, type) and issubclass(element, BaseModel):
            return [salvage(element, each) for each in raw]
    return _adapter(field).validate_python(raw)


@cache
def _adapter(field: FieldInfo) -> TypeAdapter[Any]:
    return TypeAdapter(field.rebuild_annotation())
