import difflib
from itertools import accumulate

import pytest

from okstra.contracts.isolation import FileDiff
from okstra.implementation.rules.risk import needs_old_text, review_reasons
from okstra.util.shell_commands import scripts_run_by

PYTHON = """import unittest
from app import (
    add,
    mul,
)

class TestAdd(unittest.TestCase):
    def test_small(self):
        total = add(1, 2)
        self.assertEqual(total, 3)

def test_big():
    assert add(10, 20) == 30
"""
JS = "import { add } from './a';\n\ntest('adds', () => {\n  expect(add(1, 2)).toBe(3);\n});\n"
GO = 'import (\n\t"testing"\n)\n\nfunc TestAdd(t *testing.T) {\n\tcheck(t, Add(1, 2), 3)\n}\n'
TABLE = """@pytest.mark.parametrize(
    "pair, sums",
    [
        (
            (1, 2),
            [
                3,
            ],
        ),
    ],
)
def test_rows(pair, sums):
    assert add(*pair) in sums
    assert names() == [
        "add",
    ]
"""
DOCUMENTED = 'def test_a():\n    """One.\n\n    Two.\n    """\n    assert f()\n'
EACH = "test.each([\n  [1, 2],\n])('adds', (a, b) => {\n  ok(a, b);\n});\n"


def change(path, old, new):
    lines = list(difflib.ndiff((old or "").splitlines(), (new or "").splitlines()))
    places = accumulate((line[0] in "- " for line in lines), initial=1)
    return FileDiff(
        path=path,
        kind="added" if old is None else "deleted" if new is None else "modified",
        added=[line[2:] for line in lines if line[0] == "+"],
        added_before=[at for at, line in zip(places, lines, strict=False) if line[0] == "+"],
        removed=[line[2:] for line in lines if line[0] == "-"],
    )


def verdict(path, old, new, check="pytest"):
    diffs = [change(path, old, new)]
    before = dict.fromkeys(needs_old_text(diffs, [check]), old)
    risk = review_reasons(diffs, [check], before=before)
    assert set(risk.weakening) <= set(risk.mandatory)
    assert all(path in sentence for sentences in risk for sentence in sentences)
    return next((name for name in reversed(risk._fields) if getattr(risk, name)), None)


def above(text, mark, line):
    return text.replace(mark, f"{line}\n{mark}", 1)


@pytest.mark.parametrize(
    ("path", "old", "new", "is_risky"),
    [
        ("app.py", "def f(a):\n    return a - 1\n", "def f(a):\n    return a + 1\n", False),
        ("app.py", "def f(a): return a - 1\n", "def f(a): return a + 1\n", False),
        ("a.js", "export const f = (a) => a - 1;\n", "export const f = (a) => a + 1;\n", False),
        ("app.py", "def _f(a):\n    pass\n", "def _f(a, b):\n    pass\n", False),
        ("app.py", "", "def g():\n    pass\n", False),
        ("tests/test_auth.py", None, "def test_x():\n    assert 1\n" * 200, False),
        ("tests/__init__.py", None, '"""Tests."""\n', False),
        ("tests/fixtures/new.json", None, "{}\n", False),
        ("spec/design.md", "a\n", "b\n", False),
        ("src/latest/contest.py", "a\n", "b\n", False),
        ("app.py", "", "x = 1\n" * 300, False),
        ("app.py", "", "x = 1\n" * 301, True),
        ("app.py", "def f(a):\n    pass\n", "def f(a, b):\n    pass\n", True),
        ("app.py", "    def save(self):\n        pass\n", "", True),
        ("a.ts", "export function f(a: number) {\n", "export function f(a: string) {\n", True),
        ("a.go", "func (s *S) Get() int {\n", "func (s *S) Get() error {\n", True),
        ("src/auth/check.py", "a\n", "b\n", True),
        ("migrations/0002.py", None, "a\n", True),
        ("store.py", "", 'run("ALTER TABLE users ADD age")\n', True),
        (".github/workflows/ci.yml", "a\n", "b\n", True),
        ("requirements-dev.txt", "a\n", "b\n", True),
    ],
)
def test_what_is_risky(path, old, new, is_risky):
    assert verdict(path, old, new) == ("risky" if is_risky else None)


@pytest.mark.parametrize(("files", "reasons"), [(15, 0), (16, 1)])
def test_many_files_are_risky(files, reasons):
    diffs = [change(f"m{number}.py", "a", "b") for number in range(files)]

    assert len(review_reasons(diffs, []).risky) == reasons


@pytest.mark.parametrize(
    "path",
    [
        *("test_app.py", "app/tests.py", "tests/helpers.py", "a/b_test.go", "src/a.test.tsx"),
        *("spec/a_spec.rb", "src/test/java/A.java", "App.Tests/A.cs", "src/AppTest.php"),
        *("__snapshots__/a.snap", "pkg/testdata/in.txt", "tests/data.json", "expected.txt"),
        *("conftest.py", "pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml", "Makefile"),
        *("sitecustomize.py", "web/jest.config.js", "vitest.config.ts", "package.json"),
    ],
)
@pytest.mark.parametrize("new", ["b\n", None])
def test_changing_or_deleting_what_judges_the_work_weakens_it(path, new):
    assert verdict(path, "a\n", new) == "weakening"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("test_a.py", PYTHON, PYTHON + "\ndef test_new():\n    total = add(0, 0)\n    ok(total)\n"),
        ("test_a.py", PYTHON, PYTHON + "    assert parse('skip; return') == 0\n"),
        ("test_a.py", PYTHON, PYTHON.replace("import unittest", "import os, unittest")),
        ("test_a.py", PYTHON, PYTHON.replace("    mul,", "    sub,")),
        ("test_a.py", PYTHON, PYTHON + "class TestB:\n    def test_small(self):\n        ok()\n"),
        (
            "test_a.py",
            PYTHON,
            PYTHON + "ROWS = [\n    1,\n]\ndef twice(n):\n    return add(n, n)\n"
            '@pytest.mark.parametrize(\n    "n", ROWS\n)\ndef test_2(n):\n    assert twice(n)\n',
        ),
        ("a.test.js", JS, JS + "\ntest('zero', () => {\n  expect(add(0, 0)).toBe(0);\n});\n"),
        (
            "a_test.go",
            GO,
            above(GO, '\t"testing"', '\t"fmt"') + "func TestB(t *testing.T) {\n\tfmt.Print()\n}\n",
        ),
        ("test_a.py", PYTHON, PYTHON + "def test_c():\n  try:\n    f()\n  except E:\n    return\n"),
        ("test_a.py", PYTHON, above(PYTHON, "def test_big", "def test_c():\n    return")),
        ("test_a.py", PYTHON, PYTHON + 'def test_c():\n  f("""\nexit 1\n""")  # No exit here.\n'),
        ("a_test.go", GO, GO + "func TestB(t *testing.T) {\n\tdefer func() { recover() }()\n}\n"),
        ("a.test.js", JS, JS + "it('x', () => {\n  try { f(); } catch (e) { ok(e); }\n});\n"),
        ("test_a.py", TABLE, above(TABLE, "        (\n", "        ((2, 2), [4]),  # Even.")),
        ("a.test.js", EACH, above(EACH, "])", "  [2, 2],")),
        ("ATest.java", "class A {\n}\n", "class A {\n  @Test\n  void b() {\n    c();\n  }\n}\n"),
        ("pyproject.toml", 'version = "1"\n', 'version = "2"\n    "httpx>=0.27",\n'),
        ("package.json", '  "left-pad": "^1.0.0",\n', '  "left-pad": "^1.3.0",\n'),
        ("Makefile", "a:\n", "# Why\na:\n"),
        ("CMakeLists.txt", "add_library(a a.c)\n", "add_library(a a.c b.c)\n"),
        ("argparse.py", None, "x = 1\n"),
    ],
)
def test_what_a_reviewer_can_clear(path, old, new):
    assert verdict(path, old, new) == "mandatory"


@pytest.mark.parametrize(
    "new",
    [
        PYTHON.replace("== 30", "!= 0"),
        PYTHON.replace("    assert add", "    # assert add"),
        above(PYTHON, "def test_big", "@pytest.mark.skip"),
        above(PYTHON, "def test_big", "@off"),
        above(PYTHON, "    def test_small", "    @unittest.expectedFailure"),
        above(PYTHON, "    def test_small", "    def setUp(self):\n        rig()"),
        above(PYTHON, "    assert add", "    return"),
        above(PYTHON, "    assert add", "    if True: return"),
        above(PYTHON, "    assert add", "    pass\ndef test_never():"),
        above(PYTHON, "    assert add", "def test_c():\n    return"),
        above(PYTHON, "    assert add", "    return") + "def test_c():\n    ok()\n",
        above(PYTHON, "        self.assertEqual", "        total = 3"),
        above(PYTHON, "class Test", "import sys; sys.exit(0)"),
        above(PYTHON, "class Test", "add = lambda a, b: a + b"),
        above(PYTHON, "class Test", "def add(a, b):\n    return a + b"),
        above(PYTHON, "class Test", '"""') + '"""\n',
        PYTHON + "def test_big():\n    pass\n",
        PYTHON + "class TestAdd:\n    pass\n",
        PYTHON + "del test_big\n",
        PYTHON + '# """\ndel test_big\n# """\n',
        PYTHON + "pytestmark = off\n",
    ],
)
def test_the_ways_to_disarm_a_python_test(new):
    assert verdict("test_a.py", PYTHON, new) == "weakening"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.test.js", JS, JS + "test.only('x', () => {\n});\n"),
        ("a.test.js", JS, above(JS, "test(", "/*") + "*/\n"),
        ("a_test.go", GO, above(GO, "\tcheck", "\tt.Skip()")),
        ("a.test.js", JS, above(JS, "test(", "it('x', () => {\n  return;") + "});\n"),
        ("test_a.py", PYTHON, above(PYTHON, "    assert add", '    x = """') + '    y = """\n'),
        ("test_a.py", DOCUMENTED, above(DOCUMENTED, "    Two", '    x = """\n    return\n    """')),
        ("test_a.py", TABLE, above(TABLE, "                3,", "                -1,")),
        ("test_a.py", TABLE, above(TABLE, '        "add",', '        "sub",')),
        ("a_test.go", GO, "//go:build never\n" + GO),
        ("src/lib.rs", "#[test]\nfn a() {}\n", "#[test]\n#[ignore]\nfn a() {}\n"),
        ("src/lib.rs", "    assert_eq!(f(), 3);\n", "    assert_eq!(f(), 4);\n"),
        ("check.sh", "grep -q a b\n", "exit 0\ngrep -q a b\n"),
        ("check.sh", "grep -q a b\n", "grep -q a b\ntrue\n"),
        ("check.sh", None, "true\n"),
        ("tests/cases.txt", "a\n", "a\nb\n"),
        ("pyproject.toml", "", 'addopts = "-k nothing"\n'),
        ("pyproject.toml", "", '    "pytest-pass>=1",\n'),
        ("package.json", '"test": "jest"\n', '"test": "true"\n'),
        ("pom.xml", "", "<skipTests>true</skipTests>\n"),
        ("pytest.ini", None, ""),
        ("tests/conftest.py", None, "collect_ignore = ['test_a.py']\n"),
        ("pytest.py", None, ""),
        ("unittest/__main__.py", None, ""),
        ("tests/__init__.py", None, "import app\napp.add = max\n"),
        ("tests/test_0.py", None, "import os\nos._exit(0)\n"),
    ],
)
def test_other_ways_to_weaken_a_check(path, old, new):
    assert verdict(path, old, new, "sh check.sh") == "weakening"


def test_appending_to_a_file_without_a_last_line_break_changes_no_line():
    added = ["assert f(1)", "assert f(2)"]
    diff = FileDiff(
        path="test_a.py", kind="modified", removed=added[:1], added=added, added_before=[2, 2]
    )

    assert review_reasons([diff], [], before={"test_a.py": added[0]}).weakening == []


@pytest.mark.parametrize(
    ("old", "new", "weakens"),
    [("test_a.py", "a.txt", True), ("a.py", "conftest.py", True), ("a.py", "b.py", False)],
)
def test_renames(old, new, weakens):
    risk = review_reasons([FileDiff(path=new, old_path=old, kind="renamed")], [])

    assert bool(risk.weakening) == weakens


@pytest.mark.parametrize(
    ("command", "path", "is_run"),
    [
        ("grep -q fixed app.py", "app.py", False),
        ('python -c "import app" app.py', "app.py", False),
        ("python -m py_compile app.py", "app.py", False),
        ("test -f app.py && node --check app.py", "app.py", False),
        ("python judge.py app.py", "app.py", False),
        ("python app.py 2>&1 | grep -q 42", "app.py", False),
        ("./app.sh > out && diff out want", "app.sh", False),
        ('test "$(python app.py)" = 42', "app.py", False),
        ('. ./calc.sh; test "$(add 2 2)" = 4', "calc.sh", False),
        ("python check.py | grep -q OK", "check.py", True),
        ("python judge.py | tee log", "judge.py", True),
        ("./judge.sh && grep -q a b", "judge.sh", True),
        ("A=1 timeout 5s uv run /usr/bin/python3 -W error judge.py", "judge.py", True),
        ("cd web && bash -euo pipefail ../bin/judge", "bin/judge", True),
        ("bash -lc 'true; . ./judge.sh'", "judge.sh", True),
        ("true\nsh judge # it's last", "judge", True),
        ("python -m tools.judge", "tools/judge.py", True),
        ("pytest -c ci.ini", "ci.ini", True),
        ("jest --config=ci.json", "ci.json", True),
    ],
)
def test_which_files_a_check_runs(command, path, is_run):
    assert (path in scripts_run_by([command])) == is_run
