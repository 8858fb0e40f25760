import json
import shlex
import shutil
import sys

import pytest

from tests.panel import DOUBLE, MODEL, analysis, report_of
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
