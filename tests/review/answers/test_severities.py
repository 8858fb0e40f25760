import json

import pytest

from okstra.contracts.findings import SEVERITIES, Expectation
from okstra.review.answers.analysis import read_analysis
from okstra.review.prompts import bodies
from okstra.tasks.answer_checkers import accept
from okstra.util.errors import InvalidAnswer

SPELLINGS = {
    "critical": [
        *("P0", "**Critical**", "`CRITICAL`", "_critical_", "[P0]", "sev1", "SEV-1", "Sev 0"),
        *("Severity 1", "Blocker", "🔴", "🚨 Critical!", "치명적", "심각", "P0 - Critical"),
        *("Critical/P0", "Severity: critical", "very high", "\uff23ritical"),
        "Critical (high impact)",
    ],
    "high": [
        *("High (data loss)", "HIGH: loses data", "high - data loss", "high — auth", "High."),
        *("P1", "sev2", "Major", "error", "🔴 High", "높음", "높음 (데이터 손실)", "high-severity"),
        *("High risk", "High (low effort)", "High (critical path)", "**High** (P1)"),
        *("High: critical data is lost", "High (low-memory hosts)"),
    ],
    "medium": [
        *("Moderate", "warning", "P2", "med", "⚠️", "보통", "Medium, since it is rare"),
        *("Medium (high impact, low likelihood)", "Medium - not critical"),
    ],
    "low": [
        *("P3", "nit", "Info", "non-blocking", "🟢", "낮음", "Low (error message)", "trivial"),
        *("Low (not a blocker)", "negligible"),
    ],
}
UNCLEAR = [
    *("spicy", "unknown", "n/a", "none", "?", "low?", "...", "<critical, high, medium or low>"),
    *("high/medium", "medium-high", "low to high", "High, medium", "Low (critical if exposed)"),
    *("Medium (could be high under load)", "Low (high severity)", "Medium (high in production)"),
    *("not critical", "non-critical", "P9", "severity", "🔴🟢", "🦄", "1", "9/10", "highway"),
    *(0, 1, 9.8, True, False, ["high"], [], {"level": "high"}),
]


def answer(**fields):
    return json.dumps({"findings": [{"summary": "Charged twice", **fields}]})


def severity(**fields):
    return read_analysis(answer(**fields)).findings[0].severity


@pytest.mark.parametrize("level", SEVERITIES)
def test_common_spellings_are_understood(level):
    read = {written: severity(severity=written) for written in SPELLINGS[level]}

    assert read == dict.fromkeys(SPELLINGS[level], level)


@pytest.mark.parametrize("key", ["severity", "priority"])
@pytest.mark.parametrize("written", UNCLEAR, ids=repr)
def test_an_unclear_one_is_asked_for_again(key, written):
    with pytest.raises(InvalidAnswer, match=r"findings\[0\].*critical, high, medium, low"):
        accept(Expectation(kind="analysis"), answer(**{key: written}))


@pytest.mark.parametrize(
    ("fields", "level"),
    [
        ({}, "medium"),
        ({"severity": None}, "medium"),
        ({"Severity": "high"}, "high"),
        ({"SEVERITY": "high", "severity": None}, "high"),
        ({"severity_level": "high"}, "high"),
        ({"priority": "P0"}, "critical"),
        ({"level": "error"}, "high"),
        ({"심각도": "높음"}, "high"),
        ({"severity": "high", "priority": 3, "severityReason": "It loses data"}, "high"),
        ({"impact": "High"}, "high"),
        ({"impact": "The card is charged twice"}, "medium"),
        ({"summary": "[P1] Charged twice"}, "high"),
        ({"summary": "**Critical**: charged twice"}, "critical"),
        ({"summary": "High load drops orders"}, "medium"),
    ],
)
def test_where_it_may_be_stated(fields, level):
    assert severity(**fields) == level


def test_two_that_differ_are_asked_for_again():
    with pytest.raises(InvalidAnswer, match='"low" and "high"'):
        severity(severity="low", Severity="high")


@pytest.mark.parametrize(
    ("written", "level"), [(" Blocker", "critical"), ("P0", "medium"), ("spicy", "medium")]
)
def test_a_run_of_version_1_reads_as_it_did(written, level):
    kept = accept(Expectation(kind="analysis"), answer(severity=written), strict=False)

    assert read_analysis(kept, strict=False).findings[0].severity == level


def test_the_prompt_defines_each():
    prompt = bodies.render("findings_format", brief=bodies.Brief("error-analysis", "Look."))

    assert all(f"- `{level}`: " in prompt for level in SEVERITIES)
