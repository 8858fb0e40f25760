import venv

import pytest

from tests.shop import ending, receipt_of

RIGHT = (
    "echo 'def add(a, b): return a + b' > src/calc.py; "
    "echo 'import calc; assert calc.add(2, 2) == 4' > tests/test_sum.py"
)
CHECK = 'for test in tests/test_*.py; do python "$test" || exit 1; done'
BROKEN = "echo 'import nothing' >> src/calc.py"
LINT = "python -c 'import ast; ast.parse(open(\"src/calc.py\").read())'"


@pytest.fixture
def environment(shop, project):
    """It is active, has the project installed, and has the console script `run-tests`."""
    folder = project.home / "a venv"
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "calc.pth").write_text(str(project.root / "src"))
    (runner := folder / "bin/run-tests").write_text(
        f"#!/bin/sh\n'''exec' '{folder}/bin/python' \"$0\"\n' '''\n"
        "import glob, runpy\nfor test in glob.glob('tests/test_*.py'): runpy.run_path(test)\n"
    )
    runner.chmod(0o755)
    (project.home / "venv").symlink_to(folder)
    project.env["PATH"] = f"{folder}/bin:{project.env['PATH']}"
    project.write("src/calc.py", "def add(a, b): return a - b\n")
    project.write("tests/test_import.py", "import calc\n")
    return folder


def implement(shop, work, check):
    shop.git("add", ".")
    shop.git("commit", "-qm", "Python")
    shop.agent("ed", implement=work)
    before = shop.users_own()
    done = shop.start("Add.", "--check", check)
    assert shop.users_own() == before
    return done


@pytest.mark.parametrize(
    ("work", "result"),
    [
        pytest.param(f"{RIGHT}; python tests/test_sum.py || exit 1", (0, "passed"), id="right"),
        pytest.param(BROKEN, (1, "failed"), id="broken"),
        pytest.param("mv src/calc.py src/other.py", (1, "failed"), id="renamed"),
    ],
)
def test_the_branch_is_judged_and_not_the_installed_checkout(shop, environment, work, result):
    assert ending(implement(shop, work, CHECK)) == result


@pytest.mark.parametrize(
    ("work", "line", "result"),
    [
        (RIGHT, "PYTHONPATH=. run-tests", (0, "passed")),
        (BROKEN, "PYTHONPATH=. run-tests", (1, "failed")),
        (RIGHT, "python -I tests/test_sum.py", (0, "passed")),
        (RIGHT, "PYTHONPATH=src ~/venv/bin/run-tests", (0, "passed")),
    ],
    ids=["right", "broken", "isolated", "by-path"],
)
def test_a_script_may_drop_pythonpath(shop, project, environment, work, line, result):
    project.write("ci.sh", f"{LINT} && {line}\n")

    assert ending(implement(shop, work, "sh ci.sh")) == result


@pytest.mark.parametrize(
    ("work", "result"), [(RIGHT, (1, "failed")), (BROKEN, (0, "conditional"))], ids=["right", "bad"]
)
def test_a_check_that_cannot_be_redirected_is_named(shop, project, environment, work, result):
    line = "PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=. ~/venv/bin/run-tests"
    project.write("ci.sh", f"{LINT} && {line}\n")

    done = implement(shop, work, "sh ci.sh")

    assert ending(done) == result
    told = " ".join(receipt_of(done)["failures"] + receipt_of(done)["conditions"])
    assert "(see ci.sh), so it may import your checkout" in told
    shop.assert_valid()
