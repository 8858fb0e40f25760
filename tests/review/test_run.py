import json
import re
from pathlib import Path

import psutil
import pytest

from tests.panel import (
    DISPUTED,
    DOUBLE,
    INJECTION,
    INVENTED,
    analysis,
    classes,
    finding,
    report_of,
)
from tests.support import is_alive, recording, wait_until


def test_from_a_question_to_a_report(project, panel, backend):
    panel.seat_three()

    done = panel.run("--backend", backend)

    report = report_of(done)
    assert (done.code, done.json["status"]) == (0, "completed")
    assert [
        (f["summary"], f["classification"], f["standing"], f["independentSupport"])
        for f in report["findings"]
    ] == [
        (INJECTION["summary"], "full-consensus", "confirmed", 3),
        (DOUBLE["summary"], "full-consensus", "confirmed", 3),
        (DISPUTED["summary"], "partial-consensus", "confirmed", 2),
        (INVENTED["summary"], "worker-unique", "refuted", 1),
    ]
    assert [found["citationsFlagged"] for found in report["findings"]] == [
        False,
        False,
        False,
        True,
    ]
    assert panel.calls == sorted(
        f"{name}-worker{duty}" for name in panel.names for duty in ("", "-reverify-r1")
    )
    assert report["debrief"]["cost"]["totalUsd"] is None
    for suffix in ("md", "html", "sarif"):
        assert DOUBLE["summary"] in project.read(
            done.json["reportDataPath"].replace("data.json", suffix)
        )
    assert project.okstra("validate-run").code == 0
    assert re.search(
        r"(?s)F-001.*\nSpeed.*\nCost.*\nProof.*final-report-error-analysis-001.md",
        project.okstra("wait").stdout,
    )


def test_prompts_are_blind_and_alike(project, panel):
    panel.seat_three()

    rows = panel.run().rows

    bodies = {
        project.read(rows[f"{name}-worker"]["promptPath"]).partition("\n\n")[2]
        for name in panel.names
    }
    [body] = bodies
    assert body.count("analysis-packet.md") == 1
    headers, _, ballot = project.read(rows["ann-worker-reverify-r1"]["promptPath"]).partition(
        "\n\n"
    )
    assert re.findall(r"\*\*(.+):\*\*", headers) == ["Project Root", "Model"]
    assert not re.search(r"\b(ann|bob|cy)\b", ballot)
    assert re.search(rf"(?s)### F-\d+: {INVENTED['summary']}.*Flagged", ballot)


@pytest.mark.parametrize(
    ("second_thoughts", "expected"),
    [("AGREE", "contested"), ("DISAGREE burden-not-met", "worker-unique")],
)
def test_a_dispute_goes_to_a_second_round_where_its_origin_may_concede(
    panel, second_thoughts, expected
):
    panel.seat("ann", DISPUTED, reverify={"discounts": second_thoughts})
    panel.seat("bob", reverify={"discounts": "DISAGREE burden-not-met"})

    report = report_of(panel.run())

    assert classes(report) == {DISPUTED["summary"]: expected}
    assert len(report["crossVerification"]["roundHistory"]) == 2


def test_adversarial_mode_votes_even_on_what_all_found(panel):
    panel.seat("ann", INJECTION)
    panel.seat("bob", INJECTION, reverify={"SQL": "DISAGREE counter-evidence"})
    panel.seat("cy", INJECTION)

    assert classes(report_of(panel.run("--adversarial"))) == {INJECTION["summary"]: "contested"}


def test_a_malformed_answer_is_retried_once_with_its_fault(project, panel):
    panel.seat("ann", analysis=['{"findings": [{"summary": "cut', analysis(INJECTION, DOUBLE)])
    half = "### F-001\nVerdict: AGREE\nExplanation: Yes.\n### F-002\nVerdict: AGREE | DISAGREE\n"
    panel.seat("bob", reverify=half)

    done = panel.run("--rounds", 1)

    assert done.rows["ann-worker"]["attempt"] == 2
    assert "(result-invalid)" in project.read(done.rows["ann-worker"]["promptPath"])
    assert done.endings["bob-worker-reverify-r1"] == ("error", "result-invalid")
    confirmed, unverified = report_of(done)["findings"]
    assert (confirmed["classification"], unverified["classification"]) == (
        "full-consensus",
        "unverified",
    )
    [vote] = unverified["votes"]
    assert (vote["verdict"], project.read(vote["rawAnswerPath"])) == (
        "verification-error",
        half + "\n",
    )
    assert (done.code, project.okstra("validate-run").code) == (0, 0)


def test_a_failed_worker_loses_nobody_elses_work_and_can_be_retried(project, panel):
    panel.seat("ann", INJECTION)
    panel.seat("bob", analysis=None)
    alone = panel.run()
    assert (alone.code, classes(report_of(alone))) == (0, {INJECTION["summary"]: "unverified"})
    assert report_of(alone)["verdictCard"]["caveats"] == ["verification-off", "workers-failed"]

    panel.seat("bob", DOUBLE)
    together = project.okstra("resume", "--retry-failed", "--json")

    assert set(classes(report_of(together)).values()) == {"full-consensus"}
    assert panel.calls.count("ann-worker") == 1
    assert project.okstra("validate-run").code == 0


def test_a_late_worker_supersedes_the_votes_that_were_held_without_it(project, panel):
    panel.seat_three()
    panel.seat("cy", analysis=None)
    panel.run()

    panel.seat("cy", DISPUTED)
    done = project.okstra("resume", "--retry-failed", "--json")

    assert len(report_of(done)["findings"]) == 4
    assert done.endings["ann-worker-reverify-r1-v2"] == ("completed", None)
    assert project.okstra("validate-run").code == 0


def test_with_no_answer_at_all_the_run_fails_but_is_still_accounted_for(project, panel):
    panel.seat("ann", analysis=None)

    done = panel.run()

    assert (done.code, done.json["status"], project.okstra("wait").code) == (1, "failed", 1)
    assert "no-answers" in report_of(done)["verdictCard"]["caveats"]


def test_a_critics_gaps_get_one_vote(project, panel):
    for name in ("ann", "bob"):
        panel.seat(name, INJECTION, reverify={"refund": "DISAGREE burden-not-met"})
    panel.seat("dee", on_roster=False, critic=analysis(INJECTION, INVENTED, DOUBLE))

    report = report_of(panel.run("--critic", "dee"))

    assert [(f["findingId"], f["summary"], f["fromCritic"]) for f in report["findings"]] == [
        ("F-001", INJECTION["summary"], False),
        ("F-002", DOUBLE["summary"], True),
    ]
    assert report["findings"][1]["citations"][0]["verified"]
    assert [gap["summary"] for gap in report["crossVerification"]["rejectedGaps"]] == [
        INVENTED["summary"]
    ]
    assert project.okstra("validate-run").code == 0


@pytest.mark.parametrize("in_git", [True, False])
def test_a_reproduction_runs_in_a_throwaway_copy_and_outranks_any_vote(project, panel, in_git):
    if in_git:
        panel.commit()
    project.write("uncommitted.txt", "the proof")
    proven = DISPUTED | {
        "reproduction": {"command": "cat uncommitted.txt; rm -r shop; false", "expect": "the proof"}
    }
    passes = DOUBLE | {"reproduction": {"command": "echo twice", "expect": "twice"}}
    panel.seat("ann", INJECTION, proven, passes)
    panel.seat("bob", INJECTION, reverify={"discounts": "DISAGREE burden-not-met"})
    assert report_of(panel.run())["debrief"]["proof"]["reproductionsNotRun"] == 2

    done = panel.run("--reproduce")

    first, *rest = report_of(done)["findings"]
    assert (first["summary"], first["reproduction"]["outcome"]) == (
        DISPUTED["summary"],
        "reproduced",
    )
    assert project.read(first["reproduction"]["artifact"]["path"]) == "the proof"
    assert [f["reproduction"]["outcome"] for f in rest if f["reproduction"]] == ["not-reproduced"]
    assert (project.root / "shop").is_dir()
    assert not list(Path(done.json["runDir"]).glob("checkouts/*"))
    assert project.okstra("validate-run").code == 0


def run_with_a_reproduction(panel):
    panel.seat("ann", DOUBLE | {"reproduction": {"command": "echo no; false", "expect": "no"}})
    [found] = report_of(panel.run("--reproduce"))["findings"]
    assert found["reproduction"]["outcome"] == "reproduced"
    return found["reproduction"]


def test_the_outcome_of_a_reproduction_is_recorded_with_its_output(project, panel):
    reproduction = run_with_a_reproduction(panel)
    recorded = {event["step"]["id"]: event["value"] for event in project.events("step.recorded")}
    assert recorded["outcome of reproduce-F-001"] is True

    project.write(reproduction["artifact"]["path"], "no, edited\n")

    assert 'step "outcome of reproduce-F-001"' in project.okstra("validate-run").stdout


def test_a_run_from_before_that_outcome_was_a_step_is_still_valid(project, panel):
    run_with_a_reproduction(panel)
    journal = project.journal.read_text()
    assert "outcome of reproduce" in journal

    project.journal.write_text(journal.replace("outcome of reproduce", "another step"))

    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_a_timeout_of_zero_ends_each_attempt_at_once(panel):
    panel.seat("ann", DOUBLE, hold="analysis")

    done = panel.run("--timeout", 0)

    assert (done.code, done.rows["ann-worker"]["status"]) == (1, "timeout")


def test_fail_on_and_a_baseline_that_survives_moved_lines(project, panel):
    panel.seat_three()
    first = panel.run("--fail-on", "critical")
    assert (first.code, first.json["status"]) == (1, "failed")

    project.write("shop/orders.py", "\n" * 30 + project.read("shop/orders.py"))
    moved = finding(
        INJECTION["summary"], "shop/orders.py", 38, "SELECT * FROM", severity="critical"
    )
    reworded = DOUBLE | {"summary": "The charge is retried with no idempotency key"}
    fresh = finding("load_cart unpickles a cookie", "shop/orders.py", 42, "pickle.loads")
    for name in panel.names:
        panel.seat(name, moved, reworded, fresh)
    second = panel.run("--fail-on", "high", "--baseline", first.json["reportDataPath"])

    report = report_of(second)
    assert second.code == 0
    assert [found["baselineStatus"] for found in report["findings"]] == ["known", "known", "new"]
    assert report["findings"][0]["fingerprint"] == report_of(first)["findings"][0]["fingerprint"]
    assert len(report["goneFindings"]) == 2


def test_families_and_prices_come_from_the_config(project, panel):
    stream = (
        recording("codex", "ok")
        .read_text()
        .replace('"The answer is 42."', json.dumps(json.dumps(analysis(INJECTION))))
    )
    project.install("codex", f"cat {project.write('stream', stream)}")
    panel.config |= {
        "families": {"ann": "openai"},
        "prices": {"big": {"input": 10, "cacheRead": 1, "output": 50}},
    }
    panel.seat("ann", INJECTION)
    panel.names += ["codex:big", "codex:small"]

    report = report_of(panel.run())

    assert [member["workerId"] for member in report["roster"]] == [
        "ann-worker",
        "codex-worker",
        "codex-worker-2",
    ]
    assert (report["findings"][0]["independentSupport"], report["verdictCard"]["caveats"]) == (
        1,
        ["one-family"],
    )
    cost = report["debrief"]["cost"]
    assert [(model["basis"], model["costUsd"]) for model in cost["models"]] == [
        ("unknown", None),
        ("estimated", 0.0029),
        ("unknown", None),
    ]
    assert (cost["totalUsd"], cost["pricedShare"]) == (0.0029, 0.5)


def test_a_spent_budget_still_gives_a_report_and_resume_finishes_it(project, panel):
    result = {
        "type": "result",
        "is_error": False,
        "total_cost_usd": 1,
        "result": json.dumps(analysis(DOUBLE)),
    }
    project.install("claude", f"cat {project.write('stream', json.dumps(result))}")
    panel.seat("ann")
    panel.names.append("claude")
    short = report_of(panel.run("--budget-usd", 0.5))
    assert (short["verdictCard"]["caveats"], classes(short)) == (
        ["budget-spent"],
        {DOUBLE["summary"]: "unverified"},
    )

    whole = report_of(project.okstra("resume", "--budget-usd", 5, "--json"))

    assert (whole["verdictCard"]["caveats"], classes(whole)) == (
        [],
        {DOUBLE["summary"]: "full-consensus"},
    )
    assert whole["debrief"]["cost"]["totalUsd"] == 1


def test_a_report_writer_gives_words_and_nothing_else(project, panel):
    panel.seat_three()
    plain = report_of(panel.run("--lang", "ko"))
    assert re.search("[가-힣]", plain["verdictCard"]["finalConclusion"])
    answer = {
        "finalConclusion": "It retries.",
        "errorAnalysis": {"rootCause": "No key."},
        "findings": [],
    }
    panel.seat("eve", on_roster=False, **{"report-writer": ["One. Two. Three. Four.", answer]})

    report = report_of(panel.run("--report-writer", "eve"))

    assert (report["verdictCard"]["finalConclusion"], report["errorAnalysis"]) == (
        "It retries.",
        {"rootCause": "No key."},
    )
    assert report["findings"] == plain["findings"]
    assert project.okstra("validate-run").code == 0


@pytest.mark.real_processes
def test_cancel_ends_a_detached_run_and_starts_no_further_step(project, panel):
    panel.seat("ann", INJECTION, hold="analysis")
    panel.seat("bob", DOUBLE)
    run = panel.run("--detach")
    assert list(run.rows) == ["ann-worker", "bob-worker"]
    wait_until(lambda: len(panel.calls) == 2)
    tree = psutil.Process(run.json["supervisorPid"]).children(recursive=True)

    assert project.okstra("cancel").code == 0

    assert not any(map(is_alive, tree))
    assert (project.status().json["status"], len(panel.calls)) == ("cancelled", 2)
    panel.release()
    assert len(report_of(project.okstra("resume", "--retry-failed", "--json"))["findings"]) == 2


def test_a_bad_question_lists_its_faults_and_starts_nothing(project):
    done = project.okstra(
        "run",
        " ",
        "--workers",
        "cluade,ruff,ruff",
        "--critic",
        "bandit",
        "--task-key",
        "../x",
        "--json",
    )

    assert done.code == 2
    assert [fault["key"] for fault in done.json["faults"]] == [
        "TASK",
        "--task-key",
        "--workers",
        "--workers",
        "--critic",
    ]
    assert list((project.root / ".okstra").iterdir()) == []


def test_a_fault_of_the_configured_roster_is_not_blamed_on_a_flag(project):
    project.write(".okstra/project.json", '{"workers": ["cluade"]}')

    done = project.okstra("run", "Why?", "--json")

    assert [fault["key"] for fault in done.json["faults"]] == ["the configured roster"]


def test_the_default_roster(project, panel):
    def roster():
        done = project.okstra("run", "Why?", "--dry-run", "--json")
        return [seat["provider"] for seat in done.json["roster"]], done.stderr

    project.install("claude", "exit 1")
    project.install("codex", "exit 1")
    assert roster()[0] == ["ruff", "bandit"]
    project.install("claude", 'echo 99.0.0; [ "$*" = "auth status" ] || [ "$*" = --version ]')
    assert roster()[0] == ["claude"]
    project.write(
        ".okstra/project.json",
        json.dumps({"providers": {"x": {"command": "x"}}, "workers": ["x", "codex"]}),
    )
    names, said = roster()
    assert names == ["codex"]
    assert "the configured roster" in said
    assert "runs only when you name it" in said


def test_a_worse_retry_does_not_lose_the_votes_of_the_first_attempt(panel):
    panel.seat("ann", INJECTION, DOUBLE)
    panel.seat("bob", reverify=["### F-001\nVerdict: AGREE\nExplanation: Yes.\n", "Sorry."])

    assert list(classes(report_of(panel.run("--rounds", 1))).values()) == [
        "full-consensus",
        "unverified",
    ]


def test_notes_at_the_result_path_do_not_displace_a_printed_answer(project):
    project.define_providers(
        mine=f"""echo notes > "$OKSTRA_RESULT_PATH"; echo '{json.dumps(analysis(DOUBLE))}'"""
    )

    done = project.okstra("run", "Why?", "--workers", "mine", "--json")

    assert (len(report_of(done)["findings"]), done.rows["mine-worker"]["attempt"]) == (1, 1)


@pytest.mark.parametrize(
    "command", ["""python3 -c 'assert 0, "twice" oops'""", "cat charged_twice", "twice"]
)
def test_a_broken_command_that_echoes_itself_reproduces_nothing(panel, command):
    panel.seat("ann", DOUBLE | {"reproduction": {"command": command, "expect": "twice"}})

    [found] = report_of(panel.run("--reproduce"))["findings"]

    assert found["reproduction"]["outcome"] == "not-reproduced"


def test_a_cli_that_needs_its_prompt_framed_keeps_the_run_valid(project, panel):
    stream = recording("gemini", "ok").read_text().splitlines()
    said = {
        "type": "message",
        "role": "assistant",
        "content": json.dumps(analysis(DOUBLE)),
        "delta": True,
    }
    reply = project.write("stream", "\n".join([stream[0], json.dumps(said), stream[-1]]))
    project.install("gemini", f"cat > {project.root}/sent; cat {reply}")
    project.write(".env", "SECRET=1")
    panel.seat("ann", DOUBLE)

    done = project.okstra("run", "Why does @pay charge twice?", "--workers", "ann,gemini", "--json")

    assert classes(report_of(done)) == {DOUBLE["summary"]: "full-consensus"}
    assert r"\@pay" in project.read("sent")
    assert project.okstra("validate-run").code == 0
