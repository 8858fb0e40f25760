import json
import signal
import subprocess
from pathlib import Path

import pytest

from okstra.contracts.base import format_time
from okstra.util import clock
from tests.hosts.conftest import BIN
from tests.support import Outcome, held, is_alive, recording, wait_until

CLAUDE = "okstra-claude-exec.sh"
ANSWER = "The answer is 42."
DIAGNOSIS = "The retry handler charges the card a second time."


def sidecar(project):
    return json.loads(project.read("x.status.json"))


def probe(project, *flags):
    return project.okstra("worker-liveness", "--team-state", "team.json", *flags).states["w"]


def call_from_shell(project, shell):
    """`shell` has the wrapper and its prompt as "$@"."""
    project.install("claude", f"cat {recording('claude', 'ok')}")
    argv = ["sh", "-c", shell, "sh", BIN / CLAUDE, project.write("x.md", "Why?")]
    return Outcome(
        subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
    )


@pytest.fixture
def wrapper(project):
    """A wrapper under a hand-written row. Its CLI has an escaped child, and waits for `cli.go`."""
    row = {"workerId": "w", "livenessMode": "wrapper-status", "startedAt": format_time(clock.now())}
    row |= {"promptPath": "x.md", "resultPath": "answer.md"}
    project.write("team.json", json.dumps({"workers": [row]}))
    project.write("x.md", "Why?")
    project.install(
        "claude", f"sh -c '{held('child')}' & {held('cli')}; cat {recording('claude', 'ok')}"
    )
    with (project.root / "answer.md").open("w") as answer:
        process = subprocess.Popen(
            [BIN / CLAUDE, "x.md"], cwd=project.root, env=project.env, stdout=answer
        )
    yield process
    process.kill()
    process.wait()


@pytest.mark.parametrize(
    ("cli", "answer"),
    [("claude", ANSWER), ("codex", ANSWER), ("gemini", DIAGNOSIS), ("opencode", DIAGNOSIS)],
)
def test_it_prints_the_answer_and_keeps_the_stream(project, script, cli, answer):
    project.write("x.md", "Why?")
    project.install(cli, f'echo "$OKSTRA_WORKER_ID $* $(cat)" > seen; cat {recording(cli, "ok")}')

    done = script(f"okstra-{cli}-exec.sh", "x.md", "some-model", "verifier")

    assert (done.code, done.stdout.strip()) == (0, answer)
    assert project.read("x.log") == recording(cli, "ok").read_text()
    assert (sidecar(project)["stage"], sidecar(project)["exitCode"]) == ("exited", 0)
    for part in (f"{cli}-verifier", "some-model", "Why?"):
        assert part in project.read("seen")


def test_a_cli_is_kept_from_the_projects_own_config(project, script):
    project.write("x.md", "Why?")
    project.write("opencode.json", "{}")
    notes = f"(pwd -P; printenv OPENCODE_CONFIG_CONTENT; cat) > {project.root}/seen"
    project.install("opencode", f"{notes}; cat {recording('opencode', 'ok')}")

    assert script("okstra-opencode-exec.sh", "x.md").code == 0

    folder, config, prompt = project.read("seen").split("\n", 2)
    assert Path(folder).parent == project.home / ".okstra/outside"
    assert not Path(folder).exists()
    assert json.loads(config)["lsp"] is False
    assert prompt.startswith(f"The project is in {project.root},")


def test_a_waiter_follows_it_to_the_result(project, script, wrapper):
    child = project.process("child")
    assert probe(project) == "live"
    assert "still writing" in script(CLAUDE, "x.md").stderr

    project.release("cli")

    assert probe(project, "--wait") == "completed"
    assert (wrapper.wait(), project.read("answer.md")) == (0, ANSWER)
    assert not is_alive(child)


@pytest.mark.parametrize(
    ("signum", "code", "state"),
    [(signal.SIGTERM, 143, "failed"), (signal.SIGKILL, -9, "stalled")],
)
def test_the_tree_ends_with_the_wrapper(project, wrapper, signum, code, state):
    tree = [project.process("cli"), project.process("child")]

    wrapper.send_signal(signum)

    assert wrapper.wait() == code
    wait_until(lambda: not any(map(is_alive, tree)))
    assert probe(project) == state


@pytest.mark.parametrize(
    ("cli_script", "flags", "reason"),
    [
        (None, [], "did-not-launch"),
        (f"cat {recording('claude', 'not-logged-in')}; exit 1", [], "auth"),
        (held("cli"), ["--timeout", "1"], "deadline"),
    ],
    ids=["missing", "logged-out", "hangs"],
)
def test_a_failure_prints_no_answer(project, script, cli_script, flags, reason):
    project.write("x.md", "Why?")
    if cli_script:
        project.install("claude", cli_script)

    done = script(CLAUDE, "x.md", *flags)

    assert (done.code, done.stdout, sidecar(project)["reason"]) == (1, "", reason)
    assert reason in done.stderr


@pytest.mark.parametrize("arguments", [[], ["missing.md"], ["empty.md"], ["."]])
def test_bad_input_starts_nothing(project, script, arguments):
    project.write("empty.md", " \n")
    assert script(CLAUDE, *arguments).code == 2
    assert not list(project.root.glob("*.log"))


@pytest.mark.parametrize(
    ("shell", "complaint"),
    [
        pytest.param('exec "$@" >&-', "standard output is closed", id="closed-stdout"),
        pytest.param('mkdir a; cd a; rmdir ../a; exec "$@"', "has been deleted", id="no-folder"),
        pytest.param(f'exec "$@" --timeout {10**400}', "not in the range", id="endless-timeout"),
    ],
)
def test_a_call_that_cannot_work_is_refused(project, shell, complaint):
    done = call_from_shell(project, shell)

    assert (done.code, complaint in done.stderr) == (2, True)
    assert not list(project.root.glob("*.log"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_an_answer_that_cannot_be_printed_is_a_missing_result(project):
    done = call_from_shell(project, 'exec "$@" > /dev/full')

    assert (done.code, sidecar(project)["reason"]) == (1, "result-missing")
    assert "No space left on device" in done.stderr
