"""What the planner was told, in a plan's report."""

import pytest

from okstra.contracts.report import Finding, Source
from okstra.planning.report.analysis import analysis_parts
from okstra.render.i18n import Words
from okstra.tasks.render import RENDERERS
from tests.planning.report.samples import planned
from tests.review.report.samples import assert_in_order, finding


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
    parts = analysis_parts(report, Words("en"), in_full=False)

    assert [(part.heading.title, *part.entries[0].tags) for part in parts] == [
        ("Facts", "refuted"),
        ("Risks", "high"),
        ("Options",),
        ("Other findings", "high"),
    ]


def test_the_page_has_the_evidence_as_text(report):
    page = RENDERERS["html"](report)

    assert_in_order(page, "Facts", "It never retries", "&lt;b&gt;Seen", "Risks", "Send a key")
    assert 'id="overview"' not in page
