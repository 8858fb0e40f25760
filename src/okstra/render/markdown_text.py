"""Escaping untrusted text, so that Markdown shows it and does nothing else.

Only what could act as syntax is escaped, because many people read the file unrendered.
"""

import re

from okstra.render.excerpts import passages
from okstra.util.text import printable

_SYNTAX = re.compile(
    r"""
      # A code span is kept if it holds no tag, and cannot end a table's cell.
      (?P<code>(?<!`)(?P<ticks>``?)[^`<|]+(?P=ticks)(?!`))
    | (?P<mail>(?<=\S)@(?=[\w-]+\.\w))
    | [\\`*\[\]<|~]
    | (?<![^\W_])_ | _(?![^\W_])        # Inside a word, an underscore is only itself.
    | &(?=\#?\w+;)
    | :(?=//) | (?<=www)\.              # A bare address would become a link.
    | ^[-+=>\#:] | \#$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_ISSUE = r"(?:\\?[#!]|\bGH-|/issues/)(?=\d)"
_FORGE_SYNTAX = re.compile(
    rf"""
      (?P<reference>(?<![^\W_])@(?=[\w\\]) | {_ISSUE})
    | (?P<command>^[ ]*+(?=/))
    | \\.
    | (?P<code>(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`))
    | `++  # Backticks that nothing closes are text, and no shorter run of them opens code.
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_CLOSES_AN_ISSUE = re.compile(
    rf"\b(?:clos|fix|resolv|implement)\w{{0,3}}:? ++(?:issues? ++)?\S{{0,200}}?{_ISSUE}",
    re.IGNORECASE,
)
_BACKTICKS = re.compile("`+")


def text(untrusted: str) -> str:
    """One line, which is safe anywhere: in a heading, a list or a table's cell."""
    return _LIST_NUMBER.sub(r"\1\\\2", _SYNTAX.sub(_escaped, _flat(untrusted)))


def _escaped(match: re.Match[str]) -> str:
    if match["mail"]:
        return "@&NoBreak;"  # GitHub finds mail addresses after it has read the escapes.
    return match["code"] or f"\\{match[0]}"


def _flat(untrusted: str) -> str:
    return " ".join(printable(untrusted).split())


def code(untrusted: str) -> str:
    """A code span. Not for a table's cell, which a `|` would end even here."""
    content = _flat(untrusted) or " "
    ticks = _ticks_beyond(content, at_least=1)
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{content}{padding}{ticks}"


def fenced(untrusted: str, language: str = "") -> str:
    content = printable(untrusted)
    fence = _ticks_beyond(content, at_least=3)
    return f"{fence}{language}\n{content}\n{fence}"


def _ticks_beyond(content: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in _BACKTICKS.findall(content))])


def prose(untrusted: str) -> str:
    """Paragraphs, with their line breaks and fenced code."""
    return "\n\n".join(
        fenced(passage.text) if passage.is_code else _paragraphs(passage.text)
        for passage in passages(untrusted)
    )


def _paragraphs(untrusted: str) -> str:
    paragraphs = re.split(r"\n\s*\n", untrusted)
    return "\n\n".join("  \n".join(map(text, lines.split("\n"))) for lines in paragraphs)


def for_a_forge(markdown: str) -> str:
    """Markdown that okstra wrote, with no mention, issue reference or quick action left to act.

    GitHub and GitLab look for the first two after they have read the escapes, so a backslash
    stops neither. A word joiner does, and cannot be seen.
    """
    return _FORGE_SYNTAX.sub(_without_effect, markdown)


def _without_effect(match: re.Match[str]) -> str:
    if match["reference"]:
        return f"{match[0]}&NoBreak;"
    if match["command"] is not None:
        return f"{match[0]}\\"
    # Code is left to be copied, unless it could close an issue from a squashed commit's message.
    return _CLOSES_AN_ISSUE.sub("\\g<0>\u2060", match[0])
