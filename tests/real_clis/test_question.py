import json
import shlex
import shutil
import sys

import pytest

from tests.panel import DOUBLE, MODEL, Panel, analysis, finding, report_of
from tests.planning.plans import STORY, TASK
from tests.support import REPOSITORY

pytestmark = pytest.mark.real_cli


def test_from_a_question_to_a_report_with_the_clis_that_are_logged_in(project, mock_model):
    shutil.copytree(REPOSITORY / "examples/shop", project.root, dirs_exist_ok=True)
    script = project.home / "script.json"
    script.write_text(
        json.dumps({"analysis": f"Here it is:\n```json\n{json.dumps(analysis(DOUBLE))}\n```"})
    )
    mock_model("--reply-command", shlex.join([sys.executable, str(MODEL), str(script)]))

    done = project.okstra("run", "Why is checkout charged twice?", "--adversarial", "--json")

    assert list(done.rows) == ["claude-worker", "codex-worker", "codex-worker-reverify-r1"]
    report = report_of(done)
    [found] = report["findings"]
    assert (found["classification"], found["independentSupport"]) == ("full-consensus", 2)
    assert report["debrief"]["cost"]["totalTokens"] == 3 * 570
    assert project.okstra("validate-run").code == 0


def test_an_answer_in_another_language(project, mock_model):
    script = project.home / "script.json"
    script.write_text(json.dumps({"analysis": "Through the gateway."}))
    mock_model("--reply-command", shlex.join([sys.executable, str(MODEL), str(script)]))

    done = project.okstra("ask", "How is a card charged?", "--lang", "ja")

    assert done.stdout.startswith("«Answer» («confirmed», «uncited»)\n  «Through the gateway.»")
    assert f"{3 * 570:,} tokens" in done.stdout
    assert project.okstra("validate-run").code == 0


def test_from_a_task_to_an_approved_plan(project, mock_model):
    shutil.copytree(REPOSITORY / "examples/shop", project.root, dirs_exist_ok=True)
    script = project.home / "script.json"
    script.write_text(json.dumps(STORY | {"analysis": analysis(DOUBLE)}))
    mock_model("--reply-command", shlex.join([sys.executable, str(MODEL), str(script)]))

    blocked = project.okstra("run", TASK, "--type", "implementation-planning", "--json").json
    project.okstra("answer", blocked["runId"], "C-001", "No refunds.")
    passed = project.okstra("resume", "--json")

    assert (blocked["gateResult"], passed.json["gateResult"]) == (
        "blocked-by-disagreement",
        "passed",
    )
    assert {"claude-worker-plan-repair-1", "codex-worker-plan-verify-r3"} <= set(passed.rows)
    assert project.okstra("approve", blocked["runId"]).code == 0
    assert project.okstra("validate-run").code == 0


def test_a_second_review_has_a_fix_judged_and_a_reworded_dismissal_compared(project, mock_model):
    panel, script = Panel(project), project.home / "script.json"
    panel.commit()
    mock_model("--reply-command", shlex.join([sys.executable, str(MODEL), str(script)]))

    def review(code, *findings, **answers):
        project.write("pay.py", f"def pay(card, total):\n    tip(card)\n    charge(card, {code})\n")
        script.write_text(json.dumps({"analysis": analysis(*findings), **answers}))
        flags = ["--since-last", "--workers", "claude", "--fail-on", "medium", "--json"]
        return project.okstra("review", *flags)

    doubled = finding("pay doubles the total", "pay.py", 3, "total * 2", severity="high")
    assert review("total * 2", doubled, finding("A tip is forced", "pay.py", 2, "tip(")).code == 1
    project.okstra("dismiss", "F-002", "--reason", "It is the custom here")
    reworded = finding("No consent to the gratuity", "pay.py", 2, "tip(")
    fixed = {"doubles": "DISAGREE counter-evidence"}
    done = review("total", reworded, reverify=fixed, compare="Pair 1: SAME")

    report = report_of(done)
    assert (done.code, [each["findingId"] for each in report["fixedFindings"]]) == (0, ["F-001"])
    assert report["dismissedFindings"][0]["finding"]["summary"] == reworded["summary"]
    assert project.okstra("validate-run").code == 0
