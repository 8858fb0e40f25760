"""Paths and white space, as the format understands them. No globs, no disk, and case counts."""

import re
from collections.abc import Container

# JavaScript's, since the format is defined there. Python's lacks U+FEFF and adds U+001C to U+001F.
WHITE_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)

_ROOTED = re.compile(r"[/\\]|[A-Za-z]:")


def trimmed(text: str) -> str:
    return text.strip(WHITE_SPACE)


def parts_of(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def normalised(path: str) -> str | None:
    """None if it is invalid."""
    parts = parts_of(path)
    return None if _ROOTED.match(path) or ".." in parts or not parts else "/".join(parts)


def is_under(path: str, folders: Container[str | None]) -> bool:
    """Whether a normalised path is one of `folders`, or lies in one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)
