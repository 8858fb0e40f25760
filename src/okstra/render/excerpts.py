"""Cited code, and the code in a worker's prose, made ready to show."""

import re
import textwrap
from typing import NamedTuple

from okstra.contracts.findings import Citation
from okstra.contracts.report import CheckedCitation
from okstra.util.text import one_line, printable

LONGEST_LINE = 240

# Apart, since one pattern would search to the end again for each fence that is never closed.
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
        CodeLine(number, _shortened(text), is_cited=number == citation.line)
        for number, text in enumerate(texts, citation.excerpt.first_line)
    ]
    filled = [index for index, line in enumerate(lines) if line.text or line.is_cited]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_LINE else text[: LONGEST_LINE - 1] + "…"


def cited_line(citation: CheckedCitation) -> str:
    excerpt = citation.excerpt
    if not (citation.verified and citation.line and excerpt):
        return ""
    index = citation.line - excerpt.first_line
    return one_line(excerpt.lines[index], 120) if 0 <= index < len(excerpt.lines) else ""


def passages(text: str) -> list[Passage]:
    """Fenced code is kept apart from prose, because its indentation matters."""
    text, found, start = printable(text), [], 0
    while opening := _OPENING.search(text, start):
        if (closing := _CLOSING.search(text, opening.end())) is None:
            break
        found.append(Passage(text[start : opening.start()].strip(), is_code=False))
        found.append(Passage(text[opening.end() : closing.start()], is_code=True))
        start = closing.end()
    found.append(Passage(text[start:].strip(), is_code=False))
    return [passage for passage in found if passage.text.strip()]
