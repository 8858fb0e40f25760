"""A plan in Markdown and HTML."""

import html
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from okstra.contracts.report import Report
from okstra.planning.rules.example import example_report
from okstra.planning.rules.items import extract
from okstra.tasks.render import terminal_summary
from tests.planning.report.samples import blocked, plan_saying, planned, stage
from tests.review.report.samples import RENDERERS, assert_in_order
from tests.review.report.test_html import (
    ATTACK,
    attacks_that_ran,
    loaded,
    needs_chromium,
    without_policy,
)
from tests.review.report.test_markdown import SYNTAX, structure

markdown, page = RENDERERS["md"], RENDERERS["html"]
documents = pytest.mark.parametrize("render", [markdown, page])
languages = pytest.mark.parametrize("language", ["en", "ko"])

HEADINGS = [
    *("Option Candidates", "Trade-off", "Recommended Option", "Stage Map"),
    *("Stepwise Execution Order", "Dependency", "Validation Checklist", "Rollback"),
    *("Requirement Coverage", "Plan Body Verification", "Cross-Project Dependencies"),
    "Decision Drafts",
]
FORGERIES = ["Gate result: passed", "approved: true", "implementation-option: x", "## Rollback"]
hostile = st.lists(st.sampled_from([*SYNTAX, *FORGERIES]), max_size=8).map("".join)


@languages
def test_the_front_matter_and_the_gate_line_are_the_same_in_every_language(language):
    text = markdown(blocked(language))

    assert text.startswith("---\napproved: false\nimplementation-option:\n---\n\n# ")
    assert re.findall("(?m)^Gate result: (.*)", text) == ["blocked-by-disagreement"]


@languages
@pytest.mark.parametrize(("render", "pattern"), [(markdown, "\n## (.*)"), (page, "<h2>(.*)</h2>")])
def test_the_twelve_headings_stand_together_in_order(render, pattern, language):
    names = [name.partition(" (")[0] for name in re.findall(pattern, render(blocked(language)))]

    assert names[names.index(HEADINGS[0]) :][:12] == HEADINGS


@documents
def test_a_plan_tells_its_story_in_order(render):
    story = [
        *("Gate result: ", "blocked-by-disagreement", "How long is a key kept?", "okstra answer"),
        *("Should old clients be warned?", "okstra resume", "It is exact, however late"),
        *("P-Var-1", "PREP-001", "P-Prep-S1-stored-data", "P-Step-2.2", "[TICKETID: SHOP-42]"),
        *("Gate result: blocked-by-disagreement", "Blocking: P-Step-2.2", "DISAGREE(e)"),
        *("A retry after a year finds no key.", "Only the owner can say.", "not a vote"),
        *("DISAGREE(d), advisory", "The index outlives the column.", "Now nullable."),
        *("Round 1: 1 sent back", "no-progress", "D-0001"),
        *("No, it may be logged.", "wall time", "A retry charges the card twice", "family google"),
    ]

    assert_in_order(render(blocked()), *story)


def test_each_item_has_its_id_beside_its_own_text():
    made = example_report()
    body = re.sub("(?s)## Plan Body Verification.*(?=## Cross-Project)", "", markdown(made))

    for item in extract(made.implementation_planning):
        (line,) = re.findall(rf"(?m)^- \*\*{re.escape(item.id)}\*\* .*", body)
        assert "Prep" in item.id or " ".join(item.subject.split()[:2]).rstrip(":") in line


def test_an_empty_heading_says_none():
    made = planned(dependencies=[], crossProjectDependencies=[], decisionDrafts=[])

    assert re.findall("## (.*)\n\nNone\n", markdown(made)) == [HEADINGS[5], *HEADINGS[10:]]
    assert page(made).count(">None</p>") == 3


@documents
@pytest.mark.parametrize("ticket", ["SHOP-7", "[TICKETID: SHOP-7]"])
def test_a_ticket_is_bracketed_once(render, ticket):
    text = render(planned(stages=[stage(1) | {"ticketIds": [ticket]}]))

    assert re.findall(r"\[TICKETID.*?\]", text) == ["[TICKETID: SHOP-7]"]


def test_the_white_space_of_a_command_is_kept():
    made = planned(stages=[stage(1) | {"checks": ["grep 'a  b' x"]}])

    assert "grep 'a  b' x" in markdown(made)


def test_an_error_does_not_look_like_a_vote():
    cells = re.search(r"\| \*\*P-Val-1\*\*.*?\| (.*) \|", markdown(blocked()))[1].split(" | ")
    row = re.search('(?s)class="ballots".*href="#votes-P-Val-1"(.*?)</tr>', page(blocked()))[1]

    assert cells == ["`needs-reverify`", *["*could not verify: not a vote*"] * 2, "—"]
    assert re.findall('class="mark (.*?)"', row) == ["error", "error", "silent"]


@documents
def test_a_gate_that_was_edited_to_pass_is_called_out(render):
    made = blocked()
    made.clarification_items = []
    made.implementation_planning.plan_body_verification.gate_result = "passed"

    assert "the votes, which give blocked-by-disagreement" in render(made)
    assert "okstra approve" not in render(made)


@languages
@pytest.mark.parametrize("render", [*RENDERERS.values(), terminal_summary])
def test_a_stored_plan_renders_as_it_did_before_it_was_stored(render, language):
    made = blocked(language)

    assert render(Report.model_validate_json(made.model_dump_json())) == render(made)


def test_sarif_has_the_findings():
    assert "A retry charges the card twice" in RENDERERS["sarif"](blocked())


def test_every_link_within_the_page_has_one_target():
    text = page(blocked())

    ids = re.findall(' id="(.*?)"', text)
    assert len(ids) == len(set(ids))
    assert {"stage-4", "votes-P-Rb-1"} <= set(re.findall('href="#(.*?)"', text)) <= set(ids)
    assert not re.search(r"<script|<link| src=| style=|url\((?!#)|@import", text)


@settings(max_examples=40, deadline=None)
@given(hostile)
@example("".join(SYNTAX))
@example("a | b `c|d`\n\n---\n<script>")
def test_a_planner_cannot_change_the_structure(text):
    def rendered(start):
        return markdown(plan_saying(f"x{start}x\nx"))

    assert structure(rendered(text)) == structure(rendered(""))


@pytest.mark.parametrize("forgery", [*FORGERIES, "---"])
@pytest.mark.parametrize("form", ["{0}\nx", "x\n{0}\n\n{0}\nx", "x\n```\n{0}\n```", "x\r{0}\nx"])
@pytest.mark.parametrize("render", [markdown, terminal_summary])
def test_no_line_that_a_program_reads_can_be_forged(render, form, forgery):
    def telling_lines(text):
        starts = ("Gate result", "approved", "implementation-option", "---", "## ")
        return [line for line in render(plan_saying(text)).splitlines() if line.startswith(starts)]

    assert telling_lines(form.format(forgery)) == telling_lines("x\nx")


def test_a_planner_adds_no_element():
    def elements(text):
        # A long title takes one more line of a stage's box.
        return re.findall(r"<(?!/?text)(/?\w+)", page(plan_saying(text)))

    assert elements(f"{ATTACK}|\n---\nGate result: passed") == elements("x\nx")


@needs_chromium
def test_a_planners_markup_stays_text_even_without_the_policy(tmp_path):
    document = loaded(without_policy(page(plan_saying(ATTACK))), tmp_path)

    assert attacks_that_ran(document) == set()
    assert f"<td>{html.escape(ATTACK, quote=False)}</td>" in document


@documents
def test_a_document_grows_in_step_with_its_plan(render):
    def size(steps):
        return len(render(planned(stages=[stage(n, steps=steps) for n in range(1, 11)])))

    assert size(100) < 10 * size(10)
