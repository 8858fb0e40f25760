"""What a JSON value must look like, with each fault named for its JSON Schema keyword."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from okstra.contracts.handoff import Diagnostic, Place

UNKNOWN_KEY = "schema_additionalProperties"


class Shape(Protocol):
    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]: ...


@dataclass(frozen=True)
class Text:
    longest: int

    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        if not isinstance(value, str):
            yield Diagnostic("schema_type", at, "expected a string")
        elif not value:
            yield Diagnostic("schema_minLength", at, "must not be empty")
        elif len(value) > self.longest:
            yield Diagnostic("schema_maxLength", at, f"longer than {self.longest} characters")


@dataclass(frozen=True)
class CheckedString:
    """A string that passes a test."""

    code: str
    holds: Callable[[str], object]
    expected: str

    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        if not isinstance(value, str):
            yield Diagnostic("schema_type", at, "expected a string")
        elif not self.holds(value):
            yield Diagnostic(self.code, at, f"expected {self.expected}")


def matching(pattern: str, expected: str) -> CheckedString:
    return CheckedString("schema_pattern", re.compile(pattern).fullmatch, expected)


class OneOf:
    def __init__(self, *choices: str) -> None:
        self._choices = choices

    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        if value not in self._choices:
            code = "schema_enum" if len(self._choices) > 1 else "schema_const"
            yield Diagnostic(code, at, "expected " + " or ".join(f'"{c}"' for c in self._choices))


class IntegerOrNull:
    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        # To JSON Schema, 1.0 is an integer and `true` is not.
        is_integer = type(value) is int or (isinstance(value, float) and value.is_integer())
        if not is_integer and value is not None:
            yield Diagnostic("schema_type", at, "expected an integer or null")


@dataclass(frozen=True)
class ListOf:
    item: Shape
    non_empty: bool = False
    unique: bool = False

    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        if not isinstance(value, list):
            yield Diagnostic("schema_type", at, "expected a list")
            return
        if self.non_empty and not value:
            yield Diagnostic("schema_minItems", at, "must not be empty")
        strings = [item for item in value if isinstance(item, str)]
        if self.unique and len(set(strings)) < len(strings):
            yield Diagnostic("schema_uniqueItems", at, "an item is given twice")
        for index, item in enumerate(value):
            yield from self.item.faults(item, (*at, index))


@dataclass(frozen=True)
class Record:
    required: Mapping[str, Shape] = field(default_factory=dict)
    optional: Mapping[str, Shape] = field(default_factory=dict)
    allows_other_keys: bool = False

    def faults(self, value: object, at: Place) -> Iterator[Diagnostic]:
        if not isinstance(value, dict):
            yield Diagnostic("schema_type", at, "expected an object")
            return
        for key in self.required.keys() - value.keys():
            yield Diagnostic("schema_required", (*at, key), "missing, and required")
        known = {**self.required, **self.optional}
        unknown = f"unknown key; the keys here are {', '.join(known)}"
        for key, child in value.items():
            if key in known:
                yield from known[key].faults(child, (*at, key))
            elif not self.allows_other_keys:
                yield Diagnostic(UNKNOWN_KEY, (*at, key), unknown)
