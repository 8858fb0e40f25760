"""One suite for every backend: agents, with recordings of the real CLIs played by stand-ins."""

import json
import resource
import time
from pathlib import Path

import pytest

from tests.fork_server import Limits
from tests.support import agent, held, is_alive, job, recording, wait_until

pytestmark = pytest.mark.usefixtures("backend")


def play(provider, scenario, exit_code=0):
    return f"cat {recording(provider, scenario)}; exit {exit_code}"


def test_answers_usage_and_sidecars(project):
    project.install("claude", f"cat > sent; {play('claude', 'tool')}")
    project.install("codex", play("codex", "tool"))
    done = project.dispatch([agent("a", "claude", resultPath="out/a.md"), agent("b", "codex")])

    assert done.code == 0
    for row in done.rows.values():
        assert project.read(row["resultPath"]) == "The answer is 42."
        assert (row["usage"]["totalTokens"], row["usage"]["toolUses"]) == (1140, 1)
        assert project.read(row["auditSidecarPath"]).count("- PROGRESS: ") == 3
        assert json.loads(project.read(row["errorsSidecarPath"]))["errors"] == []
        assert row["sessionId"]
    assert [row["usage"]["costUsd"] for row in done.rows.values()] == [0.00226, None]
    assert project.read("sent") == project.read(done.rows["a"]["promptPath"]) == "Why?"
    logs = project.okstra("logs").stdout
    assert '[a] | [Read] {"file_path": "README.md"}' in logs
    assert "[b] | The answer is 42." in logs
    assert "stream_event" not in logs


def test_a_result_that_the_agent_wrote_is_kept(project):
    project.define_providers(mine='echo long report > "$OKSTRA_RESULT_PATH"; echo see the file')

    assert (
        project.read(project.dispatch([agent("w", "mine")]).rows["w"]["resultPath"])
        == "long report\n"
    )


def test_a_retry_is_told_what_was_wrong_and_all_attempts_count(project):
    project.install(
        "claude",
        f'[ "$OKSTRA_ATTEMPT" = 1 ] && {{ {play("claude", "cut", 1)}; }}; {play("claude", "ok")}',
    )
    row = project.dispatch([agent("w", "claude")]).rows["w"]

    assert (row["status"], row["attempt"]) == ("completed", 2)
    assert (row["usage"]["totalTokens"], row["usage"]["costUsd"]) == (2765 + 570, 0.00508)
    assert project.read(row["promptPath"]).startswith(
        "Why?\n\n---\nYour previous attempt failed (provider-error)"
    )
    assert project.read(row["promptPath"].replace(".md", ".attempt-1.md")) == "Why?"
    assert len(json.loads(project.read(row["errorsSidecarPath"]))["errors"]) == 1


def test_an_agent_that_answers_but_never_exits_keeps_its_result(project):
    project.install("claude", f"cat {recording('claude', 'ok')}; {held('w')}")
    dispatch = project.start_dispatch([agent("w", "claude")])
    worker = project.process("w")

    row = project.finish(dispatch).rows["w"]

    assert (row["status"], row["attempt"]) == ("completed", 1)
    assert not is_alive(worker)


def test_a_huge_event_does_not_fail_the_attempt(project):
    huge = """printf '{"type":"user","x":"'; head -c 20000000 /dev/zero | tr '\\0' x; echo '"}'"""
    project.install("claude", f"{huge}; {play('claude', 'ok')}")

    assert project.dispatch([agent("w", "claude")]).endings == {"w": ("completed", None)}


def test_auth_fails_at_the_third_retry_and_holds_back_that_provider(project):
    project.install("claude", f"echo >> calls; head -6 {recording('claude', '401')}; sleep 600")
    project.define_providers(mine="echo spare")
    jobs = [
        agent("a", "claude"),
        agent("b", "claude"),
        agent("c", "claude", fallback=["mine"]),
        job("d", "true"),
    ]
    done = project.dispatch(jobs, limits={"claude": 1})

    assert done.endings == {
        "a": ("error", "auth"),
        "b": ("not-run", "auth"),
        "c": ("completed", None),
        "d": ("completed", None),
    }
    assert project.read("calls") == "\n"


def test_fallback_is_on_the_record(project):
    project.install("claude", play("claude", "429", 1))
    project.install("codex", f'echo "$@" > argv; {play("codex", "ok")}')
    config = {"providers": {"absent": {"command": ["no-such-agent"]}}}
    (project.home / ".okstra/config.json").write_text(json.dumps(config))
    row = project.dispatch(
        [agent("w", "claude", retries=0, fallback=["absent", "codex:small"])]
    ).rows["w"]

    assert (row["status"], row["provider"], row["modelExecutionValue"]) == (
        "completed",
        "codex",
        "small",
    )
    assert row["fallbackFrom"] == ["claude", "absent"]
    assert "-m small" in project.read("argv")
    assert [event["reason"] for event in project.events("job.rerouted")] == [
        "rate-limited",
        "did-not-launch",
    ]


def test_a_rate_limit_pauses_that_provider_alone_and_spends_no_retry(project):
    limited = "echo 'rate limit exceeded, try again in 4s' >&2; exit 1"
    project.define_providers(
        slow=f'[ "$OKSTRA_ATTEMPT" = 1 ] && {{ {limited}; }}; echo ok', other="echo ok"
    )
    run = project.dispatch(
        [agent("w", "slow", retries=0), agent("x", "other")], "--detach", concurrency=1
    )

    def paused_row():
        rows = json.loads(Path(run.json["teamStatePath"]).read_text())["workers"]
        return rows[0] if rows[0]["pausedUntil"] and rows[1]["status"] == "completed" else None

    paused = wait_until(paused_row)
    assert (paused["status"], paused["reason"]) == ("queued", "rate-limited")
    row = project.okstra("wait", "--json").rows["w"]
    assert (row["status"], row["attempt"], row["pausedUntil"]) == ("completed", 2, None)
    assert row["startedAt"] >= paused["pausedUntil"]


@pytest.mark.parametrize(("max_pause", "resets_in"), [(0, 1), (3600, 7200)])
def test_a_pause_past_the_bound_fails_at_once(project, max_pause, resets_in):
    info = {"status": "rejected", "resetsAt": int(time.time()) + resets_in}
    event = json.dumps({"type": "rate_limit_event", "rate_limit_info": info})
    project.install("claude", f"echo '{event}'; {play('claude', '429', 1)}")
    done = project.dispatch([agent("w", "claude")], maxPauseSeconds=max_pause)

    assert (done.endings, done.rows["w"]["attempt"]) == ({"w": ("error", "rate-limited")}, 1)


def test_a_spent_budget_starts_nothing_new_until_it_is_raised(project):
    project.install("claude", f'echo "$OKSTRA_WORKER_ID" >> calls; {play("claude", "ok")}')
    jobs = [
        agent("a", "claude"),
        agent("b", "claude"),
        agent("c", "claude"),
        job("d", "true", dependsOn=["c"], round=2),
    ]
    done = project.dispatch(jobs, concurrency=1, budget={"usd": 0.002})

    assert done.code == 1
    assert done.endings["c"] == done.endings["d"] == ("not-run", "budget")
    assert project.okstra("resume").code == 1
    assert project.okstra("resume", "--budget-usd", "1").code == 0
    assert project.read("calls").split() == ["a", "b", "c"]


def test_output_larger_than_the_memory_limit_passes_through(project, backend):
    if backend == "ray":
        pytest.skip("Ray itself cannot start under the limit: see tests/ray/test_nodes.py")

    limit_memory = Limits({resource.RLIMIT_DATA: 200 * 2**20})
    project.install("claude", f"head -c {256 * 2**20} /dev/zero; echo; {play('claude', 'ok')}")
    arguments = project.dispatch_arguments([agent("w", "claude")])
    row = project.okstra(*arguments, preexec_fn=limit_memory).rows["w"]
    logs = project.okstra("logs", preexec_fn=limit_memory)

    Path(row["logPath"]).unlink()
    assert row["status"] == "completed"
    assert "The answer is 42." in logs.stdout
