import io
import os
import subprocess

import pytest

from okstra.git import diffs

PATCH = """diff --git a/x b/x
--- a/x
+++ b/x
@@ -3,4 +3,4 @@ def f():
 one
--- a comment
+++ another

 form\x0cfeed\rand return
@@ -20,3 +20,2 @@
 before
-gone
 after
\\ No newline at end of file
"""


def test_lines_that_look_like_headers_are_read_as_lines():
    assert [tuple(line) for line in diffs.read_lines(PATCH)] == [
        (" ", 3, 3, "one"),
        ("-", 4, 4, "-- a comment"),
        ("+", 5, 4, "++ another"),
        (" ", 5, 5, ""),
        (" ", 6, 6, "form\x0cfeed\rand return"),
        (" ", 20, 20, "before"),
        ("-", 21, 21, "gone"),
        (" ", 22, 21, "after"),
    ]


def test_a_deletion_touches_the_lines_that_it_lay_between():
    assert diffs.touched_lines(PATCH) == {4, 20, 21}


@pytest.mark.parametrize(("first", "last"), [(0, 5), (1, 2), (2, 3), (6, 8)])
def test_some_lines_of_a_hunk_keep_their_numbers(first, last):
    lines = list(diffs.read_lines(PATCH))[first:last]

    assert list(diffs.read_lines(diffs.write_hunk(lines))) == lines


def test_each_entry_of_real_git_has_its_own_patch(project):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=project.root, env=project.env)

    def tree():
        git("add", "-A")
        return git("write-tree").strip()

    git("init", "-q")
    for name in ("becomes-a-link", "gone", "mode", "old name"):
        project.write(name, f"{name}\n" * 5)
    before = tree()
    (project.root / "becomes-a-link").unlink()
    (project.root / "becomes-a-link").symlink_to("target")
    (project.root / "gone").unlink()
    (project.root / "mode").chmod(0o755)
    os.rename(project.root / "old name", project.root / "new\nname")
    project.write("patch", "diff --git a/y b/y\n@@ -1 +1 @@\n")
    command = ("diff-tree", "-r", "--find-renames", before, tree())

    entries, patch = diffs.read_entries(git(*command, "--raw", "-z")), git(*command, "--patch")

    patches = (patch[at : at + size].decode() for at, size in diffs.patch_spans(io.BytesIO(patch)))
    assert [
        (entry.kind, entry.path, [line.text for line in diffs.read_lines(text, "+")])
        for entry, text in zip(entries, patches, strict=True)
    ] == [
        ("modified", b"becomes-a-link", ["target"]),
        ("deleted", b"gone", []),
        ("modified", b"mode", []),
        ("renamed", b"new\nname", []),
        ("added", b"patch", ["diff --git a/y b/y", "@@ -1 +1 @@"]),
    ]


def test_an_excerpt_of_a_long_patch_is_the_lines_around_the_cited_one():
    patch = "+++ b/x\n@@ -0,0 +1,2000 @@\n" + "".join(f"+line {n}\n" for n in range(1, 2001))

    excerpt = diffs.excerpt_of(patch, old_lines=[], new_lines=[1500])

    assert excerpt.startswith("+++ b/x\n@@ -0,0 +1460,81 @@\n+line 1460\n")
    assert diffs.excerpt_of(patch, old_lines=[], new_lines=[9000]) == patch
