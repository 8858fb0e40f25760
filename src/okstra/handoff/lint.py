"""Linting a handoff: against its JSON Schema first, and then by the format's rules.

jsonschema's messages quote the input, which may be a secret, so none of them is passed on.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators

from okstra.contracts.handoff import Diagnostic
from okstra.contracts.handoff_schemas import HANDOFF, MANIFEST, Schema
from okstra.handoff.content import content_faults
from okstra.handoff.manifests import LintContext, faults_against_manifest
from okstra.handoff.values import is_valid_datetime

_UNKNOWN_KEY = "schema_additionalProperties"
_TYPE_NAMES = {"string": "a string", "array": "a list", "object": "an object"}
_INCOMPLETE_FULL_PROFILE = Diagnostic(
    "schema_if", (), 'the profile "full" needs both "scope" and "sources"'
)


def lint_handoff(value: Any, context: LintContext | None = None) -> list[Diagnostic]:
    """Return every fault of a handoff, in the order that the format prescribes.

    The rules are applied only if the handoff matches the schema.
    """
    if faults := _schema_faults(value, HANDOFF):
        return faults
    against_manifest = faults_against_manifest(value, context) if context else ()
    return [*_in_order(content_faults(value)), *_in_order(against_manifest)]


def _in_order(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    def rank(diagnostic: Diagnostic) -> tuple[list[tuple[bool, str | int]], str]:
        # The flag keeps an index from ever being compared with a key.
        return [(isinstance(part, str), part) for part in diagnostic.place], diagnostic.code

    return sorted(found, key=rank)


def _unique_strings(
    _validator: object, _wanted: bool, value: object, _schema: Schema
) -> Iterator[ValidationError]:
    """`uniqueItems` for a list of strings, in which any other item is a fault of type alone.

    jsonschema's own compares every pair of items that it cannot sort: minutes for 10,000 objects.
    """
    strings = [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
    if len(set(strings)) < len(strings):
        yield ValidationError("an item is given twice")


_Validator = validators.extend(Draft202012Validator, {"uniqueItems": _unique_strings})
_FORMATS = FormatChecker(formats=())
_FORMATS.checks("date-time")(lambda value: not isinstance(value, str) or is_valid_datetime(value))


def manifest_faults(value: object) -> list[Diagnostic]:
    return _schema_faults(value, MANIFEST)


def _schema_faults(value: object, schema: Schema) -> list[Diagnostic]:
    errors = _Validator(schema, format_checker=_FORMATS).iter_errors(value)
    # This is a set because each missing key gives an error, and each error yields them all.
    faults = {fault for error in errors for fault in _diagnostics(error)}
    # An unknown key sorts by its name. Only then is the name hidden, since it is input.
    return [
        fault._replace(place=(*fault.place[:-1], "@unknown"))
        if fault.code == _UNKNOWN_KEY
        else fault
        for fault in sorted(faults, key=lambda fault: (fault.pointer, fault.code))
    ]


def _diagnostics(error: Any) -> Iterator[Diagnostic]:
    """Convert a jsonschema error.

    The format points at each missing or unknown key, where jsonschema points at their object.
    """
    keyword, schema, place = error.validator, error.schema, tuple(error.path)
    code = f"schema_{keyword}"
    if keyword == "required":
        message = "missing, and required"
        if schema is HANDOFF["then"]:
            message += ' by the profile "full"'
            yield _INCOMPLETE_FULL_PROFILE
        for key in schema["required"] - error.instance.keys():
            yield Diagnostic(code, (*place, key), message)
    elif keyword == "additionalProperties":
        message = f"unknown key; the keys here are {', '.join(schema['properties'])}"
        for key in error.instance.keys() - schema["properties"]:
            yield Diagnostic(code, (*place, key), message)
    else:
        yield Diagnostic(code, place, _message(keyword, schema))


def _message(keyword: str, schema: Schema) -> str:
    match keyword, schema[keyword]:
        case "type", str(name):
            return f"expected {_TYPE_NAMES[name]}"
        case "const", only:
            return f'expected "{only}"'
        case "enum", choices:
            return "expected " + " or ".join(f'"{choice}"' for choice in choices)
        case "minLength" | "minItems", _:
            return "must not be empty"
        case "maxLength", longest:
            return f"longer than {longest} characters"
        case "uniqueItems", _:
            return "an item is given twice"
        case _:
            return f"expected {schema['description']}"
