"""A real CLI runs a Python project's tests in its sandbox, as an executor and as a reviewer."""

import json

import pytest

from okstra.intake import readiness
from okstra.providers.registry import BUILT_IN
from tests.panel import report_of
from tests.shop import Shop, ending, receipt_of

pytestmark = pytest.mark.real_cli

TESTS = "pytest -q"
COMMANDS = [
    TESTS,
    "sed -i 's/a - b/a + b/' src/calc.py",
    TESTS,
    "git add -A; git -c user.name=E -c user.email=e@example.com commit -qm mine; true",
]
MODELS = {"gemini": "gemini:gemini-2.5-pro", "opencode": "opencode:mock/m"}
SHELL_TOOLS = {"gemini": "run_shell_command", "opencode": "bash"}


class PythonShop(Shop):
    """A Python project with a failing test, and with no .gitignore for what pytest leaves.

    As with an editable install, Python finds its code in the user's checkout.
    """

    def write_files(self):
        self.project.write("src/calc.py", "def add(a, b):\n    return a - b\n")
        self.project.write(
            "tests/test_calc.py",
            "from calc import add\n\ndef test_add():\n    assert add(2, 2) == 4\n",
        )
        self.project.env["PYTHONPATH"] = str(self.project.root / "src")
        self.commit()


@pytest.fixture
def scripted(cli, project, request):
    """Call it with the commands that the model runs, and its answer. It returns the request log."""

    def start(commands, answer):
        if fault := readiness.machine_fault(BUILT_IN["claude"]):
            pytest.skip(f"{cli}: {fault.cause}")
        (reply := project.home / "reply").write_text(answer)
        if cli not in SHELL_TOOLS:
            turns = [{"shell": command} for command in commands]
            return request.getfixturevalue("mock_model")("--reply-file", reply, turns=turns)
        calls = (
            ("--call", SHELL_TOOLS[cli], json.dumps({"command": c, "description": "Run"}))
            for c in commands
        )
        flags = [word for call in calls for word in call]
        return request.getfixturevalue("mock_model_b")("--reply-file", reply, *flags)

    return start


def last_request(log):
    return max(log.read_text().splitlines(), key=len)


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_an_executor_sees_the_tests_fail_and_mends_the_code(project, scripted, cli):
    shop, log = PythonShop(project), scripted(COMMANDS, "It adds now.")
    before = shop.users_own()

    done = project.okstra(
        *("run", "--type", "implementation", "Make add add.", "--check", f"{TESTS} >/dev/null"),
        *("--write", "src/calc.py", "--executor", MODELS.get(cli, cli), "--no-canary", "--json"),
    )

    assert ending(done) == (0, "passed"), done.stderr
    assert [one["access"] for one in receipt_of(done)["access"]] == ["shell"]
    seen = last_request(log)
    assert seen.index("1 failed") < seen.index("1 passed")
    history = shop.git("log", "--format=%s", "--name-only", f"main..{done.json['branch']}")
    assert history.split() == ["Make", "add", "add.", "src/calc.py"]
    assert shop.users_own() == before
    shop.assert_valid()


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_a_reviewer_runs_the_tests_in_its_own_copy(project, scripted, cli):
    finding = {"summary": "add multiplies", "basis": "observed", "path": "src/calc.py", "line": 2}
    shop = PythonShop(project)
    results = ".okstra/tasks/review/runs/error-analysis/worker-results"
    answer = project.write(f"{results}/another.md", "What another worker found")
    log = scripted(
        [f"{TESTS}; git show HEAD:src/calc.py; rm src/calc.py", f"sed -n p {answer}"],
        json.dumps({"findings": [finding]}),
    )
    project.write("src/calc.py", "def add(a, b):\n    return a * b * 3\n")
    before = shop.users_own()

    done = project.okstra(
        "review", "--workers", MODELS.get(cli, cli), "--access", "shell", "--json"
    )

    [found] = report_of(done)["findings"]
    assert (found["basis"], found["citations"][0]["verified"]) == ("observed", True)
    seen = last_request(log)
    assert ("assert 12 == 4" in seen, seen.count("return a - b")) == (True, 2)  # Once in the diff.
    # Only Codex's sandbox is not told of folders to hide.
    assert ("What another worker found" in seen) is (cli == "codex")
    assert shop.users_own() == before
