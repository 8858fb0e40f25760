import json

import pytest

from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.prompts.bodies import Brief, render
from okstra.util.errors import InvalidAnswer

FORM = render("plan_analysis_format", brief=Brief("implementation-planning", "Add a key."))
CITED = {"path": "shop/checkout.py", "line": 22, "quote": "gateway.charge("}
ANSWER = json.dumps(
    {
        "summary": "One call site.",
        "facts": [{"statement": "charge retries", "citations": [CITED]}],
        "constraints": ["The signature is public"],
        "risks": [{"statement": "Old carts have no key", "impact": "high"}],
        "options": [{"statement": "Send a key", "evidence": "It takes one.", "cost": "A column."}],
    }
)


@pytest.mark.parametrize("before", ["", FORM, 'Its config is {"options": ["-x"]}. '])
def test_each_entry_becomes_a_finding_of_its_kind(before):
    analysis = read_plan_analysis(before + ANSWER)

    assert [(f.category, f.severity, f.summary) for f in analysis.findings] == [
        ("fact", "low", "charge retries"),
        ("constraint", "low", "The signature is public"),
        ("risk", "high", "Old carts have no key"),
        ("option", "low", "Send a key"),
    ]
    assert analysis.findings[0].citations[0].quote == CITED["quote"]
    assert analysis.findings[3].evidence == "It takes one.\nCost: A column."


@pytest.mark.parametrize(
    ("answer", "summaries"),
    [
        ({"findings": [{"summary": "No key"}]}, ["No key"]),
        ({"findings": [{"summary": "No key"}], "risks": ["Late"]}, ["Late", "No key"]),
        ({"summary": "Nothing.", "facts": [], "risks": []}, []),
    ],
)
def test_a_list_of_findings_and_an_empty_answer_are_read(answer, summaries):
    assert [f.summary for f in read_plan_analysis(json.dumps(answer)).findings] == summaries


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("It looks easy.", "found no JSON object"),
        (FORM, "repeats the template"),
        (ANSWER[:-20], "the JSON object"),
        (ANSWER + '{"facts": []}', "different JSON objects"),
        ('{"risks": [{"impact": "high"}]}', r'risks\[0\] has no "statement"'),
    ],
)
def test_what_cannot_be_read_is_asked_for_again(answer, fault):
    with pytest.raises(InvalidAnswer, match=fault):
        read_plan_analysis(answer)


def test_a_risk_with_a_severity_may_describe_its_impact():
    risk = {"statement": "Old carts have no key", "severity": "high", "impact": "Double charges"}

    assert read_plan_analysis(json.dumps({"risks": [risk]})).findings[0].severity == "high"
