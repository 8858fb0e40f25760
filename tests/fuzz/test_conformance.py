"""Whatever a script prints or a manifest holds, the gate gives a verdict or a refusal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.implementation.conformance_files import read_manifest, read_result
from okstra.implementation.rules.conformance import decide, read_qa_output
from okstra.util.errors import BadInput
from tests.fuzz.mutation import damaged, garbled
from tests.fuzz.properties import can_be_shown, fuzzing, survives_storage

OUTPUT = "REQ R-001: PASS\r\n\x1b[32mREQ R-002 : PASS\x1b(B\x1b[m\nQA-RESULT: PASS\n"
WAIVER = {"acknowledgedBy": "kim", "reason": "No sandbox", "at": "2026-03-04", "scope": ["db"]}
MANIFEST = {
    "entries": [
        {"stageKey": "shop-stage-1", "script": "qa.sh", "requirementIds": ["R-001"]},
        {
            "stageKey": "shop-stage-2",
            "changedPaths": ["api/orders.py"],
            "exemption": {"reason": "Only docs", "declaredAt": "2026-03-04"},
        },
        {"stageKey": "shop-stage-3", "waiver": WAIVER},
    ]
}
RESULT = {"overall": "PASS", "requirements": [{"id": "R-001", "status": "pass"}], "exitCode": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("qa")


@fuzzing
@given(garbled(OUTPUT), st.sampled_from([0, 1, None]))
def test_no_output_outweighs_a_failure(output, exit_code):
    result = read_qa_output(output, exit_code)

    assert survives_storage(result)
    assert result.overall != "PASS" or (exit_code == 0 and not result.failed_requirements)
    assert read_qa_output(f"{output}\nQA-RESULT: FAIL\n{output}", 0).overall == "FAIL"


@fuzzing
@given(manifest=damaged(MANIFEST), result=damaged(RESULT))
def test_manifest_and_result(folder, manifest, result):
    (path := folder / "manifest.json").write_text(manifest, "utf-8")
    (folder / "result-stage-1.json").write_text(result, "utf-8")
    try:
        entries = read_manifest(path).entries
    except BadInput as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
    else:
        assert all(survives_storage(decide(entry, read_result(path, entry))) for entry in entries)
