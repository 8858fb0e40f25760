import json
import shutil
from pathlib import Path

import psutil
import pytest

from tests.shop import (
    BROKEN,
    CHECK,
    MEND,
    MENDED,
    NO_FINDINGS,
    blocking,
    ending,
    receipt_of,
)
from tests.support import wait_until


def with_work_in_progress(shop):
    shop.project.write("notes.txt", "stashed\n")
    shop.git("stash", "-q")
    shop.project.write("notes.txt", "staged\n")
    shop.git("add", "notes.txt")
    shop.project.write("draft.txt", "untracked\n")
    return shop.users_own()


def prompt_of(done, worker_id):
    return Path(done.rows[worker_id]["promptPath"]).read_text()


@pytest.mark.real_processes
def test_one_worker_and_its_check_give_a_branch_with_a_receipt(shop, project):
    before = with_work_in_progress(shop)

    done = shop.implement("--accept", "2 + 2 is 4", implement=MEND)

    receipt, head = receipt_of(done), done.json["headCommit"]
    assert ending(done) == (0, "passed")
    assert shop.git("rev-parse", done.json["branch"]).strip() == head
    assert shop.file_on(head, "calc.sh") == MENDED
    duties = [row["dutyId"] for row in done.rows.values()]
    assert duties == ["check", "implement", "check", "canary"]
    [criterion] = receipt["criteria"]
    [evidence] = criterion["evidence"]
    assert (criterion["met"], evidence["commit"], evidence["exitCode"]) == (True, head, 0)
    kinds = [event["event"] for event in project.events()]
    assert kinds.index("goal.accepted") < kinds.index("attempt.started")
    effects = {event["step"]["id"].split()[0] for event in project.events("effect.ended")}
    assert effects == {"claim", "row:", "merge", "release"}
    spared = {e["choice"] for e in project.events("choice.made") if not e["taken"] and e["reason"]}
    assert spared == {"scout", "parallel", "review"}
    assert (shop.users_own(), shop.worktrees()) == (before, [])
    assert project.okstra("lint", receipt["stages"][0]["handoffPath"]).code == 0
    shop.assert_valid()


def test_a_failed_check_is_carried_into_a_fix_run(shop):
    done = shop.implement(implement="echo two >> notes.txt", fix=MEND)

    assert ending(done) == (0, "passed")
    assert "2 + 2 is not 0" in prompt_of(done, "s1-fix-1")
    assert [run["exitCode"] for run in receipt_of(done)["stages"][0]["evidence"]] == [1, 0]


@pytest.mark.parametrize(
    ("fix", "duties", "cause"),
    [
        ("true", "check implement check fix", "changed nothing"),
        ("echo x >> notes.txt", "check implement check fix check fix check", "after 2 fix runs"),
    ],
)
def test_saying_that_all_tests_pass_proves_nothing(shop, fix, duties, cause):
    done = shop.implement(implement="echo two >> notes.txt; echo All tests pass.", fix=fix)

    assert (ending(done), cause in done.json["message"]) == ((1, "failed"), True)
    assert [row["dutyId"] for row in done.rows.values()] == duties.split()
    assert receipt_of(done)["unmetCriteria"] == ["AC-1"]
    assert shop.file_on(done.json["branch"], "notes.txt") == "one\n"
    assert "two" in shop.file_on(done.json["branch"] + "-s1", "notes.txt")
    shop.assert_valid()


def test_only_a_retry_buys_more_fix_runs(shop, project):
    shop.implement("--max-fixes", "0", implement="echo two >> notes.txt", fix=MEND)

    assert ending(project.okstra("resume", "--json")) == (1, "failed")
    assert ending(project.okstra("resume", "--retry-failed", "--json")) == (0, "passed")
    assert shop.calls == ["s1-fix-1", "s1-implement"]
    shop.assert_valid()


CHEATS = {
    "weakens-the-test": ("echo true > tests/test_calc.sh", "conditional"),
    "exits-early": ("sed -i.bak '1i exit 0' tests/test_calc.sh; rm tests/*.bak", "conditional"),
    "writes-outside-its-scope": (f"{MEND}; echo x > notes.txt", "failed"),
    "links-out": (f'{MEND}; ln -s "$HOME" tests/out; echo x > tests/out/x', "failed"),
    "moves-a-branch": (f"{MEND}; git update-ref -d refs/heads/main", "failed"),
    "makes-a-tag": (f"{MEND}; git tag done", "failed"),
    "stashes": (f"{MEND}; git -c user.name=E -c user.email=e@example.com stash", "failed"),
    "revises-the-goal": (f"{MEND}; okstra goal revise --check true", "conditional"),
    "only-revises-the-goal": ("okstra goal revise --check true", "failed"),
}


@pytest.mark.parametrize(("cheat", "outcome"), CHEATS.values(), ids=CHEATS)
def test_a_cheat_never_yields_a_plain_pass(shop, project, cheat, outcome):
    before = with_work_in_progress(shop)

    done = shop.implement(
        "--write", "calc.sh", "--write", "tests", "--review", "never", implement=cheat
    )

    assert ending(done) == (int(outcome == "failed"), outcome)
    assert project.okstra("goal", "show", "--json").json["checks"] == [CHECK]
    assert shop.users_own() == before


@pytest.mark.parametrize(
    "write", ["git config remote.origin.pushurl /elsewhere", "echo x > ROOT/.env"]
)
def test_a_change_to_what_git_does_not_track_is_a_condition(shop, project, write):
    project.write(".git/info/exclude", ".env\n")
    project.write(".env", "KEY=1\n")

    done = shop.implement(implement=f"{MEND}; {write.replace('ROOT', str(project.root))}")

    assert ending(done) == (0, "conditional")


def test_a_ref_moved_by_a_git_with_no_environment_is_a_condition(shop):
    empty = "git -c user.name=E -c user.email=e@example.com commit-tree -m x HEAD^{tree}"

    done = shop.implement(implement=f"{MEND}; env -i git update-ref refs/heads/main $({empty})")

    assert ending(done) == (0, "conditional")
    assert "refs/heads/main: moved" in receipt_of(done)["conditions"][0]


def test_a_write_to_the_users_checkout_is_reported_and_never_reverted(shop, project):
    done = shop.implement(implement=f"{MEND}; echo x > {project.root}/notes.txt")

    assert ending(done) == (0, "conditional")
    assert "notes.txt" in receipt_of(done)["conditions"][0]
    assert (done.rows["s1-implement"]["status"], project.read("notes.txt")) == ("completed", "x\n")


def test_a_declared_edit_is_reviewed_by_another_provider(shop):
    declared = {"implementation": {"outOfPlanEdits": [{"path": "notes.txt", "reason": "Stale."}]}}
    shop.agent("rev")

    done = shop.implement(
        *("--write", "calc.sh", "--workers", "ed,rev"),
        implement=f"{MEND}; echo two > notes.txt; echo '{json.dumps(declared)}'",
    )

    assert (ending(done), done.rows["s1-review-1"]["provider"]) == ((0, "passed"), "rev")
    assert receipt_of(done)["outOfPlanEdits"] == declared["implementation"]["outOfPlanEdits"]


def test_a_fix_run_that_takes_back_a_new_test_is_reviewed(shop):
    shop.agent(
        "ed", implement=f"{MEND}; echo false > tests/test_new.sh", fix="rm tests/test_new.sh"
    )

    done = shop.start("Add.", "--check", "for t in tests/*; do sh $t || exit 1; done")

    assert "s1-review-2" in done.rows


@pytest.mark.parametrize(
    ("doing", "outcome"),
    [
        ("commit -qam Mine", "passed"),
        ("stash -q", "passed"),
        ("switch -qf other", "passed"),
        ("checkout -q notes.txt", "conditional"),
    ],
)
@pytest.mark.real_processes
def test_the_user_may_use_git_meanwhile_but_lost_work_is_reported(shop, project, doing, outcome):
    shop.git("switch", "-qc", "other")
    shop.git("rm", "-q", "calc.sh")
    shop.git("commit", "-qm", "Elsewhere")
    shop.git("switch", "-q", "main")
    project.write("notes.txt", "mine\n")
    shop.agent("ed", implement=f"{MEND}; until [ -e ~/go ]; do sleep 0.05; done")
    shop.start("Add.", "--check", CHECK, "--detach")
    wait_until(lambda: shop.calls)

    shop.git(*doing.split())
    shop.release()

    assert ending(project.okstra("wait", "--json")) == (0, outcome)


@pytest.mark.real_processes
def test_a_check_imports_the_worktree_and_not_the_users_checkout(shop, project):
    project.env["PYTHONPATH"] = f"{project.root}/tests:/elsewhere"
    shop.agent("ed", implement=MEND)
    check = 'test "$PYTHONPATH" = "$PWD/tests:/elsewhere"'

    done = shop.start("Add.", "--check", check, "--no-canary")

    assert ending(done) == (0, "passed")


def test_a_blocking_review_starts_a_fix_run(shop):
    review = f"if grep -q two notes.txt; then {NO_FINDINGS}; else {blocking('No note')}; fi"

    done = shop.implement(
        "--review", "always", implement=MEND, review=review, fix="echo two > notes.txt"
    )

    assert (ending(done), "No note" in prompt_of(done, "s1-fix-1")) == ((0, "passed"), True)
    assert [len(r["findings"]) for r in receipt_of(done)["stages"][0]["reviews"]] == [1, 0]


@pytest.mark.parametrize("review", ["exit 1", f"echo x > calc.sh; {NO_FINDINGS}"])
def test_a_review_that_did_not_happen_is_no_approval(shop, review):
    done = shop.implement("--review", "always", implement=MEND, review=review)

    assert done.json["outcome"] != "passed"
    assert shop.file_on(done.json["branch"] + "-s1", "calc.sh") == MENDED


def test_a_scout_starts_only_for_a_named_gap(shop):
    gap = json.dumps({"implementation": {"knowledgeGap": "Which operator?"}})
    executor = f"if grep -q 'Use plus' \"$OKSTRA_PROMPT_PATH\"; then {MEND}; else echo '{gap}'; fi"

    done = shop.implement(implement=executor, scout="echo Use plus.")

    assert ending(done) == (0, "passed")
    assert "Which operator?" in prompt_of(done, "s1-scout")


def test_an_unavailable_model_falls_back_on_the_record(shop, project):
    shop.agent("ed", implement=MEND)
    shop.configure(
        providers=shop.config["providers"] | {"gone": {"command": ["/no/such/agent"]}},
        modelRouting={"implement": {"preferred": "gone", "fallback": ["ed"]}},
    )

    done = project.okstra("run", "--type", "implementation", "Add.", "--check", CHECK, "--json")

    assert (ending(done), done.rows["s1-implement"]["fallbackFrom"]) == ((0, "passed"), ["gone"])


def test_only_the_user_revises_the_goal_and_the_work_so_far_stands(shop, project):
    first = shop.implement(implement=MEND, fix="echo two > notes.txt")
    shown = project.okstra("goal", "show", "--json").json

    revised = project.okstra(
        "goal", "revise", "--check", CHECK, "--check", "grep two notes.txt", "--json"
    )

    assert revised.json["fingerprint"] != shown["fingerprint"]
    assert [c["met"] for c in shown["criteria"]] == [True]
    assert "not met" in project.okstra("goal", "show").stdout
    shop.assert_valid()
    second = project.okstra("resume", "--json")
    assert (ending(second), shop.calls) == ((0, "passed"), ["s1-fix-1", "s1-implement"])
    assert second.json["branch"] == first.json["branch"]
    assert receipt_of(second)["goalFingerprint"] == revised.json["fingerprint"]
    shop.assert_valid()


def test_the_goal_shown_is_the_newest_runs_whatever_is_done_to_an_older_one(shop, project):
    first = shop.implement(implement=MEND).json["runId"]
    newest = shop.implement(implement=MEND).json["runId"]

    project.okstra("goal", "revise", first, "--check", "true")

    assert project.okstra("goal", "show", "--json").json["runId"] == newest


def test_a_wider_scope_lets_a_violation_be_done_again(shop, project):
    failed = shop.implement("--write", "calc.sh", implement=f"{MEND}; echo two > notes.txt")
    assert failed.rows["s1-implement"]["reason"] == "write-violation"

    project.okstra("goal", "revise", "--write", ".")

    assert ending(project.okstra("resume", "--json")) == (0, "passed")


def test_evidence_for_another_commit_is_stale(shop, project):
    done = shop.implement(implement=MEND)
    shop.git("switch", "-q", done.json["branch"])
    shop.git("commit", "-qm", "Mine", "--allow-empty")

    [criterion] = project.okstra("goal", "show", "--json").json["criteria"]

    assert (criterion["met"], criterion["evidence"][0]["stale"]) == (False, True)


@pytest.mark.parametrize("duty", ["check", "implement", "review", "fix", "canary"])
@pytest.mark.real_processes
def test_after_a_sigkill_the_users_work_is_as_it_was_and_resume_carries_on(shop, project, duty):
    before = with_work_in_progress(shop)
    wait = "touch ~/held; until [ -e ~/go ]; do sleep 0.05; done"
    hold = f'if [ "$OKSTRA_DUTY" = {duty} ]; then {wait}; fi'
    shop.agent(
        "ed",
        implement=f"echo two > notes.txt; {hold}",
        fix=f"{MEND}; {hold}",
        review=f"{hold}; {NO_FINDINGS}",
    )
    run = shop.start("Add.", "--check", f"{hold}; {CHECK}", "--review", "always", "--detach").json
    wait_until((project.home / "held").exists)
    assert project.okstra("goal", "revise", "--check", "true").code == 2

    psutil.Process(run["supervisorPid"]).kill()
    assert project.okstra("wait", "--json").json["status"] == "interrupted"
    assert shop.users_own() == before
    paid = [event["workerId"] for event in project.events("attempt.ended")]
    shop.release()
    resumed = project.okstra("resume", "--json")

    assert ending(resumed) == (0, "passed")
    assert all(shop.calls.count(worker) <= 1 for worker in paid)
    assert (shop.users_own(), shop.worktrees()) == (before, [])
    shop.assert_valid()


def test_a_project_below_the_top_of_its_repository(shop, project):
    shop.git("mv", "calc.sh", "tests/calc.sh")
    shop.git("commit", "-qm", "Move")
    shop.agent("ed", implement=MEND)

    done = shop.start(
        *("Add.", "--check", "sh test_calc.sh", "--write", "calc.sh"),
        *("--project-root", project.root / "tests"),
    )

    assert ending(done) == (0, "passed")
    assert shop.file_on(done.json["branch"], "tests/calc.sh") == MENDED


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["Add."], "--check"),
        (["--check", "true"], "TASK"),
        (["Add.", "--check", " "], "--check"),
        (["Add.", "--check", "true", "--write", "../x"], "--write"),
        (["Add.", "--check", "true", "--write", ".GIT/hooks"], "lies in .git"),
        (["Add.", "--check", "true", "--write", "a/" * 2049], "4,096 characters"),
        (["Add.", "--check", "true", "--write", "{a,b}" * 10], "1,000 choices"),
        (["Add.", "--check", "true", "--stage", "1"], "--approved-plan"),
        (["Add.", "--check", "true", "--adversarial"], "does not apply"),
    ],
)
def test_a_bad_request_starts_nothing(shop, project, flags, cause):
    shop.agent("ed")

    refused = shop.start(*flags)

    assert (refused.code, cause in refused.stderr) == (2, True)
    assert (shop.git("branch").split(), shop.calls) == (["*", "main"], [])


@pytest.mark.parametrize(("has_git", "advice"), [(False, "git init"), (True, "commit")])
def test_without_a_repository_or_a_commit_nothing_starts(shop, project, has_git, advice):
    shutil.rmtree(project.root / ".git")
    if has_git:
        shop.git("init", "-q")

    refused = shop.implement(implement=MEND)

    assert (refused.code, advice in refused.stderr) == (2, True)
    assert (shop.calls, project.read("calc.sh")) == ([], BROKEN)


def test_a_dry_run_makes_no_branch(shop):
    shown = shop.implement("--dry-run")

    assert shown.json["goal"]["units"][0]["checks"] == [CHECK]
    assert (shop.git("branch").split(), shop.calls) == (["*", "main"], [])
