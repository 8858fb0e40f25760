"""What every reader of a model's answer shares."""

import re

MAX_PATH, MAX_TEXT = 1_000, 10_000

_PLACEHOLDER = re.compile(r"<[^<>]*+>|[.…]++")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class InvalidAnswer(Exception):
    """The text says what was wrong, and is quoted to the model when it tries again."""


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(text.strip()))


def storable(text: str) -> str:
    """Without NULs and lone surrogates, which no file or argument can hold."""
    return _UNSTORABLE.sub("", text)
