"""The size limits and the clean-up that every reader of a model's answer applies."""

import re

MAX_PATH, MAX_TEXT = 1_000, 10_000
MAX_ANSWER_CHARACTERS = 4 * 2**20

_PLACEHOLDER = re.compile(r"<[^<>]*+>|[.…]++")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_placeholder(text: str) -> bool:
    """Whether a model has only echoed the form, as in "<your reason>" or "..."."""
    return bool(_PLACEHOLDER.fullmatch(text.strip()))


def storable(text: str) -> str:
    """Drop NULs and lone surrogates, which no file or argument can hold."""
    return _UNSTORABLE.sub("", text)
