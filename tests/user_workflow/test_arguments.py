from datetime import date
from pathlib import Path
from typing import Literal

import pydantic
import pytest

from okstra import BadInput
from okstra.user_workflow.arguments import Signature, TypedWords


class Limits(pydantic.BaseModel):
    most: int


async def flow(
    ctx: "OnlyForTypeCheckers",  # noqa: F821
    text: str = "",
    count: int = 0,
    dry: bool = False,
    files: list[Path] = (),
    numbers: "list[int]" = (),
    limits: Limits | None = None,
    mode: Literal["a", "b"] = "a",
    day: date | None = None,
    bare=None,
    tries=3,
    lost: "Nowhere" = None,  # noqa: F821
):
    pass


def passed(**given):
    signature = Signature(flow, "flow")
    return signature.load(signature.store(given))


@pytest.mark.parametrize(
    ("name", "words", "value"),
    [
        ("text", ["007"], "007"),
        ("text", ['"quoted"'], '"quoted"'),
        ("text", [""], ""),
        ("count", ["12"], 12),
        ("dry", ["false"], False),
        ("dry", ["yes"], True),
        ("files", ["a b.py"], [Path("a b.py")]),
        ("files", ["a", "b"], [Path("a"), Path("b")]),
        ("files", ['["a", "b"]'], [Path("a"), Path("b")]),
        ("numbers", ["1"], [1]),
        ("limits", ['{"most": 2}'], Limits(most=2)),
        ("limits", ["null"], None),
        ("day", ["2026-01-31"], date(2026, 1, 31)),
        ("bare", ["1.10"], "1.10"),
        ("tries", ["5"], 5),
    ],
)
def test_typed_words_are_read_as_the_parameters_type(name, words, value):
    assert passed(**{name: TypedWords(words)}) == {name: value}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": TypedWords(["many"])}, 'argument count: found "many". Input should be a valid'),
        ({"text": TypedWords(["a", "b"])}, "argument text: it is given 2 times"),
        ({"mode": TypedWords(["c"])}, "'a' or 'b'"),
        ({"limits": TypedWords(['{"least": 1}'])}, "most: Field required"),
        ({"txt": "a"}, 'Did you mean "text"?'),
        ({"ctx": "a"}, "argument ctx: there is no such parameter"),
        ({"count": "many"}, 'argument count: found "many"'),
        ({"bare": {"a": [object()]}}, "a[0] is of type object"),
        ({"bare": float("nan")}, "argument bare: it is nan"),
        ({"lost": 1}, "its type Nowhere cannot be found"),
    ],
)
def test_a_wrong_argument_is_named(given, message):
    with pytest.raises(BadInput) as refusal:
        passed(**given)

    assert message in str(refusal.value)


def test_every_fault_is_listed_at_once():
    async def two(ctx, issue, count: int):
        pass

    with pytest.raises(BadInput) as refusal:
        Signature(two, "two").store({"count": "x", "other": 1})

    keys = [fault.key for fault in refusal.value.faults]
    assert sorted(keys) == ["argument count", "argument issue", "argument other"]


def test_a_signature_that_has_changed_since_the_start_is_refused():
    with pytest.raises(BadInput, match="no longer takes the arguments"):
        Signature(flow, "flow").load({"count": "many"})
