from typing import Any, Literal

import pydantic
import pytest

from okstra.util.errors import InvalidAnswer
from okstra.workflow.returns import read_value, schema_of


class Note(pydantic.BaseModel):
    text: str = ""


@pytest.mark.parametrize(
    ("returns", "answer", "value"),
    [
        (Note, '{"text": "a"}', Note(text="a")),
        (Note, 'As [1] shows, {"text": "a",} is it.', Note(text="a")),
        (Note, 'Not {"text": "b"} but:\n```json\n{"text": "a"}\n```', Note(text="a")),
        (Note, '```python\nx = {}\n```\nSo:\r\n```\r\n{"text": "a"}\r\n```', Note(text="a")),
        (Note, '<think>{"text": "b"}</think>\n{"text": "a"}', Note(text="a")),
        (Note, f'For {schema_of(Note)} I say {{"text": "a"}}', Note(text="a")),
        (list[Note], 'Here: [{"text": "a"}]. Done.', [Note(text="a")]),
        (list[int], "I found none: []", []),
        (Note | None, "Nothing fits.\nnull", None),
        (int, "Let me count.\n42", 42),
        (bool, "```json\ntrue\n```", True),
        (Literal["yes", "no"], "yes", "yes"),
        (Literal["yes", "no"], 'I agree.\n```json\n"yes"\n```', "yes"),
        (str, '"quoted"', "quoted"),
        (str, 'Use {"a": 1} here', 'Use {"a": 1} here'),
        (Any, 'It is {"a": [1]}', {"a": [1]}),
    ],
)
def test_the_value_is_found_however_it_is_wrapped(returns, answer, value):
    assert read_value(answer, returns) == value


@pytest.mark.parametrize(
    ("returns", "answer", "fault"),
    [
        (Note, "I could not tell.", "found no JSON value"),
        (Note, '{"text": 3}', "text: Input should be a valid string"),
        (Note, 'Either {"text": "a"} or {"text": "b"}', "2 JSON values that differ"),
        (Note, '{"inner": {"text": "a"}, "text": "cut', "cut off"),
        (Note, 'Unlike {}, it is {"text": 3}', "text: Input should be"),
        (Note, 'Here: [{"text": "a"}]', "should be an object"),
        (list[Note], 'It is not [] but [{"text": "a"}, {"te', "cut off"),
        (Literal["yes", "no"], "maybe", "'yes' or 'no'"),
    ],
)
def test_an_answer_without_one_sound_value_is_refused(returns, answer, fault):
    with pytest.raises(InvalidAnswer, match=fault):
        read_value(answer, returns)
