"""The title and the text of a pull request. It leaves this machine, so it links to nothing here."""

import re
from collections.abc import Iterable, Iterator, Sequence

from okstra.contracts.findings import Language
from okstra.contracts.receipt import PullRequestText, VerifiedCommit
from okstra.implementation.report.checks import checks, on_head, short_commit
from okstra.render.document import (
    Block,
    Bullets,
    Code,
    Fixed,
    Heading,
    Inline,
    Join,
    Paragraph,
    Prose,
    spaced,
)
from okstra.render.i18n import Words
from okstra.render.markdown import fragment
from okstra.render.markdown_text import for_a_forge, text
from okstra.render.quoting import first_sentence
from okstra.util.text import one_line

LONGEST_TITLE = 72

_FRONT_MATTER = re.compile(r"\A\s*---\n.*?\n---\n", re.DOTALL)
_HEADING = re.compile(r"\A#{1,6}[ \t]+(.+)")
_REFERENCE = re.compile(
    r"(?:(?<![^\W_])@\w[\w/-]*+|(?:[\w.-]+/[\w.-]+)?[#!]\d++|\bGH-\d++|\S*/issues/\d++)+",
    re.IGNORECASE,
)
# Only folders that belong to a machine: `/api/orders` may well be what the change is about.
_MACHINE_PATH = re.compile(
    r"""
    (?<![\w.~-])
    (?: ~(?=/)
      | /(?:home|Users)/[\w.-]+
      | /(?:root|tmp|var|private|mnt|opt|srv|usr|work|workspaces?|Volumes)(?![\w-])
    )
    (?P<last>/[^\s/'"`]+)*
    """,
    re.VERBOSE,
)


def pull_request(
    proven: VerifiedCommit, open_risks: Sequence[str], language: Language
) -> PullRequestText:
    objective = _without_local_paths(_FRONT_MATTER.sub("", proven.goal.objective)).strip()
    blocks = _body(proven, objective, open_risks, Words(language))
    return PullRequestText(
        title=_title(objective) or _title(proven.branch),
        body=for_a_forge(fragment(blocks)) + "\n",
    )


def as_markdown(request: PullRequestText) -> str:
    """Write a pull request as one document. Its title is plain text, so it is escaped."""
    return f"# {for_a_forge(text(request.title))}\n\n{request.body}"


def _title(objective: str) -> str:
    heading = _HEADING.match(objective)
    opening = re.split(r"\n\s*\n|\n(?=[-*#] )", objective)[0]
    title = one_line(heading[1]) if heading else first_sentence(opening)
    shorter = (_as_code(_shortened(title, limit)) for limit in range(LONGEST_TITLE, 0, -1))
    return next(title for title in shorter if len(title) <= LONGEST_TITLE)


def _shortened(title: str, limit: int) -> str:
    if len(title) <= limit:
        return title
    whole_words = title[:limit].rpartition(" ")[0]
    return (whole_words or title[: limit - 1]).rstrip(",;:") + "…"


def _as_code(title: str) -> str:
    """Put mentions and issue numbers in backticks, so that a title notifies and closes nothing."""
    if not _REFERENCE.search(title):
        return title
    return _REFERENCE.sub(r"`\g<0>`", title.replace("`", ""))


def _body(
    proven: VerifiedCommit, objective: str, risks: Sequence[str], words: Words
) -> Iterator[Block]:
    def heading(name: str) -> Block:
        return Heading(2, words(f"receipt.{name}"))

    yield from (heading("why"), Prose(_HEADING.sub(r"\1\n", objective).strip()))
    if proven.criteria:
        yield heading("criteria")
        yield _lines(
            spaced(
                Fixed("[x]" if result.met else "[ ]"),
                _without_local_paths(f"{result.id}: {result.text}"),
            )
            for result in proven.criteria
        )
    yield heading("evidence")
    ran = checks(on_head(proven), words)
    key = "receipt.ran-on" if ran else "receipt.no-checks"
    yield Paragraph(words(key, commit=proven.head_commit))
    yield _lines(
        Join(
            [
                spaced(check.mark, Code([_without_local_paths(check.evidence.command)])),
                check.result,
            ],
            ": ",
        )
        for check in ran
    )
    if proven.commits:
        yield heading("commits")
        yield _lines(
            _without_local_paths(f"{short_commit(c.id)} {c.subject}") for c in proven.commits
        )
    yield heading("risks")
    listed = [Prose(_without_local_paths(risk)) for risk in risks]
    yield Bullets(listed) if listed else Paragraph(words("receipt.no-risks"))


def _lines(lines: Iterable[Inline]) -> Block:
    return Bullets([*map(Paragraph, lines)])


def _without_local_paths(said: str) -> str:
    """Shorten each path on this machine to its last name."""
    return _MACHINE_PATH.sub(r"…\g<last>", said)
