"""Reading YAML as its author meant it, within the limits on size.

Every scalar stays the text that was typed, so `NO`, `1.10` and `022` survive. The models turn text
into a number or a boolean where they want one. Values are built from the parser's events, so no
tag can make an object, and an alias is measured before anything walks through it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from okstra.contracts.jobs import ITEM
from okstra.util import document_size as size
from okstra.util.errors import BadInput
from okstra.util.loose_json import KeyPath
from okstra.util.text import quoted

_PLAIN_TAGS = {
    None,
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")),
}
_NULLS = ("", "~", "null", "Null", "NULL")
_TABLES_OF_TEXT = ("env", "headers")
_MERGE = "<<"
_QUOTE_IT = 'put the value in quotes if it holds ": " or starts with a sign such as {, [, * or !'


class _Value(NamedTuple):
    """A finished value, and its size with every alias in it expanded."""

    data: Any
    values: int
    characters: int


@dataclass(slots=True)
class _Collection:
    """A list or a mapping that is still being read."""

    data: Any
    path: KeyPath
    anchor: str | None
    values_before: int
    characters_before: int
    key: str | None = None
    """The key whose value comes next."""
    merged: dict[str, Any] = field(default_factory=dict)

    @property
    def awaits_key(self) -> bool:
        return isinstance(self.data, dict) and self.key is None

    @property
    def next_path(self) -> KeyPath:
        return (*self.path, len(self.data) if self.key is None else self.key)


def parse_yaml(text: str, name: str, max_bytes: int) -> tuple[Any, dict[KeyPath, int]]:
    """Return the value, and the line of each path in it. Several documents make a list."""
    builder = _Builder(name, max_bytes)
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise BadInput(f"{name}, line {line}: not valid YAML: {error.reason}") from None
    documents, lines = builder.documents, builder.lines
    if not documents:
        raise BadInput(f"{name} is empty")
    if len(documents) > 1:
        for position, document in enumerate(documents):
            if isinstance(document, list) or (isinstance(document, dict) and "jobs" in document):
                raise BadInput(
                    f"{name}, line {lines[position,]}: with several YAML documents, each must be "
                    'one job, and this one is a list of jobs; remove the "---" between them'
                )
        return documents, lines
    if isinstance(value := documents[0], dict):  # As in Compose files, these only hold anchors.
        value = {key: part for key, part in value.items() if not key.startswith("x-")}
    return value, {path[1:]: line for path, line in lines.items()}


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> BadInput:
    """Describe the mistake. The text itself is never quoted, since it may hold a secret."""
    if "exceeded" in (error.problem or ""):  # The parser reads ahead, and has a limit of its own.
        return size.too_deep(name)
    is_unclosed = "quoted" in (error.context or "") or "simple key" in (error.context or "")
    mark = (is_unclosed and error.context_mark) or error.problem_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    if "\t" in line[: len(line) - len(line.lstrip())]:
        cure = "indent with spaces, not tabs"
    elif "\xa0" in text:
        cure = "the file has no-break spaces, so retype those"
    else:
        cure = f"check the indentation, and {_QUOTE_IT}"
    problem = " ".join(filter(None, (error.problem, error.context)))
    return BadInput(f"{name}, line {number + 1}: not valid YAML: {problem}; {cure}")


class _Builder:
    """Builds the documents from the parser's events, and notes the line of each value."""

    def __init__(self, name: str, max_bytes: int) -> None:
        self._name, self._max_bytes = name, max_bytes
        self.documents: list[Any] = []
        self.lines: dict[KeyPath, int] = {}
        self._open = [_Collection(self.documents, (), None, 0, 0)]
        self._anchors: dict[str | None, _Value] = {}
        self._line = self._values = self._characters = 0

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            self._close()
        elif isinstance(event, yaml.NodeEvent):
            self._line = getattr(event.start_mark, "line", 0) + 1
            self._take_node(event)

    def _take_node(self, event: Any) -> None:
        if isinstance(event, yaml.AliasEvent):
            if (known := self._anchors.get(event.anchor)) is None:
                raise self._refusal(f"no finished anchor has the name of this alias; {_QUOTE_IT}")
            self._count(known.values, known.characters, "its aliases expand past")
            self._add(known.data)
        elif event.tag not in _PLAIN_TAGS:
            raise self._refusal(f"the tag {quoted(event.tag)} is not allowed; {_QUOTE_IT}")
        elif isinstance(event, yaml.ScalarEvent):
            self._scalar(event)
        else:
            self._begin({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)

    def _scalar(self, event: yaml.ScalarEvent) -> None:
        parent, text = self._open[-1], event.value
        self._count(int(not parent.awaits_key), len(text))
        is_null = text in _NULLS and not (event.style or event.tag)
        if is_null and parent.data is self.documents:
            return  # An empty document, as after a last `---`.
        if is_null and not text and isinstance(parent.data, list):
            raise self._refusal('this "-" has nothing after it; remove it, or write "" for no text')
        # Null says that a key is not given. In a list or in `env`, it is a word like any other.
        is_null = is_null and parent.key is not None and parent.path[-1] not in _TABLES_OF_TEXT
        if isinstance(parent.data, list):
            self.lines[parent.next_path] = self._line
        if event.anchor:
            self._anchors[event.anchor] = _Value(text, 1, len(text))
        self._add(None if is_null else text)

    def _begin(self, data: Any, anchor: str | None) -> None:
        parent = self._open[-1]
        if parent.awaits_key:
            raise self._refusal(f"a key must be text; {_QUOTE_IT}")
        if len(self._open) > size.MAX_DEPTH:
            raise size.too_deep(self._name)
        self.lines.setdefault(path := parent.next_path, self._line)
        self._open.append(_Collection(data, path, anchor, self._values, self._characters))
        self._count(1, 0)

    def _close(self) -> None:
        done = self._open.pop()
        data = done.data
        if isinstance(data, dict):
            data.pop(_MERGE, None)
            # To YAML, a bare `{item}` is a mapping, which nobody means by it.
            data = ITEM if data == {"item": None} else done.merged | data
        if done.anchor:
            values, characters = self._values, self._characters
            self._anchors[done.anchor] = _Value(
                data, values - done.values_before, characters - done.characters_before
            )
        self._add(data)

    def _add(self, value: Any) -> None:
        parent = self._open[-1]
        if isinstance(parent.data, list):
            parent.data.append(value)
        elif parent.key is not None:
            if parent.key == _MERGE:
                self._merge(parent, value)
            parent.data[parent.key], parent.key = value, None
        elif not isinstance(value, str):
            raise self._refusal("a key must be text")
        elif value in parent.data:
            first = self.lines[(*parent.path, value)]
            raise self._refusal(f"duplicate key {quoted(value)}, as on line {first}; keep one")
        else:
            parent.key = value
            self.lines[parent.next_path] = self._line

    def _merge(self, parent: _Collection, value: Any) -> None:
        for other in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(other, dict):
                raise self._refusal(f"{_MERGE} takes a mapping, or a list of them")
            parent.merged |= other

    def _count(self, values: int, characters: int, verb: str = "it grows past") -> None:
        self._values += values
        self._characters += characters
        if self._values > size.MAX_YAML_VALUES:
            raise self._refusal(f"{verb} the size limit of {size.MAX_YAML_VALUES:,} values")
        if self._characters > self._max_bytes:
            raise self._refusal(f"{verb} the size limit of {self._max_bytes // 2**20} MiB")

    def _refusal(self, message: str) -> BadInput:
        return BadInput(f"{self._name}, line {self._line}: {message}")
