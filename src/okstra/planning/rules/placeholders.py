"""Finds placeholders such as "TBD" in a plan, and tells them from text that only mentions one."""

import re

_WHOLE_VALUE = re.compile(
    r"(?i)[\s*_`\"'(\[]*(?:tbd|tbc|todo|fixme|placeholder|to be (?:determined|decided|defined)"
    r"|<[^<>]+>|\.\.\.|…|\?\?++)[\s*_`\"')\].:!?]*"
)
_SLOT = re.compile(
    r"(?i)(?<!\w)<(?:\.\.\.|…|(?:insert|fill|your|placeholder|path[ /_-]to)[ /_-][^<>]{1,80})>"
)
_SLOT_IN_PATH = re.compile(r"<[^<>]+>")
_MARKER = re.compile(r"\b(?:(?i:tbd)|TODO)\b(?!-[0-9])")
# In lower case it is mostly a noun, as in "add a todo", so only these shapes are gaps.
_LOWER_CASE_TODO = re.compile(
    r"(?im)(?:^|[:=(\[]|\s-|\b(?:is|are|still|all|echo))[ \"']*+(todo)[ \"']*+(?:[:)\]]|[.!]?$)"
    r"|^(todo) (?:-|add|decide|define|fill|write)(?!\w)|\b(todo),? (?:later|for now)\b"
)

_NEARBY = 80
_END_OF_WORD = re.compile(r"[^\w/.-]")
_SIGN_OF_A_PATH = re.compile(r"/|\.\w")
_ONLY_GAPS = re.compile(r"(?i)(?:tbd|tbc|todo|fixme|n/a|unknown|[/.-])+")
_SEARCH = re.compile(r"\b(?:[ef]?grep|rg)\b(?:[^;&|]|(?<! )\|(?! ))*$")
_BEFORE_A_COMMENT = re.compile(
    r"(?i)(?:\b(?:(?:remov|delet|resolv|replac)(?:e|es|ed|ing)|the|this|that|its|an?|no|any|each"
    r"|every|stale|old|existing|remaining|leftover) +[`\"'\u201c]?|`(?=[#/]))[#/ ]*$"
)
_AFTER_A_COMMENT = re.compile(r"(?i)[`\"'\u201d]?[ -](?:comment|marker|app)s?\b(?! (?:the|an?)\b)")


def placeholder_in(text: str, *, is_path: bool = False) -> str | None:
    """Return the placeholder that `text` is or holds, if any."""
    if _WHOLE_VALUE.fullmatch(text):
        return text.strip()
    if slot := (_SLOT_IN_PATH if is_path else _SLOT).search(text):
        return slot[0]
    if todo := _LOWER_CASE_TODO.search(text):
        return next(filter(None, todo.groups()))
    return next((m[0] for m in _MARKER.finditer(text) if not _is_mentioned(text, m)), None)


def _is_mentioned(text: str, marker: re.Match[str]) -> bool:
    """Whether the marker is only mentioned: "remove the TODO comment", `grep TBD`, docs/TODO.md."""
    before = text[max(0, marker.start() - _NEARBY) : marker.start()]
    after = text[marker.end() : marker.end() + _NEARBY]
    word = _rest_of_word(before[::-1])[::-1] + marker[0] + _rest_of_word(after)
    if _SEARCH.search(before) or (_SIGN_OF_A_PATH.search(word) and not _ONLY_GAPS.fullmatch(word)):
        return True
    return marker[0] == "TODO" and bool(
        _BEFORE_A_COMMENT.search(before) or _AFTER_A_COMMENT.match(after)
    )


def _rest_of_word(text: str) -> str:
    return _END_OF_WORD.split(text, maxsplit=1)[0]
