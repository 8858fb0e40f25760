"""Cited code, and the code in a worker's prose, made ready to show."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from okstra.contracts.findings import Citation
from okstra.contracts.report import CheckedCitation, Suggestion
from okstra.util.text import one_line, printable, shortened, spelled_out

LONGEST_LINE = 240

# These are two patterns, since one would search to the end again for each unclosed fence.
_OPENING = re.compile(r"^ {0,3}```[\w+-]*\n", re.MULTILINE)
_CLOSING = re.compile(r"\n {0,3}``` *$", re.MULTILINE)


class CodeLine(NamedTuple):
    """A numbered line of a cited file."""

    number: int
    text: str
    is_cited: bool


class Passage(NamedTuple):
    """A stretch of a worker's text: either prose, or the inside of a code fence."""

    text: str
    is_code: bool


def place(citation: Citation | CheckedCitation) -> str:
    path = one_line(citation.path)
    return f"{path}:{citation.line}" if citation.line else path


def code_lines(citation: CheckedCitation) -> list[CodeLine]:
    """A citation's excerpt, without its common indent or the blank lines at either end."""
    if not citation.excerpt:
        return []
    shown = (printable(line).replace("\n", " ").expandtabs(4) for line in citation.excerpt.lines)
    texts = textwrap.dedent("\n".join(shown)).split("\n")
    lines = [
        CodeLine(number, shortened(text, LONGEST_LINE), is_cited=number == citation.line)
        for number, text in enumerate(texts, citation.excerpt.first_line)
    ]
    filled = [index for index, line in enumerate(lines) if line.text or line.is_cited]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def numbered(lines: Sequence[CodeLine]) -> list[str]:
    """The lines as plain text, each after its number. An arrow marks the cited one."""
    width = len(str(lines[-1].number)) if lines else 0
    return [f"{'>' if cited else ' '} {n:>{width}} | {text}".rstrip() for n, text, cited in lines]


def diff_lines(suggestion: Suggestion) -> list[str]:
    """A suggestion as the lines of a diff, without their common indent."""
    old, new = suggestion.original, suggestion.replacement
    head = _alike_at_start(old, new)
    tail = _alike_at_start(old[head:][::-1], new[head:][::-1])
    signed = [
        *((" ", line) for line in old[:head]),
        *(("-", line) for line in old[head : len(old) - tail]),
        *(("+", line) for line in new[head : len(new) - tail]),
        *((" ", line) for line in old[len(old) - tail :]),
    ]
    shown = (spelled_out(line).replace("\n", " ") for _, line in signed)
    texts = textwrap.dedent("\n".join(shown)).split("\n")
    return [f"{sign} {text}" for (sign, _), text in zip(signed, texts, strict=False)]


def _alike_at_start(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def cited_line(citation: CheckedCitation) -> str:
    excerpt = citation.excerpt
    if not (citation.verified and citation.line and excerpt):
        return ""
    index = citation.line - excerpt.first_line
    return one_line(excerpt.lines[index], 120) if 0 <= index < len(excerpt.lines) else ""


def passages(text: str) -> list[Passage]:
    """Split a text into prose and fenced code, whose indentation must be kept."""
    text, found, start = printable(text), [], 0
    while opening := _OPENING.search(text, start):
        if (closing := _CLOSING.search(text, opening.end())) is None:
            break
        found.append(Passage(text[start : opening.start()].strip(), is_code=False))
        found.append(Passage(text[opening.end() : closing.start()], is_code=True))
        start = closing.end()
    found.append(Passage(text[start:].strip(), is_code=False))
    return [passage for passage in found if passage.text.strip()]
