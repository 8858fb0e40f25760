import json

import pytest

from okstra.ask.answers import read_answer
from okstra.contracts.findings import Expectation
from okstra.tasks.answer_checkers import accept
from okstra.util.errors import InvalidAnswer

ASKED_FOR = json.dumps({"answer": "Twice.", "claims": [{"statement": "It retries."}]})
QUOTES_JSON = 'The default is {"retries": 2, "summary": "x"}, from the config.'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ASKED_FOR, ["Twice.", "It retries."]),
        (f"<think>Once?</think>Here:\n```json\n{ASKED_FOR}\n```", ["Twice.", "It retries."]),
        ('{"summary": "Twice.", "findings": [{"summary": "X", "severity": "?"}]}', ["Twice.", "X"]),
        ('{"summary": "Twice.", "findings": []}', ["Twice."]),
        ('{"findings": [{"summary": "It retries."}]}', ["It retries."]),
        ('{"answer": ["One.", "Two."], "claims": ["Three."]}', ["One.\n\nTwo.", "Three."]),
        ('{"answer": 0}', ["0"]),
        ('```json\n{"response": "Twice."}\n```', ["Twice."]),
        ('Twice, since it retries.\n\n{"findings": []}', ["Twice, since it retries."]),
        ("Twice.\r\n\r\nIt retries.\r\n", ["Twice.\n\nIt retries."]),
        (QUOTES_JSON, [QUOTES_JSON]),
    ],
)
def test_an_answer_is_read_however_it_is_put(text, said):
    kept = accept(Expectation(kind="answer"), text)

    assert [finding.summary for finding in read_answer(kept).findings] == said


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (" \n", "empty"),
        ("{}", "empty"),
        ("<think>Let me see.</think>", "empty"),
        ('{"summary": "", "findings": []}', "empty"),
        ('{"error": "no access"}', "could not answer"),
        (ASKED_FOR[:-9], "cut off"),
        ('{"answer": "<the answer>", "claims": [{"statement": "<one fact>"}]}', "template"),
        ('{"answer": "Once."} {"answer": "Twice."}', "different"),
        ('{"answer": "Twice.", "claims": [{"why": 1}]}', r"claims\[0\]"),
        (json.dumps({"claims": ["a"] * 201}), "at most 200"),
    ],
)
def test_what_is_no_answer_is_sent_back(text, fault):
    with pytest.raises(InvalidAnswer, match=fault):
        read_answer(text)


def test_the_places_that_prose_names_are_its_citations():
    [whole] = read_answer("See `shop/pay.py:8` and http://example.com:80/a.py:3.").findings

    assert [(cited.path, cited.line) for cited in whole.citations] == [("shop/pay.py", 8)]
