import venv

import pytest

from tests.workflows.implementing.conftest import ending

RIGHT = (
    "echo 'def add(a, b): return a + b' > src/calc.py; "
    "echo 'import calc; assert calc.add(2, 2) == 4' > tests/test_sum.py"
)
CHECK = 'for test in tests/test_*.py; do python "$test" || exit 1; done'


@pytest.mark.parametrize(
    ("work", "result"),
    [
        pytest.param(f"{RIGHT}; python tests/test_sum.py || exit 1", (0, "passed"), id="right"),
        pytest.param("echo 'import nothing' >> src/calc.py", (1, "failed"), id="broken"),
        pytest.param("mv src/calc.py src/other.py", (1, "failed"), id="renamed"),
    ],
)
def test_the_branch_is_judged_and_not_the_installed_checkout(shop, project, work, result):
    project.write("src/calc.py", "def add(a, b): return a - b\n")
    project.write("tests/test_import.py", "import calc\n")
    shop.git("add", ".")
    shop.git("commit", "-qm", "Python")
    environment = project.home / "venv"
    venv.create(environment, symlinks=True)
    [site] = environment.glob("lib/*/site-packages")
    (site / "calc.pth").write_text(str(project.root / "src"))
    project.env["PATH"] = f"{environment}/bin:{project.env['PATH']}"
    shop.agent("ed", implement=work)
    before = shop.users_own()

    done = shop.start("Add.", "--check", CHECK)

    assert (ending(done), shop.users_own()) == (result, before)
