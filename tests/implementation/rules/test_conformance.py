from datetime import UTC, datetime

import pytest

from okstra.contracts.conformance import ManifestEntry, StageQaResult
from okstra.contracts.goal import StageGoal, Waiver
from okstra.implementation.rules.conformance import (
    UnreadableResult,
    decide,
    entry_for,
    read_qa_output,
)

EXEMPTION = {"reason": "Only docs", "declaredAt": "2026-03-04"}
WAIVER = {"acknowledgedBy": "kim", "reason": "No sandbox", "at": "2026-03-04", "scope": ["db"]}
PASSED, FAILED = {"overall": "PASS"}, {"overall": "FAIL"}


@pytest.mark.parametrize(
    ("output", "exit_code", "overall", "requirements"),
    [
        ("REQ R-001: PASS\nQA-RESULT: PASS\n", 0, "PASS", {"R-001": "PASS"}),
        ("50%\r\x1b[32mQA-RESULT: PASS\x1b(B\x1b[m \r\n", 0, "PASS", {}),
        ("QA-RESULT: PASS", 1, "FAIL", {}),
        ("QA-RESULT: PASS", None, "FAIL", {}),
        ("QA-RESULT: FAIL (2 errors)\nQA-RESULT: PASS", 0, "FAIL", {}),
        ("REQ R-1: FAIL: 500\nREQ R-1: PASS\nQA-RESULT: PASS", 0, "FAIL", {"R-1": "FAIL"}),
        ("+ echo QA-RESULT: PASS", 0, "MISSING", {}),
        ("QA-RESULT: PASS or FAIL", 0, "MISSING", {}),
        ("REQ R-1: FAIL", 1, "MISSING", {"R-1": "FAIL"}),
        ("", 0, "MISSING", {}),
    ],
)
def test_reading_a_script(output, exit_code, overall, requirements):
    result = read_qa_output(output, exit_code)

    assert (result.overall, result.requirements) == (overall, requirements)


@pytest.mark.parametrize(
    ("keys", "result", "status", "words"),
    [
        ({"exemption": EXEMPTION, "waiver": WAIVER}, FAILED, "EXEMPT", "Only docs"),
        ({"exemption": EXEMPTION, "changedPaths": ["docs/api.md"]}, None, "EXEMPT", "Only docs"),
        ({"exemption": EXEMPTION, "changedPaths": ["src/auth.py"]}, None, "EXEMPT", "Only docs"),
        ({"exemption": EXEMPTION, "changedPaths": ["api/a.py"]}, None, "BLOCKING", "api/a.py"),
        ({"exemption": EXEMPTION, "changedPaths": ["1.sql"]}, PASSED, "PASS", "stored-data"),
        (
            {"exemption": EXEMPTION, "changedPaths": "1.sql", "waiver": WAIVER},
            None,
            "WAIVED",
            "kim",
        ),
        ({"exemption": {"reason": "Docs"}}, None, "BLOCKING", "lacks declaredAt"),
        ({"exemption": {}}, None, "BLOCKING", "lacks reason, declaredAt"),
        ({"waiver": WAIVER}, PASSED, "WAIVED", "No sandbox"),
        *(({"waiver": WAIVER | {key: " "}}, None, "BLOCKING", f"lacks {key}") for key in WAIVER),
        ({"waiver": None, "requires": ["db"]}, PASSED, "PASS", "said PASS"),
        ({}, None, "BLOCKING", "never ran"),
        ({}, {"overall": "MISSING"}, "BLOCKING", "no QA-RESULT marker"),
        ({}, FAILED, "BLOCKING", "FAIL"),
        ({}, UnreadableResult("not JSON"), "BLOCKING", "result-stage-2.json is unreadable"),
        ({}, PASSED | {"exitCode": 3}, "BLOCKING", "exited 3"),
        *(
            ({}, PASSED | {"requirements": requirements}, "BLOCKING", "FAIL for R-1")
            for requirements in (
                {"R-1": "fail"},
                {"R-1": {"status": "FAIL"}},
                [{"id": "R-1", "status": "FAIL"}, {"id": "R-1", "status": "PASS"}],
            )
        ),
    ],
)
def test_the_first_row_that_fits_decides(keys, result, status, words):
    entry = ManifestEntry.model_validate({"stageKey": "shop-stage-2", **keys})
    verdict = decide(entry, StageQaResult(**result) if isinstance(result, dict) else result)

    assert (verdict.status, verdict.ok) == (status, status != "BLOCKING")
    assert verdict.conditional == (status == "WAIVED")
    assert words in verdict.message


@pytest.mark.parametrize(("changed", "status"), [("README.md", "EXEMPT"), ("a.proto", "WAIVED")])
def test_a_units_entry_carries_its_excuses(changed, status):
    now = datetime(2026, 3, 4, tzinfo=UTC)
    waiver = Waiver(acknowledged_by="kim", reason="No sandbox", at=now, scope="stage 3")
    unit = StageGoal(
        stage=3, title="Pay", write_paths=[], checks=[], exemption="Docs", waiver=waiver
    )

    entry = entry_for(unit, task_key="shop", changed_paths=[changed], declared_at=now)

    assert (entry.result_name, decide(entry, None).status) == ("result-stage-3.json", status)
