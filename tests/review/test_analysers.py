"""The real ruff and bandit."""

import json

from tests.panel import INJECTION, report_of


def test_they_confirm_each_other_as_one_family_and_name_what_they_could_not_parse(project, panel):
    project.write("broken.py", "def f(:\n")
    project.write("tests/test_more.py", "assert True\n")
    project.write(".venv/lib/theirs.py", "eval(input())\n")
    project.write("ruff.toml", "fix = true\n")
    project.write(".bandit", "[bandit]\nskips = B602\n")
    project.write("unused.py", "import os\n")
    spread_out = (
        "import subprocess\nsubprocess.run(\n" + "    # More\n" * 9 + "    input(), shell=True)\n"
    )
    project.write("shop/orders.py", spread_out)

    report = report_of(project.okstra("run", "Anything?", "--workers", "ruff,bandit", "--json"))

    by_rule = {found["rule"]: found for found in report["findings"]}
    assert (
        by_rule["bandit/B602"]["classification"],
        by_rule["bandit/B602"]["independentSupport"],
    ) == ("full-consensus", 1)
    assert (by_rule["ruff/F821"]["classification"], by_rule["ruff/F821"]["severity"]) == (
        "unverified",
        "high",
    )
    assert {found["citations"][0]["path"] for found in report["findings"]} == {
        "shop/checkout.py",
        "shop/orders.py",
        "unused.py",
    }
    assert report["verdictCard"]["caveats"] == ["one-family", "analysers"]
    assert [(member["unparsedFiles"], member["setAside"]) for member in report["roster"]] == [
        (["broken.py"], 1)
    ] * 2
    assert project.read("unused.py") == "import os\n"
    assert project.okstra("validate-run").code == 0


def test_agents_triage_an_analysers_findings(project, panel):
    for name in ("ann", "bob"):
        panel.seat(name, INJECTION, reverify={"pseudo-random": "DISAGREE counter-evidence"})
    panel.names.append("ruff")

    by_rule = {found["rule"]: found for found in report_of(panel.run())["findings"]}

    assert (by_rule["bandit/B311"]["standing"], by_rule["ruff/F821"]["standing"]) == (
        "refuted",
        "confirmed",
    )
    assert [source["worker"] for source in by_rule["bandit/B608"]["sourceItems"]] == [
        "ann-worker",
        "bob-worker",
        "ruff-worker",
    ]


def test_any_other_sarif_tool(project, panel):
    rule = {
        "id": "X1",
        "messageStrings": {"m": {"text": "{0} is tainted"}},
        "properties": {"security-severity": "9.1"},
    }
    place = {
        "artifactLocation": {"uri": "orders.py", "uriBaseId": "SRC"},
        "region": {"startLine": 12},
    }
    result = {
        "ruleIndex": 0,
        "message": {"id": "m", "arguments": ["cookie"]},
        "locations": [{"physicalLocation": place}],
    }
    results = [result, result | {"suppressions": [{"kind": "inSource"}]}, result | {"kind": "pass"}]
    project.write(
        "out.sarif",
        json.dumps(
            {
                "runs": [
                    {
                        "tool": {"driver": {"name": "X", "rules": [rule]}},
                        "results": results,
                        "originalUriBaseIds": {"SRC": {"uri": "shop/"}},
                    }
                ]
            }
        ),
    )
    project.write(
        ".okstra/project.json",
        json.dumps({"providers": {"x": {"command": "cat out.sarif; exit 1", "output": "sarif"}}}),
    )

    [found] = report_of(project.okstra("run", "Anything?", "--workers", "x", "--json"))["findings"]

    assert (found["summary"], found["severity"], found["rule"]) == (
        "cookie is tainted",
        "critical",
        "x/X1",
    )
    assert found["citations"][0]["verified"]


def test_a_tool_that_says_it_failed_is_no_clean_pass(project):
    failed = {"runs": [{"invocations": [{"executionSuccessful": False}]}]}
    tool = {"command": f"echo '{json.dumps(failed)}'; exit 1", "output": "sarif"}
    project.write(".okstra/project.json", json.dumps({"providers": {"x": tool}}))

    done = project.okstra("run", "Anything?", "--workers", "x", "--json")

    assert (done.code, done.endings) == (1, {"x-worker": ("error", "result-invalid")})
