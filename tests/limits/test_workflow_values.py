"""A workflow's value is measured before it is written out, however much that would take."""

import pytest

from okstra.workflow.values import MAX_VALUE_BYTES, UnusableValue, to_stored
from tests.limits.capped import capped
from tests.user_workflow.test_command import write_flow

HELPERS = """
import functools, itertools
class Page(pydantic.BaseModel):
    text: str
MEBIBYTE = "a" * 2**20
"""


@pytest.mark.parametrize(
    "step",
    [
        pytest.param("lambda: [MEBIBYTE] * 50_000", id="shared-text"),
        pytest.param("lambda: [MEBIBYTE] * 50_000, returns=list[str]", id="typed"),
        pytest.param("lambda: [Page(text=MEBIBYTE)] * 50_000", id="models"),
        pytest.param("lambda: functools.reduce(lambda v, _: [v, v], range(50), 0)", id="doubling"),
        pytest.param("lambda: itertools.repeat(MEBIBYTE)", id="endless"),
    ],
)
def test_a_value_far_past_the_limit(project, step):
    # If it were not caught, okstra would print the workflow's own traceback.
    body = f"try:\n    await ctx.step('big', {step})\nexcept Exception as e:\n    return str(e)"
    write_flow(project, body, before=HELPERS)

    done = capped(project, "workflow", "flow.py:main", "--json", memory=2**31)

    assert "past the limit of 64 MiB" in done.json["result"]


def test_an_endless_iterator_inside_the_result(project):
    write_flow(project, "return {'pages': [itertools.count()]}", before=HELPERS)

    done = capped(project, "workflow", "flow.py:main", memory=2**31)

    assert done.code == 1
    assert "pages[0] is an iterator" in done.stdout + done.stderr


def test_the_limit_is_exact():
    text = "a" * (MAX_VALUE_BYTES - len('{"a":["",10,null]}'))

    assert to_stored({"a": [text, 10, None]}) == {"a": [text, 10, None]}
    with pytest.raises(UnusableValue, match="past the limit of 64 MiB"):
        to_stored({"a": [text, 100, None]})
