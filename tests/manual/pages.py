"""Reading the manual's Markdown: its commands with their output, its files, links and anchors."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

OMISSION = "…"
_VARYING = [
    (r"\b\d+(\.\d+)?m?s\b", "<time>"),
    (r"; [\d.]+ times as fast as one by one", ""),  # It is left out where nothing was gained.
    (r"\b\d\d:\d\d:\d\d\b", "<time>"),
    (r'"durationMs":\d+', '"durationMs":<time>'),
    (r"\b(?=[a-f]*\d|[a-f]{6,}\b)[0-9a-f]{6,40}\b", "<id>"),
    (r"127\.0\.0\.1:\d+", "<mock>"),
    (r" +", " "),  # The width of a column depends on the times in it.
]


@dataclass
class Command:
    """A command, and the output that the page shows for it. None means that it shows none."""

    line: str
    shown: list[str] | None


@dataclass
class SavedFile:
    """A block that the paragraph before it tells the reader to "Save this as `name`"."""

    name: str
    text: str


@dataclass
class Excerpt:
    """Any other block. It must be part of the file that the paragraph before it links last."""

    source: str | None
    text: str


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def steps_of(page):
    """What each code block of a page asks of its reader, in order."""
    paragraph = ""
    for token in _tokens(page):
        if token.type == "inline":
            paragraph = token.content
        elif token.type not in ("fence", "code_block"):
            continue
        elif token.info == "console":
            _, *entries = re.split(r"(?m)^\$ ", token.content)
            assert entries, f"a console block has no command:\n{token.content}"
            for line, *shown in (entry.rstrip().split("\n") for entry in entries):
                yield Command(line, shown)
        elif token.info == "sh":
            yield from (Command(line, None) for line in token.content.splitlines())
        elif name := re.search(r"[Ss]ave\s+this\s+as\s+`(.+?)`", paragraph):
            yield SavedFile(name[1], token.content)
        else:
            sources = [None, *re.findall(r"\]\(([^)#]+)", paragraph)]
            yield Excerpt(sources[-1], token.content)


def shows(shown, output):
    """Whether the lines of a page are this output, apart from times, ids and marked omissions.

    An omission on a line of its own stands for any lines, and one within a line for part of it.
    """
    pattern = "".join(
        r"(?:.*\n)*" if line.strip() == OMISSION else _pattern_of(line) for line in shown
    )
    lines = [_steady(line) + "\n" for line in output.strip("\n").splitlines()]
    return re.fullmatch(pattern, "".join(lines)) is not None


def _pattern_of(line):
    return ".*".join(map(re.escape, _steady(line).split(OMISSION))) + r"\n"


def _steady(line):
    for varying, fixed in _VARYING:
        line = re.sub(varying, fixed, line)
    return line.rstrip()


def links_of(page):
    for token in _tokens(page):
        for child in token.children or []:
            if target := child.attrs.get("href") or child.attrs.get("src"):
                yield target


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    tokens, seen = _tokens(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1
