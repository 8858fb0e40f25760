"""The body of each duty's prompt. None names a worker, so no voter can tell whose claim it is.

What a prompt is about is split until it fits. What only gives context is clipped, and says so.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from okstra.contracts.convergence import CastVote
from okstra.contracts.coverage import ChangedFile
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.findings import Language
from okstra.contracts.report import CheckedCitation, Finding, Report
from okstra.contracts.workflow_spec import AgentTools
from okstra.review.answers.conclusions import task_block
from okstra.review.rules.diff_parts import as_block
from okstra.util.text import one_line, printable

_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


@dataclass(frozen=True, slots=True)
class ChangeView:
    """The part of a change that one prompt shows, and the names of the other changed files."""

    diff: str = ""
    """Ready to stand in a prompt, as `diff_parts` makes it."""
    part: int = 1
    part_count: int = 1
    commit_messages: str = ""
    elsewhere: Sequence[ChangedFile] = ()
    """The changed files whose diff is not here, or not all of it."""

    @classmethod
    def of_part(
        cls, files: Sequence[ChangedFile], diff: str, part: int, part_count: int, messages: str = ""
    ) -> "ChangeView":
        elsewhere = [file for file in files if file.unexamined or file.parts != [part]]
        return cls(diff, part, part_count, messages, elsewhere)


@dataclass(frozen=True, slots=True)
class ShellAccess:
    """What a prompt says of the shell that its worker has."""

    has_network: bool

    @classmethod
    def of(cls, tools: AgentTools | None) -> "ShellAccess":
        return cls(has_network=bool(tools and tools.network))


@dataclass(frozen=True, slots=True)
class Brief:
    """The task and the settings that all the prompts of a run share."""

    task_type: str
    task: str
    language: Language = "en"
    change: ChangeView | None = None
    wants_reproduction: bool = False
    directive: str | None = None
    shell: ShellAccess | None = None
    reserved: int = 0
    """How many characters of each prompt are kept free for the project's conventions."""
    dismissed: Sequence[PlacedDismissal] = ()
    rewritten: Sequence[Finding] = ()
    """The last review's findings whose line has changed."""


@dataclass(frozen=True, slots=True)
class Item:
    """A claim to vote on. It is the input of a recorded step, so it can gain no field."""

    id: str
    summary: str
    evidence: Sequence[str]
    citations: Sequence[CheckedCitation] = ()
    earlier_votes: Sequence[CastVote] = ()


def packet(brief: Brief) -> str:
    return render("packet", brief=brief)


def analysis(brief: Brief, packet_path: str) -> str:
    return render("analysis", brief=brief, packet_path=packet_path)


def critic(brief: Brief, packet_path: str, found: Sequence[Item]) -> str:
    return render("critic", brief=brief, packet_path=packet_path, found=found)


def report_writer(brief: Brief, report: Report) -> str:
    key, block = task_block(report.meta.task_type) or (None, None)
    schema = block and json.dumps(block.model_json_schema()["properties"], indent=1)
    return render("report_writer", brief=brief, report=report, key=key, schema=schema)


def _quote(text: str) -> str:
    """A worker's text, set off so that it cannot pass for a heading or a verdict of ours."""
    return "\n".join(f"> {line}" for line in printable(text).strip().splitlines())


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit:,} more characters are not shown]\n"


def _json(value: object) -> str:
    """On one line by any reckoning, so that nothing in it can pass for a heading or a fence."""
    text = json.dumps(value, ensure_ascii=False)
    return _LINE_BREAK.sub(lambda match: json.dumps(match[0])[1:-1], text)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(sorted(Path(__file__).parents[2].glob("*/prompts/templates"))),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "quote": _quote,
        "json": _json,
        "line": lambda text: one_line(text, 1000),
        "clip": _clip,
        "as_block": as_block,
    }
    return environment


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.md.j2").render(**values)
