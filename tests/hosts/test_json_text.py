import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.hosts.json_text import JsonText

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from('"{}[],:\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)


@given(
    document=st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=2), values),
    value=values,
    indent=st.sampled_from([None, 0, 2, 4, "\t"]),
    separators=st.sampled_from([(",", ":"), (", ", ": "), (" ,", " : ")]),
    newline=st.sampled_from(["\n", "\r\n"]),
    frame=st.sampled_from(["%s", "%s\n", "\ufeff%s", " \n%s\n\n"]),
)
def test_remove_undoes_add(document, value, indent, separators, newline, frame):
    dumped = json.dumps(document, indent=indent, separators=separators, ensure_ascii=False)
    original = (frame % dumped).replace("\n", newline)
    text, is_object = JsonText(original), isinstance(document, dict)

    text.add((), value, key="added" if is_object else None)
    assert text.get(()) == (document | {"added": value} if is_object else [*document, value])

    text.remove(("added" if is_object else len(document),))
    assert text.text == original


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"a": 1}', '{"a": 1,"b": [2]}'),
        ('{\n\t"a": 1.0\n}', '{\n\t"a": 1.0,\n\t"b": [\n\t\t2\n\t]\n}'),
        ('{\r\n "a": 1\r\n}', '{\r\n "a": 1,\r\n "b": [\r\n  2\r\n ]\r\n}'),
        ("{}\n", '{\n  "b": [\n    2\n  ]\n}\n'),
    ],
)
def test_new_text_looks_like_its_neighbours(before, after):
    text = JsonText(before)
    text.add((), [2], key="b")
    assert text.text == after


@pytest.mark.parametrize(("index", "left"), [(0, "[ 2, 3 ]"), (1, "[ 1, 3 ]"), (2, "[ 1, 2 ]")])
def test_any_item_can_be_removed(index, left):
    text = JsonText("[ 1, 2, 3 ]")
    text.remove((index,))
    assert text.text == left


def test_of_equal_keys_the_last_is_edited():
    text = JsonText('{"a": 1, "\\u0061": 2}')
    text.put(("a",), 3)
    assert text.text == '{"a": 1, "\\u0061": 3}'
