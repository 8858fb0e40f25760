"""Editing another program's JSON as text, so that every byte outside the edit stays as it was."""

import json
import re
from typing import Any, NamedTuple, NoReturn

from okstra.util.loose_json import KeyPath

_BOM = "\ufeff"
_SPACE = " \t\r\n"
_BETWEEN_TOKENS = re.compile(f"[{_BOM}{_SPACE},:]*")
_INDENT = re.compile(r"[ \t]*")


class _JsonItem(NamedTuple):
    name: str | int
    start: int
    """Where the item starts. In an object, that is at its key."""
    value_start: int
    end: int


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


class JsonText:
    """A JSON document that is edited in place, keeping its formatting.

    `remove` undoes `add` exactly. New text follows the indentation and line ends around it.
    """

    def __init__(self, text: str) -> None:
        """Raises ValueError if the text is not JSON."""
        self.text = text
        try:
            self.get(())
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def get(self, key_path: KeyPath) -> Any:
        """Return the value at a path, or None if there is none."""
        value = _DECODER.decode(self.text.removeprefix(_BOM))
        for step in key_path:
            try:
                value = value[step]
            except (LookupError, TypeError):
                return None
        return value

    def add(self, key_path: KeyPath, value: object, *, key: str | None = None) -> None:
        """Put a value at the end of an array or, under `key`, of an object."""
        opener = self._find(key_path).value_start
        if items := self._items(opener):
            at, gap = items[-1].end, self._space_before(items[-1].start)
            before, after = f",{gap}", ""
        else:
            at, after = opener + 1, self._line_break_like(opener)
            before = gap = after + self._indent_unit
        label = "" if key is None else f"{json.dumps(key)}: "
        self._splice(at, at, before + label + self._render(value, gap) + after)

    def put(self, key_path: KeyPath, value: object) -> None:
        """Replace a scalar, or add its key."""
        *parent, name = key_path
        if name in self.get(tuple(parent)):
            item = self._find(key_path)
            self._splice(item.value_start, item.end, json.dumps(value))
        else:
            self.add(tuple(parent), value, key=str(name))

    def remove(self, key_path: KeyPath) -> None:
        opener, item = self._find(key_path[:-1]).value_start, self._find(key_path)
        items = self._items(opener)
        if index := items.index(item):
            self._splice(items[index - 1].end, item.end, "")
        elif len(items) > 1:
            self._splice(item.start, items[1].start, "")
        else:
            rest = self.text[item.end :].removeprefix(self._line_break_like(opener))
            self.text = self.text[: opener + 1] + rest

    def _find(self, key_path: KeyPath) -> _JsonItem:
        start = self._next_token(0)
        found = _JsonItem("", start, start, len(self.text))
        for step in key_path:
            # Of two equal keys the last counts, as in every JSON reader.
            found = {item.name: item for item in self._items(found.value_start)}[step]
        return found

    def _items(self, opener: int) -> list[_JsonItem]:
        items, end = list[_JsonItem](), opener + 1
        while self.text[start := self._next_token(end)] not in "]}":
            name, value_start = len(items), start
            if self.text[opener] == "{":
                name, end = _DECODER.raw_decode(self.text, start)
                value_start = self._next_token(end)
            _, end = _DECODER.raw_decode(self.text, value_start)
            items.append(_JsonItem(name, start, value_start, end))
        return items

    def _next_token(self, position: int) -> int:
        return position + len(_matched(_BETWEEN_TOKENS, self.text, position))

    def _space_before(self, position: int) -> str:
        return self.text[len(self.text[:position].rstrip(_SPACE)) : position]

    def _line_break_like(self, position: int) -> str:
        """Return a line break, with the indentation of the line that holds `position`."""
        line_start = self.text.rfind("\n", 0, position) + 1
        return self._newline + _matched(_INDENT, self.text, line_start)

    def _render(self, value: object, gap: str) -> str:
        if "\n" not in gap:
            return json.dumps(value)
        margin = self._newline + gap.rpartition("\n")[2]
        return json.dumps(value, indent=self._indent_unit).replace("\n", margin)

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    @property
    def _indent_unit(self) -> str:
        first_indented = re.search(r'\n([ \t]+)"', self.text)
        return first_indented[1] if first_indented else "  "

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def _matched(pattern: re.Pattern[str], text: str, position: int) -> str:
    return match[0] if (match := pattern.match(text, position)) else ""
