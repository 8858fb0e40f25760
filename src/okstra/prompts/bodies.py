"""The body of each duty's prompt. None names a worker, so no voter can tell whose claim it is."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from okstra.contracts.convergence import CastVote
from okstra.contracts.findings import Language
from okstra.contracts.inquiry import Change
from okstra.contracts.report import CheckedCitation, Report
from okstra.prompts.conclusions import task_block
from okstra.rules.text import one_line, printable

_FINDINGS_FOR_CONTEXT = 200


@dataclass(frozen=True, slots=True)
class Brief:
    """What all prompts of a run share."""

    task_type: str
    task: str
    language: Language = "en"
    change: Change | None = None
    wants_reproduction: bool = False
    directive: str | None = None


@dataclass(frozen=True, slots=True)
class Item:
    """A claim to vote on."""

    id: str
    summary: str
    evidence: Sequence[str]
    citations: Sequence[CheckedCitation] = ()
    earlier_votes: Sequence[CastVote] = field(default=())


def packet(brief: Brief) -> str:
    return _render("packet", brief=brief)


def analysis(brief: Brief, packet_path: str) -> str:
    return _render("analysis", brief=brief, packet_path=packet_path)


def critic(brief: Brief, packet_path: str, found: Sequence[Item]) -> str:
    shown = found[:_FINDINGS_FOR_CONTEXT]
    return _render("critic", brief=brief, packet_path=packet_path, found=shown)


def reverify(brief: Brief, items: Sequence[Item], *, adversarial: bool) -> str:
    return _render("reverify", brief=brief, items=items, adversarial=adversarial)


def report_writer(brief: Brief, report: Report) -> str:
    key, block = task_block(report.meta.task_type)
    schema = json.dumps(block.model_json_schema()["properties"], indent=1)
    findings = report.findings[:_FINDINGS_FOR_CONTEXT]
    return _render("report_writer", brief=brief, findings=findings, key=key, schema=schema)


def _quote(text: str) -> str:
    """A worker's text, set off so that it cannot pass for a heading or a verdict of ours."""
    return "\n".join(f"> {line}" for line in printable(text).strip().split("\n"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("okstra.prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quote": _quote, "line": lambda text: one_line(text, 1000)}
    return environment


def _render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.md.j2").render(**values)
