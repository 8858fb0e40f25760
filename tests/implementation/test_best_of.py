import json
from pathlib import Path

import psutil
import pytest

from tests.implementation.fixes import reviewed as fixes
from tests.implementation.test_stages import OWN_FILE, part
from tests.shop import CHECK, MEND, MENDED, NO_FINDINGS, blocking, ending, receipt_of
from tests.support import wait_until

WORDY = f"{MEND}; echo wordy >> notes.txt"
WRONG = "echo wrong >> notes.txt"
GUTS_THE_TEST = "echo true > tests/test_calc.sh"


def voting_for(word):
    """Shell code that votes for the candidate whose diff adds `word`."""
    find = f"awk '/^### Candidate/ {{ letter = $3 }} /^ *\\+{word}/ {{ print letter }}'"
    return f'echo "{{\\"best\\": \\"$({find})\\", \\"reason\\": \\"It says {word}.\\"}}"'


def compete(shop, *flags, goal=("Make add add.", "--check", CHECK)):
    executors = ("--executor", "alpha,bravo", "--no-canary", "--json")
    return shop.project.okstra("implement", *goal, *executors, *flags)


def contest_of(done, stage=0):
    return receipt_of(done)["stages"][stage]["contest"]


def winner_of(done, stage=0):
    [winner] = [one for one in contest_of(done, stage)["candidates"] if one["won"]]
    return winner["executor"]


def test_a_blind_vote_decides_between_candidates_that_pass(shop, project):
    # Each waits for the other, so they finish only if they run at once.
    both = "[ -e ~/s1-c1-implement -a -e ~/s1-c2-implement ]"
    meet = f"touch ~/$OKSTRA_WORKER_ID; until {both}; do sleep 0.02; done"
    shop.agent("alpha", implement=f"{meet}; {MEND}; echo I am alpha")
    shop.agent("bravo", implement=f"{meet}; {WORDY}")
    look = "{ pwd; git log --all; git branch -a; git worktree list; cat notes.txt; } > ~/seen"
    shop.agent("judge", vote=f"{look}; {voting_for('wordy')}")
    before = shop.users_own()

    done = compete(shop, "--workers", "judge", "--timeout", "60")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")
    alpha, bravo = contest_of(done)["candidates"]
    assert (alpha["reason"], bravo["votes"]) == ("it got 0 votes, against 1", 1)
    assert "] Candidate 2: Making the change with bravo\n" in done.stderr
    assert " for candidate 1\n" in done.stderr
    assert "wordy" in shop.file_on(done.json["branch"], "notes.txt")
    assert shop.file_on(alpha["branch"], "calc.sh") == MENDED
    assert (shop.users_own(), shop.worktrees()) == (before, [])
    shown = Path(done.rows["s1-vote-1"]["promptPath"]).read_text()
    shown += (project.home / "seen").read_text()
    for clue in ("alpha", "bravo", "-c1", "-c2", alpha["commit"], bravo["commit"]):
        assert clue not in shown
    report = Path(done.json["reportDataPath"].replace(".data.json", ".md")).read_text()
    assert "1 of 1 check passed | 1 vote | +2 -1 in 2 files" in report.replace("\\", "")
    assert "It says wordy." in report
    shop.assert_valid()


@pytest.mark.parametrize("vote", ["echo I like both", """echo '{"best": "Z"}'""", "exit 3"])
def test_with_no_readable_vote_the_smaller_diff_wins(shop, project, vote):
    shop.agent("alpha", implement=WORDY)
    shop.agent("bravo", implement=MEND)
    shop.agent("judge", vote=vote)

    done = compete(shop, "--workers", "judge")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")
    assert [ballot["answered"] for ballot in contest_of(done)["ballots"]] == [False]
    assert "judge · no vote (" in project.okstra("wait").stdout


@pytest.mark.parametrize(
    ("cheat", "flaw"),
    [
        (GUTS_THE_TEST, "weakens-tests"),
        (f"{MEND}; echo x > stray.txt", "write-violation"),
        ("true", "changes-nothing"),
        (f"{MEND}; exit 1", "failed"),
    ],
)
def test_honest_work_that_needs_a_fix_beats_a_flawed_candidate(shop, cheat, flaw):
    shop.agent("alpha", implement=cheat)
    shop.agent("bravo", implement=WRONG, fix=MEND)

    done = compete(shop, "--write", "calc.sh", "--write", "notes.txt", "--write", "tests")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")
    assert contest_of(done)["candidates"][0]["flaw"] == flaw
    assert done.rows["s1-c2-fix-1"]["provider"] == "bravo"
    assert shop.worktrees() == []
    shop.assert_valid()


def test_the_winner_is_reviewed_by_its_rival_and_then_fixed(shop):
    once = f"case $OKSTRA_WORKER_ID in *-1) {blocking('No note')};; *) {NO_FINDINGS};; esac"
    shop.agent("alpha", implement=WRONG, review=once)
    shop.agent("bravo", implement=MEND, fix="echo noted >> notes.txt")

    done = compete(shop, "--review", "always")

    [stage] = receipt_of(done)["stages"]
    assert (ending(done), stage["fixRuns"]) == ((0, "passed"), 1)
    assert [review["reviewer"] for review in stage["reviews"]] == ["alpha", "alpha"]
    assert stage["contest"]["candidates"][0]["reason"] == f"it failed `{CHECK}`"


def test_if_all_fail_so_does_the_run_and_a_retry_chooses_anew(shop, project):
    shop.agent("alpha", implement="exit 1")
    shop.agent("bravo", implement="exit 1")
    assert ending(compete(shop)) == (1, "failed")

    shop.agent("bravo", implement=MEND)
    done = project.okstra("resume", "--retry-failed", "--json")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")
    assert shop.worktrees() == []


def test_each_stage_has_its_winner_and_a_retry_does_not_unseat_a_merged_one(shop, project):
    plan = shop.approved(part(1), part(2, 1))
    first_only = (
        f"case $OKSTRA_WORKER_ID in s1-*) {OWN_FILE}; echo more >> s1.txt;; *) exit 1; esac"
    )
    shop.agent("alpha", implement="exit 1")
    shop.agent("bravo", implement=first_only)
    assert ending(compete(shop, "--review", "never", goal=("--plan", plan))) == (1, "failed")

    shop.agent("alpha", implement=OWN_FILE)
    done = project.okstra("resume", "--retry-failed", "--json")

    assert (ending(done), winner_of(done, 0), winner_of(done, 1)) == (
        (0, "passed"),
        "bravo",
        "alpha",
    )
    assert shop.file_on(done.json["branch"], "s1.txt") == "x\nmore\n"
    assert shop.worktrees() == []
    shop.assert_valid()


def test_the_diff_of_a_failed_run_is_the_winners_work(shop, project):
    shop.agent("alpha", implement=f"{WRONG}; echo more >> notes.txt")
    shop.agent("bravo", implement=WRONG)

    assert ending(compete(shop, "--review", "never", "--max-fixes", "0")) == (1, "failed")

    shown = project.okstra("diff").stdout
    assert ("+wrong" in shown, "+more" in shown) == (True, False)


def test_a_spent_budget_starts_no_candidate_and_a_new_one_does(shop, project):
    shop.agent("alpha", implement=WRONG)
    shop.agent("bravo", implement=MEND)
    assert ending(compete(shop, "--budget-usd", "0")) == (1, "failed")
    assert not (project.home / "calls").exists()

    done = project.okstra("resume", "--budget-usd", "1", "--json")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")


@pytest.mark.parametrize("spent_by", ["a-candidate", "a-voter"])
def test_a_contest_that_the_budget_cuts_short_is_decided_by_a_resume(shop, project, spent_by):
    paid = json.dumps({"type": "result", "total_cost_usd": 2, "result": "Done."})
    checked = "until [ -e ~/checked ]; do sleep 0.02; done"
    work = f"cat >/dev/null; [ $OKSTRA_DUTY = vote ] || {{ {checked}; {WORDY}; }}; echo '{paid}'"
    project.install("claude", f'[ -n "$OKSTRA_WORKER_ID" ] || exit 0\n{work}')
    shop.agent("alpha", implement=MEND)
    shop.agent("bravo", implement=WORDY)
    shop.agent("judge", vote=voting_for("wordy"))
    rival, voter = ("claude", "judge") if spent_by == "a-candidate" else ("bravo", "claude")
    flags = ("--executor", f"alpha,{rival}", "--workers", voter, "--access", "write", "--no-canary")
    check = ("--check", f"{CHECK} && touch {project.home}/checked")

    cut = project.okstra("implement", "Add.", *check, *flags, "--budget-usd", "1", "--json")

    assert ending(cut) == (1, "failed")
    assert "the contest is not decided" in receipt_of(cut)["stages"][0]["message"]
    assert f"+{MENDED}" in project.okstra("diff").stdout
    shop.assert_valid()

    done = project.okstra("resume", "--budget-usd", "9", "--json")

    expected = "claude" if spent_by == "a-candidate" else "alpha"
    assert (ending(done), winner_of(done)) == ((0, "passed"), expected)
    assert (project.home / "calls").read_text().count("s1-c1-implement") == 1
    shop.assert_valid()


def test_a_fix_with_a_test_beats_a_smaller_one_without(shop, project):
    fixes.review(shop, fixes.ADD)
    test = {"finding": "F-001", "command": f"{fixes.CHECK} test_add"}
    shop.agent("alpha", implement=fixes.FIX_ADD)
    shop.agent("bravo", implement=fixes.FIX_ADD + fixes.TEST_ADD + fixes.names(test))

    done = project.okstra("fix", "--executor", "alpha,bravo", "--json")

    assert (winner_of(done), fixes.results(done)) == ("bravo", {"F-001": "proved"})
    assert project.okstra("apply").code == 0
    assert "a + b" in project.read("calc.py")


@pytest.mark.real_processes
def test_a_kill_during_the_vote_repeats_no_candidate(shop, project):
    shop.agent("alpha", implement=MEND)
    shop.agent("bravo", implement=WORDY)
    hang = "[ -e ~/voting ] || { touch ~/voting; sleep 600; }"
    shop.agent("judge", vote=f"{hang}; {voting_for('wordy')}")
    started = compete(shop, "--workers", "judge", "--detach")
    wait_until((project.home / "voting").exists)

    psutil.Process(started.json["supervisorPid"]).kill()
    wait_until(lambda: project.okstra("status", "--json").json["status"] == "interrupted")
    done = project.okstra("resume", "--json")

    assert (ending(done), winner_of(done)) == ((0, "passed"), "bravo")
    assert (project.home / "calls").read_text().count("implement") == 2
    shop.assert_valid()


@pytest.mark.parametrize(
    ("executors", "cause"),
    [("alpha,nobody", "nobody"), (",", "found 0 providers"), ("alpha," * 9, "expected 1 to 8")],
)
def test_executors_that_cannot_compete_are_refused(shop, project, executors, cause):
    shop.agent("alpha")

    done = project.okstra("implement", "Add.", "--check", CHECK, "--executor", executors)

    assert done.code == 2
    assert cause in done.stderr
