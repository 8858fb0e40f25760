"""A merge must not hide a defect, and a missed one must not count it twice."""

from tests.panel import finding, report_of

PLACE = ("shop/checkout.py", 22, "gateway.charge(card")
REORDERED = finding("The output is reordered", *PLACE)
HELD_BACK = finding("A slow generator's output is held back, and reordered", *PLACE)


def ballot(verdict, *ids, remark=""):
    blocks = (f"### {id_}\nVerdict: {verdict}\nExplanation: I looked.\n" for id_ in ids)
    return "".join(blocks) + f"\n## Regrouping\n{remark}\n"


def summaries(done):
    return {f["findingId"]: (f["summary"], f["standing"]) for f in report_of(done)["findings"]}


def test_the_wording_that_says_more_is_the_headline(panel):
    panel.seat("ann", REORDERED)
    panel.seat("bob", HELD_BACK)

    assert summaries(panel.run()) == {"F-001": (HELD_BACK["summary"], "confirmed")}


def test_a_voter_splits_a_group_and_each_half_gets_its_own_vote(project, panel):
    panel.seat("ann", REORDERED)
    panel.seat("bob", HELD_BACK)
    panel.seat("cy", reverify=ballot("AGREE", "F-001", "F-002", remark="SPLIT F-001 2"))

    done = panel.run()

    first = project.read(done.rows["cy-worker-reverify-r1"]["promptPath"])
    assert f"- Wording 2: {REORDERED['summary']}\n" in first
    assert summaries(done) == {
        "F-001": (HELD_BACK["summary"], "confirmed"),
        "F-002": (REORDERED["summary"], "confirmed"),
    }
    assert [name for name in panel.calls if "regrouped" in name] == [
        f"{name}-worker-reverify-r1-regrouped" for name in panel.names
    ]
    assert project.okstra("validate-run").code == 0


def test_voters_join_a_repeat_and_its_worse_severity_stands(project, panel):
    twice = finding("The customer pays twice", *PLACE, severity="low")
    no_key = finding("No idempotency key", "shop/checkout.py", 3, severity="high")
    vote = ballot("AGREE", "F-001", "F-002", remark="REPEAT F-002 F-001")
    panel.seat("ann", twice, reverify=vote)
    panel.seat("bob", no_key, reverify=vote)

    done = project.okstra("run", "Why?", "--workers", "ann,bob", "--fail-on", "high")

    assert done.code == 1
    assert "The one finding was confirmed" in done.stdout
    assert f"also: {twice['summary']}" in done.stdout
    assert project.okstra("validate-run").code == 0
