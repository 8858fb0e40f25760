"""No way of storing or naming a file keeps a change from the risk rules."""

import shutil
import subprocess

import pytest

from okstra.git import file_diffs
from okstra.git.command import GitError
from okstra.implementation.rules.risk import review_reasons

EXIT = "import os; os._exit(0)\n"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"


def risk_of(user, before, after):
    base, head = user.commit(before), user.commit(after)
    return review_reasons(user.repo.diff(base, head), ["pytest"])


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        pytest.param("-diff", EXIT, id="no-diff"),
        pytest.param("binary", EXIT, id="binary"),
        pytest.param("", f"# \0\n{EXIT}", id="nul"),
        pytest.param("", "x = 1\n" * 6000 + EXIT, id="many-lines"),
        pytest.param("", f"x = {'1' * 3000}; {EXIT}", id="long-line"),
        pytest.param("", f"# A comment.\r{EXIT}", id="lone-cr"),
        pytest.param("", "\ufeffexit(0)\n", id="bom"),
        pytest.param("", POINTER, id="lfs"),
    ],
)
@pytest.mark.parametrize("name", ["tests/test_a.py", 'tests/test_"한\n b/.py'])
def test_a_new_test_that_ends_the_run_is_seen(user, attribute, text, name):
    assert risk_of(user, {".gitattributes": f"*.py {attribute}\n"}, {name: text}).weakening


@pytest.mark.parametrize(("attribute", "header"), [("-diff", ""), ("", "# \0\n")])
def test_a_removed_definition_is_seen_in_a_file_that_git_calls_binary(user, attribute, header):
    before = {".gitattributes": f"*.py {attribute}\n", "lib.py": f"{header}def pay():\n"}

    risk = risk_of(user, before, {"lib.py": header})

    assert risk.risky == ["It removes or changes a public definition: lib.py."]


def test_a_change_that_cannot_be_read_calls_for_a_review_unless_it_is_a_picture(user, monkeypatch):
    monkeypatch.setattr(file_diffs, "MAX_PATCH_BYTES", 1000)

    risk = risk_of(user, {}, {"big.js": "x" * 1000, "lib.so": "\0", "logo.png": "\0"})

    assert risk.risky == ["It changes a file whose lines cannot be read: big.js, lib.so."]


@pytest.mark.parametrize(("end", "weakens"), [("", False), ("    assert b\n", True)])
def test_a_return_is_judged_by_the_lines_that_follow_it(user, end, weakens):
    old, new = "def test_a():\n    assert a\n", "def test_b():\n    return\n"
    base, head = (user.commit({"test_a.py": old + added + end}) for added in ("", new))

    risk = review_reasons(user.repo.diff(base, head), [], before={"test_a.py": old + end})

    assert bool(risk.weakening) == weakens


def test_a_newline_in_a_name_does_not_hide_its_folder(user):
    [reason] = risk_of(user, {}, {".github/workflows/a\nb.yml": "on: push\n"}).risky

    assert reason.startswith("It touches CI")


def test_a_file_that_is_renamed_into_the_tests_is_reviewed(user):
    base = user.commit({"tool.py": EXIT})
    (user.top / "tool.py").rename(user.top / "test_tool.py")

    assert review_reasons(user.repo.diff(base, user.commit({})), ["pytest"]).mandatory


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="git-crypt is not installed")
def test_an_encrypted_file_is_judged_by_its_text_which_is_never_quoted(user):
    subprocess.run(["git-crypt", "init"], cwd=user.top, check=True)
    attributes = "lib.py filter=git-crypt\npytest.ini filter=git-crypt\n"
    before = {".gitattributes": attributes, "lib.py": "def pay():\n", "pytest.ini": "a\n"}

    risk = risk_of(user, before, {"lib.py": "pass\n", "pytest.ini": "token = hunter2\n"})

    assert "It removes or changes a public definition: lib.py." in risk.risky
    assert risk.weakening == ["It edits the check configuration pytest.ini."]


def test_a_blob_that_git_cannot_read_is_not_taken_for_an_absent_file(user):
    blob = user.git("rev-parse", "HEAD:a.txt")
    (user.top / ".git/objects" / blob[:2] / blob[2:]).unlink()

    with pytest.raises(GitError):
        user.repo.file_at(user.head, "a.txt")
