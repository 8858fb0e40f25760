import json

import pytest

from okstra.implementation.answers import read_work
from okstra.planning.answers.draft import read_draft
from okstra.planning.rules.example import example_plan
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.conclusions import read_conclusion
from okstra.review.answers.votes import read_votes
from okstra.util.errors import InvalidAnswer
from okstra.workflow.thinking import without_thinking
from tests.planning.rules.edited import edited

SHAPES = [
    "<think>DRAFT</think>FINAL",
    "<think>\nMaybe:\n```json\nDRAFT\n```\n</think>\n\nFINAL",
    "<THINKING>\r\nDRAFT\r\n</THINKING>\r\nFINAL",
    "\n<reasoning>DRAFT it is </reasoning> FINAL",
    "Hm.\nDRAFT\n</think>\nFINAL",
    "DRAFT\nThat was wrong.</think>\nFINAL",
    "<think>DRAFT</think><think>DRAFT</think>\nFINAL",
    "<think><reflection>No.</reflection>DRAFT</think>FINAL",
    '<think>It splits at `</think>` and "</think>".\nDRAFT</think>FINAL',
    "<think>It splits at </think> too early.\nDRAFT\n</think>\nFINAL",
    '<think>DRAFT ```json\n{"findings": [{"summary": "cut</think>\nFINAL',
    "FINAL\n<think>DRAFT</think>",
    "[THINK]DRAFT[/THINK]FINAL",
    "<seed:think>DRAFT</seed:think>FINAL",
]
MENTIONS = [
    "It keeps <think> in the output",
    "<think> is kept",
    "It keeps </think>",
    "It strips <think>a.</think>",
    "It strips `<think>` and `</think>`.",
    "Given:\n```\n<think>\na\n</think>\n```\nit fails",
]


def findings(text):
    return json.dumps({"findings": [{"summary": text, "severity": "high"}]})


def vote(text, verdict="AGREE", item="F-001"):
    return f"### {item}\nVerdict: {verdict}\nExplanation: {text}\n"


def plan(text):
    return json.dumps(edited(example_plan().model_dump(), {"stages[0].title": text}))


KINDS = {
    "findings": (findings, lambda text: read_analysis(text).findings[0].summary),
    "votes": (vote, lambda text: read_votes(text, ["F-001"]).votes["F-001"].explanation),
    "plan": (plan, lambda text: read_draft(text, None, []).implementation_planning.stages[0].title),
    "work": (lambda text: json.dumps({"summary": text}), lambda text: read_work(text).summary),
    "conclusion": (str, lambda text: read_conclusion(text).text),
}


@pytest.mark.parametrize(("write", "read"), KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_final_answer_counts(shape, write, read):
    assert read(shape.replace("DRAFT", write("Draft")).replace("FINAL", write("Final"))) == "Final"


@pytest.mark.parametrize("shape", ["<think>DRAFT</think>", "<think>DRAFT", "DRAFT</think>Done."])
def test_a_draft_is_no_answer(shape):
    with pytest.raises(InvalidAnswer, match="after the thinking"):
        read_analysis(shape.replace("DRAFT", '{"findings": []}'))


@pytest.mark.parametrize("thinking", ["", '<think>{"findings": []}</think>\n'])
@pytest.mark.parametrize("said", [*MENTIONS, 'a.</think>{"findings": []}', "}\n<think>\n</think>."])
def test_a_finding_may_be_about_the_tags(thinking, said):
    text = thinking + findings(said).replace("\\n", "\n")

    assert read_analysis(text).findings[0].summary == " ".join(said.split())


def test_an_example_in_a_remark_does_not_replace_the_answer():
    with pytest.raises(InvalidAnswer, match="different JSON objects"):
        read_analysis(findings("s") + ' It fails on <think>a</think>{"findings": []}')


@pytest.mark.parametrize("said", MENTIONS)
def test_a_vote_may_be_about_the_tags(said):
    text = vote(said) + vote(said, item="F-002")

    votes = read_votes(text, ["F-001", "F-002"]).votes

    assert [each.explanation for each in votes.values()] == [said, said]


@pytest.mark.parametrize("piece", ["</think>", "a <think>", ': "\\"', "`a", ":  ", "<think a="])
def test_a_long_answer_is_read_in_one_pass(piece):
    assert without_thinking(f"<think></think>{piece * 50_000} end").endswith("end")
