"""Reading a voter's Markdown: lenient about form, and never guessing at a verdict."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from okstra.contracts.convergence import DisagreeBasis, Verdict, Vote
from okstra.prompts.analysis_answers import MAX_TEXT, InvalidAnswer, is_placeholder, storable
from okstra.rules.text import quoted

_Label = Literal["verdict", "basis", "explanation"]

MAX_LINES = 200_000

_VERDICTS: tuple[Verdict, ...] = ("agree", "disagree", "supplement", "unverifiable")
_BASES: tuple[DisagreeBasis, ...] = ("counter-evidence", "burden-not-met")
_NON_EXPLANATIONS = frozenset({"never empty", "n/a", "none", "null", "tbd", "todo"})

# Repeats are possessive (`*+`), so that no answer can make a pattern backtrack.
_MARKUP = r"[\s#*_`+•\[-]*+(?:\d{1,4}[.)]\s[\s*_`\[]*+)?"
_LABELS = (
    r"(?:(?P<verdict>(?:final |revised |my )?verdict|판정)|(?P<basis>(?:disagree ?)?basis)"
    r"|(?P<explanation>explanation|reasoning|reason|rationale|설명))[*_` ]*+"
)
_CLOSING_BOLD = r"(?:[*_]++(?!\S))?"
_FIELD = re.compile(rf"{_MARKUP}{_LABELS}(?:[:\uff1a=\u2013—]|- |$){_CLOSING_BOLD}", re.IGNORECASE)
_LATER_FIELD = re.compile(rf"(?<![a-z]){_LABELS}:{_CLOSING_BOLD}", re.IGNORECASE)
_ITEM = re.compile(
    rf"{_MARKUP}(?:(?:finding|item|gap):? [*_`\[]*+)?(<[^<>]*+>|[^\W_]++(?:[-._][^\W_]++)*+)",
    re.IGNORECASE,
)
_ID_SHAPE = re.compile(r"<.*|[a-z]++-\d.*")
_FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+)([^`]*+)")
_RULE = re.compile(r"\s*+[-*_=]{3,}+\s*+")
_WORD = re.compile(r"[^\W_]++")


@dataclass(frozen=True, slots=True)
class VoteReading:
    votes: dict[str, Vote]
    """By item, for the items whose vote is beyond doubt."""
    faults: list[str]
    """One for each other item, worded for the model. With none, the answer is valid."""


def read_votes(text: str, item_ids: Sequence[str]) -> VoteReading:
    lines = storable(text).lstrip("\ufeff").splitlines()
    if len(lines) > MAX_LINES:
        fault = f"the answer has more than {MAX_LINES:,} lines"
        return VoteReading({}, [f"{item}: {fault}" for item in dict.fromkeys(item_ids)])
    fields = _Splitter({item.casefold() for item in item_ids}).split(lines)
    reading = VoteReading({}, [])
    for item in dict.fromkeys(item_ids):
        try:
            reading.votes[item] = _vote(fields.get(item.casefold()))
        except InvalidAnswer as error:
            reading.faults.append(f"{item}: {error}")
    return reading


# Splitting the answer into items and fields


class _Field(NamedTuple):
    label: _Label
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()

    @property
    def first_line(self) -> str:
        return self.text.partition("\n")[0]


@dataclass(slots=True)
class _Splitter:
    asked: set[str]
    fields: dict[str, list[_Field]] = field(default_factory=lambda: defaultdict(list))
    item: str = ""
    level: int = 0
    """Of the item's heading. A deeper heading stays inside the item."""
    open_field: _Field | None = None
    fence: Literal["code", "wrapper"] | None = None
    """A fence holds either code that an explanation quotes, or the answer itself."""

    def split(self, lines: list[str]) -> dict[str, list[_Field]]:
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
        return self.open_field is not None and self.open_field.label == "explanation"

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
        elif (label := _FIELD.match(line)) and not self._is_prose(label):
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
        if name not in self.asked and not _ID_SHAPE.fullmatch(name):
            return None
        # An explanation's line may begin with an id too, so a plain line needs more to show.
        is_bold = line.startswith("**") and line.rstrip().endswith("**")
        is_alone = name in self.asked and not _WORD.search(line, match.end())
        verdict_follows = (label := _FIELD.match(following)) and label["verdict"]
        return match if _level(line) or is_bold or is_alone or verdict_follows else None

    def _is_prose(self, label: re.Match[str]) -> bool:
        """Whether a line of an explanation merely begins like a field."""
        if not self._explaining or label["basis"]:
            return False
        if label["explanation"]:
            return bool(self.open_field and any(self.open_field.lines))
        words = _words(label.string[label.end() :])
        return bool(words) and not _verdicts_among(words)

    def _open_fields(self, first: re.Match[str]) -> None:
        """Several fields may share a line. An explanation takes all that is left of it."""
        line, labels = first.string, [first]
        while not labels[-1]["explanation"]:
            if not (later := _LATER_FIELD.search(line, labels[-1].end())):
                break
            labels.append(later)
        ends = [label.start() for label in labels[1:]] + [len(line)]
        for label, end in zip(labels, ends, strict=True):
            kind: _Label = (
                "verdict" if label["verdict"] else "basis" if label["basis"] else "explanation"
            )
            self.open_field = _Field(kind, [line[label.end() : end].strip()])
            self.fields[self.item].append(self.open_field)

    def _note_bare_verdict(self, text: str) -> None:
        if _is_bare_verdict(text):
            self.fields[self.item].append(_Field("verdict", [text]))

    def _explain(self, line: str) -> None:
        if self.open_field and self._explaining:
            self.open_field.lines.append(line)


def _with_next_text(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line, beside the next that is not blank. A run of blank lines becomes one."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    for index, following in pairwise([*filled, len(lines)]):
        yield lines[index], lines[following] if following < len(lines) else ""
        if following > index + 1:
            yield "", ""


def _level(line: str) -> int:
    text = line.lstrip()
    return len(text) - len(text.lstrip("#"))


# Judging one item's fields


def _vote(fields: list[_Field] | None) -> Vote:
    if fields is None:
        raise InvalidAnswer("the answer has no block under this heading")
    verdict = _verdict([each for each in fields if each.label == "verdict"])
    explanations = [each.text for each in fields if each.label == "explanation"]
    explanation = next(filter(_explains, explanations), None)
    if explanation is None:
        raise InvalidAnswer("the Explanation is missing, empty or a placeholder")
    return Vote(
        verdict=verdict,
        disagree_basis=_basis(fields) if verdict == "disagree" else None,
        explanation=explanation[:MAX_TEXT],
    )


def _verdict(fields: list[_Field]) -> Verdict:
    if not fields:
        raise InvalidAnswer("the block has no Verdict line")
    given: set[Verdict] = set()
    for each in fields:
        words = _words(each.first_line)
        named = _verdicts_among(words)
        if len(named) != 1 or not _verdicts_among(words[:1]):
            expected = "exactly one of AGREE, DISAGREE, SUPPLEMENT or UNVERIFIABLE"
            found = quoted(each.first_line[:100])
            raise InvalidAnswer(f"found the Verdict {found}, expected {expected}")
        given |= named.union(
            *(_verdicts_among(_words(line)) for line in filter(_is_bare_verdict, each.lines))
        )
    if len(given) > 1:
        raise InvalidAnswer(
            f"found different verdicts: {' and '.join(sorted(map(str.upper, given)))}"
        )
    return given.pop()


def _basis(fields: list[_Field]) -> DisagreeBasis | None:
    stated = ["-".join(_words(each.first_line)) for each in fields if each.label != "explanation"]
    # It must open the value: "no counter-evidence" is the opposite of that basis.
    opening = [text.removeprefix("disagree-") for text in stated]
    named = [basis for basis in _BASES if any(text.startswith(basis) for text in opening)]
    if len(named) != 1 or any(all(basis in text for basis in _BASES) for text in stated):
        return None
    return named[0]


def _explains(text: str) -> bool:
    bare = text.strip("*_`.()[] ")
    is_filler = is_placeholder(bare) or bare.casefold() in _NON_EXPLANATIONS
    return bool(_WORD.search(bare)) and not is_filler


def _is_bare_verdict(text: str) -> bool:
    words = _words(text)
    return len(words) == 1 and bool(_verdicts_among(words))


def _verdicts_among(words: list[str]) -> set[Verdict]:
    return {verdict for verdict in _VERDICTS if verdict in words or f"{verdict}d" in words}


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
