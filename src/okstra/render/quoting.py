"""Fitting a worker's words into a sentence of okstra's."""

import re

from okstra.util.text import one_line

LONGEST_QUOTE = 180

_ABBREVIATION = re.compile(r"\b(e\.g\.|i\.e\.|etc\.)(?= )")
_SENTENCE_END = re.compile(r"[.!?]+[\"')\]”]*(?:\s|$)|[\u3002\uff01\uff1f]")


def clause(text: str) -> str:
    """The first sentence of `text` without its full stop, so that it fits inside another."""
    return first_sentence(text) or "…"


def first_sentence(text: str) -> str:
    text = _ABBREVIATION.sub(r"\1,", one_line(text, LONGEST_QUOTE))
    return next(filter(None, map(str.strip, _SENTENCE_END.split(text))), "")
