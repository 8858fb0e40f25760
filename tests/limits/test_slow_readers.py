"""Input within its limits that once took minutes to read.

None is timed: if its cost comes back, it meets the timeout that every test has.
"""

import json

import pytest

from okstra.git import bypass
from okstra.implementation.rules.fixes.hunks import with_tests_of
from okstra.implementation.rules.fixes.proof import judge
from okstra.providers.placeholders import fill_item
from okstra.providers.settings import without_comments
from okstra.render.markdown_text import for_a_forge
from okstra.review import known_defects
from okstra.review.answers.analysis import read_analysis
from tests.fuzz.test_proofs import PARTS, check_run
from tests.fuzz.test_user_files import conventions_with


@pytest.mark.parametrize("text", ['"' + '\\"' * 2**19, "/* " * 2**19], ids=["string", "comment"])
def test_json_with_something_that_is_never_closed(text):
    assert without_comments(text) == text


@pytest.mark.parametrize("piece", [": $((1<<2))\n", "sh -o "], ids=["shifts", "options"])
def test_a_long_script(piece):
    assert "OKSTRA_ITEM" in fill_item(piece * 30_000 + "{item}")("a")[2]


def test_a_megabyte_of_indented_errors():
    output = f"TypeError: refund is not a function\n{' ' * 1999}a\n" * 500
    passed, failed = check_run(0, ""), check_run(1, output)

    verdict = judge(PARTS, reviewed=passed, without_fix=failed, with_fix=passed)

    assert verdict.result == "needs-the-fix"


def test_a_suggestion_whose_fence_is_never_closed():
    finding = {
        "summary": "It pays twice.",
        "severity": "high",
        "suggestion": f"```\n{' ' * 2**20}a",
    }

    assert len(read_analysis(json.dumps({"findings": [finding]})).findings) == 1


def test_imports_in_one_file_count_against_the_limit(project):
    for number in range(450):
        project.write(f"{number}.md", f"Rule {number}.")

    found = conventions_with(project.root, "".join(f"@{n}.md\n" for n in range(450)))

    assert 390 < len(found.files) <= 400
    assert "imports are followed up to 400 files" in found.notes[0]


def test_verdicts_among_blank_lines():
    blank = "\n" * 2**20

    assert known_defects._read_verdicts(f"{blank}- Pair 1: same{blank}") == [(1, "same")]


def test_backticks_that_nothing_closes_hide_no_mention():
    text = "`" * 2**19 + " @ann ` " + "a" * 2**19

    assert for_a_forge(text) == text.replace("@", "@&NoBreak;")


def test_rust_test_modules_that_are_never_closed():
    tests = b"#[cfg(test)]\nmod a {\n" * 100_000

    assert with_tests_of(b"fn a() {}", tests) == b"fn a() {}\n" + tests


def test_a_script_with_a_blob_in_it():
    blob = "pyAAAAAA" * 2**18

    assert not bypass._drops_in_file(blob)
    assert bypass._drops_in_file(f"python3 -u -I {blob}")
