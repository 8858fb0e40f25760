"""The arguments of a user's workflow: checked against its signature, and stored as JSON."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from inspect import Parameter
from typing import Any, get_origin

from okstra.user_workflow.importing import Workflow
from okstra.user_workflow.tracebacks import describe_exception
from okstra.util.errors import BadInput, Fault
from okstra.util.text import nearest, quoted
from okstra.workflow.values import UnusableValue, adapter_of, from_stored, to_stored

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class TypedWords(tuple[str, ...]):
    """The values that one name was given with `--arg`. Its parameter's type says what they mean."""


class Signature:
    """The parameters of a workflow after its context, and its return type."""

    def __init__(self, function: Workflow, label: str) -> None:
        self._label, self._signature = label, inspect.signature(function)
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})
        first, *rest = self._signature.parameters.values()
        self._context_name = first.name
        self._named = {p.name: p for p in rest if p.kind in _NAMED}
        self._others = next((p for p in rest if p.kind is Parameter.VAR_KEYWORD), None)
        self._required = [
            p.name for p in rest if p.default is p.empty and p.kind in (*_NAMED, p.POSITIONAL_ONLY)
        ]

    def store(self, given: Mapping[str, object]) -> dict[str, Any]:
        """The arguments as JSON data. Raises `BadInput` with every fault."""
        stored, faults = {}, [*self._name_faults(given), *self._return_faults()]
        for name in filter(self._takes, given):
            try:
                stored[name] = self._store(name, given[name])
            except UnusableValue as fault:
                faults.append(Fault(str(fault), key=f"argument {name}"))
        if faults:
            raise BadInput.listing(self._label, faults)
        return stored

    def load(self, stored: Mapping[str, object]) -> dict[str, Any]:
        """Stored arguments as the types that the function declares. Raises `BadInput`."""
        loaded, faults = {}, list(self._name_faults(stored))
        for name in filter(self._takes, stored):
            try:
                loaded[name] = from_stored(stored[name], self._type_of(name))
            except UnusableValue as fault:
                faults.append(Fault(fault.reason, key=f"argument {name}"))
        if faults:
            raise BadInput(f"{self._label} no longer takes the arguments of this run", faults)
        return loaded

    def _takes(self, name: str) -> bool:
        return name in self._named or (self._others is not None and name != self._context_name)

    def _name_faults(self, given: Mapping[str, object]) -> Iterator[Fault]:
        for name in given:
            if not self._takes(name):
                takes = f"it takes {', '.join(self._named) or 'none'}"
                message, guess = f"there is no such parameter; {takes}", nearest(name, self._named)
                yield Fault(message, key=f"argument {name}", suggestion=guess)
        for name in self._required:
            if name not in self._named:
                yield Fault("it is positional-only, and must be named", key=f"parameter {name}")
            elif name not in given:
                yield Fault(f"missing; give it as {name}=VALUE", key=f"argument {name}")

    def _return_faults(self) -> Iterator[Fault]:
        """A return type that JSON can never hold is known before any job is paid for."""
        try:
            declared = self._evaluated(self._signature.return_annotation)
        except UnusableValue:
            return  # A name that only a type checker sees. The value itself is still checked.
        kind = get_origin(declared) or declared
        if not isinstance(kind, type) or kind is Parameter.empty or issubclass(kind, Mapping):
            return
        with suppress(UnusableValue):
            if not issubclass(kind, Set | bytes | bytearray) and adapter_of(kind):
                return
        message = f"JSON cannot hold a {kind.__name__}; return a list, a dict or a pydantic model"
        yield Fault(message, key="return type")

    def _store(self, name: str, value: object) -> Any:
        kind = self._type_of(name)
        if isinstance(value, TypedWords):
            return _read_words(value, self._type_of_default(name) if kind is Any else kind)
        stored = to_stored(value, kind)
        try:
            from_stored(stored, kind)
        except UnusableValue as fault:
            raise UnusableValue(f"found {quoted(stored)}. {fault.reason}") from None
        return stored

    def _type_of(self, name: str) -> Any:
        parameter = self._named.get(name, self._others)
        if parameter is None or parameter.annotation is Parameter.empty:
            return Any
        return self._evaluated(parameter.annotation)

    def _type_of_default(self, name: str) -> type:
        """With no annotation, `tries=3` still asks for a number. Anything else is text."""
        default = self._named[name].default if name in self._named else None
        return type(default) if isinstance(default, int | float | list | tuple | dict) else str

    def _evaluated(self, annotation: object) -> Any:
        """Evaluate one annotation. All at once would fail on names that only a checker imports."""
        try:
            return eval(annotation, self._globals) if isinstance(annotation, str) else annotation
        except Exception as error:
            cause = describe_exception(error)
            raise UnusableValue(f"its type {annotation} cannot be found: {cause}") from None


def _read_words(words: Sequence[str], kind: Any) -> Any:
    """Return the first reading that fits the type: the text, its JSON, or a list of the words."""
    adapter_of(kind)
    readings: list[object] = []
    if len(words) == 1:
        readings.append(words[0])
        with suppress(ValueError, RecursionError):
            readings.append(json.loads(words[0]))
    reasons = []
    for reading in [*readings, list(words)]:
        try:
            return to_stored(from_stored(reading, kind), kind)
        except UnusableValue as fault:
            reasons.append(fault.reason)
    if len(words) > 1:
        raise UnusableValue(f"it is given {len(words)} times. {reasons[0]}")
    raise UnusableValue(f"found {quoted(words[0])}. {reasons[len(readings) - 1]}")
