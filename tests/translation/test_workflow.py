import json
import re
import sys
from pathlib import Path

import psutil
import pytest

from okstra.contracts.report import Report
from okstra.planning.plan_files import plan_digest
from tests.implementation.fixes import reviewed
from tests.panel import DOUBLE, INJECTION, MODEL, finding, report_of
from tests.planning.plans import STORY
from tests.planning.test_workflow import assert_valid, plan
from tests.shop import MEND
from tests.support import is_alive, wait_until

AS_ANN = f'"{sys.executable}" "{MODEL}" "$HOME/ann.json"'
"""For a shell agent, to translate as the scripted model does."""


def rendered(done, suffix):
    return Path(done.json["reportDataPath"].replace("data.json", suffix)).read_text()


def translators(panel):
    return [call for call in panel.calls if "translate" in call]


def test_a_review_is_translated_and_its_data_is_not(panel):
    panel.seat_three()
    plain, done = panel.run("--fail-on", "high"), panel.run("--fail-on", "high", "--lang", "AR_eg")

    report, markdown = report_of(done), rendered(done, "md")
    assert (done.code, done.json["message"]) == (plain.code, plain.json["message"])
    assert report["findings"] == report_of(plain)["findings"]
    assert report["meta"]["reportLanguage"] == report["translation"]["language"] == "ar-EG"
    assert report["executionStatus"][-1]["duty"] == "translate"
    assert f"«{INJECTION['summary']}»" in markdown
    assert not re.search(f"(?<!«){DOUBLE['summary']}", markdown)
    assert all("«" in heading for heading in re.findall(r"(?m)^#.*", markdown))
    assert "«translation»" in markdown
    assert '<html lang="ar-EG" dir="rtl">' in rendered(done, "html")
    assert "«" not in rendered(done, "sarif")
    assert panel.project.okstra("validate-run").code == 0


def test_an_answer_is_translated_in_the_terminal_too(panel):
    panel.seat("ann", analysis="Through the gateway.")

    done = panel.project.okstra("ask", "How?", "--workers", "ann", "--lang", "ja")

    assert done.stdout.startswith("«Answer» («unverified», «uncited»)\n  «Through the gateway.»\n")
    assert "could not be translated" not in done.stdout


@pytest.mark.parametrize(("again", "left"), [("find_orders", 0), ("finde_orders", 2)])
def test_a_changed_name_is_asked_for_again_and_then_the_original_stands(panel, again, left):
    panel.seat("ann", INJECTION, DOUBLE, translate={"find_orders": ["finde_orders", again]})

    done = panel.run("--lang", "de")

    markdown = rendered(done, "md")
    assert translators(panel) == ["ann-worker-translate", "ann-worker-translate-again"]
    assert report_of(done)["translation"]["untranslated"] == left
    assert ("could not be translated into de" in markdown) == bool(left)
    assert "finde" not in markdown
    assert f"«{DOUBLE['summary']}»" in markdown


def test_a_translator_that_fails_changes_no_exit_code_and_can_be_retried(panel):
    panel.seat("ann", INJECTION, translate=None)

    done = panel.run("--lang", "he")

    assert done.code == 0
    assert "This report could not be translated into he" in rendered(done, "md")
    assert '<html lang="en">' in rendered(done, "html")
    assert panel.project.okstra("validate-run").code == 0
    panel.seat("ann", INJECTION)
    assert "«" in rendered(panel.project.okstra("resume", "--retry-failed", "--json"), "md")
    assert panel.project.okstra("validate-run").code == 0


def test_the_next_agent_stands_in(panel):
    panel.seat("ann", INJECTION, translate="I only speak English.")
    panel.seat("bob", INJECTION)

    assert report_of(panel.run("--lang", "ja"))["translation"]["untranslated"] == 0
    assert translators(panel)[-1] == "bob-worker-translate-again"


def test_a_big_report_is_translated_in_parts(panel):
    long = [finding(f"Defect {n}", evidence=f"{n} goes wrong. " * 500) for n in range(4)]
    panel.seat("ann", *long)

    translation = report_of(panel.run("--lang", "ja"))["translation"]

    assert len(translators(panel)) >= 3
    assert all(each["evidence"].strip() in translation["passages"] for each in long)


@pytest.mark.parametrize("code", ["EN", "en_GB", "ko-KR"])
def test_english_and_korean_need_no_translator(panel, code):
    panel.seat("ann", INJECTION)

    report = report_of(panel.run("--lang", code))

    assert report["meta"]["reportLanguage"] == code[:2].lower()
    assert ("translation" in report, translators(panel)) == (False, [])


@pytest.mark.parametrize(
    ("workers", "code", "message"),
    [("claude", "japanese", "expected a language code"), ("ruff", "ja", "has no agent")],
)
def test_what_cannot_be_translated_is_refused_before_it_starts(project, workers, code, message):
    done = project.okstra("run", "Why?", "--workers", workers, "--lang", code)

    assert done.code == 2
    assert message in done.stderr
    assert not (project.root / ".okstra/tasks").exists()


def test_a_translated_plan_is_answered_and_approved_as_any_other(panel, project):
    plain, blocked = plan(panel, **STORY), plan(panel, "--lang", "ja", **STORY)

    digests = {plan_digest(Report.model_validate(report_of(done))) for done in (plain, blocked)}
    items = [re.findall(r"P-\w+-[\d.]*\d", rendered(done, "md")) for done in (plain, blocked)]
    assert len(digests) == 1
    assert items[0] == items[1]
    assert report_of(blocked)["translation"]["untranslated"] == 0
    assert "Gate result: blocked-by-disagreement" in rendered(blocked, "md")
    assert project.okstra("answer", blocked.json["runId"], "C-001", "No refunds.").code == 0
    assert_valid(project, blocked)
    passed = project.okstra("resume", "--json")
    [step, *_] = report_of(passed)["implementationPlanning"]["stages"][0]["steps"]
    assert f"«{step['action']}»" in rendered(passed, "md")
    assert project.okstra("approve", passed.json["runId"]).code == 0
    assert_valid(project, passed)


def test_each_kind_of_receipt_is_translated(shop):
    shop.seat("ann")

    runs = [
        shop.implement("--lang", "fr", implement=MEND, translate=AS_ANN),
        shop.close("final-verification", "--workers", "ann", "--lang", "fr"),
        shop.close("release-handoff", "--lang", "fr"),
    ]

    for done in runs:
        assert (done.code, report_of(done)["translation"]["untranslated"]) == (0, 0)
        assert f"«{report_of(done)['verdictCard']['finalConclusion'][:12]}" in rendered(done, "md")
        assert shop.project.okstra("validate-run", done.json["runId"]).code == 0


def test_a_fix_goes_by_the_original_of_a_translated_review(shop):
    reviewed.review(shop, reviewed.ADD, flags=["--lang", "ja"])

    done = reviewed.fix(
        shop, reviewed.FIX_ADD + reviewed.TEST_ADD, "--lang", "de", translate=AS_ANN
    )

    report = report_of(done)
    assert reviewed.results(done) == {"F-001": "proved"}
    assert report.pop("translation")["untranslated"] == 0
    assert "«" not in json.dumps(report, ensure_ascii=False)
    assert f"«{reviewed.ADD['summary']}»" in rendered(done, "md")
    shop.assert_valid()


@pytest.mark.parametrize(("budget", "cost", "is_translated"), [(9, 2, True), (1, 1, False)])
def test_the_translator_is_paid_from_the_budget(project, budget, cost, is_translated):
    french = json.dumps(dict.fromkeys("12345", "Par carte."))
    for duty, answer, price in [("analysis", "By card.", 1), ("translate", french, 0.5)]:
        project.write(
            duty, json.dumps({"type": "result", "total_cost_usd": price, "result": answer})
        )
    project.install("claude", f'cat "{project.root}/$OKSTRA_DUTY"')

    flags = ["--workers", "claude", "--lang", "fr", "--budget-usd", str(budget), "--json"]
    done = project.okstra("ask", "How?", *flags)

    report = report_of(done)
    assert (done.code, report["debrief"]["cost"]["totalUsd"]) == (0, cost)
    assert bool(report["translation"]["passages"]) == is_translated


@pytest.mark.real_processes
def test_a_run_that_is_killed_while_it_translates_repeats_nothing_else(panel, project):
    panel.seat("ann", INJECTION, hold="translate")
    supervisor = psutil.Process(panel.run("--lang", "ja", "--detach").json["supervisorPid"])
    wait_until(lambda: translators(panel))

    supervisor.kill()
    wait_until(lambda: not is_alive(supervisor))
    panel.release()
    done = project.okstra("resume", "--json")

    assert (done.code, panel.calls.count("ann-worker")) == (0, 1)
    assert f"«{INJECTION['summary']}»" in rendered(done, "md")
    assert project.okstra("validate-run").code == 0


def test_show_prints_the_translation(panel, project):
    panel.seat("ann", INJECTION)
    panel.run("--lang", "ja")
    assert f"«{INJECTION['summary']}»" in project.okstra("show", "F-001").stdout

    panel.seat("ann", analysis="By card.")
    project.okstra("ask", "How?", "--workers", "ann", "--lang", "ja")

    assert "«By card.»" in project.okstra("show").stdout
    assert project.okstra("show", "--json").json["answer"]["text"] == "By card."


def test_since_last_carries_the_original_and_starts_only_the_translator(shop):
    first = reviewed.review(shop, reviewed.ADD, flags=["--lang", "ja"])

    again = reviewed.review(shop, flags=["--since-last", "--lang", "de"])

    [before], [carried] = (report_of(done)["findings"] for done in (first, again))
    assert (carried["summary"], carried["fingerprint"]) == (
        before["summary"],
        before["fingerprint"],
    )
    assert [job["duty"] for job in report_of(again)["executionStatus"]] == ["translate"]
    assert "workers answered" not in rendered(again, "md")
    shop.assert_valid()
