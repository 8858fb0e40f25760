"""`okstra fix --until-clean`, with reviewers that really look at the code."""

import json

import pytest

from tests.implementation.fixes.reviewed import (
    BREAK_DOUBLE,
    CALC,
    CHECK,
    FIX_ADD,
    FIX_DOUBLE,
    OLD_TEST,
    TEST_ADD,
    TEST_DOUBLE,
    TWO_PASSES,
    by_pass,
    fix,
    results,
    seat,
    writes,
)
from tests.panel import report_of
from tests.shop import ending, receipt_of
from tests.support import wait_until


@pytest.fixture
def reviewed(shop):
    shop.project.write("calc.py", CALC.replace("a * 3", "a * 2"))
    shop.project.write("test_old.py", OLD_TEST)
    seat(shop)
    assert shop.project.okstra("review", "--workers", "ann,bob").code == 0
    return shop


def passes(done):
    return receipt_of(done)["fix"]["passes"]


def test_defect_that_a_fix_brings_in_is_fixed_by_the_next_pass(reviewed):
    before = reviewed.users_own()

    done = fix(reviewed, TWO_PASSES, "--until-clean")

    assert (ending(done), passes(done)["ending"]) == ((0, "passed"), "clean")
    assert [(p["fixed"], p["stillOpen"]) for p in passes(done)["passes"]] == [
        (["F-001"], ["F-002"]),
        (["F-002"], []),
    ]
    assert results(done) == {"F-001": "proved", "F-002": "proved"}
    for step in ("Pass 1: Proving the fix", "Pass 2: Making the change", "Pass 2: Reviewing"):
        assert step in done.stderr
    assert "No review" not in done.stderr
    assert (reviewed.users_own(), reviewed.worktrees()) == (before, [])
    reviewed.assert_valid()
    applied = reviewed.project.okstra("apply")
    assert (applied.code, "has moved" in applied.stdout + applied.stderr) == (0, False)
    assert "-pass-2-s2" not in reviewed.git("branch")
    assert reviewed.project.read("calc.py") == CALC.replace("-", "+").replace("3", "2")
    assert {path.name for path in reviewed.project.root.glob("test_*.py")} == {
        *("test_add.py", "test_double.py", "test_old.py")
    }


@pytest.mark.parametrize(
    ("script", "flags", "why", "left"),
    [
        (TWO_PASSES, ["--max-passes", "1"], "max-passes", ["F-002"]),
        (writes("calc.py", "# Fixed.\n"), [], "no-progress", ["F-001"]),
        (by_pass(FIX_ADD + BREAK_DOUBLE, "exit 1"), [], "failed", ["F-002"]),
    ],
    ids=["max-passes", "no-progress", "failed"],
)
def test_code_that_is_not_clean_is_exit_1_with_the_reason(reviewed, script, flags, why, left):
    done = fix(reviewed, script, "--until-clean", *flags)

    assert (ending(done), passes(done)["ending"]) == ((1, "conditional"), why)
    assert done.json["message"].startswith("Not clean: ")
    assert [finding["findingId"] for finding in report_of(done)["findings"]] == left


def test_analyser_alone_can_find_the_code_clean_and_is_free(shop):
    pytest.importorskip("ruff")
    shop.project.write("calc.py", "def add(a, b):\n    return a + c\n")
    assert shop.project.okstra("review", "--workers", "ruff").code == 0

    done = fix(
        shop, "sed -i.bak 's/+ c/+ b/' calc.py; rm *.bak\n" + TEST_ADD, "F-001", "--until-clean"
    )

    costs = {one["model"]: one["basis"] for one in report_of(done)["debrief"]["cost"]["models"]}
    assert (ending(done), costs["ruff"]) == ((0, "passed"), "free")


def test_finding_below_the_threshold_may_stay(reviewed):
    done = fix(reviewed, TWO_PASSES, "--until-clean", "--fail-on", "critical", as_json=False)

    assert done.code == 0
    assert "Clean after 1 pass: nothing at or above critical is open" in done.stdout


def test_fix_that_nobody_examined_is_not_clean_until_a_retry_examines_it(reviewed):
    seat(reviewed, analysis="exit 1")

    done = fix(reviewed, FIX_ADD + TEST_ADD, "--until-clean")
    assert (done.code, passes(done)["ending"]) == (1, "unexamined")

    seat(reviewed)
    done = reviewed.project.okstra("resume", "--retry-failed", "--json")
    assert (done.code, passes(done)["ending"]) == (0, "clean")
    assert reviewed.calls.count("s1-implement") == 1
    reviewed.assert_valid()


def test_retry_of_a_later_pass_keeps_the_earlier_ones(reviewed):
    first = FIX_ADD + TEST_ADD + BREAK_DOUBLE
    fix(reviewed, by_pass(first, "exit 1"), "--until-clean")
    reviewed.agent("ed", implement=TWO_PASSES)

    done = reviewed.project.okstra("resume", "--retry-failed", "--json")

    assert (ending(done), passes(done)["ending"]) == ((0, "passed"), "clean")
    again = {call for call in reviewed.calls if reviewed.calls.count(call) > 1}
    assert again == {"pass-2-s2-implement"}
    reviewed.assert_valid()


def test_one_budget_is_for_all_passes_and_a_higher_one_goes_on(reviewed):
    result = json.dumps({"type": "result", "total_cost_usd": 1, "result": "Done."})
    work = f"cat >/dev/null\n{TWO_PASSES}\necho $OKSTRA_WORKER_ID >> $HOME/paid\necho '{result}'"
    reviewed.project.install("claude", f'[ -n "$OKSTRA_WORKER_ID" ] || exit 0\n{work}')
    flags = ("--executor", "claude", "--access", "write", "--check", CHECK, "--until-clean")

    done = reviewed.project.okstra("fix", *flags, "--budget-usd", 1.5, "--json")
    assert (done.code, passes(done)["ending"], len(passes(done)["passes"])) == (1, "budget", 2)

    done = reviewed.project.okstra("resume", "--budget-usd", 5, "--json")
    assert (ending(done), passes(done)["ending"]) == ((0, "passed"), "clean")
    paid = (reviewed.project.home / "paid").read_text().split()
    assert paid == ["s1-implement", "pass-2-s2-implement"]
    reviewed.assert_valid()


@pytest.mark.real_processes
def test_kill_in_the_second_pass_repeats_only_the_job_that_was_running(reviewed):
    project = reviewed.project
    hold = 'touch "$HOME/held"; until [ -e "$HOME/go" ]; do sleep 0.05; done\n'
    script = by_pass(FIX_ADD + TEST_ADD + BREAK_DOUBLE, hold + FIX_DOUBLE + TEST_DOUBLE)
    reviewed.agent("ed", implement=script)
    running = project.start("fix", "--executor", "ed", "--check", CHECK, "--until-clean")
    wait_until((project.home / "held").exists)
    running.kill()
    project.finish(running)
    reviewed.release()

    done = project.okstra("resume", "--json")

    assert (ending(done), passes(done)["ending"]) == ((0, "passed"), "clean")
    again = {call for call in reviewed.calls if reviewed.calls.count(call) > 1}
    assert again == {"pass-2-s2-implement"}
    reviewed.assert_valid()


def test_after_apply_a_review_since_the_last_one_sees_only_the_fix(reviewed):
    project = reviewed.project
    assert fix(reviewed, FIX_ADD + TEST_ADD).code == 0
    assert project.okstra("apply").code == 0

    done = project.okstra(
        "review", "--since-last", "--workers", "ann,bob", "--fail-on", "low", "--json"
    )

    report = report_of(done)
    assert (done.code, [each["findingId"] for each in report["fixedFindings"]]) == (0, ["F-001"])
    assert "test_old.py" not in report["meta"]["changedFiles"]
