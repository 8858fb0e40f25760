"""`okstra show`, on real runs and on the reports of every type."""

import shutil
import unicodedata

import pytest

from okstra.contracts.dismissals import DISMISSED_FILE
from okstra.render.plain_text import TerminalFormat, to_text
from okstra.tasks.render import as_text, finding_as_text
from tests.panel import DISPUTED, DOUBLE, INJECTION, INVENTED
from tests.render.test_writers import every_block
from tests.review.report.samples import assert_in_order, saying, wordy
from tests.support import REPOSITORY

RUN = "adhoc/error-analysis-001"


@pytest.fixture
def reviewed(project, panel):
    line = project.read("shop/checkout.py").splitlines()[21]
    fix = {"line": 22, "original": line, "replacement": line.replace("(card", "(key, card")}
    double = DOUBLE | {"title": "Double charge", "evidence": "Time out once.", "suggestion": fix}
    panel.seat("ann", INJECTION, double, DISPUTED, reverify={})
    panel.seat("bob", INJECTION, reverify={})
    return project.okstra("run", "Why?", "--workers", "ann,bob")


def test_a_run_ends_with_commands_that_print_the_report_and_one_finding(project, reviewed):
    assert reviewed.stdout.endswith("Next:   okstra show F-001\n        okstra fix F-001\n")

    whole, one = project.okstra("show"), project.okstra("show", "f2")

    assert (whole.code, whole.stderr, one.code, one.stderr) == (0, "", 0, "")
    assert_in_order(whole.stdout, "F-002  high      Double charge", "Verdict", "okstra fix F-001")
    assert "<details>" not in whole.stdout
    assert_in_order(
        one.stdout,
        "F-002: Double charge\n",
        RUN,
        DOUBLE["summary"],
        "> 22 |",
        "Time out once.",
        "bob-worker agrees",
        "Suggested fix · shop/checkout.py:22",
        "gateway.charge(key, card",
        "Next:   okstra fix F-002",
    )
    assert "Stale" not in whole.stdout + one.stdout
    assert project.okstra("show", RUN, "F-002", "--json").json["title"] == "Double charge"


def test_code_that_has_moved_is_told_from_code_that_has_changed(project, reviewed):
    code = "# New\n\n" + project.read("shop/checkout.py").replace("discounts=[]", "discounts=()")
    project.write("shop/checkout.py", code.replace("\n", "\r\n"))
    (project.root / "shop/orders.py").unlink()

    assert "now at shop/checkout.py:24" in project.okstra("show", "2").stdout
    assert "Stale: the code at shop/checkout.py:9 has changed" in project.okstra("show", "3").stdout
    assert "Stale: the code of F-001, F-003 has changed" in project.okstra("show").stdout
    assert set(project.okstra("show", "--json").json["changedSince"]) == {"F-001", "F-003"}


def test_a_finding_that_was_dismissed_since_says_so(project, reviewed):
    assert project.okstra("dismiss", "F-001", "--reason", "Only admins").code == 0

    assert_in_order(project.okstra("show", "1").stdout, "Dismissed: Only admins", "--undo F-001")
    assert_in_order(project.okstra("show").stdout, "F-001: Only admins", "okstra fix F-002")

    project.write(DISMISSED_FILE, "<<<<<<< HEAD\n")
    shown = project.okstra("show", "1")
    assert (shown.code, "a merge has left a conflict" in shown.stderr) == (0, True)


def test_an_outvoted_finding_is_not_offered_for_a_fix(project, panel):
    panel.seat("ann", INVENTED, reverify={})
    panel.seat("bob", reverify={"refund": "DISAGREE counter-evidence"})
    panel.seat("cy", reverify={"refund": "DISAGREE counter-evidence"})
    panel.run()

    assert "refuted" in project.okstra("fix", "F-001").stderr
    assert project.okstra("show", "F-001").stdout.endswith(f"Next:   okstra show {RUN}\n")


def test_an_older_report_names_its_run_in_the_next_commands(project, panel, reviewed):
    panel.run()

    assert f"okstra fix F-001 --from {RUN}\n" in project.okstra("show", RUN).stdout
    assert project.okstra("show", "F-001", "--from", RUN, "--json").json["runId"] == RUN


def test_a_finding_means_the_review_of_this_branch(project, panel):
    panel.commit()
    panel.seat("ann", INJECTION)
    project.write("new.py", "")
    for branch in ("first", "second"):
        panel.git("switch", "-qc", branch)
        project.okstra("review", "--workers", "ann")
    panel.git("switch", "-q", "first")

    shown = project.okstra("show", "F-001")

    assert "uncommitted work on first" in shown.stdout
    assert "error-analysis-002 is newer, but it is a review of second" in shown.stderr


def test_a_pruned_run_still_has_its_report(project, reviewed):
    assert project.okstra("prune", "--older-than", "0s", "--yes").code == 0
    assert not list(project.root.glob(".okstra/**/events-*.jsonl"))

    assert "Double charge" in project.okstra("show", "F-002").stdout


def test_open_gives_the_page_to_the_browser(project, reviewed):
    browser = project.write("browser", '#!/bin/sh\necho "$1" > "$0.url"; echo noise\n')
    (project.root / "browser").chmod(0o755)
    [page] = project.root.glob(".okstra/**/*.html")
    page.unlink()
    project.script, project.env["BROWSER"] = None, str(browser)

    opened = project.okstra("show", "2", "--open", "--json")

    assert project.read("browser.url").strip() == opened.json["url"] == f"{page.as_uri()}#F-002"
    assert 'id="F-002"' in page.read_text()


@pytest.mark.parametrize(
    ("sample", "names", "code", "said"),
    [
        ("question-1.0", [RUN], 0, "Error analysis: "),
        ("plan-1.0", [], 0, "Gate result: "),
        ("implementation-1.0", ["calc/implementation-001"], 0, "okstra apply calc/"),
        ("implementation-1.0", [], 0, "git push"),
        ("dispatch-1.0", [], 2, "has no report. `okstra status shop/sample/sample-001`"),
        ("plan-1.0", ["F-001"], 2, "there is no review in"),
        ("question-1.0", ["F-009"], 2, 'has no finding "F-009". It has F-001'),
        ("question-1.0", ["F-001", "F-002"], 2, "at most one run and one finding"),
        ("question-1.0", ["nonsense"], 2, 'no run is named "nonsense"'),
    ],
)
def test_the_runs_of_an_earlier_release(project, sample, names, code, said):
    stored = REPOSITORY / "tests/fixtures/stored" / sample / "okstra"
    shutil.copytree(stored, project.root / ".okstra", dirs_exist_ok=True)

    shown = project.okstra("show", *names)

    assert (shown.code, said in shown.stdout + shown.stderr) == (code, True), shown.stderr


def test_a_worker_can_send_no_control_character_and_forge_no_line():
    said = "a\x1b[2Jb\x00\x07\r\x9b\u202ec\nNext: rm\u2028Next: rm\n```\nNext: rm\n```"
    made, screen = saying(said), TerminalFormat(60)

    for text in (
        as_text(made, screen),
        finding_as_text(made, made.findings[0], screen),
        to_text(every_block(said).blocks, screen),
    ):
        assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}
        assert not [line for line in text.splitlines() if line.startswith("Next")]


def test_a_narrow_terminal_gets_wrapped_lines_and_the_same_words():
    narrow, piped = as_text(wordy(), TerminalFormat(60)), as_text(wordy(), TerminalFormat())

    assert max(map(len, narrow.splitlines())) <= 60 < max(map(len, piped.splitlines()))
    assert sorted(narrow.replace("·", "").split()) == sorted(piped.replace("·", "").split())
