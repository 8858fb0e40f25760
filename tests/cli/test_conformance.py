import json

import pytest

GATE = ("conformance", "--manifest", "qa/manifest.json")
EXEMPT = {"stageKey": "a-stage-1", "exemption": {"reason": "Docs", "declaredAt": "2026-03-04"}}


def test_each_entry_is_judged_by_the_file_beside_the_manifest(project):
    entries = [{"stageKey": f"shop-stage-{stage}", "owner": "kim"} for stage in range(1, 7)]
    project.write("qa/manifest.json", json.dumps({"entries": entries}))
    project.write("qa/result-stage-1.json", '{"overall": "PASS", "requirements": {}}')
    project.write("qa/result-stage-2.json", '{"overall": "PASS"')
    project.write("qa/result-stage-3.json", '{"overall": "FAIL", "overall": "PASS"}')
    project.write("qa/result-stage-4.json", '{"overall": "OK"}')
    project.write("qa/result-stage-5.json/inside", "")

    outcome = project.okstra(*GATE, "--json")

    verdicts = outcome.json["verdicts"]
    assert (outcome.code, [row["status"] for row in verdicts]) == (1, ["PASS", *["BLOCKING"] * 5])
    assert list(verdicts[0]) == ["stageKey", "status", "ok", "conditional", "message"]
    causes = ["PASS", *["unreadable"] * 4, "never ran"]
    assert all(cause in row["message"] for cause, row in zip(causes, verdicts, strict=True))


@pytest.mark.parametrize(
    ("flags", "code", "status"),
    [
        (["--changed-path", "README.md"], 0, "EXEMPT"),
        (["--changed-path", "api/pay.py"], 1, "BLOCKING"),
        (["--changed-paths-from", "-"], 1, "BLOCKING"),
    ],
)
def test_the_diff_can_void_an_exemption(project, flags, code, status):
    project.write("qa/manifest.json", json.dumps({"entries": [EXEMPT]}))

    outcome = project.okstra(*GATE, *flags, input="migrations/1.py\r\nREADME.md\r\n")

    assert (outcome.code, outcome.stdout.split()[0]) == (code, status)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ([], "one JSON object"),
        ({}, "entries: missing"),
        ({"entries": [{"stageKey": "one"}]}, "-stage-<N>"),
        ({"entries": [EXEMPT | {"waiver": True}]}, "acknowledgedBy"),
        ({"entries": [EXEMPT, {"stageKey": "b-stage-1"}]}, "share result-stage-1.json"),
    ],
)
def test_a_bad_manifest_is_refused(project, manifest, words):
    project.write("qa/manifest.json", json.dumps(manifest))

    outcome = project.okstra(*GATE)

    assert (outcome.code, outcome.stdout) == (2, "")
    assert words in outcome.stderr
