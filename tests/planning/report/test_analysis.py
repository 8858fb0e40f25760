"""What the planner was told, in a plan's report."""

import re

import pytest

from okstra.contracts.report import Finding, Source
from okstra.planning.report.analysis import statements
from okstra.render.markdown import fragment
from okstra.review.report.view import ReportView
from tests.planning.report.samples import planned
from tests.review.report.samples import RENDERERS, assert_in_order, finding


def statement(category, summary, standing="confirmed"):
    source = Source(worker="claude-worker", item_id="F-1", summary=summary, evidence="<b>Seen</b>")
    changes = {"category": category, "summary": summary, "standing": standing, "severity": "high"}
    return Finding.model_validate(finding()).model_copy(update=changes | {"source_items": [source]})


@pytest.fixture
def report():
    made = planned(repair={"workflowVersion": 2})
    made.findings = [
        statement("option", "Send a key"),
        statement("bug", "It charges twice"),
        statement("risk", "A cart has no id"),
        statement("fact", "It never retries", "refuted"),
    ]
    return made


def test_statements_are_listed_by_kind_and_only_a_danger_has_a_severity(report):
    parts = fragment(statements(ReportView(report))).split("### ")[1:]

    assert [(part.split("\n")[0], *re.findall(r" · \*\*(\w+)", part)) for part in parts] == [
        ("Facts", "refuted"),
        ("Risks", "high"),
        ("Options",),
        ("Other findings", "high"),
    ]


def test_the_page_has_the_evidence_as_text(report):
    page = RENDERERS["html"](report)

    assert_in_order(page, "Facts", "It never retries", "&lt;b&gt;Seen", "Risks", "Send a key")
    assert 'id="overview"' not in page
