"""The commands that a plan's report gives, its conclusion, and its lines for the terminal."""

import html
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from okstra.cli.views.after_report import after_report
from okstra.journal.layout import RunLayout, beside
from okstra.planning.report.conclusion import conclude
from okstra.tasks.render import terminal_summary
from tests.planning.report.samples import ERROR, REPORT, RUN_ID, against, blocked, planned, question
from tests.review.report.samples import RENDERERS, finding, report

ANSWER = f'okstra answer {REPORT} C-001 "your answer"'
RESUME = f"okstra resume {RUN_ID}"
APPROVE = f"okstra approve {REPORT}"
REFUSED = {"P-Step-1.1": [against("a")] * 2}
GAP = {"id": "R-001", "source": "brief:Task", "requirement": "It is fast.", "status": "gap"}


def commands(text):
    return re.findall(r"okstra (?:answer|resume|approve|plan-verify) [^<\n]*", html.unescape(text))


@pytest.mark.parametrize("render", [RENDERERS["md"], RENDERERS["html"]])
@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    ("votes", "questions", "expected"),
    [
        pytest.param({}, [], [APPROVE], id="passed"),
        pytest.param({"P-Rb-1": [against("d")] * 3}, [], [APPROVE], id="advisory"),
        pytest.param({"P-Val-1": [ERROR]}, [], [f"{APPROVE} --accept-unverified"], id="unverified"),
        pytest.param(REFUSED, [question(1)], [ANSWER, RESUME], id="blocked"),
        pytest.param({}, [question(1)], [ANSWER, RESUME], id="only-a-question-blocks"),
        pytest.param({}, [question(1, blocks="none")], [ANSWER, RESUME, APPROVE], id="optional"),
        pytest.param({}, [question(1, status="answered")], [RESUME], id="answered"),
        pytest.param({}, [question(1, status="resolved")], [APPROVE], id="resolved"),
        pytest.param(REFUSED, [], [f"okstra plan-verify --report {REPORT}"], id="nothing-to-ask"),
    ],
)
def test_the_commands_fit_the_state(render, language, votes, questions, expected):
    assert commands(render(planned(votes, questions, language=language))) == expected


@pytest.mark.parametrize("render", [RENDERERS["md"], RENDERERS["html"]])
@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    ("setback", "questions", "expected"),
    [
        ("budget-spent", [], [f"{RESUME} --budget-usd N"]),
        ("budget-spent", [question(1, status="answered")], [f"{RESUME} --budget-usd N"]),
        ("replan-failed", [question(1, status="answered")], [f"{RESUME} --retry-failed"]),
        ("repair-failed", [question(1)], [ANSWER, RESUME, f"{RESUME} --retry-failed"]),
        ("votes-failed", [], [f"{RESUME} --retry-failed"]),
    ],
)
def test_the_commands_get_past_a_setback(render, language, setback, questions, expected):
    made = planned(REFUSED, questions, language=language, repair={"setback": setback})

    assert commands(render(made)) == expected


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    ("votes", "questions", "setback", "advised", "last"),
    [
        ({}, [], None, [], ["approve"]),
        (REFUSED, [question(1), question(2)], None, [], ["answer", "answer", "resume"]),
        ({}, [question(1, blocks="none")], None, [ANSWER, RESUME], ["approve"]),
        ({}, [question(1, status="answered")], None, [], ["resume"]),
        (REFUSED, [], None, [], ["plan-verify"]),
        (REFUSED, [], "votes-failed", [], ["resume"]),
        (
            REFUSED,
            [question(1)],
            "repair-failed",
            [f"{RESUME} --retry-failed"],
            ["answer", "resume"],
        ),
    ],
)
def test_the_terminal_names_each_command_once(language, votes, questions, setback, advised, last):
    made = planned(votes, questions, language=language, repair={"setback": setback})
    summary = terminal_summary(made)

    assert commands(summary) == advised
    assert [command.split()[1] for command in after_report(Path.cwd(), made)] == last
    assert not re.search(":\n(?!    okstra)", summary)


def test_a_command_names_the_markdown_file_of_its_run_as_one_word():
    layout = RunLayout(Path(), "it's a shop/$pay", "implementation-planning", 12)
    made = planned(meta={"task_key": layout.task_key, "run_id": layout.run_id})

    (command,) = commands(RENDERERS["md"](made))

    assert shlex.split(command) == ["okstra", "approve", str(beside(layout.report_data, "md"))]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"votes": {"P-Val-1": [ERROR], "P-Rb-1": []}}, "P-Val-1, P-Rb-1 could not be verified"),
        ({"questions": [question(1, status="answered")]}, "C-001 is answered, but the plan was"),
        ({"questions": [question(n) for n in range(1, 14)]}, "3 more in the report"),
    ],
)
def test_the_terminal_says_what_is_left(keys, said):
    assert said in terminal_summary(planned(**keys))


def test_the_terminal_shows_the_gate_and_ends_with_speed_cost_and_proof():
    lines = terminal_summary(blocked()).splitlines()

    assert "Gate result: blocked-by-disagreement" in lines
    assert [line.split()[0] for line in lines[-3:]] == ["Speed", "Cost", "Proof"]


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        (
            {},
            "The gate passed, with no dissent on any item. "
            "Your approval is all that it takes to implement it.",
        ),
        (
            {"votes": REFUSED, "questions": [question(1)], "requirementCoverage": [GAP]},
            "The gate is blocked by 1 item that the workers reject and a gap in requirement "
            "coverage. Answer C-001, then resume the run to replan.",
        ),
        (
            {"votes": {"P-Val-1": [ERROR]}},
            "The gate passed, though not every item has full consensus. "
            "An approval accepts one unverified item, so check that yourself.",
        ),
    ],
)
def test_conclusion(keys, ending):
    assert conclude(planned(**keys)) == f"The plan recommends “Request key”, in 2 stages. {ending}"


@settings(max_examples=30, deadline=None)
@given(name=st.text('aB .!?"\n。'), language=st.sampled_from(["en", "ko"]))
def test_a_conclusion_has_three_sentences_whatever_the_option_is_called(name, language):
    made = blocked(language)
    made.implementation_planning.recommended_option.name = name

    assert len(re.findall(r"[.!?](?:\s|$)|。", conclude(made))) == 3


def test_a_run_without_a_valid_plan_says_so_first_and_cannot_be_approved():
    made = report([finding()], caveats=["no-plan"], meta={"task_type": "implementation-planning"})

    assert conclude(made).startswith("A plan was asked for, but the planner gave none")
    assert RENDERERS["md"](made).startswith("# Implementation plan: shop\n")
