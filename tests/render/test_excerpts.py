import pytest

from okstra.render.excerpts import passages


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n```py\n  b\n```\nc", [("a", False), ("  b", True), ("c", False)]),
        ("```\na\n```\n```\nb\n``` ", [("a", True), ("b", True)]),
        ("```\na\n```\n```py\nb", [("a", True), ("```py\nb", False)]),
        ("a ```\nb\n```", [("a ```\nb\n```", False)]),
    ],
)
def test_only_a_closed_fence_is_code(text, expected):
    assert passages(text) == expected


def test_a_task_full_of_fences_that_never_close_is_read_in_one_pass():
    """A search to the end for each of them would take most of an hour."""
    text = "```a\n" * 200_000

    assert passages(text) == [(text.strip(), False)]
