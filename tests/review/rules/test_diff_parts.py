from hypothesis import given
from hypothesis import strategies as st

from okstra.review.rules.diff_parts import split_diff
from okstra.util.text import spelled_out

SIZE = 2_000


def patch(path, lines):
    body = "".join(f"+{line}\n" for line in lines)
    return f"diff --git a/{path} b/{path}\n+++ b/{path}\n@@ -0,0 +1,{len(lines)} @@\n{body}"


def split(files, max_parts):
    patches = {path: patch(path, lines) for path, lines in files.items()}
    sizes = {path: len(text) for path, text in patches.items()}
    return split_diff(sizes, patches.__getitem__, max_parts=max_parts, part_size=SIZE)


@given(
    st.lists(st.lists(st.sampled_from([0, 5, 300, 999, 5_000]), min_size=1), max_size=6),
    st.sampled_from(["x", "\x1b", "\u2028", "한"]),
    st.integers(1, 40),
)
def test_every_word_of_a_file_is_in_its_parts_unless_it_is_left_over(widths, padding, max_parts):
    words = {
        f"f{number}": [[f"<{number}.{row}.{n}>" for n in range(1 + w // 20)] for row, w in rows]
        for number, rows in enumerate(map(enumerate, widths))
    }
    files = {path: [(padding * 9).join(row) for row in rows] for path, rows in words.items()}

    done = split(files, max_parts)

    parts = done.parts
    assert len(parts) <= max_parts
    assert all(0 < len(part) <= SIZE and part == spelled_out(part) for part in parts)
    assert all(line.startswith("    ") for part in parts for line in part.splitlines())
    for path in files.keys() - done.left_over:
        shown = "".join(parts[number - 1] for number in done.parts_of[path])
        assert all(word in shown for row in words[path] for word in row)


def test_a_test_stays_with_its_subject_and_a_giant_comes_last():
    half = ["x" * 800]
    files = {"a/data": half * 9, "src/cart.py": half, "src/pay.py": half, "tests/test_pay.py": half}

    done = split(files, 2)

    assert [done.parts_of[path] for path in list(files)[1:]] == [[1], [2], [2]]
    assert done.left_over == {"a/data"}
