import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.convergence import Vote
from okstra.review.answers.votes import read_votes

TEMPLATE = """### <item id>
**Verdict**: AGREE | DISAGREE | SUPPLEMENT | UNVERIFIABLE
**Basis**: counter-evidence | burden-not-met        (DISAGREE only)
**Explanation**: never empty
"""
AGREED = Vote(verdict="agree", explanation="Seen.")


def block(item="F-001", verdict="AGREE", explanation="Seen."):
    return f"### {item}\n**Verdict**: {verdict}\n**Explanation**: {explanation}\n"


FORMS = {
    "as-asked": block("@"),
    "bom-and-crlf": block("@").replace("\n", "\r\n"),
    "with-the-summary": block("@: F-002 would disagree"),
    "numbered": block("1. Finding @"),
    "bold-heading": "**@: a summary**\n\nSo:\n**Verdict:** Agree.\n\n**Explanation:** Seen.\n",
    "plain": "@: a summary\nverdict: agree\nexplanation: Seen.\n",
    "bullets": "- @\n  - **Verdict: AGREE**\n  * __Explanation__: Seen.\n",
    "fenced": f"```markdown\n{block('@')}```\nThat is my vote.\n",
    "values-below": "# @\n## Verdict\n\n`AGREE`\n## Explanation\nSeen.\n\n---\nBye.\n",
    "one-line": "### @\n**Verdict**: AGREE | **Basis**: n/a | **Explanation**: Seen.\n",
    "verdict-in-the-heading": "### @: AGREE\nExplanation: Seen.\n",
    "explanation-first": "### @\nExplanation: Seen.\nVerdict: AGREE\n",
    "repeated": block("@") * 2,
    "beside-the-template": TEMPLATE + block("@") + TEMPLATE,
    "beside-other-items": block("@") + block("@0", "DISAGREE"),
    "before-a-closing-section": block("@") + "## Overall\nVerdict: DISAGREE\n",
    "after-a-quotation": "### @\n> **Verdict**: DISAGREE\n\nVerdict: AGREE\nExplanation: Seen.\n",
}


@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_votes_are_read_in_any_form(form, case):
    text = "\ufeff" + "".join(form.replace("@", case(item)) for item in ("F-001", "CG-002"))

    reading = read_votes(text, ["F-001", "CG-002"])

    assert (reading.votes, reading.faults) == ({"F-001": AGREED, "CG-002": AGREED}, [])


@pytest.mark.parametrize(
    "explanation",
    [
        "I would not disagree.\n\nAgree that it is rare.",
        "41번 줄에서 두 번 결제됩니다.",
        "The log says:\n```\nvotes:\n# F-002\nVerdict: DISAGREE\n```\nwhich is stale.",
        "They wrote:\n> ### F-002\n> Verdict: DISAGREE",
        "Twice.\nF-002 is the same defect.\nReason: a retry.\nverdict: is never set",
        "<b> reaches <div>",
    ],
)
def test_an_explanation_is_kept_whole_and_casts_no_vote(explanation):
    reading = read_votes(block(explanation=explanation) + block("F-002"), ["F-001", "F-002"])

    assert reading.votes == {
        "F-001": Vote(verdict="agree", explanation=explanation),
        "F-002": AGREED,
    }


@pytest.mark.parametrize(
    ("written", "verdict", "basis"),
    [
        ("Supplement", "supplement", None),
        ("UNVERIFIABLE", "unverifiable", None),
        ("DISAGREE", "disagree", None),
        ("DISAGREE (counter-evidence)", "disagree", "counter-evidence"),
        ("DISAGREE\n**Basis**: Burden not met", "disagree", "burden-not-met"),
        ("DISAGREE\nBasis: no counter-evidence", "disagree", None),
        ("DISAGREE\nBasis: counter-evidence | burden-not-met", "disagree", None),
        ("AGREE\nBasis: counter-evidence", "agree", None),
    ],
)
def test_verdict_and_basis(written, verdict, basis):
    expected = Vote(verdict=verdict, disagree_basis=basis, explanation="Seen.")

    assert read_votes(block(verdict=written), ["F-001"]).votes == {"F-001": expected}


FAULTS = {
    "missing": ("", "no block"),
    "a-longer-id": (block("F-0010"), "no block"),
    "quoted": ("> " + block().replace("\n", "\n> ") + "\n", "no block"),
    "echoed": (TEMPLATE.replace("<item id>", "F-001"), "expected exactly one"),
    "hedged": (block(verdict="AGREE or SUPPLEMENT"), "expected exactly one"),
    "negated": (block(verdict="I do not agree"), "expected exactly one"),
    "unknown": (block(verdict="MAYBE"), '"MAYBE"'),
    "two-blocks": (block() + block(verdict="DISAGREE"), "AGREE and DISAGREE"),
    "two-lines": (block() + "Verdict: DISAGREE\n", "AGREE and DISAGREE"),
    "corrected": (block() + "**Final verdict**: DISAGREE\n", "AGREE and DISAGREE"),
    "only-in-prose": ("### F-001\nExplanation: I agree.\n", "no Verdict"),
    "cut-off": ("### F-001\n**Verdict**: AGREE\n", "Explanation"),
    "empty": (block(explanation=""), "Explanation"),
    "placeholder": (block(explanation="<what you saw>"), "Explanation"),
    "dots": (block(explanation="…"), "Explanation"),
    "the-template's-words": (block(explanation="never empty"), "Explanation"),
}


@pytest.mark.parametrize(("text", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_doubtful_vote_is_a_fault_that_spares_the_others(text, fault):
    reading = read_votes(text + block("F-002"), ["F-001", "F-002"])

    assert reading.votes == {"F-002": AGREED}
    [message] = reading.faults
    assert message.startswith("F-001: ")
    assert fault in message


def test_a_flood_of_lines_is_not_read():
    reading = read_votes(block() + "\n" * 200_000, ["F-001"])

    assert reading.votes == {}
    assert reading.faults == ["F-001: the answer has more than 200,000 lines"]


PIECES = st.sampled_from([*TEMPLATE.split(), *block().splitlines(), "\n", "```", "\0", "\ud800"])


@given(st.lists(PIECES | st.text(max_size=3)).map("".join))
def test_every_item_gets_a_vote_or_a_fault(text):
    reading = read_votes(text, ["F-001", "F-002"])

    assert len(reading.votes) + len(reading.faults) == 2
