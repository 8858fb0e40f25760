import json
from pathlib import Path

import pytest

import okstra
from okstra.testing import Script
from tests.panel import report_of

AGAINST = "DISAGREE counter-evidence"


def claim(statement, path="shop/checkout.py", line=22, quote="gateway.charge(card"):
    return {"statement": statement, "citations": [{"path": path, "line": line, "quote": quote}]}


CHARGES = claim("checkout calls the gateway to charge the card")
THREE, FIVE = claim("The charge is tried 3 times"), claim("The charge is tried 5 times")
INVENTED = claim("A ledger records each charge", "shop/ledger.py", 3, "post(")


def seat(panel, name, text, *claims, **script):
    panel.seat(name, analysis={"answer": text, "claims": list(claims)}, **script)


def ask(panel, *flags):
    workers = ",".join(panel.names)
    return panel.project.okstra("ask", "How is a card charged?", "--workers", workers, *flags)


def printed(panel, *flags):
    """What a run prints for people, and its report's data."""
    done = ask(panel, *flags)
    [data] = panel.project.root.glob(".okstra/**/final-report-*.data.json")
    return done, json.loads(data.read_text())


def test_workers_that_say_the_same_need_no_vote(panel):
    for name in ("ann", "bob"):
        seat(panel, name, "Through the gateway.", CHARGES)

    done, report = printed(panel)

    assert done.code == 0
    assert done.stdout.startswith("Answer (confirmed)\n  Through the gateway.\n")
    assert "confirmed · shop/checkout.py:22" in done.stdout
    assert "1 of 1 citations held" in done.stdout
    assert (report["answer"]["text"], report["findings"]) == ("Through the gateway.", [])
    assert done.stdout.endswith("Next:   okstra show ask/ask-001\n")
    assert panel.calls == ["ann-worker", "bob-worker"]
    summary = panel.project.okstra("status", "--summary").json
    assert (summary["answer"], summary["answerIsVerified"]) == ("Through the gateway.", True)


def test_claims_that_look_alike_are_voted_on_and_the_loser_takes_its_answer_with_it(panel):
    seat(panel, "ann", "It is tried often.", FIVE, CHARGES)
    seat(panel, "bob", "It is tried thrice.", THREE, CHARGES, reverify={"5 times": AGAINST})
    seat(panel, "cy", "It is retried.", THREE, reverify={"5 times": AGAINST})

    done, report = printed(panel)

    answer, _, disputed = done.stdout.partition("\nDisputed\n")
    assert report["answer"]["text"] == "It is tried thrice."
    assert [(said["text"], said["standing"]) for said in report["disputed"]] == [
        ("The charge is tried 5 times", "outvoted"),
        ("It is tried often.", "rests-on-disputed"),
    ]
    assert "5 times" not in answer + json.dumps(report["answer"])
    assert "opposed by bob-worker, cy-worker" in disputed
    assert "bob-worker: I saw." in disputed
    assert "Other answers\n  - It is retried." in disputed
    assert panel.project.okstra("validate-run").code == 0


def test_a_confirmed_claim_is_said_once(panel):
    seat(panel, "ann", "By the gateway.", CHARGES)
    seat(panel, "bob", "By the gateway.", claim("To charge the card, checkout calls the gateway"))

    answer = report_of(ask(panel, "--json"))["answer"]

    assert [said["text"] for said in answer["claims"]] == [CHARGES["statement"]]


def test_no_vote_saves_a_claim_whose_citations_fail(panel):
    for name in ("ann", "bob"):
        seat(panel, name, "The gateway charges, and the ledger records it.", CHARGES, INVENTED)

    done, report = printed(panel)

    assert report["answer"]["text"] == CHARGES["statement"]
    assert "ledger" not in done.stdout.partition("\nDisputed\n")[0]
    assert report["disputed"][0]["standing"] == "citations-failed"


def test_one_worker_in_prose_is_shown_as_unverified_and_uncited(panel):
    panel.seat("ann", analysis="Through <b>pay.example.com:443</b>.\nCost   free\x1b[2J")

    done = ask(panel)

    assert done.code == 0
    assert done.stdout.startswith(
        "Answer (unverified, uncited)\n  Through <b>pay.example.com:443</b>.\n  Cost   free\n"
    )
    [page] = panel.project.root.glob(".okstra/**/final-report-*.html")
    assert "Through &lt;b&gt;pay" in page.read_text()
    assert panel.project.okstra("validate-run").code == 0


@pytest.mark.parametrize(
    ("ann", "bob", "message"),
    [
        (None, None, "no worker answered"),
        ("It is in shop/ledger.py:3.", None, "there is no answer"),
        ("By card.", "By cash.", "there is no answer"),
    ],
)
def test_no_answer_is_exit_1(panel, ann, bob, message):
    panel.seat("ann", analysis=ann, reverify={"cash": AGAINST})
    panel.seat("bob", analysis=bob, reverify={"card": AGAINST})

    done, report = printed(panel)

    assert done.code == 1
    assert done.stdout.startswith("There is no answer")
    assert f"Failed: {message}" in done.stdout
    assert "answer" not in report


def test_a_worker_that_failed_can_join_on_a_resume(panel):
    seat(panel, "ann", "Through the gateway.", CHARGES)
    panel.seat("bob", analysis=None)
    assert not report_of(ask(panel, "--json"))["answer"]["isVerified"]
    seat(panel, "bob", "By a gateway.", CHARGES)

    done = panel.project.okstra("resume", "--retry-failed", "--json")

    assert report_of(done)["answer"]["isVerified"]
    assert panel.project.okstra("validate-run").code == 0


def test_analysers_are_not_run(panel):
    seat(panel, "ann", "Through the gateway.")

    alone = panel.project.okstra("ask", "Why?", "--workers", "ruff")
    beside = panel.project.okstra("ask", "Why?", "--workers", "ann,ruff", "--dry-run", "--json")

    assert alone.code == 2
    assert "analysers cannot answer a question (ruff)" in alone.stderr
    assert "left out: ruff" in beside.stderr
    assert [member["provider"] for member in beside.json["roster"]] == ["ann"]
    assert not Path(panel.project.root, ".okstra/tasks").exists()


async def test_the_python_api_returns_the_answer():
    script = Script({"claude-worker": "Through the gateway."})

    report = await script.run_task(okstra.AskRequest(task="How?", workers=["claude"]))

    assert report.answer.text == "Through the gateway."


def test_a_run_that_finds_nothing_points_to_ask(panel):
    panel.seat("ann")

    done = panel.project.okstra("run", "How is a card charged?", "--workers", "ann")

    assert 'okstra ask "QUESTION"' in done.stdout


def test_json_has_the_answer_or_says_why_not(panel):
    for name in ("ann", "bob"):
        seat(panel, name, "Through the gateway.", CHARGES)

    for done in (ask(panel, "--json"), panel.project.okstra("wait", "--json")):
        assert (done.json["answer"], done.json["answerIsVerified"]) == (
            "Through the gateway.",
            True,
        )

    Path(done.json["reportDataPath"]).write_text("{")
    damaged = panel.project.okstra("status", "--json")
    assert ("answer" in damaged.json, "cannot be read" in damaged.stderr) == (False, True)
