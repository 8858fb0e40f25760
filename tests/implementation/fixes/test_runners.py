"""The proof, on the shortened output of Go 1.19, Cargo, Jest, Vitest 4, Mocha, tsc and Node 20.

The fix mends `add`, and adds `half`. A test of `add` sees the defect, and one of `half` does not.
"""

import pytest

from okstra.contracts.isolation import FileDiff
from okstra.contracts.receipt import Evidence
from okstra.implementation.rules.fixes.fix_parts import take_apart
from okstra.implementation.rules.fixes.proof import CheckRun, judge

GO = """--- FAIL: TestAdd (0.00s)
    pay_test.go:13: error: Add(2, 2) = 0, want 4
FAIL
FAIL\texample.com/shop/pay\t0.004s
"""
GO_BUILD = """# example.com/shop/pay [example.com/shop/pay.test]
pay/pay_test.go:12:18: too many arguments in call to First
\thave ([]int, number)
"""
GO_VET = "# example.com/shop/pay\nvet: pay/pay_test.go:12:18: too many arguments in call to First\n"
CARGO = "test two ... FAILED\nassertion `left == right` failed\n  left: 0\n right: 4\n"
CARGO_BUILD = "error[E0425]: cannot find function `half` in crate `shop`\n"
TSC = "test/pay.test.ts(9,22): error TS2554: Expected 2 arguments, but got 3.\n"
JEST = """FAIL test/new.test.js
  ● pay \u203a adds two

    expect(received).toBe(expected) // Object.is equality

    Expected: 4
    Received: 0
"""
JEST_HALF = "  ● pay \u203a halves\n\n    TypeError: half is not a function\n"
JEST_THROWS = """  ● pay \u203a halves
    expect(received).toThrow(expected)
    Expected substring: "odd"
    Received message:   "half is not a function"
"""
VITEST = """\x1b[41m\x1b[1m FAIL \x1b[22m\x1b[49m test/new.test.js > pay > adds two
\x1b[31m\x1b[1mAssertionError\x1b[22m: expected +0 to be 4 // Object.is equality\x1b[39m
"""
VITEST_THROWS = """ FAIL  test/new.test.js > pay > halves
AssertionError: expected [Function] to throw error including 'odd' but got '(0 , __vite_ssr_i…'

Expected: "odd"
Received: "(0 , __vite_ssr_import_1__.half) is not a function"
"""
MOCHA = """  1) pay
       adds two:
      AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
"""
MOCHA_HALF = "  2) pay\n       halves:\n     TypeError: half is not a function\n"
NODE = "    not ok 1 - adds two\n      code: 'ERR_ASSERTION'\nnot ok 1 - pay\n"
NODE_HALF = "    not ok 2 - halves\n      error: 'half is not a function'\n"
NODE_OLD = "    not ok 1 - adds zero\n      code: 'ERR_ASSERTION'\nnot ok {} - pay\n"


def verdict(without_fix, *, before=None, with_fix="ok", asserts=""):
    def run(exit_code, output):
        facts = {"command": "make test", "commit": "c", "output_digest": "", "log_path": ""}
        return CheckRun(Evidence(exit_code=exit_code, **facts), output)

    test = ["describe('pay', () => {", "it('adds two', () => {", "half(add(2, 2))", asserts]
    diffs = [
        FileDiff(path="src/pay.js", kind="modified", added=["function half(a) {"]),
        FileDiff(path="test/new.test.js", kind="added", added=test),
    ]
    parts = take_apart(diffs, [], {"src/pay.js": "function add(a, b) {"}, cited={"src/pay.js"})
    reviewed = run(1, before) if before else run(0, "ok")
    runs = {"without_fix": run(1, without_fix), "with_fix": run(0, with_fix)}
    return judge(parts, reviewed=reviewed, **runs).result


@pytest.mark.parametrize("output", [GO, CARGO, JEST, VITEST, MOCHA, NODE])
def test_failed_assertion_is_a_proof(output):
    assert verdict(output) == "proved"


@pytest.mark.parametrize("output", [GO_BUILD, GO_VET, CARGO_BUILD, TSC])
def test_error_of_a_compiler_is_no_proof_unless_the_tests_always_print_it(output):
    assert verdict(output) == "needs-the-fix"
    assert verdict(output + GO, with_fix=output) == "proved"


@pytest.mark.parametrize(
    ("missing", "asserted"),
    [
        (JEST_HALF, JEST),
        (JEST_THROWS, JEST),
        (VITEST_THROWS, VITEST),
        (MOCHA_HALF, MOCHA),
        (NODE_HALF, NODE),
    ],
)
def test_missing_function_is_no_proof_but_spoils_no_other_tests(missing, asserted):
    assert verdict(missing) == "needs-the-fix"
    assert verdict(asserted + missing) == "proved"


@pytest.mark.parametrize(("name", "result"), [("half", "needs-the-fix"), ("add(1)", "proved")])
def test_asserting_that_the_fixs_function_exists_is_no_proof(name, result):
    output = JEST.replace("4", '"function"').replace("0", '"undefined"')

    assert verdict(output, asserts=f"expect(typeof {name}).toBe('function');") == result


@pytest.mark.parametrize(
    "line", ['self.assertTrue(hasattr(pay, "half"))', 'assert "half" in dir(pay)']
)
def test_nor_is_it_in_python_if_that_line_has_failed(line):
    assert verdict(f"    {line}\nAssertionError: False", asserts=line) == "needs-the-fix"
    assert verdict("    assert add(2, 2)\nAssertionError: 0", asserts=line) == "proved"


def test_old_failure_is_not_taken_for_a_new_suite_of_the_same_name():
    assert verdict(NODE_OLD.format(2), before=NODE_OLD.format(1)) == "failed-before"
    assert verdict(NODE + NODE_OLD.format(2), before=NODE_OLD.format(1)) == "proved"


def test_go_test_must_not_be_skipped_with_the_fix():
    assert verdict(GO, with_fix="--- SKIP: TestAdd (0.00s)\nPASS\n") == "skipped-with-fix"
