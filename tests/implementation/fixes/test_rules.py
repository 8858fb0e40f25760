"""The rules of the proof, on the output of several test runners."""

import pytest

from okstra.contracts.isolation import FileDiff
from okstra.contracts.receipt import Evidence, NamedTest
from okstra.implementation.answers import read_work
from okstra.implementation.rules.fixes import named_tests
from okstra.implementation.rules.fixes.fix_parts import FixParts, take_apart
from okstra.implementation.rules.fixes.hunks import with_tests_of, without_edits_near
from okstra.implementation.rules.fixes.proof import CheckRun, judge

PARTS = FixParts(
    fix_files=["pay.py"],
    test_side=["tests/test_new.py"],
    test_files=["tests/test_new.py"],
    new_tests=["test_new", "test_tip", "TestTip", "adds a tip"],
    new_names=["half", "card"],
    cited=["pay.py"],
)
PASSES = (0, "3 passed")
OLD_FAILS = "E   assert 1 == 2\nFAILED tests/test_old.py::test_a - assert 1 == 2\n"
NEW_FAILS = "E   assert 'a' == 'b'\nFAILED tests/test_new.py::test_tip - assert 'a' == 'b'\n"
NO_NAME = (
    "E   AttributeError: module 'pay' has no attribute 'half'\n"
    "FAILED tests/test_new.py::test_tip - AttributeError: module 'pay' has no a...\n"
)
NO_FILE = (4, "ERROR: file or directory not found: tests/test_new.py\n\nno tests ran in 0.01s")
NO_SCRIPT = (2, "sh: 0: cannot open tests/test_new.sh: No such file")


def verdict(reviewed, without_fix, with_fix=PASSES, command="pytest"):
    def run(exit_code, output):
        facts = {"commit": "c", "output_digest": "", "log_path": ""}
        return CheckRun(Evidence(command=command, exit_code=exit_code, **facts), output)

    runs = {"reviewed": reviewed, "without_fix": without_fix, "with_fix": with_fix}
    return judge(PARTS, **{name: run(*ran) for name, ran in runs.items()}).result


@pytest.mark.parametrize(
    ("without_fix", "result"),
    [
        ((1, NEW_FAILS), "proved"),
        ((1, ""), "proved"),
        ((139, "Segmentation fault"), "proved"),
        ((1, "E   AttributeError: 'NoneType' object has no attribute 'total'"), "proved"),
        ((1, "E   AssertionError: assert 'oops' == 'card: not found'"), "proved"),
        ((1, NO_NAME + NEW_FAILS), "proved"),
        ((1, NO_NAME), "needs-the-fix"),
        ((1, NO_NAME.partition("\n")[2]), "needs-the-fix"),
        ((1, "\x1b[31mE   ImportError: cannot import name 'x' from 'pay'\x1b[0m"), "needs-the-fix"),
        ((2, "!!! Interrupted: 1 error during collection !!!"), "needs-the-fix"),
        ((1, "E   TypeError: pay() got an unexpected keyword argument 'card'"), "needs-the-fix"),
        ((1, "E   TypeError: pay() takes 1 positional argument but 2 were given"), "needs-the-fix"),
        ((1, "E    +  where False = hasattr(pay, 'half')\nE   assert False"), "needs-the-fix"),
        ((1, "tests/test_new.sh: 2: half: not found\n4 is not 2"), "needs-the-fix"),
        ((1, "    TypeError: pay.half is not a function"), "needs-the-fix"),
        ((1, "./pay_test.go:6:5: undefined: Half\nFAIL\tpay [build failed]"), "needs-the-fix"),
        ((127, "sh: 1: pytest: not found"), "did-not-run"),
        ((None, ""), "did-not-run"),
        ((124, ""), "did-not-run"),
        ((1, "E   Failed: Timeout (>5.0s) from pytest-timeout."), "did-not-run"),
        ((1, OLD_FAILS), "other-test"),
        (PASSES, "passes-without"),
    ],
)
def test_failure_without_the_fix_must_be_the_tests_own(without_fix, result):
    assert verdict(PASSES, without_fix) == result


@pytest.mark.parametrize(
    ("command", "reviewed", "without_fix", "result"),
    [
        ("pytest", (1, OLD_FAILS), (1, OLD_FAILS + NEW_FAILS), "proved"),
        (
            "pytest -v",
            (1, OLD_FAILS),
            (1, "test_new.py::test_tip PASSED\n" + OLD_FAILS),
            "failed-before",
        ),
        ("pytest", (1, OLD_FAILS), (1, OLD_FAILS + NO_NAME), "needs-the-fix"),
        ("go test", (1, "--- FAIL: TestA"), (1, "--- FAIL: TestA\n--- FAIL: TestTip"), "proved"),
        ("jest", (1, "  ● old"), (1, "  ● old\n  ● pay adds a tip"), "proved"),
        ("pytest tests/test_new.py", NO_FILE, (1, NEW_FAILS), "proved"),
        ("pytest tests/test_new.py tests/test_old.py", NO_FILE, (1, OLD_FAILS), "failed-before"),
        ("sh tests/old.sh && sh tests/test_new.sh 2>&1", NO_SCRIPT, (1, "FAIL: 5"), "proved"),
        ("sh tests/test_new.sh && sh tests/old.sh", NO_SCRIPT, (1, ""), "failed-before"),
        ("sh tests/old.sh && sh tests/test_new.sh", (1, ""), (1, ""), "failed-before"),
    ],
)
def test_command_that_failed_before_must_blame_a_new_test(command, reviewed, without_fix, result):
    assert verdict(reviewed, without_fix, command=command) == result


@pytest.mark.parametrize(
    "output",
    [
        "E   NameError: name 'half' is not defined\n\n{}:2: NameError\n"
        "FAILED tests/test_new.py::test_tip - NameError: name 'half' is not defined",
        "{}:2: in pay\n    tip()\nE   TypeError: tip() missing 1 required positional argument",
        "  File \"/w/{}\", line 2, in pay\n    x.half\nAttributeError: X has no attribute 'half'",
        "___ ERROR collecting tests/test_new.py ___\n{}:1: in <module>\n    X = Y\n"
        "E   NameError: name 'Y' is not defined\n!!! Interrupted: 1 error during collection !!!",
        "  error: 'half is not defined'\n  stack: |-\n    pay (/w/{}:2:3)\n    t (/w/pay.py:1:1)",
        "  TypeError: x.half is not a function\n      at pay (/w/{}:2:3)",
    ],
)
def test_missing_name_is_the_defect_only_if_the_cited_code_misses_it(output):
    assert verdict(PASSES, (1, output.format("pay.py"))) == "proved"
    assert verdict(PASSES, (1, output.format("tests/test_pay.py"))) == "needs-the-fix"


@pytest.mark.parametrize(
    ("line", "reads"),
    [
        ("assert 'a + b' in open('src/pay.py').read()", True),
        ("assert '+' in inspect.getsource(pay)", True),
        ("grep -q 'a + b' pay.py", True),
        ("python pay.py | grep -q 4", False),
        ("exec(open('pay.py').read())", False),
        ("assert open('rates.json').read()", False),
    ],
)
def test_test_that_reads_the_fixed_source_is_noticed(line, reads):
    paths = {"src/pay.py": "x", "rates.json": "1", "tests/test_pay.py": line}
    diffs = [FileDiff(path=path, kind="modified", added=[text]) for path, text in paths.items()]

    assert take_apart(diffs, [], {}, cited=()).reads_source == (line if reads else "")


def test_rust_test_module_goes_onto_the_old_code_without_the_fix():
    module = b"#[cfg(test)]\nmod tests {\n    #[test]\n    fn %s() {\n    }\n}\n"
    old, new = b"fn old() {}\n" + module % b"a", module % b"b" + b"fn new() {\n}\n"
    diff = FileDiff(path="src/lib.rs", kind="modified", added=["    #[test]", "    fn b() {"])

    parts = take_apart([diff], [], {}, cited={"src/lib.rs"})

    assert with_tests_of(old, new) == b"fn old() {}\n\n" + module % b"b"
    assert (parts.test_files, parts.new_tests) == (["src/lib.rs"], ["b"])


def test_test_must_really_pass_with_the_fix():
    assert verdict(PASSES, (1, NEW_FAILS), (1, NEW_FAILS)) == "fails-with-fix"
    assert verdict(PASSES, (1, NEW_FAILS), (0, "3 passed, 1 skipped")) == "skipped-with-fix"


def test_diff_is_taken_apart_into_the_fix_and_all_that_serves_the_tests():
    def diff(path, *added, kind="modified"):
        return FileDiff(path=path, kind=kind, added=list(added))

    test = diff("tests/test_pay.py", "def test_half():", "    assert pay.half(total)", kind="added")
    helper, old = diff("helpers.py", "x = 1"), {"pay.py": "# Not by half.\ndef pay(total):\n"}
    diffs = [diff("pay.py", "def half(total):"), diff("conftest.py", "y = 1"), helper, test]

    parts = take_apart(diffs, [], old, cited={"pay.py"})

    assert parts.fix_files == ["pay.py", "helpers.py"]
    assert parts.test_side == ["conftest.py", "tests/test_pay.py"]
    assert (parts.new_tests, parts.new_names) == (["test_pay", "test_half"], ["half"])
    assert take_apart([helper, test], [], old, cited={"pay.py"}).fix_files == []


def test_only_the_edits_nearest_to_a_finding_are_undone():
    old, new = b"a b c d e f g".split(), b"A B c d e f X g".split()

    assert without_edits_near(old, new, own=[1], others=[2, 7]) == b"a B c d e f X g".split()
    assert without_edits_near(old, new, own=[7], others=[1]) == b"A B c d e f g".split()
    assert without_edits_near(old, new, own=[2], others=[2]) == old


def test_later_answer_replaces_the_test_of_the_findings_that_it_names():
    earlier = [NamedTest(finding="F-001", command="a"), NamedTest(finding="F-002", command="b")]
    answer = """{"implementation": {"tests": [{"finding": "F-2", "command": "c"},
        {"finding": "<its id>", "command": "<the command that runs its test>"}]}}"""

    tests = named_tests.updated_tests(earlier, read_work(answer).tests)

    assert named_tests.named_commands(tests) == ["a", "c"]
    assert named_tests.tests_of("F-002", tests) == [NamedTest(finding="F-2", command="c")]
