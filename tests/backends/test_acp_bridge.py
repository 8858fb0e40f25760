"""ACP agents as real processes, behind the bridge."""

import json
import sys

from tests.support import REPOSITORY, agent, is_alive

AGENT = [sys.executable, "-I", "-S", str(REPOSITORY / "tests/tools/acp_agent.py")]


def define(project, **commands):
    providers = {name: {"protocol": "acp", "command": one} for name, one in commands.items()}
    (project.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))


def heard(project):
    return [json.loads(line) for line in project.read("acp.jsonl").splitlines()]


def test_jobs_run_by_their_access_and_a_cancel_reaches_the_agent(project, backend):
    define(project, acp=AGENT)
    jobs = [
        *(agent(access, "acp", prompt="write", access=access) for access in ("read", "write")),
        agent("long", "acp", prompt="é" * 500_000 + " heard", cwd=str(project.bin)),
        agent("held", "acp", prompt="wait", round=2),
    ]

    run = project.start_dispatch(jobs)
    held = project.process("agent")
    project.okstra("cancel")
    done = project.finish(run)

    answers = [project.read(row["resultPath"]) for row in done.rows.values()]
    assert answers == ["reject_once", "allow_once", "heard", ""]
    assert done.endings["held"] == ("cancelled", "cancelled")
    assert {row["usage"]["totalTokens"] for row in done.rows.values()} == {15}
    assert heard(project)[-1]["method"] == "session/cancel"
    assert not is_alive(held)
    assert "audited there, not enforced" in done.stderr


def test_a_follow_up_loads_the_session_and_counts_its_own_turn(project):
    define(project, acp=AGENT)
    project.dispatch([agent("a", "acp", prompt="first")])

    sent = project.okstra("send", "a", "second")

    assert sent.stdout.strip() == "second"
    assert [message["method"] for message in heard(project)[-2:]] == [
        "session/load",
        "session/prompt",
    ]
    assert "first" not in json.dumps(heard(project)[-1])
    assert [row["usage"]["totalTokens"] for row in project.status().rows.values()] == [15, 15]


def test_a_broken_agent_is_a_failed_attempt_with_its_cause(project):
    commands = {
        "garbage": "echo hello; exec sleep 600",
        "endless": ["cat", "/dev/zero"],
        "silent": ["sleep", "600"],
        "leaves": "sleep 600 & echo 'no such flag' >&2; exit 2",
        "missing": ["no-such-agent"],
    }
    define(project, **commands)
    jobs = [agent(name, name, retries=0) for name in commands]
    jobs[2]["idleTimeoutSeconds"] = 0.5

    rows = project.dispatch(jobs).rows

    assert {name: (row["reason"], row["message"]) for name, row in rows.items()} == {
        "garbage": ("provider-error", "it sent a line that is not an ACP message: hello"),
        "endless": ("provider-error", "it sent a line of over 4 MiB"),
        "silent": ("idle-timeout", rows["silent"]["message"]),
        "leaves": ("exit-nonzero", "exited with code 2: no such flag"),
        "missing": ("did-not-launch", "cannot start no-such-agent: No such file or directory"),
    }


def test_a_shell_needs_the_users_word_that_it_may_be_unconfined(project):
    define(project, acp=AGENT)

    refused = project.dispatch([agent("a", "acp", access="shell")])

    assert refused.code == 2
    assert '"sandbox": false' in refused.stderr
