"""Real samples with a few things wrong. Random bytes would seldom get past a first check."""

import copy
import json
import re

from hypothesis import strategies as st

from tests.support import FIXTURES

ODD_TEXTS = [
    *("", " ", "\0", "a\0b", "\ud800", "a\udc80", "\ufeff", "\u2028", "\r", "\n", "\x1b[31m"),
    *("İ", "ß", "²", "٣", "😀", "\u202e", "%00", "%ff", "{0}", "<a>", "`", "|", "\\", '"', "'"),
    *(".", "..", "/", "~", "~nobody/a", "a/", "-", "*", "[", "file://[", "x" * 300, "9" * 5000),
    *("NaN", "1e999", "-1", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"),
]
ODD_NUMBERS = [0, -1, 1, 2, 0.5, 2**31, 2**53, 2**64, -(2**64), 10**400, 1e308, 5e-324]
ODD_NUMBERS += [float("nan"), float("inf"), float("-inf")]
ODD_VALUES = st.one_of(
    st.sampled_from(ODD_TEXTS),
    st.sampled_from(ODD_NUMBERS),
    st.sampled_from([None, True, False, [], {}, [[]], [{}], [None], {"": None}]),
)
_SYNTAX = [*'{}[]",:#=\t', "```", "\n```\n", "\n---\n", "\r\n", "\\u0000", "\\ud800", "**"]
_TOKEN = re.compile(r"(\w+|\n)")


def stored(pattern):
    """The text of each stored sample whose name fits."""
    paths = sorted(FIXTURES.glob(f"stored/**/{pattern}"))
    assert paths, pattern
    return [path.read_text("utf-8") for path in paths]


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line.startswith("{")]


def as_json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


@st.composite
def mutated(draw, *samples):
    """One of these lists or objects, with a few values replaced, dropped, wrapped or repeated."""
    root = copy.deepcopy(samples[draw(_index(samples))])
    for _ in range(draw(st.integers(1, 3))):
        if places := list(_places(root)):
            _change(draw, places)
    return root


def _change(draw, places):
    parent, key = places[draw(_index(places))]
    value = parent[key]
    match draw(st.sampled_from(["replace", "like", "like", "borrow", "drop", "wrap", "repeat"])):
        case "like" if isinstance(value, str):
            cut = draw(st.integers(0, len(value)))
            parent[key] = value[:cut] + draw(st.sampled_from(ODD_TEXTS)) + value[cut:]
        case "like" if isinstance(value, int | float):
            parent[key] = draw(st.sampled_from(ODD_NUMBERS))
        case "borrow":
            lender, its_key = places[draw(_index(places))]
            parent[key] = copy.deepcopy(lender[its_key])
        case "drop":
            del parent[key]
        case "wrap":
            parent[key] = [value]
        case "repeat" if isinstance(parent, list):
            parent.insert(draw(_index(parent)), copy.deepcopy(value))
        case "repeat":
            parent[draw(st.sampled_from(ODD_TEXTS))] = copy.deepcopy(value)
        case _:
            parent[key] = copy.deepcopy(draw(ODD_VALUES))


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


@st.composite
def garbled(draw, *samples):
    """One of these texts, with a few tokens replaced, dropped or repeated.

    It holds no lone surrogate, since it stands for text that was decoded from bytes.
    """
    tokens = _TOKEN.split(samples[draw(_index(samples))])
    for _ in range(draw(st.integers(1, 4))):
        start, other = draw(_index(tokens)), draw(_index(tokens))
        pieces = [*ODD_TEXTS, *_SYNTAX]
        new = draw(st.sampled_from(pieces) | st.just("".join(tokens[other : other + 6])))
        tokens[start : start + draw(st.sampled_from([0, 1, 1, 4, len(tokens)]))] = [new]
    return "".join(tokens).encode(errors="replace").decode()


def damaged(*samples):
    """JSON text, in which either the values or the syntax went wrong."""
    texts = [json.dumps(sample, indent=1) for sample in samples]
    return mutated(*samples).map(json.dumps) | garbled(*texts)


@st.composite
def corrupted(draw, *samples):
    """One of these byte strings, with a few bytes overwritten."""
    data = bytearray(samples[draw(_index(samples))])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(_index(data))
        data[start : start + draw(st.integers(0, 3))] = draw(st.binary(min_size=1, max_size=3))
    return bytes(data)


def _index(items):
    return st.sampled_from(range(len(items)))  # `integers` would favour the first few.
