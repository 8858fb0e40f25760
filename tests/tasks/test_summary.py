"""The conclusion, and the lines for the terminal."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.review.report.conclusion import conclude
from okstra.tasks.render import terminal_summary
from tests.review.report.samples import (
    citation,
    eventful,
    finding,
    member,
    noisy,
    priced,
    report,
    saying,
)


@pytest.mark.parametrize(
    ("findings", "caveats", "conclusion"),
    [
        ([], ["no-answers", "workers-failed"], "No worker answered, so nothing was examined."),
        ([], ["verification-off"], "No worker reported a finding."),
        ([finding(standing="refuted")], [], "The one finding was not confirmed (1 refuted)."),
        (
            [finding(1, "Bad input, e.g. None, crashes. Always! Why?"), finding(2)],
            ["one-family"],
            "All 2 findings were confirmed. "
            "Start with F-001 (high, src/pay.py:41): Bad input, e.g., None, crashes. "
            "The workers are all of one family, so their agreement counts as one opinion.",
        ),
    ],
)
def test_conclusion(findings, caveats, conclusion):
    assert conclude(report(findings, caveats=caveats)) == conclusion


@given(text=st.text('aB .!?"\n。'), language=st.sampled_from(["en", "ko"]))
def test_a_conclusion_has_three_sentences_whatever_a_worker_says(text, language):
    found = finding(summary=text, citations=[citation(text)])

    conclusion = conclude(report([found], language=language, caveats=["one-family"]))

    assert len(re.findall(r"[.!?](?:\s|$)|。", conclusion)) == 3


@pytest.mark.parametrize(
    "made", [eventful(), eventful("ko"), saying("Cost x\nCost $9\rProof\u2028Speed")]
)
def test_the_last_three_lines_and_no_others_are_speed_cost_and_proof(made):
    starts = [line[:5].strip() for line in terminal_summary(made).splitlines()]

    assert starts[-3:] == ["Speed", "Cost", "Proof"]
    assert not {"Speed", "Cost", "Proof"} & set(starts[:-3])


def test_a_large_run_prints_five_entries_and_counts_the_rest():
    text = terminal_summary(noisy(700))

    assert len(re.findall(r"(?m)^  F-\d+ ", text)) == 5
    assert "pkg/module3.py:5 and 99 more" in text
    assert "200 more in the report" in text


@pytest.mark.parametrize(
    ("models", "totals", "line"),
    [
        ([], {}, "unknown"),
        ([priced("ruff", "free", 0)], {"total_usd": 0}, "free; no model was used"),
        (
            [priced("ruff", "free", 0), priced("codex", "unknown")],
            {"total_usd": 0},
            "unknown; no price for codex",
        ),
        (
            [priced("claude", "reported", 2), priced("codex", "estimated", 1)],
            {"total_usd": 3, "total_tokens": 5000, "priced_share": 1},
            "$3.00 estimated; 5,000 tokens; 100% of the reported tokens priced",
        ),
        (
            [priced("claude", "reported", 2), priced("codex", "unknown")],
            {"total_usd": 2, "priced_share": 0.999},
            "at least $2.00 as reported; 99% of the reported tokens priced; no price for codex",
        ),
    ],
)
def test_cost_claims_no_more_than_is_known(models, totals, line):
    assert f"\nCost   {line}\n" in terminal_summary(report(cost={"models": models, **totals}))


def test_reports_do_not_pay_for_the_template_engine():
    code = "import sys, okstra.tasks.render, okstra.review.report.conclusion; print(*sys.modules)"

    assert "jinja2" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_files_that_no_analyser_could_parse_are_listed_once():
    roster = [member(name, "bandit", unparsed_files=["old.py"]) for name in ("ruff", "bandit")]

    text = terminal_summary(report(roster=roster))

    assert "ruff-worker, bandit-worker could not parse 1 file" in text
    assert text.count("old.py") == 1
