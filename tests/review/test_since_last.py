"""`okstra review --since-last`, on real repositories."""

import re

import pytest

from okstra import ReviewRequest
from okstra.review.changes import Scope
from tests.panel import finding, report_of
from tests.support import wait_until

FILLER = "".join(f"LIMIT_{n} = {n}\n" for n in range(30))
PAY = "def pay(card, total):\n    return charge(card, total * 2)\n"
DOUBLED = finding("pay doubles the total", "pay.py", 2, "total * 2", severity="high")
FIXED = {"doubles": "DISAGREE counter-evidence"}
STILL_THERE = {"doubles": "AGREE: The total is added to itself."}
NO_FINDINGS = '{"summary": "All is well.", "findings": []}'
RISKY = "def risky(text):\n    first = eval(text)\n    return eval(first)\n"


def review(panel, *flags, workers="ann"):
    return panel.project.okstra(
        "review", "--workers", workers, "--fail-on", "medium", "--json", *flags
    )


def again(panel, *findings, flags=(), **script):
    panel.seat("ann", *findings, **script)
    return review(panel, "--since-last", *flags)


def carried(done, key="findings"):
    listed = report_of(done).get(key, [])
    return [(f["findingId"], f.get("carried", {}).get("basis")) for f in listed]


def changed(done):
    return report_of(done)["meta"]["changedFiles"]


def shown_lines(panel, done):
    prompt = panel.project.read(done.rows["ann-worker"]["promptPath"])
    return re.findall(r"^ *([-+]\w.*)", prompt, re.MULTILINE)


def commit(panel, *flags):
    panel.git("add", "-A")
    panel.git("commit", "-qm", "Work", *flags)


@pytest.fixture
def reviewed(project, panel):
    """A branch whose uncommitted `pay.py` has been reviewed, with one finding."""
    project.write("limits.py", FILLER)
    panel.commit()
    panel.git("switch", "-qc", "topic")
    project.write("pay.py", PAY)
    project.write("limits.py", FILLER + "MINE = 1\n")
    panel.seat("ann", DOUBLED)
    done = review(panel, "--since-last")
    assert (done.code, carried(done)) == (1, [("F-001", None)])
    assert "has had no review yet" in done.stderr
    return done


def test_with_no_change_no_worker_starts_and_open_findings_gate_through_a_chain(panel, reviewed):
    calls = panel.calls
    for step in (lambda: None, lambda: commit(panel), lambda: commit(panel, "--amend", "-m", "x")):
        step()
        done = again(panel)
        assert (done.code, changed(done), carried(done)) == (1, [], [("F-001", "untouched")])
    assert panel.calls == calls
    assert panel.project.okstra("validate-run").code == 0


@pytest.mark.parametrize(
    ("votes", "still_open", "fixed"),
    [
        pytest.param(STILL_THERE, [("F-001", "judged")], [], id="still-there"),
        pytest.param("It is broken as before.", [("F-001", "in-doubt")], [], id="unreadable"),
        pytest.param({}, [("F-001", "judged")], [], id="still-there-with-no-reason"),
        pytest.param(NO_FINDINGS, [("F-001", "in-doubt")], [], id="only-reviews"),
        pytest.param({"doubles": "UNVERIFIABLE"}, [("F-001", "in-doubt")], [], id="unsure"),
        pytest.param(None, [("F-001", "in-doubt")], [], id="no-answer"),
        pytest.param(FIXED, [], [("F-001", "judged")], id="fixed"),
    ],
)
def test_a_finding_whose_code_changed_is_fixed_only_if_the_workers_have_looked(
    project, panel, reviewed, votes, still_open, fixed
):
    project.write("pay.py", PAY.replace("total * 2", "total * 2, currency"))

    done = again(panel, reverify=votes)

    assert (carried(done), carried(done, "fixedFindings")) == (still_open, fixed)
    assert (done.code, changed(done)) == (len(still_open), ["pay.py"])
    assert project.okstra("validate-run").code == 0
    assert again(panel).code == len(still_open)


@pytest.mark.parametrize("is_reported", [True, False])
def test_the_review_itself_looks_for_a_finding_whose_code_is_rewritten(
    project, panel, reviewed, is_reported
):
    project.write("pay.py", PAY.replace("total * 2", "total + total"))
    found = [finding("pay doubles the total", "pay.py", 2, "total + total")] * is_reported

    done = again(panel, *found)

    assert "near line 2: pay doubles the total" in project.read(
        done.rows["ann-worker"]["promptPath"]
    )
    assert (done.code, list(done.rows)) == (is_reported, ["ann-worker"])
    assert carried(done, "fixedFindings") == ([] if is_reported else [("F-001", "rewritten")])
    assert project.okstra("validate-run").code == 0


def test_a_rewritten_finding_stays_open_if_half_of_the_agents_did_not_look(
    project, panel, reviewed
):
    project.write("pay.py", PAY.replace(" * 2", ""))
    panel.seat("ann")
    panel.seat("bob", analysis=None)

    done = review(panel, "--since-last", workers="ann,bob")

    assert (done.code, carried(done, "fixedFindings")) == (1, [])


@pytest.mark.parametrize("votes", [{}, FIXED], ids=["agrees-to-anything", "denies-anything"])
@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"pay.py": PAY.replace("2)", "2)  # Checked.")}, id="comment"),
        pytest.param(
            {"pay.py": PAY.replace("(card, total * 2", "(\ncard,\ntotal*2,\n")}, id="wrap"
        ),
        pytest.param({"pay.py": "from bill import pay\n", "bill.py": PAY}, id="moved"),
    ],
)
def test_a_line_that_only_looks_different_stays_open(project, panel, reviewed, files, votes):
    for name, text in files.items():
        project.write(name, text)

    done = again(panel, reverify=votes)

    assert (done.code, carried(done, "fixedFindings")) == (1, [])


@pytest.mark.parametrize(
    ("code", "why", "is_fixed"),
    [
        pytest.param(PAY + "\ndef other():\n    pass\n", "I saw.", False, id="unrelated"),
        pytest.param(PAY.replace("pay(card,", "pay(card, *,"), "I saw.", False, id="next-line"),
        pytest.param(PAY + "RATE = 1\n", "`total * 2` is fine.", False, id="old-code-quoted"),
        pytest.param("charge = halved\n" + PAY, "Now `charge = halved`.", True, id="fix-quoted"),
        pytest.param(PAY.replace(":\n", ":\n    total /= 2\n"), "I saw.", True, id="guard"),
    ],
)
def test_an_untouched_finding_is_fixed_only_by_a_change_that_can_be_shown(
    project, panel, reviewed, code, why, is_fixed
):
    project.write("pay.py", code)

    done = again(panel, reverify={"doubles": f"DISAGREE counter-evidence: {why}"})

    assert (done.code, len(carried(done, "fixedFindings"))) == ((0, 1) if is_fixed else (1, 0))


def test_a_resume_asks_again_whether_a_finding_is_fixed(project, panel, reviewed):
    project.write("pay.py", PAY.replace("total * 2", "total * 2 / 2"))
    assert again(panel, reverify=None).code == 1
    panel.seat("ann", reverify=FIXED)

    done = project.okstra("resume", "--retry-failed", "--json")

    assert (done.code, carried(done, "fixedFindings")) == (0, [("F-001", "judged")])


def test_a_finding_keeps_its_id_and_severity_when_it_moves_and_is_reworded(
    project, panel, reviewed
):
    (project.root / "pay.py").unlink()
    project.write("billing.py", "import os\n" + PAY)
    milder = finding("the total is doubled in pay", "billing.py", 3, "total * 2", severity="low")

    done = again(panel, milder, finding("os is unused", "billing.py", 1, "import os"))

    found = {f["findingId"]: (f["severity"], "carried" in f) for f in report_of(done)["findings"]}
    assert found == {"F-001": ("high", True), "F-002": ("medium", False)}


@pytest.mark.parametrize("take_in", [("rebase", "main"), ("merge", "--no-edit", "main")])
def test_upstreams_changes_are_not_the_users(project, panel, reviewed, take_in):
    commit(panel)
    panel.git("switch", "-q", "main")
    project.write("limits.py", "THEIRS = 1\n" + FILLER)
    project.write("theirs.py", "x = 1\n")
    commit(panel)
    panel.git("switch", "-q", "topic")
    project.write("limits.py", FILLER + "MINE = 2\n")
    commit(panel)
    panel.git(*take_in)

    done = again(panel)

    assert shown_lines(panel, done) == ["-MINE = 1", "+MINE = 2"]
    assert (done.code, changed(again(panel))) == (1, [])


def test_the_users_own_commits_are_reviewed_although_upstream_has_them(project, panel, reviewed):
    project.write("later.py", "x = 1\n")
    commit(panel)
    panel.git("branch", "-f", "main")

    assert changed(again(panel)) == ["later.py"]


def test_without_a_reflog_the_author_tells_whose_a_commit_is(project, panel, reviewed):
    panel.git("config", "user.email", "test@example.com")
    panel.git("config", "user.name", "Test")
    project.write("mine.py", "x = 1\n")
    commit(panel)
    project.write("theirs.py", "y = 2\n")
    commit(panel, "--author", "Other <other@example.com>")
    panel.git("branch", "-f", "main")
    panel.git("reflog", "expire", "--expire=all", "--all")

    assert changed(again(panel)) == ["mine.py"]


def test_a_fixed_finding_is_not_shown_as_still_open(project, panel, reviewed):
    project.write("pay.py", PAY.replace(" * 2", ""))
    again(panel, reverify=FIXED)

    shown = project.okstra("show", "F-001").stdout

    assert ("Fixed:" in shown, "still open" in shown) == (True, False)


@pytest.mark.parametrize("flags", [["--path", "pay.py"], ["--staged"], ["--min-workers", "1"]])
def test_what_the_last_review_left_out_is_reviewed(project, panel, flags):
    panel.commit()
    project.write("pay.py", PAY)
    panel.git("add", "-A")
    project.write("other.py", "x = 1\n")
    fails = "--min-workers" in flags
    panel.seat("ann", **({"analysis": None} if fails else {}))
    review(panel, *flags)
    commit(panel)

    assert again(panel, analysis=None).code == 1
    assert changed(again(panel)) == ["other.py", "pay.py"][: 1 + fails]
    assert changed(again(panel)) == []


def test_a_base_has_the_commits_reviewed_that_no_review_has_seen(project, panel):
    panel.commit()
    panel.git("switch", "-qc", "topic")
    project.write("unseen.py", "x = 1\n")
    commit(panel)
    project.write("pay.py", PAY)
    again(panel)

    assert changed(again(panel, flags=["--base", "main"])) == ["unseen.py"]
    assert changed(again(panel, flags=["--base", "main"])) == []


def test_another_branch_has_its_own_reviews(panel, reviewed):
    panel.git("switch", "-qc", "other")

    assert carried(again(panel)) == []


def test_a_pruned_review_is_named_and_its_findings_are_carried(project, panel, reviewed):
    assert project.okstra("prune", "--older-than", "0d", "--yes").code == 0
    project.write("pay.py", "import os\n" + PAY)

    done = again(panel, reverify={"doubles": "UNVERIFIABLE"})

    assert "error-analysis-001 has been pruned" in done.stderr
    assert (changed(done), carried(done)) == (["limits.py", "pay.py"], [("F-001", "untouched")])
    assert report_of(done)["findings"][0]["citations"][0]["line"] == 3


def test_a_dismissal_closes_a_carried_finding_until_it_is_undone(project, panel, reviewed):
    project.okstra("dismiss", "F-001", "--reason", "Double pay day")
    commit(panel)
    calls = panel.calls

    assert [again(panel).code, again(panel).code] == [0, 0]
    assert project.okstra("dismiss", "--undo", "F-001").code == 0
    assert (carried(again(panel)), panel.calls) == ([("F-001", "untouched")], calls)


def test_an_analyser_is_run_again_on_the_whole_file(project, panel):
    panel.commit()
    project.write("risky.py", RISKY)
    project.write("notes.md", "No analyser reads this.\n")
    review(panel, workers="bandit")
    project.write("risky.py", "LIMIT = 1\n" + RISKY.replace("eval(text)", "text"))

    done = review(panel, "--since-last", workers="bandit")

    assert carried(done, "fixedFindings") == [("F-001", "analyser")]
    assert (done.code, carried(done)) == (1, [("F-002", "analyser")])
    assert project.okstra("validate-run").code == 0
    (project.root / "risky.py").unlink()
    done = review(panel, "--since-last", workers="bandit")
    assert (done.code, done.rows) == (0, {})


def test_the_python_api_has_it_too(project, panel, reviewed):
    request = ReviewRequest(workers=["ruff"], scope=Scope(since_last=True))

    with request.validated(project.root, is_dry=True) as validated:
        assert validated.spec.since_last.run_id == reviewed.json["runId"]
        assert validated.spec.change.paths == []


@pytest.mark.real_processes
def test_what_an_interrupted_review_was_to_examine_is_reviewed(project, panel):
    panel.commit()
    project.write("pay.py", PAY)
    panel.seat("ann", hold="analysis")
    review(panel, "--detach")
    wait_until(lambda: panel.calls)
    project.okstra("cancel")
    commit(panel)

    done = again(panel)

    assert (changed(done), "has examined nothing" in done.stderr) == (["pay.py"], True)


def test_a_review_that_no_worker_answered_loses_no_finding(project, panel, reviewed):
    commit(panel)
    project.write("other.py", "x = 1\n")
    panel.seat("ann", analysis=None)
    review(panel)

    done = again(panel)

    assert (changed(done), carried(done)) == (["other.py"], [("F-001", "judged")])


def test_a_pull_brings_others_commits_but_does_not_pass_those_that_were_pushed(
    project, panel, reviewed
):
    remote, clone = str(project.home / "remote.git"), project.home / "clone"
    panel.git("init", "-q", "--bare", remote)
    panel.git("remote", "add", "origin", remote)
    project.write("pushed.py", "x = 1\n")
    commit(panel)
    panel.git("push", "-qu", "origin", "topic")
    panel.git("clone", "-qb", "topic", remote, str(clone))
    (clone / "theirs.py").write_text("y = 2\n")
    for words in (["add", "-A"], ["commit", "-qm", "Theirs"], ["push", "-q"]):
        panel.git("-C", str(clone), *words)
    panel.git("pull", "-q", "--rebase")

    assert changed(again(panel)) == ["pushed.py"]


def test_a_conflict_shows_as_the_users_resolution_in_a_project_below_the_top(project, panel):
    project.write("app/limits.py", FILLER)
    panel.commit()
    panel.git("switch", "-qc", "topic")
    project.write("app/limits.py", FILLER + "LAST = 1\n")
    commit(panel)
    below = ["--project-root", str(project.root / "app")]
    again(panel, flags=["--base", "main", *below])
    panel.git("switch", "-q", "main")
    project.write("app/limits.py", "FIRST = 1\n" + FILLER + "LAST = 2\n")
    commit(panel)
    panel.git("switch", "-q", "topic")
    panel.git("rebase", "-q", "-Xtheirs", "main")

    assert shown_lines(panel, again(panel, flags=below)) == ["-LAST = 2", "+LAST = 1"]
