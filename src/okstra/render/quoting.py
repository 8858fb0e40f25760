"""Fitting a worker's words into a sentence of okstra's, or into little room."""

import re

from okstra.render.excerpts import passages
from okstra.util.text import cut_at_word

LONGEST_QUOTE = 180

_ABBREVIATION = re.compile(r"\b(e\.g\.|i\.e\.|etc\.)(?= )")
_SENTENCE_END = re.compile(r"[.!?]+[\"')\]”]*(?:\s|$)|[\u3002\uff01\uff1f]")


def clause(text: str) -> str:
    """The first sentence of `text` without its full stop, so that it fits inside another."""
    return first_sentence(text) or "…"


def first_sentence(text: str) -> str:
    text = _ABBREVIATION.sub(r"\1,", cut_at_word(text, LONGEST_QUOTE))
    return next(filter(None, map(str.strip, _SENTENCE_END.split(text))), "")


def opening_of(text: str, limit: int) -> str:
    """`text` if it is at most `limit` characters long, and otherwise how its prose begins.

    That ends with a whole sentence, unless it would then be less than half as long as it may be.
    """
    if len(text) <= limit:
        return text
    prose = next((passage.text for passage in passages(text) if not passage.is_code), "")
    start = cut_at_word(prose, limit)
    ends = (match.end() for match in _SENTENCE_END.finditer(_ABBREVIATION.sub(_masked, start)))
    end = max(ends, default=0)
    return start[:end].rstrip() if end > limit // 2 and start.endswith("…") else start


def _masked(match: re.Match[str]) -> str:
    return match[0].replace(".", "_")
