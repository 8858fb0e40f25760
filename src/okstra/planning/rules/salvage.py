"""Checks the readable parts of a malformed plan, so that its one retry is told of every fault."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from okstra.contracts.validation import M
from okstra.util.errors import Fault


class UnreadableField(Exception):
    """Raised when a rule reads a field of the wrong shape. That field is reported separately."""


def while_readable(*rules: Iterator[Fault]) -> Iterator[Fault]:
    """Yield each rule's faults until it reads a broken field, so that no rule has to guess."""
    for rule in rules:
        with suppress(UnreadableField):
            yield from rule


def salvage(model: type[M], raw: object) -> M:
    """Return `raw` as a `model` whose broken fields raise `UnreadableField` when they are read."""
    with suppress(ValidationError):
        return model.model_validate(raw, by_name=False)
    partial = _PartialModel(model)
    if isinstance(raw, dict):
        for name, field in model.model_fields.items():
            with suppress(ValidationError):
                setattr(partial, name, _value(field, raw.get(field.alias or name)))
    return cast(M, partial)


class _PartialModel:
    """A stand-in for a model, which has only those fields that were valid."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model

    def __getattr__(self, name: str) -> object:
        if isinstance(derived := getattr(self._model, name, None), property):
            return derived.__get__(self)
        raise UnreadableField(name)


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
