"""The fixed strings of a report in its language, and the way it writes durations and money.

Each feature keeps its strings in a `catalogue.toml` of its own, and they are all found here.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from okstra.contracts.findings import Language
from okstra.contracts.translation import working_language

CATALOGUES = sorted(
    file
    for pattern in ("*/catalogue.toml", "*/report/catalogue.toml")
    for file in Path(__file__).parents[1].glob(pattern)
)

_BLANK = re.compile(r"\{(\w+)\}", re.ASCII)

Wording = str | list[str]
"""One form, or the singular and the plural."""


def catalogue() -> dict[str, dict[Language, Wording]]:
    return {key: wordings for file in CATALOGUES for key, wordings in _entries(file).items()}


@cache
def _text(file: Path) -> str:
    return file.read_text("utf-8")


@cache
def _entries(file: Path) -> dict[str, dict[Language, Wording]]:
    return {
        f"{table}.{name}": wordings
        for table, entries in tomllib.loads(_text(file)).items()
        for name, wordings in entries.items()
    }


@cache
def _wordings(key: str) -> dict[Language, Wording] | None:
    """Parse only the catalogues that may have the key, since `okstra show` must be quick."""
    header = f"[{key.partition('.')[0]}]"
    likely = (_entries(file) for file in reversed(CATALOGUES) if header in _text(file))
    return next((entries[key] for entries in likely if key in entries), None)


def english_of(names: Iterable[str]) -> Iterator[str]:
    """Every English form of those strings, or of the strings in those tables."""
    wanted = set(names)
    for key, wordings in catalogue().items():
        if key in wanted or key.partition(".")[0] in wanted:
            yield from [english] if isinstance(english := wordings["en"], str) else english


class Words:
    """The catalogues in one language: `words("table.name", **facts)` gives a filled-in string.

    The result is plain text. It may hold a worker's words, so a writer escapes it as a whole.
    """

    def __init__(self, language: str, translations: Mapping[str, str] | None = None) -> None:
        """A language that the catalogues lack has their English, or its `translations`."""
        self._language = working_language(language)
        self._translations = translations

    def __contains__(self, key: str) -> bool:
        return _wordings(key) is not None

    def __call__(self, key: str, /, **facts: str | int) -> str:
        if (wordings := _wordings(key)) is None:
            raise KeyError(key)
        wording = wordings[self._language]
        if isinstance(wording, list):
            wording = wording[facts["count"] != 1]
        texts = {
            name: f"{fact:,}" if isinstance(fact, int) else fact for name, fact in facts.items()
        }
        if self._translations is None:
            return wording.format_map(texts)
        # A translator wrote this, so it is no format string: a stray brace is only text.
        translation = self._translations.get(wording, wording)
        return _BLANK.sub(lambda blank: str(texts.get(blank[1], blank[0])), translation)

    def each(self, table: str, *names: str) -> list[str]:
        return [self(f"{table}.{name}") for name in names]

    def duration(self, milliseconds: float) -> str:
        seconds = max(0, milliseconds) / 1000
        if seconds < 60:
            return self("time.seconds", seconds=f"{seconds:.{2 if seconds < 1 else 1}f}")
        minutes, hours = int(seconds // 60), int(seconds // 3600)
        if hours:
            return self("time.hours", hours=hours, minutes=minutes % 60)
        return self("time.minutes", minutes=minutes, seconds=int(seconds % 60))
