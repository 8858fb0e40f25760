"""Reading JSON, JSON Lines, TOML and YAML as people save them, within stated limits."""

import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from okstra.contracts.jobs import MAX_JOBS
from okstra.util import document_size as size
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.loose_json import KeyPath

MAX_BYTES = 64 * 2**20
_MAX_FLAWS = 1_000

_LOOKS_LIKE_TOML = re.compile(r"""\s*(#|\[\[?\s*[A-Za-z_][\w.-]*\s*\]|["']?[\w$.-]+["']?\s*=)""")
_LOOKS_LIKE_YAML = re.compile(r"""(?:\s++|#.*+)*+(?:---|%YAML|-\s|["']?[\w$.-]++["']?:\s)""")
_FENCE = re.compile(r"(\s*)```\w*[ \t]*(?=\r?\n)")
_WHITESPACE = re.compile(r"\s*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class ParsedDocument:
    """A parsed file, with the flaws that did not stop it from parsing."""

    value: Any
    flaws: list[tuple[KeyPath, str]] = field(default_factory=list)
    """The place of each value that is ambiguous or unusable, such as a repeated key, and why."""
    lines: dict[KeyPath, int] = field(default_factory=dict)
    """For YAML, the line on which each value starts."""


def read_file(path: Path, *, regular_only: bool = False) -> str:
    """Read a user's text file. A pipe, as from `<(command)`, is accepted unless `regular_only`."""
    try:
        found = os.stat(path)
        if found.st_size > MAX_BYTES:
            raise _too_large(str(path))
        if regular_only and not stat.S_ISREG(found.st_mode):
            raise BadInput(f"{path} is not a file")
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise BadInput(describe_os_error(error)) from None


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise _too_large(name)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def _too_large(name: str) -> BadInput:
    return BadInput(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB")


def parse(text: str, name: str) -> ParsedDocument:
    """Parse JSON, JSON Lines, TOML or YAML. Several values in a row are returned as a list."""
    text, suffix = _unfenced(text), Path(name).suffix.lower()
    is_named = suffix.startswith((".json", ".toml"))
    if suffix in (".yaml", ".yml") or (not is_named and _LOOKS_LIKE_YAML.match(text)):
        from okstra.contracts.yaml_documents import parse_yaml  # Imported late: it is slow to load.

        value, lines = parse_yaml(text, name, MAX_BYTES)
        return ParsedDocument(value, _with_flaws(value, name).flaws, lines)
    if suffix == ".toml" or (not suffix.startswith(".json") and _LOOKS_LIKE_TOML.match(text)):
        return _with_flaws(_parse_toml(text, name), name)
    values = _parse_json_values(text, name)
    return _with_flaws(values[0] if len(values) == 1 else values, name)


def parse_json_object(text: str, name: str) -> ParsedDocument:
    values = _parse_json_values(_unfenced(text), name)
    if len(values) != 1 or not isinstance(values[0], dict):
        raise BadInput(f"{name}: expected one JSON object")
    return _with_flaws(values[0], name)


def _unfenced(text: str) -> str:
    """Drop the Markdown fence that comes with text from a chat. Line numbers stay as they are."""
    if (opening := _FENCE.match(text)) and text.rstrip().endswith("\n```"):
        return opening[1] + text[opening.end() :].rstrip().removesuffix("```")
    return text


class _WithRepeats(dict[str, Any]):
    repeated: list[str]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) == len(pairs):
        return plain
    marked, seen = _WithRepeats(plain), set()
    marked.repeated = []
    for key, _ in pairs:
        if key in seen:
            marked.repeated.append(key)
        seen.add(key)
    return marked


def _parse_json_values(text: str, name: str) -> list[Any]:
    size.check_json(text, name)
    # With `strict` off, a raw tab or line break inside a string is accepted.
    decoder, values, position = json.JSONDecoder(object_pairs_hook=_object, strict=False), [], 0
    try:
        while (gap := _WHITESPACE.match(text, position)) and gap.end() < len(text):
            value, position = decoder.raw_decode(text, gap.end())
            values.append(value)
            if len(values) > MAX_JOBS:  # Only a jobs file may have several.
                raise BadInput(f"{name} has more values in a row than the limit of {MAX_JOBS:,}")
    except json.JSONDecodeError as error:
        place = f"{name}, line {error.lineno}, column {error.colno}"
        raise BadInput(f"{place}: not valid JSON: {_json_mistake(error)}") from None
    except RecursionError:
        raise size.too_deep(name) from None
    except ValueError:
        raise size.too_many_digits(name) from None
    if not values:
        raise BadInput(f"{name} is empty")
    return values


def _json_mistake(error: json.JSONDecodeError) -> str:
    """Describe a JSON syntax error. The text itself is never quoted, since it may hold a secret."""
    rest, before = error.doc[error.pos : error.pos + 2], error.doc[: error.pos].rstrip()[-1:]
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one, or write the file as TOML"
    if rest[:1] in ("]", "}") and before == ",":
        return "remove the comma before this bracket"
    if rest[:1] in ("'", "\u201c", "\u201d", "\u2018", "\u2019"):
        return 'strings need straight double quotes (")'
    if not rest.strip():
        return "the file ends too early"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" starting at")


def _parse_toml(text: str, name: str) -> dict[str, Any]:
    import tomllib

    size.check_toml(text, name)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise size.too_deep(name) from None
    except ValueError as error:
        hint = "; the file has no-break spaces, so retype those there" if "\xa0" in text else ""
        raise BadInput(f"{name}: not valid TOML: {error}{hint}") from None


def _with_flaws(value: Any, name: str) -> ParsedDocument:
    def flaws(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
        if len(path) >= size.MAX_DEPTH:
            raise size.too_deep(name)
        for key in getattr(node, "repeated", ()):
            yield (*path, key), "this key is given twice (duplicate key); keep one"
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, str) and not key.isascii() and _LONE_SURROGATE.search(key):
                raise BadInput(f"{name}: the key {key[:60]!a} is not Unicode text")
            if isinstance(child, dict | list):
                yield from flaws(child, (*path, key))
            elif isinstance(child, str) and not child.isascii() and _LONE_SURROGATE.search(child):
                yield (*path, key), "holds half of a surrogate pair, which is not Unicode text"
                node[key] = _LONE_SURROGATE.sub("?", child)

    found = list(flaws(value, ())) if isinstance(value, dict | list) else []
    return ParsedDocument(value, found[:_MAX_FLAWS])
