"""Turning a workflow's values into the JSON that the journal keeps, and inputs into digests."""

import dataclasses
import math
import re
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from io import IOBase
from itertools import chain, islice
from typing import Any, ClassVar

from pydantic import (
    BaseModel,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from okstra.contracts.validation import format_path
from okstra.util.loose_json import KeyPath
from okstra.util.text import digest_of, one_line

MAX_VALUE_BYTES = 64 * 2**20
MAX_VALUE_DEPTH = 100
"""The journal's parser gives up at 200 levels, and the event around a value takes a few."""

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_SMALL_PARTS, _SMALL_CHARACTERS = 200, 4096
_ERRORS_QUOTED = 8
_TOO_DEEP = f"it contains itself, or is more than {MAX_VALUE_DEPTH} levels deep"
_ITERATOR = "is an iterator, which may never end; make a list of it"
_MISFIT = "it does not fit `returns`: "


class UnusableValue(ValueError):
    """A value or a type that the journal cannot hold. The text says what is wrong, and where."""

    @property
    def reason(self) -> str:
        """The text alone, for a value whose type is not called `returns`."""
        return str(self).removeprefix(_MISFIT)


class NotData:
    """The base of an object of okstra's that is easily taken for data, and cannot be stored."""

    __slots__ = ()
    ADVICE: ClassVar[str]


def adapter_of(kind: Any) -> TypeAdapter[Any]:
    """The pydantic adapter of a type. It is cached, since building one costs more than a step."""
    try:
        return _cached_adapter(kind, repr(kind))
    except TypeError:  # An annotation in the type cannot be hashed.
        return _new_adapter(kind)


@lru_cache(maxsize=1024)
def _cached_adapter(kind: Hashable, _spelling: str) -> TypeAdapter[Any]:
    """The spelling tells `int | str` from `str | int`, which are equal but validate differently."""
    return _new_adapter(kind)


def _new_adapter(kind: Any) -> TypeAdapter[Any]:
    refusal = f"{kind!r} is not a type that pydantic can validate"
    if isinstance(kind, Mapping):
        raise UnusableValue(f"{refusal}; give a Python type, and not its JSON Schema")
    try:
        adapter = TypeAdapter(kind)
        adapter.rebuild()  # Raises if a name in the type is not defined, which would show late.
    except PydanticUndefinedAnnotation as error:
        raise UnusableValue(
            f"{refusal}: the name {error.name} is not defined where pydantic looks for it; "
            "give the type itself, and define its parts at the top level of their file"
        ) from None
    except (PydanticUserError, TypeError) as error:
        if getattr(error, "code", None) == "typed-dict-version":
            refusal += "; before Python 3.12, import TypedDict from typing_extensions"
        raise UnusableValue(refusal) from None
    return adapter


_ANYTHING = adapter_of(Any)


def to_stored(value: object, returns: Any = Any) -> Any:
    """The value as plain JSON data, from which `from_stored` can build a `returns` again.

    Raises `UnusableValue` if JSON cannot hold the value, or if it is no `returns`.
    """
    adapter = adapter_of(returns)
    if isinstance(value, Iterator) and not isinstance(value, IOBase):
        value = _as_list(value)  # It can be read only once.
    try:
        is_typed = returns is not Any
        data = adapter.dump_python(value, warnings=False) if is_typed else value
        _least_size(data, {})
        _check(data, (), is_typed=is_typed)
        text = adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        if len(text) > MAX_VALUE_BYTES:
            raise _too_big(f"{len(text):,}")
        return from_json(text, allow_inf_nan=False)
    except UnusableValue:
        raise
    except ValueError as error:
        raise UnusableValue(one_line(str(error))) from None


@dataclasses.dataclass(frozen=True, slots=True)
class StoredValue:
    """A workflow's return value that is already plain JSON data, and is not converted again."""

    data: Any

    @classmethod
    def of(cls, value: object) -> "StoredValue":
        """Convert a value, unless that has been done. Raises `UnusableValue`."""
        return value if isinstance(value, cls) else cls(to_stored(value))


def from_stored(stored: object, returns: Any = Any) -> Any:
    """A new copy of a stored value, as a `returns`. Raises `UnusableValue` if it is none."""
    if returns is Any:
        return from_json(to_json(stored))  # A validator would first build a second copy of it.
    try:
        return adapter_of(returns).validate_json(to_json(stored))
    except ValidationError as error:
        raise UnusableValue(_MISFIT + describe_errors(error)) from None


def describe_errors(error: ValidationError) -> str:
    """Each fault with its place in the value, on one line."""
    faults = [
        f"{format_path(fault['loc'])}: {fault['msg']}" if fault["loc"] else fault["msg"]
        for fault in error.errors(include_url=False, include_input=False)[:_ERRORS_QUOTED]
    ]
    more = error.error_count() - len(faults)
    return "; ".join([*faults, *([f"and {more} more"] if more else [])])


def _too_big(size: str) -> UnusableValue:
    return UnusableValue(
        f"it takes {size} bytes as JSON, past the limit of "
        f"{MAX_VALUE_BYTES // 2**20} MiB; write it to a file, and give the path instead"
    )


def _as_list(members: Iterator[object]) -> list[object]:
    """Read an iterator, which may be endless, until it is past the limit on size."""
    kept, size = [], 0
    for member in members:
        kept.append(member)
        if (size := size + _least_size(member, {}) + 1) > MAX_VALUE_BYTES:
            raise _too_big(f"at least {size:,}")
    return kept


def _least_size(value: object, measured: dict[int, tuple[object, int]], depth: int = 0) -> int:
    """A lower bound on the size as JSON. It raises if that is past the limit.

    JSON repeats a shared part, so a small value can take terabytes. Here a part is measured once,
    and `measured` keeps it alive so that its id is not used again.
    """
    if type(value) is int:
        return value.bit_length() * 3 // 10 or 1
    if isinstance(value, str | bytes | bytearray):
        size = len(value) + 2
    elif id(value) in measured:
        size = measured[id(value)][1]
    elif depth > MAX_VALUE_DEPTH:
        raise UnusableValue(_TOO_DEEP)
    elif isinstance(value, list | tuple | deque | Set | Mapping):
        size = 1
        for member in chain(value, value.values()) if isinstance(value, Mapping) else value:
            if (size := size + _least_size(member, measured, depth + 1) + 1) > MAX_VALUE_BYTES:
                break
        measured[id(value)] = value, size
    elif _has_fields(value) and not isinstance(value, NotData):
        fields = None
        with suppress(ValueError):  # `_check` meets the same fault, and it is reported then.
            fields = _ANYTHING.dump_python(value, warnings=False)
        size = _least_size(fields, measured, depth)
        measured[id(value)] = value, size
    else:
        size = 1
    if size > MAX_VALUE_BYTES:
        raise _too_big(f"at least {size:,}")
    return size


def _check(value: object, path: KeyPath, *, is_typed: bool) -> None:
    """Refuse what pydantic would change silently, or would refuse without saying where it is."""
    if len(path) > MAX_VALUE_DEPTH:
        raise UnusableValue(_TOO_DEEP)
    if fault := _own_fault(value, is_typed=is_typed):
        raise UnusableValue(f"{format_path(path) or 'it'} {fault}")
    if isinstance(value, Mapping):
        for key, member in value.items():
            _check(key, path, is_typed=is_typed)
            _check(member, (*path, str(key)), is_typed=is_typed)
    elif isinstance(value, list | tuple | deque | Set):
        for index, member in enumerate(value):
            # A list may hold millions of whole numbers, and only their depth can be wrong.
            if type(member) is not int or len(path) == MAX_VALUE_DEPTH:
                _check(member, (*path, index), is_typed=is_typed)
    elif _has_fields(value):
        _check(_ANYTHING.dump_python(value), path, is_typed=True)


def _own_fault(value: object, *, is_typed: bool) -> str | None:
    """What is wrong with the value itself. A declared type can bring back bytes or a set."""
    match value:
        case str() if not value.isascii() and _LONE_SURROGATE.search(value):
            return "is text with a lone surrogate, which is not valid Unicode"
        case float() if not math.isfinite(value):
            return f"is {value}, which JSON has no number for"
        case None | str() | int() | float() | list() | tuple() | deque():
            return None
        case NotData():
            return f"is a {type(value).__name__}; {value.ADVICE}"
        case IOBase():
            return "is an open file; read it, or give its path"
        case Iterator():
            return _ITERATOR
        case Mapping():
            is_ambiguous = len({str(key) for key in value}) < len(value)
            return "has two keys that JSON would spell the same" if is_ambiguous else None
        case bytes() | bytearray() if not is_typed:
            return "is bytes; decode it to text first"
        case Set() if not is_typed:
            return "is a set, which JSON does not have; use a sorted list"
    is_sound = is_typed or _has_fields(value) or _can_be_dumped(value)
    return None if is_sound else f"is of type {type(value).__name__}, which JSON cannot hold"


def _has_fields(value: object) -> bool:
    is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_dataclass or isinstance(value, BaseModel)


def _can_be_dumped(value: object) -> bool:
    """Whether pydantic has a JSON form for it, as for a path, a date or an enum."""
    with suppress(PydanticSerializationError):
        return to_jsonable_python(value) is not None
    return False


def digest_of_inputs(inputs: object) -> str:
    """The digest that tells whether a step's inputs have changed.

    Defaults are left out, so that a field which a later release adds does not change a digest.
    """
    try:
        data = _ANYTHING.dump_python(_in_order(inputs), mode="json", exclude_defaults=True)
        return digest_of(to_json(data).decode())
    except (ValueError, RecursionError) as error:
        raise UnusableValue(one_line(str(error))) from None


def _in_order(inputs: object) -> object:
    """Sort each set in the inputs, since the order of a set differs between processes."""
    if isinstance(inputs, NotData):
        raise UnusableValue(f"found a {type(inputs).__name__}; {inputs.ADVICE}")
    if isinstance(inputs, Iterator):
        raise UnusableValue(f"a part of it {_ITERATOR}")
    if isinstance(inputs, Set):
        return sorted(map(_in_order, inputs), key=to_json)
    if isinstance(inputs, list | tuple):
        return list(map(_in_order, inputs))
    if isinstance(inputs, dict):
        return {key: _in_order(member) for key, member in inputs.items()}
    return inputs


def is_small(value: object) -> bool:
    """Whether digesting or copying the value takes less time than handing it to a thread would."""
    parts = [value]
    for part in parts:
        if isinstance(part, dict):
            parts += islice(part.values(), _SMALL_PARTS)
        elif isinstance(part, list | tuple | Set):
            parts += islice(part, _SMALL_PARTS)
        elif isinstance(part, BaseModel):
            parts += vars(part).values()
        elif _has_fields(part) or (isinstance(part, str | bytes) and len(part) > _SMALL_CHARACTERS):
            return False
        if len(parts) > _SMALL_PARTS:
            return False
    return True
