"""Searching one long text for thousands of phrases, without scanning it once for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

_WORD = re.compile(r"[^\W_]+")


class PhraseIndex:
    """An index of a text's words, for testing `phrase in index`.

    A phrase is compared only at the places where its rarest word occurs.
    """

    def __init__(self, text: str, *, before: str, after: str) -> None:
        """`before` and `after` are lookarounds for a phrase's edges.

        Neither may accept a letter or a digit there, because only whole words are indexed.
        """
        self._text, self._before, self._after = text, re.compile(before), re.compile(after)

    def __contains__(self, phrase: str) -> bool:
        return any(
            self._text.startswith(phrase, start)
            and self._before.match(self._text, start)
            and self._after.match(self._text, start + len(phrase))
            for start in self._possible_starts(phrase)
        )

    def _possible_starts(self, phrase: str) -> Iterator[int]:
        words = _WORD.finditer(phrase)
        if rarest := min(words, key=lambda word: len(self._places[word[0]]), default=None):
            offset = rarest.start()
            return (place - offset for place in self._places[rarest[0]] if place >= offset)
        return (found.start() for found in re.finditer(f"(?={re.escape(phrase)})", self._text))

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for word in _WORD.finditer(self._text):
            places[word[0]].append(word.start())
        return places
