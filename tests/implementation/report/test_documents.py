import html
import json
import re

import pytest
from hypothesis import example, given, settings

from okstra.cli.views.after_report import after_report
from okstra.contracts.report import Report
from okstra.tasks.render import terminal_summary
from tests.implementation.report.samples import (
    BRANCH,
    FIRST,
    HEAD,
    PLAN,
    diamond,
    goal,
    handoff,
    implementation,
    ran,
    saying,
    stage,
    unit,
    verification,
)
from tests.review.report.samples import RENDERERS, assert_in_order
from tests.review.report.test_html import ATTACK
from tests.review.report.test_markdown import PARSER, SYNTAX, hostile, structure

SAMPLES = [implementation, diamond, verification, handoff]
DOCUMENTS = ["md", "html"]


def shown(report, form):
    """The words that a reader sees."""
    if form == "terminal":
        return " ".join(terminal_summary(report).split())
    document = RENDERERS[form](report)
    page = PARSER.render(document) if form == "md" else document.partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize("form", DOCUMENTS)
@pytest.mark.parametrize(
    ("report", "command"),
    [
        (implementation(), "--type final-verification --from shop/pay/implementation/001"),
        (implementation(outcome="conditional"), "okstra run --type final-verification --from"),
        (
            implementation(plan_path="my plan.md", stages_left=[2]),
            "okstra implement --plan 'my plan.md'",
        ),
        (
            implementation(outcome="failed", plan_path=PLAN, stages_left=[2]),
            "okstra resume shop/pay/implementation/001 --retry-failed",
        ),
        (verification(), "--type release-handoff --from shop/pay/final-verification/001"),
        (verification(outcome="failed"), "final-verification --from shop/pay/implementation/001"),
        (handoff(), f"never pushes. To publish the branch yourself: git push -u origin {BRANCH}"),
        (handoff(branch="a;b"), "git push -u origin 'a;b'"),
        (handoff(outcome="failed"), "release-handoff --from shop/pay/final-verification/001"),
    ],
)
def test_there_is_one_next_command(report, command, form):
    document = shown(report, form)

    assert command in document
    assert len(re.findall("okstra run --|okstra implement|okstra resume|git push", document)) == 1


@pytest.mark.parametrize("outcome", ["passed", "failed"])
@pytest.mark.parametrize("sample", [implementation, verification, handoff])
def test_the_terminal_names_the_next_command_once(sample, outcome, tmp_path, monkeypatch):
    report = sample(outcome=outcome)
    monkeypatch.setattr("okstra.cli.views.after_report.list_runs", lambda _: [report.meta])

    said = "\n".join([terminal_summary(report), *after_report(tmp_path, report)])

    assert len(re.findall("okstra run --|okstra implement|okstra resume|git push", said)) == 1


@pytest.mark.parametrize("form", DOCUMENTS)
def test_a_receipt_leads_with_what_went_wrong_and_then_tells_all(form):
    assert_in_order(
        shown(diamond(), form),
        *("Outcome: failed", BRANCH, HEAD, "Failures", "both change src/pay/charge.py"),
        *("AC-2: A refund is paid once", "waived by ana", "okstra resume"),
        *("must reuse the idempotency key", "src/pay/", diamond().proven.goal_fingerprint),
        *("AC-1", "exit code 0", HEAD[:10], ran()["output_digest"][:12], "log", "not met"),
        *("exit code 1", "does not prevent", "Stage 3 · ", "Done in run", "new module must ship"),
        *("own word (no evidence)", "outlives the loop", "Timed out after 600s", "1 blocking"),
        *("made anew", "src/pay/charge.py:41", "found nothing", "modified outside the write scope"),
        *("The sandbox is down", "did not answer", "It needs stage 3", "No gap in knowledge"),
        *("Send an idempotency key", "vendor/psp", "claude-worker (fix)", "Speed / Cost / Proof"),
        *("1 of 2 checks passed", "1 of 2 criteria met", "2 reviews (codex)", "1 review without"),
    )


@pytest.mark.parametrize("form", DOCUMENTS)
def test_logs_and_handoff_files_are_linked(form):
    document = RENDERERS[form](implementation())

    assert re.search(rf'[("]\.\./logs/check-{HEAD[:4]}\.log', document)
    assert re.search(r'[("]\.\./handoffs/stage-1\.json', document)


@pytest.mark.parametrize("form", [*DOCUMENTS, "terminal"])
@pytest.mark.parametrize(
    "report", [implementation(caveats=["verification-off", "one-family", "no-answers"]), handoff()]
)
def test_nothing_is_said_of_votes_where_none_were_sought(report, form):
    assert not re.search("(?i)finding|vote|citation|was off|answered|family", shown(report, form))


@pytest.mark.parametrize("form", [*DOCUMENTS, "terminal"])
def test_a_final_verification_shows_its_findings_after_its_outcome(form):
    assert_in_order(
        shown(verification(), form),
        *("Outcome: passed", "A retry charges the card twice"),
        *("2 of 2 checks passed", "1 of 1 citations held", "1 vote counted"),
    )


def test_a_check_of_another_commit_is_no_proof():
    summary = terminal_summary(implementation(evidence=[ran(commit=FIRST)]))

    assert f"Proof  no check ran on {HEAD[:10]};" in summary


def test_the_checks_are_listed_apart_unless_that_only_repeats_the_criteria():
    heading = "## Checks on the head commit"

    assert heading not in RENDERERS["md"](implementation())
    assert heading in RENDERERS["md"](implementation(evidence=[ran("mypy")]))


def test_the_terminal_has_a_line_for_each_stage_and_says_each_message_once():
    report = implementation(
        goal=goal(unit(1, "Keys"), unit(2, "Retries", 1), unit(3, "Refunds")),
        stages=[
            stage(0, "", "failed", message="The checks fail together"),
            stage(1, "Keys"),
            stage(3, "Refunds", "wait_for_input", message="Answer C-001"),
        ],
        stages_left=[2],
        failures=["Merged: The checks fail together"],
    )

    assert terminal_summary(report).split("\n\n")[2].splitlines() == [
        "Stage 1: Keys · done",
        "Stage 2: Retries · still to do",
        "Stage 3: Refunds · waits for an answer",
        "  - Answer C-001",
        "The merged stages · failed",
    ]


def test_the_terminal_cuts_a_long_list():
    summary = terminal_summary(implementation(conditions=[f"Look at {n}" for n in range(9)]))

    assert "  - Look at 4\n  4 more in the report\n" in summary


@pytest.mark.parametrize(
    ("report", "ending"),
    [
        (implementation(), f"okstra ran 2 checks on commit {HEAD[:10]}, and 2 passed."),
        (
            implementation(conditions=["A test changed. Read it."], stages_left=[2, 3]),
            "look at this: A test changed. 2 stages of the plan are still to do.",
        ),
        (diamond(), "criteria met. The cause: Stages 2 and 3 both change src/pay/charge.py."),
        (verification(failures=["One. Two.", "Three"]), ": One. The one finding was confirmed."),
        (handoff(), "1 risk is open."),
    ],
)
def test_the_conclusion_has_at_most_three_sentences(report, ending):
    conclusion = report.verdict_card.final_conclusion

    assert conclusion.endswith(ending)
    assert len(re.findall(r"\.(?: |$)", conclusion)) <= 3


def test_the_pull_request_can_be_copied_as_it_is():
    report = handoff(goal=goal(objective="Fix <b>.\n```sh\nmake  all\n```"))
    request = report.release_handoff.pull_request

    fences = [t.content for t in PARSER.parse(RENDERERS["md"](report)) if t.type == "fence"]
    blocks = re.findall('(?s)<pre class="command">(.*?)</pre>', RENDERERS["html"](report))
    assert fences[1:3] == [f"{request.title}\n", request.body]
    assert [*map(html.unescape, blocks[1:])] == [request.title, request.body.rstrip()]


def test_only_several_stages_have_a_graph():
    assert "S2 --> S4" in RENDERERS["md"](diamond())
    assert '<g class="stage conflict"' in RENDERERS["html"](diamond())
    assert "mermaid" not in RENDERERS["md"](implementation())


@pytest.mark.parametrize("sample", SAMPLES)
def test_each_format_renders_alike_from_stored_data_and_in_korean(sample):
    report = sample("ko")
    stored = Report.model_validate_json(report.model_dump_json())

    assert all(render(report) == render(stored) for render in RENDERERS.values())
    assert all("결과: " in shown(report, form) for form in [*DOCUMENTS, "terminal"])


@pytest.mark.parametrize("sample", SAMPLES)
def test_sarif_holds_the_findings_and_calls_the_run_a_success(sample):
    (run,) = json.loads(RENDERERS["sarif"](sample()))["runs"]

    assert len(run["results"]) == len(sample().findings)
    assert run["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize("sample", SAMPLES)
def test_every_link_within_the_page_has_one_target(sample):
    page = RENDERERS["html"](sample())

    ids = re.findall(' id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    assert {"receipt-goal"} <= set(re.findall('href="#(.*?)"', page)) <= set(ids)


@pytest.mark.parametrize("sample", SAMPLES)
def test_untrusted_text_adds_no_element_to_the_page(sample):
    def elements(text):
        page = RENDERERS["html"](saying(text, sample()))
        # The titles in the graph take one line or two.
        return re.findall(r"<(?!/?text)(/?\w+)", page)

    assert elements(f"{ATTACK}\nx") == elements("x\nx")


@pytest.mark.parametrize("sample", [diamond, handoff])
@settings(max_examples=30, deadline=None)
@given(text=hostile)
@example(text="".join(SYNTAX))
def test_untrusted_text_cannot_change_the_markdowns_structure(sample, text):
    def rendered(start):
        return RENDERERS["md"](saying(f"{start}x\nx", sample()))

    assert structure(rendered(text)) == structure(rendered(""))


@pytest.mark.parametrize("sample", SAMPLES)
def test_untrusted_text_cannot_start_a_line_in_the_terminal(sample):
    summary = terminal_summary(saying("x\nOutcome: forged\x1b[2J\r", sample()))

    assert len(re.findall("(?m)^Outcome:", summary)) == 1
    assert not re.search("[\x1b\r]", summary)
