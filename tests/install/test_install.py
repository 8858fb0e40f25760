"""okstra as a user gets it: built from a git repository, and run far from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.shop import CHECK, MEND, Shop
from tests.support import REPOSITORY, SYSTEM_PATH, Outcome

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

PYTHONS = os.environ.get("OKSTRA_TEST_PYTHONS", sys.executable).split()


def oldest_dependencies():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("origin")
    for name in ("bin", "schemas", "src"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(REPOSITORY / name, folder)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git-url", "oldest-dependencies"])
def venv(request, python, origin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([python, "-m", "venv", folder], check=True)

    def pip(*words):
        subprocess.run([folder / "bin/pip", "--quiet", *words], check=True, cwd=folder)

    source = f"git+{origin.as_uri()}"
    if request.param == "wheel":
        pip("wheel", "--no-deps", source)
        source = next(folder.glob("okstra-*.whl")).as_uri()
    pins = oldest_dependencies() if request.param == "oldest-dependencies" else []
    # An older pip takes no extra with a git+file URL.
    pip("install", source, *pins, "ruff", "bandit")
    return folder


@pytest.fixture
def run(project, venv):
    project.env["PATH"] = f"{project.bin}:{venv}/bin:{SYSTEM_PATH}"

    def run(*argv):
        options = {"cwd": project.root, "env": project.env, "stdin": subprocess.DEVNULL}
        return Outcome(subprocess.run(argv, capture_output=True, encoding="utf-8", **options))

    return run


def test_the_demo(project, run):
    shutil.copytree(REPOSITORY / "examples/demo", project.root / "examples/demo")

    done = run("sh", "examples/demo/run.sh")

    assert done.code == 0, done.stdout + done.stderr
    assert done.stdout.count("fails without the fix, and passes with it") == 2
    assert "0 still open, 2 fixed" in done.stdout


def test_a_batch_and_a_report_by_the_analysers(project, run):
    shutil.copytree(REPOSITORY / "examples/shop", project.root, dirs_exist_ok=True)

    assert run("okstra", "dispatch", REPOSITORY / "examples/jobs.toml").code == 0
    asked = run("okstra", "run", "What is wrong?", "--workers", "ruff,bandit", "--json")

    page = Path(asked.json["reportDataPath"].replace(".data.json", ".html"))
    assert "shop/orders.py" in page.read_text()
    assert run("okstra", "validate-run").code == 0


def test_an_implementation(project, run):
    Shop(project).agent("ed", implement=MEND)
    flags = ["--type", "implementation", "--executor", "ed", "--review", "always", "--json"]

    assert run("okstra", "run", "Add.", "--check", CHECK, *flags).json["outcome"] == "passed"


def test_lint_and_the_debug_log(run):
    handoff = REPOSITORY / "tests/fixtures/handoff-cases/02-schema-faults/handoff.json"

    linted = run("okstra", "lint", handoff, "--verbose")

    assert linted.code == 1
    assert "schema_required" in linted.stdout
    assert 'debug okstra.start command="okstra lint"' in linted.stderr


def test_every_executable_starts(run):
    scripts = {path.name for path in (REPOSITORY / "bin").glob("*.sh")} - {"okstra-python.sh"}

    assert {name: run(name, "--help").code for name in scripts} == dict.fromkeys(scripts, 0)


def test_every_template_and_schema_is_there(venv, origin):
    [package] = venv.glob("lib/*/site-packages/okstra")
    listing = ["git", "ls-files", "src/okstra", "schemas"]
    tracked = subprocess.check_output(listing, cwd=origin, text=True)

    names = [name.removeprefix("src/okstra/") for name in tracked.split()]
    assert "schemas/jobs.schema.json" in names
    assert [name for name in names if not (package / name).is_file()] == []
