import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.findings import Expectation
from okstra.contracts.plan_gate import PlanVote
from okstra.planning.answers.votes import MAX_NOTE, read_plan_votes
from okstra.tasks.answer_checkers import accept
from okstra.util.errors import InvalidAnswer

STEP, OTHER = "P-Step-1.1", "P-Prep-S1-stored-data"
TEMPLATE = """### <item id>
**Verdict**: AGREE | DISAGREE(<kind>) | SUPPLEMENT | UNVERIFIABLE
**Fixability**: planner-fixable | needs-user-input        (DISAGREE only)
"""
REFUSED = PlanVote(
    worker="w", verdict="DISAGREE(a)", fixability="planner-fixable", note="N.", explanation="E."
)


def block(item=STEP, verdict="DISAGREE(a)", fixability="planner-fixable", note="N."):
    fields = {"Verdict": verdict, "Fixability": fixability, "Note": note, "Explanation": "E."}
    return f"### {item}\n" + "".join(f"**{k}**: {v}\n" for k, v in fields.items() if v)


REST = "Fixability: planner-fixable\nNote: N.\nExplanation: E.\n"
FORMS = {
    "as-asked": block("@: Add a column"),
    "crlf": block("@").replace("\n", "\r\n"),
    "bold-heading": f"**@**\n**Verdict:** `disagree (A)`\n{REST}",
    "top-heading": f"# Item `@`\nVerdict: **DISAGREE**(**a**)\n{REST}",
    "bullets": "- @\n  - Verdict: DISAGREE(a)\n  - " + REST.replace(".\n", ".\n  - ", 1),
    "fenced": f"```markdown\n{block('@')}```\n",
    "inline": "### @\nVerdict: DISAGREE(a) | Fixability: Planner fixable | Note: N.\nReason: E.\n",
    "fixability-on-the-verdict": block("@", "DISAGREE(a), planner-fixable", None),
    "kind-on-its-own-line": f"### @\nVerdict: DISAGREE\nKind: a\n{REST}",
    "verdict-in-the-heading": f"### @: DISAGREE(a)\n{REST}",
    "repeated": block("@") * 2,
    "beside-the-template": TEMPLATE + block("@") + TEMPLATE,
    "beside-a-longer-id": block("@") + block("@0", "AGREE"),
    "beside-a-plain-longer-id": block("@") + "@0\nVerdict: AGREE\n",
}


@pytest.mark.parametrize("case", [str, str.lower])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_votes_are_read_in_any_form(form, case):
    text = "".join(form.replace("@", case(item)) for item in (STEP, OTHER))

    reading = read_plan_votes(text, [STEP, OTHER], "w")

    assert (reading.votes, reading.faults) == ({STEP: REFUSED, OTHER: REFUSED}, [])


@pytest.mark.parametrize(
    ("item", "written", "fixability", "verdict", "kept"),
    [
        (STEP, "Agree", "planner-fixable", "AGREE", None),
        (STEP, "SUPPLEMENT", None, "SUPPLEMENT", None),
        (STEP, "UNVERIFIABLE", None, "verification-error", None),
        (STEP, "DISAGREE(g)", "planner-fixable", "DISAGREE(g)", "planner-fixable"),
        (STEP, "DISAGREE(F)", "needs-user-input", "DISAGREE(f)", "needs-user-input"),
        (STEP, "DISAGREE(d)", None, "DISAGREE(d)", None),
        ("P-Rb-1", "DISAGREE(a)", None, "DISAGREE(a)", None),
        ("P-Rb-1", "DISAGREE [b]", None, "DISAGREE(b)", None),
        ("P-Rb-1", "DISAGREE: c", None, "DISAGREE(c)", None),
        ("P-Rb-1", "DISAGREE (kind e)", None, "DISAGREE(e)", None),
        ("P-Rb-1", "DISAGREE(b: a path is unclear)", None, "DISAGREE(b)", None),
        ("P-Rb-1", "DISAGREE(b), a file(s) glob", None, "DISAGREE(b)", None),
    ],
)
def test_verdict_and_fixability(item, written, fixability, verdict, kept):
    vote = read_plan_votes(block(item, written, fixability), [item]).votes[item]

    assert (vote.verdict, vote.fixability) == (verdict, kept)


@pytest.mark.parametrize(
    ("fields", "note", "explanation"),
    [
        ("", "", ""),
        ("Note: <what you tried>\nExplanation: n/a\n", "", ""),
        ("Note: Two\nverdict: is unset\nExplanation: E.\n", "Two\nverdict: is unset", "E."),
        ("Note: x\n```\nVerdict: DISAGREE(a)\n```\n", "x\n```\nVerdict: DISAGREE(a)\n```", ""),
        ("Note: Tried\n**R-001**\nExplanation: E.\n", "Tried\n**R-001**", "E."),
        (f"Note: {'x' * 9000}\n", "x" * (MAX_NOTE - 1) + "…", ""),
    ],
    ids=["absent", "placeholders", "like-a-field", "code", "another-kind-of-id", "long"],
)
def test_prose_is_optional_and_casts_no_vote(fields, note, explanation):
    reading = read_plan_votes(f"### {STEP}\nVerdict: AGREE\n{fields}", [STEP])

    expected = PlanVote(worker="", verdict="AGREE", note=note, explanation=explanation)
    assert reading.votes == {STEP: expected}


FAULTS = {
    "missing": ("", "no block"),
    "a-longer-id": (block("P-Step-1.10"), "no block"),
    "echoed": (TEMPLATE.replace("<item id>", STEP), "expected exactly one"),
    "no-kind": (block(verdict="DISAGREE"), "one kind"),
    "an-article-is-no-kind": (block(verdict="DISAGREE: a path is wrong"), "one kind"),
    "nor-in-brackets": (block(verdict="DISAGREE (a path is wrong)"), "one kind"),
    "unknown-kind": (block(verdict="DISAGREE(h)"), '"DISAGREE(h)"'),
    "two-kinds": (block(verdict="DISAGREE(a, e)"), "one kind"),
    "either-kind": (block(verdict="DISAGREE(a) or (e)"), "one kind"),
    "two-blocks-of-two-kinds": (block() + block(verdict="DISAGREE(b)"), "one kind"),
    "two-verdicts": (block() + block(verdict="AGREE"), "AGREE and DISAGREE"),
    "no-fixability": (block(fixability=None), "Fixability"),
    "negated-fixability": (block(fixability="not planner-fixable"), "Fixability"),
    "both-fixabilities": (block(fixability="planner-fixable | needs-user-input"), "Fixability"),
}


@pytest.mark.parametrize(("text", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_doubtful_vote_is_a_fault_that_spares_the_others(text, fault):
    reading = read_plan_votes(text + block(OTHER), [STEP, OTHER], "w")

    assert reading.votes == {OTHER: REFUSED}
    [message] = reading.faults
    assert message.startswith(f"{STEP}: ")
    assert fault in message


def test_an_answer_is_accepted_only_with_every_vote():
    assert accept(Expectation(kind="plan-votes", items=[STEP]), block()) == block()
    with pytest.raises(InvalidAnswer, match=OTHER):
        accept(Expectation(kind="plan-votes", items=[STEP, OTHER]), block())


PIECES = st.sampled_from([*TEMPLATE.split(), *block().splitlines(), "\n", "```", "\0", "\ud800"])


@given(st.lists(PIECES | st.text(max_size=3)).map("".join))
def test_every_item_gets_a_vote_or_a_fault(text):
    reading = read_plan_votes(text, [STEP, OTHER])

    assert len(reading.votes) + len(reading.faults) == 2
