"""Splits a voter's Markdown into one block for each item, and finds each block's verdict."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, Literal, NamedTuple, TypeVar

from okstra.contracts.convergence import Verdict
from okstra.util.errors import InvalidAnswer
from okstra.util.text import quoted
from okstra.workflow.answers import is_placeholder, storable
from okstra.workflow.thinking import without_thinking

V = TypeVar("V")
Choice = TypeVar("Choice", bound=str)

MAX_LINES = 200_000
_MAX_FIELDS_IN_A_LINE = 20

_VERDICTS: tuple[Verdict, ...] = ("agree", "disagree", "supplement", "unverifiable")
_FILLERS = frozenset({"never empty", "n/a", "none", "null", "tbd", "todo"})
_COMMON_LABELS = {
    "verdict": "(?:final |revised |my )?verdict|판정",
    "explanation": "explanation|reasoning|reason|rationale|설명",
}
_PROSE_LABELS = ("explanation", "note")

# Repeats are possessive (`*+`), so that no answer can make a pattern backtrack.
_MARKUP = r"[\s#*_`+•\[-]*+(?:\d{1,4}[.)]\s[\s*_`\[]*+)?"
_CLOSING_BOLD = r"(?:[*_]++(?!\S))?"
_ITEM = re.compile(
    rf"{_MARKUP}(?:(?:finding|item|gap):? [*_`\[]*+)?(<[^<>]*+>|[^\W_]++(?:[-._][^\W_]++)*+)",
    re.IGNORECASE,
)
_FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+)([^`]*+)")
_RULE = re.compile(r"\s*+[-*_=]{3,}+\s*+")
_WORD = re.compile(r"[^\W_]++")


class VoteFormat:
    """The format of a vote: what an id looks like, and which extra labels a block may have."""

    def __init__(self, *, id_shape: str, labels: Mapping[str, str]) -> None:
        named = (f"(?P<{name}>{words})" for name, words in {**_COMMON_LABELS, **labels}.items())
        label = rf"(?:{'|'.join(named)})[*_` ]*+"
        self.id_shape = re.compile(rf"<.*|{id_shape}")
        self.field = re.compile(
            rf"{_MARKUP}{label}(?:[:\uff1a=\u2013—]|- |$){_CLOSING_BOLD}", re.IGNORECASE
        )
        self.later_field = re.compile(rf"(?<![a-z]){label}:{_CLOSING_BOLD}", re.IGNORECASE)


class Field(NamedTuple):
    """One labelled part of a vote, such as its verdict or its explanation."""

    label: str
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()

    @property
    def first_line(self) -> str:
        return self.text.partition("\n")[0]


@dataclass(frozen=True, slots=True)
class ParsedVotes(Generic[V]):
    """The votes that could be read from an answer, and a fault for each item that has none."""

    votes: dict[str, V]
    """The unambiguous votes, by item id."""
    faults: list[str]
    """Messages for the model's retry. The answer is valid if there are none."""


def read_blocks(
    text: str,
    item_ids: Sequence[str],
    vote_format: VoteFormat,
    judge: Callable[[str, list[Field]], V],
) -> ParsedVotes[V]:
    """Turn each item's fields into a vote with `judge`. An item that it refuses gets a fault."""
    items = dict.fromkeys(item_ids)
    lines = storable(without_thinking(text)).lstrip("\ufeff").splitlines()
    if len(lines) > MAX_LINES:
        too_long = f"the answer has more than {MAX_LINES:,} lines"
        return ParsedVotes({}, [f"{item}: {too_long}" for item in items])
    blocks = _Splitter(vote_format, {item.casefold() for item in items}).split(lines)
    votes, faults = {}, []
    for item in items:
        if item.casefold() not in blocks:
            faults.append(f"{item}: the answer has no block under this heading")
            continue
        try:
            votes[item] = judge(item, blocks[item.casefold()])
        except InvalidAnswer as error:
            faults.append(f"{item}: {error}")
    return ParsedVotes(votes, faults)


def verdict_of(fields: list[Field]) -> Verdict:
    """Return the one verdict of a block. Raises `InvalidAnswer` if it has none, or several."""
    stated = [each for each in fields if each.label == "verdict"]
    if not stated:
        raise InvalidAnswer("the block has no Verdict line")
    given: set[Verdict] = set()
    for each in stated:
        opening = words(each.first_line)
        named = _verdicts_among(opening)
        if len(named) != 1 or not _verdicts_among(opening[:1]):
            expected = "exactly one of AGREE, DISAGREE, SUPPLEMENT or UNVERIFIABLE"
            found = quoted(each.first_line[:100])
            raise InvalidAnswer(f"found the Verdict {found}, expected {expected}")
        given |= named.union(
            *(_verdicts_among(words(line)) for line in filter(is_bare_verdict, each.lines))
        )
    if len(given) > 1:
        raise InvalidAnswer(
            f"found different verdicts: {' and '.join(sorted(map(str.upper, given)))}"
        )
    return given.pop()


def sole_choice(stated: Sequence[str], choices: Sequence[Choice]) -> Choice | None:
    """Return the one choice that starts a text. "no counter-evidence" is not "counter-evidence"."""
    named = [choice for choice in choices if any(text.startswith(choice) for text in stated)]
    echoes_the_form = any(all(choice in text for choice in choices) for text in stated)
    return named[0] if len(named) == 1 and not echoes_the_form else None


def prose_of(fields: list[Field], label: str) -> list[str]:
    """The texts under `label` that say something."""
    return [each.text for each in fields if each.label == label and _says_something(each.text)]


def is_bare_verdict(text: str) -> bool:
    """Whether `text` is a verdict, with at most the letter of its kind."""
    found = words(text)
    return bool(_verdicts_among(found[:1])) and sum(map(len, found[1:])) <= 1


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _says_something(text: str) -> bool:
    bare = text.strip("*_`.()[] ")
    return bool(_WORD.search(bare)) and not (is_placeholder(bare) or bare.casefold() in _FILLERS)


def _verdicts_among(found: list[str]) -> set[Verdict]:
    return {verdict for verdict in _VERDICTS if verdict in found or f"{verdict}d" in found}


@dataclass(slots=True)
class _Splitter:
    """Reads an answer line by line, and collects the fields under each item's heading."""

    vote_format: VoteFormat
    asked: set[str]
    fields: dict[str, list[Field]] = field(default_factory=lambda: defaultdict(list))
    item: str = ""
    level: int = 0
    """The level of the item's heading. A deeper heading stays inside the item."""
    open_field: Field | None = None
    fence: Literal["code", "wrapper"] | None = None
    """A fence holds either code that an explanation quotes, or the answer itself."""

    def split(self, lines: list[str]) -> dict[str, list[Field]]:
        for line, following in _with_next_text(lines):
            if fence := _FENCE.fullmatch(line):
                self._cross_fence(line, following, names_language=bool(fence[1].strip()))
            elif self.fence == "code" or line.lstrip().startswith(">"):
                self._explain(line)
            else:
                self._read(line, following)
        return self.fields

    @property
    def _explaining(self) -> bool:
        return self.open_field is not None and self.open_field.label in _PROSE_LABELS

    def _cross_fence(self, line: str, following: str, *, names_language: bool) -> None:
        if self.fence == "code":
            self._explain(line)
            self.fence = None
        elif self.fence == "wrapper" and not names_language:
            self.fence = self.open_field = None
        elif self._explaining and not self._item_headed_by(following, ""):
            self._explain(line)
            self.fence = "code"
        else:
            self.fence = "wrapper"

    def _read(self, line: str, following: str) -> None:
        if heading := self._item_headed_by(line, following):
            self.item, self.level, self.open_field = heading[1].casefold(), _level(line), None
            self.fields.setdefault(self.item, [])
            self._note_bare_verdict(line[heading.end() :])
        elif (label := self.vote_format.field.match(line)) and not self._is_prose(label):
            self._open_fields(label)
        elif _level(line) and (not self.level or _level(line) <= self.level):
            self.item, self.open_field = "", None
        elif _RULE.fullmatch(line):
            self.open_field = None
        elif self.open_field:
            self.open_field.lines.append(line)
        else:
            self._note_bare_verdict(line)

    def _item_headed_by(self, line: str, following: str) -> re.Match[str] | None:
        match = _ITEM.match(line)
        if not match:
            return None
        name = match[1].casefold()
        if name not in self.asked and not self.vote_format.id_shape.fullmatch(name):
            return None
        # An explanation's line may begin with an id too, so a plain line needs more to show.
        is_bold = line.startswith("**") and line.rstrip().endswith("**")
        is_alone = name in self.asked and not _WORD.search(line, match.end())
        verdict_follows = (label := self.vote_format.field.match(following)) and label["verdict"]
        return match if _level(line) or is_bold or is_alone or verdict_follows else None

    def _is_prose(self, label: re.Match[str]) -> bool:
        """Whether a line of an explanation merely begins like a field."""
        if not (self.open_field and self._explaining):
            return False
        if label["verdict"]:
            rest = words(label.string[label.end() :])
            return bool(rest) and not _verdicts_among(rest)
        return label.lastgroup == self.open_field.label and any(self.open_field.lines)

    def _open_fields(self, first: re.Match[str]) -> None:
        """Start each field on a line. A field of prose takes all the rest of the line."""
        line, labels = first.string, [first]
        while labels[-1].lastgroup not in _PROSE_LABELS and len(labels) < _MAX_FIELDS_IN_A_LINE:
            if not (later := self.vote_format.later_field.search(line, labels[-1].end())):
                break
            labels.append(later)
        ends = [label.start() for label in labels[1:]] + [len(line)]
        for label, end in zip(labels, ends, strict=True):
            self.open_field = Field(str(label.lastgroup), [line[label.end() : end].strip()])
            self.fields[self.item].append(self.open_field)

    def _note_bare_verdict(self, text: str) -> None:
        if is_bare_verdict(text):
            self.fields[self.item].append(Field("verdict", [text]))

    def _explain(self, line: str) -> None:
        if self.open_field and self._explaining:
            self.open_field.lines.append(line)


def _with_next_text(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Pair each line with the next one that is not blank. A run of blank lines becomes one."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    for index, following in pairwise([*filled, len(lines)]):
        yield lines[index], lines[following] if following < len(lines) else ""
        if following > index + 1:
            yield "", ""


def _level(line: str) -> int:
    text = line.lstrip()
    return len(text) - len(text.lstrip("#"))
