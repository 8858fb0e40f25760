"""Telling a gap that a planner left from text that is only about such a gap."""

import re

_WHOLE_VALUE = re.compile(
    r"(?i)[\s*_`\"'(\[]*(?:tbd|tbc|todo|fixme|placeholder|to be (?:determined|decided|defined)"
    r"|<[^<>]+>|\.\.\.|…|\?\?++)[\s*_`\"')\].:!?]*"
)
_SLOT = re.compile(
    r"(?i)(?<!\w)<(?:\.\.\.|…|(?:insert|fill|your|placeholder|path[ /_-]to)[ /_-][^<>]{1,80})>"
)
_SLOT_IN_PATH = re.compile(r"<[^<>]+>")
_MARKER = re.compile(r"(?<![\w/.|-])(?:(?i:tbd)|TODO|^(?i:todo)(?=:))(?![\w/|-]|\.\w)")

_NEARBY = 80
_MENTIONED_BEFORE = re.compile(
    r"(?i)(?:\b(?:(?:remov|delet|resolv|replac|refus)(?:e|es|ed|ing)|(?:fix|address)(?:es)?"
    r"|(?:implement|find|reject|drop|clear|contain)s?|no|any|each|every|all|stale|old|existing"
    r"|remaining|leftover)(?: the| an?)? +|\b(?:grep|rg|sed|awk)\b[^;&|]*|[`\"'\u201c][#/ ]*)$"
)
_MENTIONED_AFTER = re.compile(
    r"(?i)[`\"'\u201d]? (?:comment|marker|note|tag|list|item|app|line|file|stub|status|label)s?\b"
)
_ARTICLE = re.compile(r"(?i)\b(?:the|this|that|its) +$")


def placeholder_in(text: str, *, is_path: bool = False) -> str | None:
    """The placeholder that `text` is or holds."""
    if _WHOLE_VALUE.fullmatch(text):
        return text.strip()
    if slot := (_SLOT_IN_PATH if is_path else _SLOT).search(text):
        return slot[0]
    return next((m[0] for m in _MARKER.finditer(text) if not _is_mentioned(text, m)), None)


def _is_mentioned(text: str, marker: re.Match[str]) -> bool:
    """As in "remove the TODO comment" or `grep TODO`."""
    before = text[max(0, marker.start() - _NEARBY) : marker.start()]
    return bool(
        _MENTIONED_BEFORE.search(before)
        or _MENTIONED_AFTER.match(text, marker.end())
        or (marker[0] == "TODO" and _ARTICLE.search(before))  # "The TBD column" is a gap.
    )
