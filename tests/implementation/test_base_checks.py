import re
import shutil
from pathlib import Path

import pytest

from okstra.git import worktrees
from okstra.git.missing import find_missing, names_missing_in
from okstra.git.repository import Repository
from tests.shop import CHECK, MEND, ending, receipt_of

ONLY_IN_THE_CHECKOUT = [
    *(".venv/pyvenv.cfg", ".venv/bin/python", ".venv/bin/activate", ".venv/bin/pytest"),
    *(
        "node_modules/.bin/jest",
        "web/node_modules/@scope/lib/index.js",
        "web/node_modules/.bin/tsc",
    ),
    *(".env", "build/app", "src/shop/_version.py", "tests/test_draft.py"),
]


def prepare_run_dir(shop, project):
    project.write(".gitignore", ".venv/\nnode_modules/\n.env\nbuild/\n_version.py\n")
    for path in ("web/package.json", "src/shop/__init__.py"):
        project.write(path, "")
    shop.git("add", ".")
    shop.git("commit", "-qm", "More")
    for path in ONLY_IN_THE_CHECKOUT:
        project.write(path, '#!/bin/sh\nexec sh "$@"\n')
        (project.root / path).chmod(0o755)


def test_what_a_failed_check_lacks(shop, project, tmp_path):
    prepare_run_dir(shop, project)
    repo, worktree = Repository.of(project.root), tmp_path.resolve() / "worktree"
    worktrees.ensure(repo, worktree, None, repo.head())
    cases = {
        ("x", 127, "/bin/sh: 1: .venv/bin/python: not found"): [".venv"],
        (".venv/bin/python x.py 2>/dev/null", 127, ""): [".venv"],
        ("x", 2, "/bin/sh: 1: .: cannot open ./.venv/bin/activate: No such file"): [".venv"],
        ("make", 2, f"make: {worktree}/.venv/bin/python: No such file or directory"): [".venv"],
        ("make", 2, "make: *** No rule to make target '.venv', needed by 'test'."): [".venv"],
        ("x", 1, "/usr/bin/python3: No module named pytest"): [".venv"],
        ("npm test", 127, "sh: 1: jest: not found"): ["node_modules"],
        ("npx --no jest", 1, "npm error canceled"): ["node_modules"],
        ("cd web && npm test", 127, "sh: tsc: command not found"): ["web/node_modules"],
        ("x", 1, "Error: Cannot find module '@scope/lib/index'"): ["web/node_modules"],
        ("x", 1, "FileNotFoundError: No such file or directory: '.env'"): [".env"],
        ("x", 2, "E No module named 'shop._version'"): ["src/shop/_version.py"],
        ("x", 4, "ERROR: file or directory not found: tests/test_draft.py"): [
            "tests/test_draft.py"
        ],
        ("./new_check.sh", 127, "sh: 1: ./new_check.sh: not found"): [],
        ("make && build/app", 2, "app.c:3: error: 'x' undeclared"): [],
        ("make; build/app", 127, "sh: 1: build/app: not found"): [],
        ("x", 1, ".env not found, using defaults\n1 failed"): [],
        ("x", 1, "warning: .env not found\n1 failed"): [],
        ("x", 1, "AssertionError: the build was not found"): [],
        ("x", 1, "Error: Cannot find module './new'"): [],
    }

    found = {
        case: [one.path for one in find_missing(repo, worktree, names_missing_in(*case))]
        for case in cases
    }

    assert found == cases


@pytest.mark.parametrize(
    ("program", "check", "lacking"),
    [
        ("sh", ".venv/bin/python tests/test_calc.sh", ".venv"),
        ("make", "make test", ".venv"),
        ("npm", "npm test", "node_modules"),
    ],
)
def test_a_check_that_cannot_start_costs_no_agent_and_its_cure_works(
    shop, project, program, check, lacking
):
    if not shutil.which(program, path=project.env["PATH"]):
        pytest.skip(f"{program} is not installed")
    project.write("Makefile", "test:\n\t.venv/bin/python tests/test_calc.sh\n")
    project.write("package.json", '{"scripts": {"test": "jest tests/test_calc.sh"}}')
    project.env["npm_config_update_notifier"] = "false"
    prepare_run_dir(shop, project)
    shop.agent("ed", implement=MEND)

    stopped = shop.start("Add.", "--check", check)

    assert (ending(stopped), shop.calls, shop.worktrees()) == ((1, "failed"), [], [])
    [message] = receipt_of(stopped)["failures"]
    assert f"cannot start without {lacking}," in message
    assert message in stopped.json["message"]
    shop.assert_valid()
    setting, resume = re.search(r"Put `(.+?)` in .+? run `okstra (.+?)`", message).groups()
    project.write(".okstra/project.json", setting)
    assert ending(project.okstra(*resume.split(), "--json")) == (0, "passed")
    shop.assert_valid()
    assert ending(shop.close("final-verification", "--workers", "ed")) == (0, "passed")


def test_a_set_up_that_fails_costs_no_agent(shop, project):
    shop.configure(worktree={"setupCommand": "echo no registry; exit 3"})

    stopped = shop.implement(implement=MEND)

    assert (ending(stopped), shop.calls) == ((1, "failed"), [])
    assert "no registry" in stopped.json["message"]
    shop.configure(worktree={})
    assert ending(project.okstra("resume", "--json")) == (0, "passed")


def test_the_executor_and_the_user_learn_how_the_checks_stood(shop, project):
    shop.agent("ed", implement=MEND)
    flags = ["--executor", "ed", "--check", CHECK, "--check", "sh -n calc.sh"]

    shown = project.okstra("run", "--type", "implementation", "Add.", *flags).stdout

    done = project.okstra("wait", "--json")
    assert "2 + 2 is not 0" in Path(done.rows["s1-implement"]["promptPath"]).read_text()
    assert [run["exitCode"] for run in receipt_of(done)["baseEvidence"]] == [1, 0]
    data = done.json["reportDataPath"]
    pages = [Path(data.replace("data.json", kind)).read_text() for kind in ("md", "html")]
    for text in (shown, *pages):
        assert "failed before, passes now" in text
        assert "passed before, passes now" in text


def test_a_check_that_hangs_on_the_base_is_work_to_do(shop):
    shop.agent("ed", implement=MEND)

    done = shop.start(
        *("Add.", "--check", f"! grep -q ' - ' calc.sh || sleep 600; {CHECK}", "--timeout", "5")
    )

    assert ending(done) == (0, "passed")
    assert receipt_of(done)["baseEvidence"][0]["exitCode"] is None


@pytest.mark.parametrize(
    ("implement", "fix", "check"),
    [
        pytest.param(
            f"{MEND}; mkdir build; touch build/x", "true", "test -e build/x", id="an-ignored-file"
        ),
        pytest.param(
            f"{MEND}; mkdir -p tests/a/b", "true", "test -d tests/a", id="an-empty-folder"
        ),
        pytest.param(
            MEND,
            "echo two > notes.txt; echo 'add() { :; }' > calc.sh",
            "mkdir -p build; [ -e build/calc.sh ] || cp calc.sh build; grep -q two notes.txt",
            id="the-build-of-an-earlier-commit",
        ),
    ],
)
def test_what_the_commit_does_not_hold_passes_no_check(shop, project, implement, fix, check):
    project.write(".git/info/exclude", "build/\n")
    shop.agent("ed", implement=implement, fix=fix)
    built = "[ ! -e build/calc.sh ] || grep -q + build/calc.sh"

    done = shop.start("Add.", "--check", f"{check} && {{ {built}; }}", "--no-canary")

    assert ending(done) == (1, "failed")


def test_a_check_that_rewrites_the_change_has_not_tested_it(shop):
    shop.agent("ed", implement="echo '# Adds.' >> calc.sh")

    done = shop.start("Add.", "--check", f"{MEND}; {CHECK}", "--no-canary")

    assert ending(done) == (0, "conditional")
    assert "rewrote calc.sh" in receipt_of(done)["conditions"][0]


def test_work_that_a_fix_run_took_back_is_no_change(shop):
    shop.agent("ed", implement="echo x > notes.txt", fix="echo one > notes.txt")

    done = shop.start("Add.", "--check", "grep one notes.txt", "--no-canary")

    assert ending(done) == (0, "conditional")
    assert "nothing was changed" in receipt_of(done)["conditions"][0]
