import shutil
import subprocess
import sys

import pytest

from tests.shop import CHECK, MEND, MENDED, Shop, ending, receipt_of
from tests.support import agent, wait_until

pytestmark = pytest.mark.real_cli
MODELS = {"claude": None, "codex": None, "gemini": "gemini-2.5-pro", "opencode": "mock/m"}
SESSIONS = {
    "claude": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp",
    "opencode": ".local/share/opencode",
}


@pytest.fixture
def serve(request, cli):
    return request.getfixturevalue("mock_model_b" if MODELS[cli] else "mock_model")


def worker(cli, prompt):
    return agent("a", cli, prompt=prompt, model=MODELS[cli], retries=0)


def last_request(log):
    return log.read_text().splitlines()[-1]


def spent(row):
    return row["usage"]["totalTokens"], row["usage"]["costUsd"]


@pytest.mark.parametrize("cli", MODELS)
def test_a_follow_up_is_in_the_same_session_or_is_told_of_it(project, serve, cli):
    requests = serve()
    # These make gemini and opencode start outside the project.
    project.write(".env", "")
    project.write("opencode.json", "{}")
    first = project.dispatch([worker(cli, "FIRST-TURN")])
    assert first.code == 0, first.rows["a"]["message"]

    second = project.okstra("send", "a", "SECOND-TURN", "--json")

    first_row, second_row = second.rows.values()
    assert (second.code, second_row["sessionId"]) == (0, first_row["sessionId"])
    assert spent(second_row) == pytest.approx(spent(first_row))
    heard = last_request(requests)
    assert heard.index("FIRST-TURN") < heard.index("SECOND-TURN")
    assert "earlier-prompt" not in heard

    shutil.rmtree(project.home / SESSIONS[cli])
    third = project.okstra("send", "a", "THIRD-TURN", "--json")

    assert (third.code, third.rows["a.3"]["attempt"]) == (0, 2)
    assert spent(third.rows["a.3"]) == pytest.approx(spent(first_row))
    heard = last_request(requests)
    assert heard.index("FIRST-TURN") < heard.index("SECOND-TURN") < heard.index("THIRD-TURN")


@pytest.mark.parametrize("cli", MODELS)
def test_a_turn_goes_on_in_its_session_after_a_kill_of_the_supervisor(project, serve, cli):
    hold, held = project.home / "hold", project.home / "held"
    wait = f"if [ -e {hold} ]; then touch {held}; while [ -e {hold} ]; do sleep 0.1; done; fi"
    requests = serve("--reply-command", f"cat > /dev/null; {wait}; echo Done.")
    first = project.dispatch([worker(cli, "FIRST-TURN")]).rows["a"]
    hold.touch()
    try:
        supervisor = project.start("send", "a", "SECOND-TURN")
        wait_until(held.exists)
        supervisor.kill()
        supervisor.communicate()
    finally:
        hold.unlink()

    done = project.okstra("resume", "--json")

    assert (done.code, done.rows["a.2"]["sessionId"]) == (0, first["sessionId"])
    heard = last_request(requests)
    assert heard.index("FIRST-TURN") < heard.index("SECOND-TURN")


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_work_that_a_kill_has_cut_off_is_neither_asked_for_nor_paid_twice(project, mock_model, cli):
    project.write("README.md", "WHAT-IT-READ")
    requests = mock_model(turns=[{"read": "README.md"}, {"fault": "hang", "then": {}}])
    supervisor = project.start_dispatch([worker(cli, "THE-TASK")])
    wait_until(lambda: requests.exists() and "WHAT-IT-READ" in requests.read_text())
    wait_until(lambda: any(event["hasPrompt"] for event in project.events("attempt.session")))
    supervisor.kill()
    supervisor.communicate()

    resumed = project.okstra("resume", "--json")
    heard = last_request(requests)
    sent = project.okstra("send", "a", "More", "--json")

    assert (resumed.code, heard.count("THE-TASK")) == (0, 1)
    assert heard.index("WHAT-IT-READ") < heard.index("Your previous attempt was cut off")
    assert sent.rows["a.2"]["usage"]["totalTokens"] == 570


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_an_executor_tests_and_mends_in_its_sandbox_and_then_adds_a_test(project, mock_model, cli):
    shop = Shop(project)
    add_test = {"shell": "cp tests/test_calc.sh tests/test_more.sh"}
    mended = {"answer": "It subtracted.", "then": add_test}
    check = {"shell": f"{CHECK} && echo ALL-$((1 + 1))-PASS"}
    requests = mock_model(turns=[check, {"shell": MEND}, check, mended])
    probe = "command -v socat && bwrap --unshare-user --unshare-net --ro-bind / / true"
    if (
        sys.platform == "linux"
        and subprocess.run(probe, shell=True, capture_output=True).returncode
    ):
        pytest.skip(f"{cli}: its sandbox needs bwrap, socat and user namespaces")

    done = project.okstra(
        *("run", "--type", "implementation", "Make add add."),
        *("--check", CHECK, "--executor", cli, "--json"),
    )

    assert ending(done) == (0, "passed"), receipt_of(done)["conditions"] or done.stderr
    branch, heard = done.json["branch"], last_request(requests)
    # The prompt shows the failure on the base once, and the agent's own run shows it again.
    assert heard.count("2 + 2 is not 0") >= 2
    assert heard.rindex("2 + 2 is not 0") < heard.index("ALL-2-PASS")
    assert shop.file_on(branch, "calc.sh") == MENDED

    sent = project.okstra("send", "s1-implement", "Now add a test", "--json")

    first, second = sent.rows["s1-implement"], sent.rows["s1-implement.2"]
    assert (sent.code, second["sessionId"]) == (0, first["sessionId"])
    assert "It subtracted." in last_request(requests)
    assert second["branch"] == first["branch"]
    added = shop.git("diff", "--name-only", done.json["headCommit"], branch)
    assert added.split() == ["tests/test_more.sh"]
    assert sent.json["headCommit"] == done.json["headCommit"]
    shop.assert_valid()
