"""The title and the text of a pull request. It leaves this machine, so it links to nothing here."""

import re
from collections.abc import Sequence

from okstra.contracts.findings import Language
from okstra.contracts.receipt import Proven, PullRequest
from okstra.reports.markdown_text import Blocks, bullets, code, prose, text
from okstra.reports.receipt.checks import checks, on_head
from okstra.reports.receipt.hashes import short_commit
from okstra.reports.sentences import first_sentence
from okstra.reports.words import Words
from okstra.rules.text import one_line

LONGEST_TITLE = 72

_FRONT_MATTER = re.compile(r"\A\s*---\n.*?\n---\n", re.DOTALL)
_HEADING = re.compile(r"\A#{1,6}[ \t]+(.+)")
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


def pull_request(proven: Proven, open_risks: Sequence[str], language: Language) -> PullRequest:
    objective = _portable(_FRONT_MATTER.sub("", proven.goal.objective)).strip()
    blocks = _body(proven, objective, open_risks, Words(language))
    return PullRequest(
        title=_title(objective) or _title(proven.branch),
        body="\n\n".join(filter(None, blocks)) + "\n",
    )


def _title(objective: str) -> str:
    heading = _HEADING.match(objective)
    opening = re.split(r"\n\s*\n|\n(?=[-*#] )", objective)[0]
    title = one_line(heading[1]) if heading else first_sentence(opening)
    if len(title) <= LONGEST_TITLE:
        return title
    whole_words = title[:LONGEST_TITLE].rpartition(" ")[0]
    return (whole_words or title[: LONGEST_TITLE - 1]).rstrip(",;:") + "…"


def _body(proven: Proven, objective: str, risks: Sequence[str], words: Words) -> Blocks:
    def heading(name: str) -> str:
        return f"## {words(f'receipt.{name}')}"

    yield from (heading("why"), prose(_HEADING.sub(r"\1\n", objective).strip()))
    if proven.criteria:
        yield heading("criteria")
        yield bullets(
            f"[{'x' if result.met else ' '}] {text(_portable(f'{result.id}: {result.text}'))}"
            for result in proven.criteria
        )
    yield heading("evidence")
    ran = checks(on_head(proven), words)
    yield text(words("receipt.ran-on" if ran else "receipt.no-checks", commit=proven.head_commit))
    yield bullets(f"{c.mark} {code(_portable(c.evidence.command))}: {c.result}" for c in ran)
    if proven.commits:
        yield heading("commits")
        yield bullets(text(_portable(f"{short_commit(c.id)} {c.subject}")) for c in proven.commits)
    yield heading("risks")
    yield bullets(prose(_portable(risk)) for risk in risks) or words("receipt.no-risks")


def _portable(said: str) -> str:
    """Of a path on this machine, only the last name is kept."""
    return _MACHINE_PATH.sub(r"…\g<last>", said)
