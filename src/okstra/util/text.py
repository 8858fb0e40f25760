"""Text helpers: making untrusted text safe and short enough to show, and wording messages."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import islice

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_SEPARATOR = re.compile("[\u2028\u2029]")

SHORTEST_SECRET = 6
"""Shorter values, such as "1" or "true", are not redacted: that would only garble output."""


def printable(text: str) -> str:
    """Drop terminal escape sequences, and spell out control characters but tab and newline."""
    return _CONTROL.sub(_escaped, _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def spelled_out(text: str) -> str:
    """Like `printable`, but drop nothing, so that code cannot hide in an escape sequence."""
    return _LINE_SEPARATOR.sub(_escaped, _CONTROL.sub(_escaped, text.replace("\r\n", "\n")))


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def one_line(text: str, limit: int = 300) -> str:
    return shortened(printable(" ".join(text[: limit * 8].split())), limit)


def quoted(value: object, limit: int = 60) -> str:
    """Format a value as JSON for an error message, safe and shortened."""
    return shortened(printable(json.dumps(value, ensure_ascii=False, default=str)), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def cut_at_word(text: str, limit: int) -> str:
    """Put `text` on one line, and shorten it to whole words if it is longer than `limit`."""
    line = one_line(text, limit * 2 + 2)
    if len(line) <= limit:
        return line
    # A language without spaces, or one very long word, has no better place for the cut.
    end = line.rfind(" ", limit // 3, limit)
    kept = line[: end if end > 0 else limit - 1]
    if kept.count("`") % 2 and (opened := kept.rfind("`")) > limit // 2:
        kept = kept[:opened]  # Half of a code span would show its backtick.
    return kept.rstrip(" ,;:.(") + "…"


def squeezed(text: str) -> str:
    """Remove all white space, for comparing code that may have been reformatted."""
    return "".join(text.split())


def normalized(text: str) -> str:
    """Trim a user's text and unify its line ends, so that it is the same from any editor."""
    return text.replace("\r\n", "\n").strip()


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also where it was printed a line at a time or inside JSON."""
    parts = {
        part
        for secret in secrets
        for part in (secret, json.dumps(secret)[1:-1], *secret.split("\n"))
    }
    for part in sorted(parts, key=len, reverse=True):
        if len(part) >= SHORTEST_SECRET:
            text = text.replace(part, "[redacted]")
    return text


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def dollars(amount: float) -> str:
    """Word an amount of money so that only 0 looks like 0."""
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def join_limited(
    names: Collection[str], limit: int = 8, separator: str = ", ", width: int = 300
) -> str:
    """Join the first `limit` names, and say how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(one_line(name, width) for name in islice(names, limit)) + more


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that `word` was probably meant to be, if any is close."""
    import difflib  # Imported late: every command loads this module, and few need it.

    by_folded = {_folded(candidate): candidate for candidate in candidates}
    folded = _folded(word[:200])
    matches = difflib.get_close_matches(folded, by_folded, n=1) or [
        name for name in by_folded if len(folded) >= 3 and folded in name
    ]
    return by_folded[matches[0]] if matches else None


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def digest_of(text: str) -> str:
    import hashlib  # Imported late, for the same reason as difflib.

    return hashlib.sha256(text.encode()).hexdigest()
