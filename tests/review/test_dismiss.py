"""`okstra dismiss`, and what later reviews make of a dismissal."""

import json

import pytest

from tests.panel import finding, report_of
from tests.support import FIXTURES

FILE = ".okstra/dismissed.json"
PAY = """\
def pay(card, order):
    gateway = connect()
    gateway.charge(card, order.total)
    gateway.charge(card, order.tip)
    return receipt(order)
"""
LINE = "gateway.charge(card, order.tip)"
TWICE = "The card is charged twice for one order"
REWORDED = "pay charges the customer's card a second time, so an order is charged twice"
NO_TIP = "A missing tip is None here and crashes with a TypeError"


def high(summary, path="pay.py", line=4):
    return finding(summary, path, line, LINE, severity="high")


def review(panel, *findings, flags=(), **script):
    panel.seat("ann", *findings, **script)
    return panel.project.okstra("review", "--workers", "ann", "--fail-on", "high", "--json", *flags)


def counted(done):
    return [
        (f["summary"], f["citations"][0]["path"], f["citations"][0]["line"])
        for f in report_of(done)["findings"]
    ]


@pytest.fixture
def dismissed(project, panel):
    """A project in which the double charge of the uncommitted `pay.py` has been dismissed."""
    panel.commit()
    project.write("pay.py", PAY)
    assert review(panel, high(TWICE)).code == 1
    done = project.okstra("dismiss", "F-001", "--reason", "The second is the tip", "--json")
    [entry] = done.json["dismissed"]
    return entry["id"]


def test_a_dismissal_is_told_to_workers_and_holds_when_reworded_moved_and_renamed(
    project, panel, dismissed
):
    (project.root / "pay.py").unlink()
    project.write("billing/charge.py", "import os\n\n\n" + PAY.replace("order)", "order, x=1)", 1))

    done = review(panel, high(REWORDED, "billing/charge.py", 7))

    assert (done.code, counted(done)) == (0, [])
    [entry] = report_of(done)["dismissedFindings"]
    assert (entry["dismissalId"], entry["reason"]) == (dismissed, "The second is the tip")
    assert entry["finding"]["summary"] == REWORDED
    assert f"billing/charge.py:7: {TWICE}" in project.read(done.rows["ann-worker"]["promptPath"])
    assert project.okstra("validate-run").code == 0


def test_another_defect_on_the_line_and_a_copy_of_the_code_still_count(project, panel, dismissed):
    project.write("pay.py", PAY.replace("def pay", "def pay_later") + "\n\n" + PAY)
    project.write("copy.py", PAY)

    done = review(
        panel, high(TWICE, line=11), high(NO_TIP, line=11), high(TWICE), high(TWICE, "copy.py")
    )

    assert done.code == 1
    assert sorted(counted(done)) == [
        (NO_TIP, "pay.py", 11),
        (TWICE, "copy.py", 4),
        (TWICE, "pay.py", 4),
    ]


@pytest.mark.parametrize(
    ("summary", "verdict", "code"),
    [
        pytest.param("Duplicate billing", "Pair 1: SAME", 0, id="no-word-in-common"),
        pytest.param("The card is charged a negative tip", "**Pair 1**: different", 1, id="alike"),
        pytest.param(NO_TIP, "I cannot say.", 1, id="no-verdict"),
    ],
)
def test_agents_decide_whether_other_words_mean_the_dismissed_defect(
    panel, dismissed, summary, verdict, code
):
    assert review(panel, high(summary), compare=verdict).code == code


def test_a_change_cannot_dismiss_its_own_finding(project, panel, dismissed):
    panel.git("switch", "-qc", "topic")
    panel.git("add", "-A")
    panel.git("commit", "-qm", "Pay")
    assert FILE in panel.git("ls-files", ".okstra").split()

    for flags in (["--base", "main"], ["--commit", "HEAD"]):
        done = review(panel, high(TWICE), flags=flags)
        report = report_of(done)
        assert (done.code, len(report["findings"])) == (1, 1)
        assert [entry["addedByChange"] for entry in report["dismissedFindings"]] == [True]
        assert [file["path"] for file in report["coverage"]["excluded"]] == [FILE]

    panel.git("switch", "-q", "main")
    panel.git("checkout", "topic", "--", FILE)
    panel.git("commit", "-qm", "Accept the tip")
    panel.git("switch", "-q", "topic")
    assert review(panel, high(TWICE), flags=["--base", "main"]).code == 0


def test_undo_takes_a_finding_id_only_if_it_is_unambiguous(project, panel, dismissed):
    review(panel, high(NO_TIP))
    refused = project.okstra("dismiss", "--undo", "F-001")
    assert (refused.code, f"--undo {dismissed}" in refused.stderr) == (2, True)

    project.okstra("dismiss", "1", "--reason", "A tip is never None")
    assert project.okstra("dismiss", "--undo", "F-001").code == 2
    assert project.okstra("dismiss", "--undo", "F-001", "--from", "error-analysis-002").code == 0
    listed = project.okstra("dismiss", "--list", "--json").json["dismissals"]
    assert [entry["id"] for entry in listed] == [dismissed]

    assert project.okstra("dismiss", "--undo", dismissed.lower()).code == 0
    assert review(panel, high(TWICE)).code == 1


def test_dismissing_again_changes_the_reason_and_an_unknown_finding_changes_nothing(
    project, dismissed
):
    before = project.read(FILE)
    refused = project.okstra("dismiss", "F-001", "F-009", "--reason", "No")
    assert (refused.code, "It has F-001" in refused.stderr, project.read(FILE)) == (2, True, before)

    project.okstra("dismiss", "F-001", "--reason", "Agreed with finance")
    assert project.read(FILE) == before.replace("The second is the tip", "Agreed with finance")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"dismissals": [\n<<<<<<< HEAD\n=======\n>>>>>>> x\n]}', "line 2: a merge has left"),
        ('{"dismissals": [{"reason": "a", "summary": "b"},]}', "remove the comma"),
        ('{"dismissals": [{"reasn": "a", "summary": "b"}]}', 'Did you mean "reason"?'),
        ('{"schemaVersion": "2.0", "dismissals": []}', "needs a later okstra"),
        ("{}", "dismissals: missing"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_is_named_and_left_alone(project, panel, dismissed, text, message):
    project.write(FILE, text)

    for done in (project.okstra("dismiss", "F-001", "--reason", "x"), review(panel)):
        assert (done.code, message in done.stderr) == (2, True), done.stderr
    assert project.read(FILE) == text


def test_an_entry_written_by_hand_works(project, panel):
    panel.commit()
    project.write("pay.py", PAY)
    entry = {"path": "./pay.py", "summary": TWICE, "reason": "The tip"}
    project.write(FILE, "\ufeff" + json.dumps({"dismissals": [entry]}, indent=1))

    done = review(panel, high(REWORDED))

    assert (done.code, "no such file" in done.stderr) == (0, False)


def test_a_path_that_leads_to_no_file_is_pointed_out(project, panel):
    panel.commit()
    project.write("pay.py", PAY)
    paths = ["pay.py:4", "shop\\orders.py", "shop/", "/pay.py"]
    entries = [{"path": path, "summary": TWICE, "reason": "The tip"} for path in paths]
    project.write(FILE, json.dumps({"dismissals": entries}))

    done = review(panel, high(TWICE))

    [note] = [line for line in done.stderr.splitlines() if "no such file" in line]
    assert done.code == 1
    assert all(path in note for path in paths)


def test_ids_may_be_separated_by_commas(project, panel, dismissed):
    review(panel, high(TWICE), high(NO_TIP))

    done = project.okstra("dismiss", "F-001,F-002", "--reason", "Both are known", "--json")

    assert len(done.json["dismissed"]) == 2


def test_a_stored_file_still_opens(project):
    project.write(FILE, (FIXTURES / "stored/dismissed-1.0/dismissed.json").read_text())

    listed = project.okstra("dismiss", "--list").stdout

    assert "src/humanize/settings.py:14" in listed
    assert "A cache key, not a password" in listed


def test_a_question_survives_a_dismissal_of_binary_code_in_a_file_that_is_gone(project, panel):
    panel.commit()
    entry = {"path": "gone.bin", "summary": TWICE, "reason": "Data", "at": {"code": "a\0b"}}
    project.write(FILE, json.dumps({"dismissals": [entry]}))
    panel.seat("ann")

    done = project.okstra("run", "Why?", "--workers", "ann", "--json")

    assert done.code == 0, done.stderr
    assert not report_of(done).get("dismissedFindings")


@pytest.mark.parametrize("reason", [" ", "\x1b[0m"])
def test_a_reason_that_says_nothing_is_refused(project, panel, dismissed, reason):
    before = project.read(FILE)

    done = project.okstra("dismiss", "F-001", "--reason", reason)

    assert (done.code, "--reason" in done.stderr) == (2, True), done.stderr
    assert project.read(FILE) == before
