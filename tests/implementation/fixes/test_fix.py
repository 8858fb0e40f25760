import json
import shutil

import pytest
import trio

import okstra
from okstra.contracts.workflow_spec import AgentTools
from okstra.review.reproduction_sandbox import find_sandbox
from tests.implementation.fixes.reviewed import (
    ADD,
    CALC,
    CHECK,
    DOUBLE,
    FIX_ADD,
    FIX_DOUBLE,
    OLD_TEST,
    TEST_ADD,
    TEST_DOUBLE,
    adds_test,
    fix,
    names,
    results,
    review,
    writes,
)
from tests.panel import finding
from tests.shop import ending, receipt_of


def test_fix_starts_from_the_reviewed_work_and_touches_nothing_of_the_users(shop):
    shop.project.write("notes.txt", "edited\n")
    review(shop, ADD, DOUBLE)
    shop.project.write("notes.txt", "edited after the review\n")
    before = shop.users_own()

    done = fix(shop, FIX_ADD + FIX_DOUBLE + TEST_ADD + TEST_DOUBLE)

    receipt = receipt_of(done)
    assert ending(done) == (0, "passed")
    assert results(done) == {"F-001": "proved", "F-002": "proved"}
    assert [proof["sharedWith"] for proof in receipt["fix"]["proofs"]] == [[], []]
    assert receipt["anchorIsSnapshot"]
    assert shop.file_on(receipt["anchorCommit"], "calc.py") == CALC
    assert shop.file_on(receipt["branch"], "notes.txt") == "edited\n"
    assert shop.users_own() == before
    assert shop.worktrees() == []
    assert "proof" not in shop.git("branch")
    shop.assert_valid()


def test_second_fix_starts_from_the_second_review(shop):
    review(shop, ADD)
    first = receipt_of(fix(shop, FIX_ADD + TEST_ADD))
    shop.project.write("notes.txt", "later\n")
    review(shop, ADD)

    done = fix(shop, FIX_ADD + TEST_ADD, "f-1", as_json=False)

    assert "fixing F-001 of review/error-analysis-002: add subtracts" in done.stderr
    assert "fails without the fix, and passes with it" in done.stdout
    assert "Proving the fix" in done.stderr
    assert done.stdout.endswith("Next:   okstra diff\n        okstra apply\n")
    assert shop.file_on(f"{first['branch']}-2", "notes.txt") == "later\n"


HALF = writes("calc.py", "\n\ndef half(a):\n    return a / 2\n")
PATCH = writes("test_a_helper.py", "import calc\nimport operator\ncalc.add = operator.add\n")


@pytest.mark.parametrize(
    ("script", "result"),
    [
        (FIX_ADD, "no-test"),
        (FIX_ADD + adds_test("add", "calc.add(1, 0) == 1"), "passes-without"),
        (FIX_ADD + adds_test("add", "calc.add(2, 2) == 4", "tests/check.py"), "never-run"),
        (FIX_ADD + HALF + adds_test("add", "calc.half(2) == 1"), "needs-the-fix"),
        (
            FIX_ADD + TEST_ADD + "sed -i.bak '/assertEqual/s/self.*/pass/' test_old.py; rm *.bak",
            "weakened",
        ),
        (PATCH + TEST_ADD, "only-tests"),
        (PATCH + TEST_ADD + writes("calc.py", "# Fixed.\n"), "passes-without"),
    ],
    ids=["no-test", "both-ways", "never-run", "new-name", "weakened", "only-tests", "in-a-helper"],
)
def test_unearned_proof_is_a_condition(shop, script, result):
    review(shop, ADD)

    done = fix(shop, script)

    assert (ending(done), results(done)) == ((0, "conditional"), {"F-001": result})
    assert receipt_of(done)["conditions"][0].startswith("F-001 is not proved: ")


@pytest.mark.parametrize(
    ("claim", "result"), [("calc.add(2, 2) == 4", "proved"), ("True", "failed-before")]
)
def test_check_that_failed_before_proves_only_a_test_that_it_blames(shop, claim, result):
    old = adds_test("twice", "calc.double(2) == 4").split("\n", 1)[1].removesuffix("END\n")
    shop.project.write("test_twice.py", old)
    review(shop, ADD)

    done = fix(shop, FIX_ADD + FIX_DOUBLE + adds_test("add", claim))

    assert results(done) == {"F-001": result}


def test_project_in_a_subfolder_with_a_test_added_to_an_old_file(shop):
    shop.project.write("app/calc.py", CALC)
    shop.project.write("app/test_old.py", OLD_TEST)
    shop.seat("ann", ADD)
    root = ("--project-root", shop.project.root / "app")
    assert shop.project.okstra("review", "--workers", "ann", *root).code == 0
    test = "\n    def test_four(self):\n        self.assertEqual(calc.add(2, 2), 4)\n"

    done = fix(shop, FIX_ADD + writes("test_old.py", test), "F-001", *root)

    assert (ending(done), results(done)) == ((0, "passed"), {"F-001": "proved"})


def test_one_findings_test_does_not_vouch_for_another(shop):
    review(shop, ADD, DOUBLE)

    done = fix(shop, FIX_ADD + FIX_DOUBLE + TEST_ADD)

    assert results(done) == {"F-001": "proved", "F-002": "not-covered"}


def test_one_test_under_two_commands_does_not_prove_two_findings(shop):
    review(shop, ADD, DOUBLE)
    said = names(
        {"finding": "F-001", "command": f"{CHECK} test_add"},
        {"finding": "F-002", "command": f"{CHECK} -v test_add"},
    )

    done = fix(shop, FIX_ADD + TEST_ADD + said, check=None)

    assert results(done) == {"F-001": "proved", "F-002": "not-covered"}


@pytest.mark.parametrize(("factor", "result"), [("rate.TWO", "proved"), ("3", "not-covered")])
def test_fix_in_an_uncited_file_counts_if_the_cited_lines_use_it(shop, factor, result):
    shop.project.write("calc.py", CALC.replace("3", factor) + "\n" * 5 + "import rate\n")
    shop.project.write("rate.py", "TWO = 3\n")
    review(shop, ADD, finding(DOUBLE["summary"], "calc.py", 6, "return a * ", severity="high"))
    test = adds_test("rate", "calc.rate.TWO == 2")

    done = fix(shop, FIX_ADD + TEST_ADD + "echo 'TWO = 2' > rate.py\n" + test)

    assert results(done) == {"F-001": "proved", "F-002": result}


def test_without_a_check_the_user_is_warned_of_packages_that_a_worktree_lacks(shop):
    def is_warned():
        return "lacks your node_modules" in fix(shop, "true", "--dry-run", check=None).stderr

    review(shop, ADD)
    assert not is_warned()
    (shop.project.root / "node_modules").mkdir()
    assert is_warned()
    shop.configure(worktree={"setupCommand": "true"})
    assert not is_warned()


def test_without_a_check_the_executors_own_commands_are_run(shop):
    review(shop, ADD, DOUBLE)
    said = names(
        {"finding": "F-001", "command": f"{CHECK} test_add"},
        {"finding": "F-002", "whyNone": "It needs a card."},
    )

    done = fix(shop, TEST_ADD + said, check=None, fix=FIX_ADD + FIX_DOUBLE)

    receipt = receipt_of(done)
    assert "no --check was given" in done.stderr
    assert receipt["stages"][0]["fixRuns"] == 1
    assert [check["command"] for check in receipt["evidence"]] == [f"{CHECK} test_add"]
    assert results(done) == {"F-001": "proved", "F-002": "no-test"}
    assert receipt["conditions"] == [
        "F-002 is not proved: no test was added for it (It needs a card.)"
    ]
    shop.assert_valid()


def test_executors_command_must_run_its_test(shop):
    review(shop, ADD)
    said = names(
        {"finding": "F-001", "command": "test ! -f test_add.py || grep -q 'a + b' calc.py"}
    )

    assert results(fix(shop, FIX_ADD + TEST_ADD + said, check=None)) == {"F-001": "never-run"}


def fix_with_claude(shop, *flags):
    """Return the run, and whether the command that claude named could write outside."""
    review(shop, ADD, workers=["ann"])
    outside = shop.project.home / "outside"
    test = {"finding": "F-001", "command": f"touch {outside}; {CHECK} test_add"}
    said = json.dumps(
        {"type": "result", "result": json.dumps({"implementation": {"tests": [test]}})}
    )
    work = f"cat >/dev/null\n{FIX_ADD}{TEST_ADD}cat <<'END'\n{said}\nEND"
    shop.project.install("claude", f'[ -n "$OKSTRA_WORKER_ID" ] || exit 0\n{work}')
    flags = ("--executor", "claude", "--review", "never", "--json", *flags)
    return shop.project.okstra("fix", "F-001", *flags), outside.exists()


@pytest.mark.parametrize("flags", [(), ("--check", CHECK), ("--no-sandbox",)])
def test_confined_executors_command_is_confined_too(shop, flags):
    if fault := find_sandbox(AgentTools()).fault:
        pytest.skip(f"there is no sandbox: {fault}")

    done, has_escaped = fix_with_claude(shop, *flags)

    assert (results(done), has_escaped) == ({"F-001": "proved"}, "--no-sandbox" in flags)


@pytest.mark.parametrize(("flags", "result"), [((), "no-sandbox"), (("--check", CHECK), "proved")])
def test_confined_executors_command_is_not_run_without_a_sandbox(shop, flags, result):
    shop.project.install("bwrap", "exit 1")

    done, has_escaped = fix_with_claude(shop, *flags)

    assert (done.code, results(done), has_escaped) == (0, {"F-001": result}, False)


def test_findings_that_cannot_be_fixed_are_refused_with_a_next_step(shop):
    invented = finding("refund ignores the currency", "refunds.py", 3, "refund(amount)")
    review(shop, ADD, DOUBLE)
    shop.seat("ann", ADD, DOUBLE, invented, reverify={})
    for name in ("bob", "cy"):
        shop.seat(name, ADD, DOUBLE, reverify={"refund": "DISAGREE counter-evidence"})
    shop.project.okstra("review", "--workers", "ann,bob,cy")

    def refusal(*ids):
        done = fix(shop, FIX_ADD, *ids, as_json=False)
        assert done.code == 2
        return done.stderr

    assert 'has no finding "F-009". It has F-001, F-002' in refusal("F-009")
    assert "the workers outvoted it" in refusal("F-003")
    shop.project.write("calc.py", "import os\n\n" + CALC.replace("a * 3", "a + a"))
    assert "stale: the code has changed since, at F-002 (calc.py:6)" in refusal("F-002")
    said = fix(shop, FIX_ADD, "--dry-run").stderr
    assert "fixing F-001" in said
    assert "left out: F-003 (refuted)" in said
    assert "since the review: F-002" in said
    for store in shop.project.root.glob(".okstra/tasks/review/runs/*/state/frozen-*"):
        shutil.rmtree(store)
    assert "has been pruned" in refusal("F-001")
    assert "okstra/" not in shop.git("branch")


def test_dismissed_finding_is_refused_or_left_out(shop):
    review(shop, ADD, DOUBLE)
    assert shop.project.okstra("dismiss", "F-002", "--reason", "It is meant so.").code == 0

    named, unnamed = fix(shop, FIX_ADD, "F-002", as_json=False), fix(shop, FIX_ADD, "--dry-run")

    assert (named.code, "`okstra dismiss --undo F-002`" in named.stderr) == (2, True)
    assert "left out: F-002 (dismissed)" in unnamed.stderr


def test_reviewed_commit_needs_no_snapshot_and_outlives_pruning_and_a_switch(shop):
    shop.git("switch", "-qc", "topic")
    shop.project.write("calc.py", CALC)
    shop.git("add", "calc.py")
    shop.git("commit", "-qm", "Add calc")
    review(shop, ADD, flags=["--base", "main"])
    assert shop.project.okstra("prune", "--older-than", "0s", "--yes").code == 0
    assert not list(shop.project.root.glob(".okstra/tasks/review/runs/*/state/frozen-*"))
    shop.git("switch", "-q", "main")

    done = fix(shop, FIX_ADD + TEST_ADD, check=f"{CHECK} test_add")

    assert results(done) == {"F-001": "proved"}
    assert receipt_of(done)["anchorCommit"] == shop.git("rev-parse", "topic").strip()
    assert "anchorIsSnapshot" not in receipt_of(done)


def test_finding_of_a_question_is_fixed_on_the_checkout_as_it_is(shop):
    shop.project.write("calc.py", CALC)
    shop.seat("ann", ADD)
    shop.run()

    done = fix(shop, FIX_ADD + TEST_ADD, "F-001", check=f"{CHECK} test_add")

    assert results(done) == {"F-001": "proved"}
    assert "F-001 is unverified, not confirmed" in done.stderr


def test_python_api_fixes_too(shop, monkeypatch):
    review(shop, ADD)
    shop.agent("ed", implement=FIX_ADD + TEST_ADD)
    for name in ("HOME", "OKSTRA_HOME"):
        monkeypatch.setenv(name, shop.project.env.get(name, str(shop.project.home / ".okstra")))
    request = okstra.FixRequest(findings=["F-001"], checks=[CHECK], executor="ed")

    report = trio.run(lambda: okstra.run_task(request, project_root=shop.project.root))

    assert [proof.result for proof in report.implementation.fix.proofs] == ["proved"]


def test_lone_workers_findings_have_to_be_named(shop):
    review(shop, ADD, DOUBLE, workers=["ann"])

    done = fix(shop, FIX_ADD, as_json=False)

    assert done.code == 2
    assert "`okstra fix F-001 F-002`" in done.stderr
