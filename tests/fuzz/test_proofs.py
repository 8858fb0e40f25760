"""No diff and no output of a test makes a reader raise."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.receipt import Evidence
from okstra.forge.rules.hunks import FilePatch
from okstra.git.diffs import read_hunks, read_lines, write_hunk
from okstra.implementation.rules.fixes.fix_parts import FixParts
from okstra.implementation.rules.fixes.hunks import without_edits_near
from okstra.implementation.rules.fixes.proof import CheckRun, judge
from tests.fuzz.mutation import garbled
from tests.fuzz.properties import fuzzing

PARTS = FixParts(
    fix_files=["pay.py"],
    test_side=["test_pay.py"],
    test_files=["test_pay.py"],
    new_tests=["test_once"],
    new_names=["refund"],
    cited=["pay.py"],
)
OUTPUTS = [
    "___ test_once ___\nE   assert 2 == 1\ntest_pay.py:4: AssertionError\n"
    "FAILED test_pay.py::test_once\n\x1b[31m1 failed, 2 skipped\x1b[0m",
    "Traceback:\n  File \"/a/pay.py\", line 3, in pay\nNameError: name 'refund' is not defined",
    "not ok 1 - test_once\nTypeError: refund is not a function\n    at pay (/a/pay.js:3:9)",
]
LINES = st.lists(
    st.sampled_from(["a", "b", "", "-- a", "++ b", "@@ -1 +1 @@", "\\ a", "a\fb", "a\u2028b"]),
    max_size=12,
)


def check_run(exit_code, output):
    evidence = Evidence(
        command="pytest", commit="", exit_code=exit_code, output_digest="", log_path=""
    )
    return CheckRun(evidence, output)


@fuzzing
@given(outputs=st.tuples(*[garbled(*OUTPUTS)] * 3), codes=st.tuples(*[st.integers(0, 1)] * 2))
def test_no_output_proves_a_test_that_passes_without_the_fix(outputs, codes):
    reviewed, without_fix, with_fix = map(check_run, (*codes, 0), outputs)

    verdict = judge(PARTS, reviewed=reviewed, without_fix=without_fix, with_fix=with_fix)

    assert (verdict.result == "passes-without") == without_fix.evidence.passed
    assert "\x1b" not in verdict.detail


@fuzzing
@given(old=LINES, new=LINES, context=st.integers(0, 3))
def test_each_line_of_a_diff_has_its_number_in_the_file(old, new, context):
    patch = "".join(f"{row}\n" for row in difflib.unified_diff(old, new, n=context, lineterm=""))
    on_forge = FilePatch("a", "a", patch)

    for line in read_lines(patch, "+ "):
        assert new[line.new_number - 1] == line.text == on_forge.line(line.new_number).text
    for line in read_lines(patch, "- "):
        assert old[line.old_number - 1] == line.text
        assert on_forge.line(line.old_number, in_base=True).text == line.text
    rewritten = "".join(write_hunk(list(hunk.lines())) for hunk in read_hunks(patch))
    assert list(read_lines(rewritten)) == list(read_lines(patch))
    assert bool(rewritten) == (old != new)


@fuzzing
@given(old=LINES, new=LINES)
def test_edits_are_undone_for_their_own_finding_only(old, new):
    assert without_edits_near(old, new, own=[1], others=[]) == old
    assert without_edits_near(old, new, own=[], others=[1]) == new
