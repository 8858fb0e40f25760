"""A reviewed Python project with two defects in uncommitted work, and executors that fix them."""

import json
import shlex
import sys

from tests.panel import finding
from tests.shop import receipt_of

CALC = """def add(a, b):
    return a - b


def double(a):
    return a * 3
"""
OLD_TEST = """import unittest

import calc


class Old(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)
"""
ADD = finding("add subtracts its arguments", "calc.py", 2, "return a - b", severity="critical")
DOUBLE = finding("double gives three times as much", "calc.py", 6, "return a * 3", severity="high")
CHECK = f"{shlex.quote(sys.executable)} -BS -m unittest"
FIX_ADD = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak\n"
FIX_DOUBLE = "sed -i.bak 's/a \\* 3/a * 2/' calc.py; rm calc.py.bak\n"


def writes(path, text):
    return f"cat >> {path} <<'END'\n{text}END\n"


def adds_test(name, claim, path=None, imports="import calc"):
    head = f"import unittest\n\n{imports}\n\n\nclass New(unittest.TestCase):\n"
    return writes(
        path or f"test_{name}.py", f"{head}    def test_{name}(self):\n        assert {claim}\n"
    )


TEST_ADD = adds_test("add", "calc.add(2, 2) == 4")
TEST_DOUBLE = adds_test("double", "calc.double(2) == 4")
BREAK_DOUBLE = "sed -i.bak 's/a \\* 2/a * 3/' calc.py; rm calc.py.bak\n"
VOTES = """sed -n 's/^### \\(F-[0-9]*\\): \\([a-z]*\\).*/\\1 \\2/p' | while read id name; do
  case $name in add) bug='a - b';; *) bug='a * 3';; esac
  grep -qF "$bug" calc.py && verdict=AGREE || verdict=DISAGREE
  printf '### %s\\n**Verdict**: %s\\n**Basis**: counter-evidence\\n**Explanation**: I saw.\\n' \\
    $id $verdict
done"""
ANALYSIS = f"""if grep -qF 'a - b' calc.py; then echo '{json.dumps({"findings": [ADD]})}'
elif grep -qF 'a * 3' calc.py; then echo '{json.dumps({"findings": [DOUBLE]})}'
else echo '{{"findings": []}}'; fi"""


def by_pass(first, second):
    return f'case "$OKSTRA_WORKER_ID" in\npass-2-*)\n{second}\n;;\n*)\n{first}\n;;\nesac'


TWO_PASSES = by_pass(FIX_ADD + TEST_ADD + BREAK_DOUBLE, FIX_DOUBLE + TEST_DOUBLE)


def seat(shop, analysis=ANALYSIS):
    for name in ("ann", "bob"):
        shop.agent(name, analysis=analysis, reverify=VOTES, recheck=VOTES)


def names(*tests):
    return f"cat <<'END'\n{json.dumps({'implementation': {'tests': tests}})}\nEND\n"


def review(shop, *findings, workers=("ann", "bob"), flags=()):
    """calc.py is untracked, so only the review's snapshot has it."""
    if not (shop.project.root / "calc.py").exists():
        shop.project.write("calc.py", CALC)
        shop.project.write("test_old.py", OLD_TEST)
    for name in workers:
        shop.seat(name, *findings, reverify={})
    done = shop.project.okstra("review", "--workers", ",".join(workers), "--json", *flags)
    assert done.code == 0, done.stderr
    return done


def fix(shop, script, *flags, check=CHECK, as_json=True, **by_duty):
    shop.agent("ed", implement=script, **by_duty)
    flags = (*flags, *(["--check", check] if check else []), *(["--json"] if as_json else []))
    return shop.project.okstra("fix", "--executor", "ed", *flags)


def results(done):
    return {proof["findingId"]: proof["result"] for proof in receipt_of(done)["fix"]["proofs"]}
