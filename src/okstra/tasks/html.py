"""A report as one HTML file that needs no network and no JavaScript."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import Report
from okstra.implementation.report.hashes import short_commit, short_digest
from okstra.implementation.report.view import ReceiptView
from okstra.planning.report import verification
from okstra.planning.report.view import PlanView
from okstra.render import excerpts
from okstra.render.graph.drawing import Drawing
from okstra.render.i18n import Words
from okstra.render.links import Links, records, web_url
from okstra.render.timeline import Timeline
from okstra.review.report import outline, votes
from okstra.review.report.caveats import notices
from okstra.review.report.finding_text import Phrases
from okstra.tasks.debrief import cost_rows, debrief
from okstra.util.text import printable

TEMPLATES = Path(__file__).with_name("templates")

_CODE_SPAN = re.compile(r"(?<!`)(``?)([^`\n]+)\1(?!`)")


def render_html(report: Report) -> str:
    words = Words(report.meta.report_language)
    plan, proven = report.implementation_planning, report.proven
    template, sheets = _template_and_sheets(report)
    style = "".join((TEMPLATES / sheet).read_text("utf-8") for sheet in sheets)
    page = _environment().get_template(template)
    return page.render(
        report=report,
        style=Markup(style),
        policy=Markup(_policy(style)),
        words=words,
        phrases=Phrases(report, words),
        links=Links(report.meta),
        notices=notices(report, words),
        debrief=debrief(report, words),
        costs=cost_rows(report.debrief.cost, words),
        sections=outline.sections(report),
        tallies=outline.rule_tallies(report),
        workers=votes.matrix_workers(report),
        timeline=Timeline(report.execution_status),
        plan=PlanView(report, plan, words) if plan else None,
        receipt=ReceiptView(proven, report.meta.run_id, words) if proven else None,
    )


def _template_and_sheets(report: Report) -> tuple[str, list[str]]:
    if report.proven:
        return "receipt/page.html.j2", ["report.css", "plan/plan.css", "receipt/receipt.css"]
    if report.implementation_planning:
        return "plan/page.html.j2", ["report.css", "plan/plan.css"]
    return "report.html.j2", ["report.css"]


def _policy(style: str) -> str:
    """Allows this one style sheet and nothing else, should escaping ever fail."""
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=_without_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # Each template is compiled for one use, so folding constants only costs.
    )
    environment.filters.update(
        inline=_with_code_spans,
        number="{:,}".format,
        short_commit=short_commit,
        short_digest=short_digest,
    )
    environment.globals.update(
        SEVERITIES=SEVERITIES,
        MARKS=votes.MARKS,
        PLAN_MARKS=verification.MARKS,
        Drawing=Drawing,
        cited_line=excerpts.cited_line,
        code_lines=excerpts.code_lines,
        passages=excerpts.passages,
        place=excerpts.place,
        main_citation=outline.main_citation,
        matrix_rows=votes.matrix_rows,
        records=records,
        web_url=web_url,
    )
    return environment


def _without_controls(value: object) -> object:
    # Not `isinstance`: Markup is a str too, and was cleaned when it was made.
    return printable(value) if type(value) is str and not value.isprintable() else value


def _with_code_spans(text: str) -> Markup:
    """Escaped first, so the only tags are these."""
    return Markup(_CODE_SPAN.sub(r"<code>\2</code>", str(escape(printable(text)))))
