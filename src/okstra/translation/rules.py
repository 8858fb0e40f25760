"""Which passages need a translation, how they are split over jobs, and what one must keep."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from okstra.util.text import printable, quoted

PART_CHARACTERS = 12_000
"""The most text for one job. It is small because models write far less than they can read."""
_OVERHEAD_CHARACTERS = 20

# The patterns are ASCII, since many languages put no space between a name and the next word.
_CODE = re.compile(r"```.*?```|``[^\n]+?``|`[^`\n]+`", re.DOTALL)
_NAME = re.compile(
    r"""
      \{\w+\}                                       # A blank in one of okstra's fixed strings.
    | https?://[\w./?#%&=~+-]*[\w/]
    | (?<![\w-])--[a-z][\w-]*+
    | \b[A-Z]{1,10}(?:-[A-Z][a-z]{1,5})?-\d++(?:\.\d++)?          # F-001, P-Step-2.1
    | (?<![\w./-])(?![Ee]\.g\b|[Ii]\.e\b)[\w./-]{1,300}\.[a-z]\w*+(?::\d++)?   # src/pay.py:41
    | \b(?=\w*?[^\W_]_[^\W_])\w++ | \b[A-Za-z][a-z]++[A-Z]\w*+ | \b\w++\(\)
    | (?<![\w-])[\w-]{1,64}-worker\b | \b(?=[a-f]*+\d)[0-9a-f]{7,64}\b     # A worker, a commit.
    """,
    re.ASCII | re.VERBOSE,
)
_BLANK_OR_ID = re.compile(r"\{\w+\}|[A-Z].*-[\d.]+|https?:.*|.*/.*", re.ASCII)
_OTHER_PATH = re.compile(r"(?<![\w./-])(?!and/or)[\w.-]*+(?:/[\w.-]*\w)++", re.ASCII)
_QUOTE = re.compile(r'"([^"\n]+)"|“([^“”\n]++)”|(?<!\w)\'([^\'\n]+)\'(?!\w)')
_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+")
_SPELLED_OUT = {
    "0": "zero no none nothing empty",
    "1": "one once first single a an each only",
    "2": "two twice second both double pair",
    "3": "three third thrice",
    **dict(zip("456789", ["four", "five", "six", "seven", "eight", "nine"], strict=True)),
    "10": "ten",
}
"""A language may need a digit where English has a word, as Japanese does for "one finding"."""
_LEAST_SHARE = 0.15
"""A translation below this share of the original's length is cut short. Chinese takes about 0.3."""
_SHORT_CHARACTERS = 80
_PASSAGES_OF_AN_ECHO = 10


def has_words(passage: str) -> bool:
    return any(map(str.isalpha, _NAME.sub("", _CODE.sub("", passage))))


def in_parts(passages: Iterable[str]) -> list[list[str]]:
    """Split the passages over jobs, in order. One that is longer than a part gets its own."""
    parts: list[list[str]] = []
    room = 0
    for passage in passages:
        if (size := len(passage) + _OVERHEAD_CHARACTERS) > room:
            parts.append([])
            room = PART_CHARACTERS
        parts[-1].append(passage)
        room -= size
    return parts


def is_an_echo(part: list[str], translations: list[str]) -> bool:
    """Whether a part came back untranslated. A few passages may be the same in both languages."""
    return translations == part and sum(map(str.isascii, part)) >= _PASSAGES_OF_AN_ECHO


def tidied(original: str, translation: str) -> str:
    """Make a translation safe to show. A line stays one line, so that none can be forged."""
    text = printable(translation).strip()
    return text if "\n" in original else " ".join(text.splitlines())


def fault_of(original: str, translation: str) -> str | None:
    """Say what a translation has lost, changed or made up. Returns None if it is faithful."""
    original = printable(original)
    if not translation:
        return "it is missing"
    if len(original) > _SHORT_CHARACTERS and len(translation) < len(original) * _LEAST_SHARE:
        return "it is cut short"
    return next(_changes(original, translation), None)


def _changes(original: str, translation: str) -> Iterator[str]:
    code, new_code = (Counter(_CODE.findall(text)) for text in (original, translation))
    yield from _describe_changes(code - new_code, new_code - code)
    before, after = _CODE.sub(" ", original), _CODE.sub(" ", translation)

    names, new_names = Counter(_NAME.findall(before)), Counter(_NAME.findall(after))
    # German joins a name to the next word with a hyphen, which is then read as a part of it.
    lost = [name for name, count in names.items() if _times_in(after, name) < count]
    # Another language's abbreviations look like names too, so only some count as made up.
    yield from _describe_changes(lost, filter(_BLANK_OR_ID.fullmatch, new_names - names))

    quotes = ("".join(match).strip() for match in _QUOTE.findall(before))
    yield from _describe_changes(
        text for text in (*_OTHER_PATH.findall(before), *quotes) if text not in after
    )

    numbers, new_numbers = Counter(_NUMBER.findall(before)), Counter(_NUMBER.findall(after))
    words = set(re.findall(r"[a-z]+", before.lower()))
    added = (n for n in new_numbers - numbers if words.isdisjoint(_SPELLED_OUT.get(n, "").split()))
    yield from _describe_changes(numbers - new_numbers, added)


def _times_in(text: str, name: str) -> int:
    if name.startswith("{"):  # A blank may touch a letter, as in "{seconds}s".
        return text.count(name)
    return len(re.findall(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.ASCII))


def _describe_changes(lost: Iterable[str], added: Iterable[str] = ()) -> Iterator[str]:
    yield from (f"{quoted(text)} was changed or left out" for text in lost)
    yield from (f"{quoted(text)} is not in the original" for text in added)
