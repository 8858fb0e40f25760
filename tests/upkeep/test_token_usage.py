import json
import re
from datetime import UTC, datetime

import pytest

from okstra.upkeep import transcripts
from tests.support import agent, held, recording, wait_until

BEFORE, START, DURING, END, AFTER = (f"2025-01-01T10:0{minute}:00.000Z" for minute in range(5))


def now():
    return datetime.now(UTC).isoformat()


def asked(text, at=DURING, **keys):
    return {"type": "user", "timestamp": at, "message": {"content": text}, **keys}


def reply(message_id, output, at=DURING, content=()):
    message = {"id": message_id, "usage": {"output_tokens": output}, "content": content}
    return {"type": "assistant", "timestamp": at, "message": message}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    encoded = (
        line if isinstance(line, bytes) else json.dumps(line, ensure_ascii=False).encode()
        for line in lines
    )
    path.write_bytes(b"\n".join(encoded) + b"\n")
    return path


def claude(project, name, /, *lines, cwd=None, home=".claude", **meta):
    cwd = str(cwd or project.root)
    folder = project.home / home / "projects" / re.sub("[^A-Za-z0-9]", "-", cwd)
    path = write_lines(folder / f"{name}.jsonl", [{"cwd": cwd}, *lines])
    if meta:
        path.with_suffix(".meta.json").write_text(json.dumps(meta))


def by_hand(project, *rows, **keys):
    rows = [{"startedAt": START, "endedAt": END, **row} for row in rows or [{"workerId": "w"}]]
    return project.write("team.json", json.dumps({"workers": rows, **keys}))


def count(project, team_state, *flags):
    """The total tokens that the team-state has afterwards."""
    assert project.okstra("token-usage", team_state, *flags).code == 0
    team = json.loads(project.read(team_state))
    rows = {row["workerId"]: row.get("usage", {}).get("totalTokens") for row in team["workers"]}
    return {"lead": team["leadUsage"]["totalTokens"], **rows}


def test_each_reply_in_the_window_counts_once(project):
    call = [{"type": "tool_use", "id": "t1", "input": "a\u2028b\x85c"}]
    claude(project, "a", reply("old", 1000, BEFORE), reply("m1", 1), reply("m1", 3, content=call))
    claude(
        project,
        "fork",
        *(reply("old", 1000), reply("m1", 0, content=call), reply("m2", 10, END)),
        *(
            b"{torn",
            b"[]",
            b"\xff\xfe",
            b"[" * 100_000,
            reply("odd", "many"),
            reply("x", 9, "noon"),
        ),
        reply("late", 1000, AFTER),
    )
    claude(project, "below", reply("m3", 100), cwd=project.root / "src")
    claude(project, "neighbour", reply("m4", 1000), cwd=f"{project.root}-2")

    seen = project.okstra("token-usage", by_hand(project), "--json").json

    assert (seen["leadUsage"]["totalTokens"], seen["leadUsage"]["toolUses"]) == (113, 1)
    assert (seen["leadUsage"]["costUsd"], seen["sessionIds"]) == (None, ["a", "below", "fork"])


def test_a_recorded_session_brings_its_continuations_and_no_others(project):
    project.env |= {"CLAUDE_CONFIG_DIR": str(project.home / "cfg"), "CLAUDE_CODE_SESSION_ID": "a"}
    claude(project, "a", reply("m1", 1), cwd=project.home, home="cfg")
    claude(project, "b", reply("m1", 0), reply("m2", 10), home="cfg")
    claude(project, "c", reply("m2", 0), reply("m3", 100), home="cfg")
    claude(project, "other", reply("m4", 1000), home="cfg")
    path = by_hand(project)

    assert count(project, path, "--record-observed-session")["lead"] == 111
    assert count(project, path)["lead"] == 111


def test_subagents_go_to_the_worker_that_they_name(project):
    ann = {"workerId": "ann", "resultPath": "out/first.md"}
    path = by_hand(project, ann, {"workerId": "ann-2"}, {"workerId": "idle"})
    below = "s/subagents/agent-"
    claude(project, "s", reply("m0", 1))
    claude(
        project,
        below + "1",
        asked(f"Write {project.root}/out/first.md"),
        reply("m1", 10),
        agentType="ann-2",
    )
    claude(project, below + "2", reply("m0", 1), reply("m2", 100), description="Ask ann-2")
    claude(project, below + "3", reply("m3", 1000), parentAgentId="2")
    claude(
        project, below + "4", asked("Compare ann and idle"), reply("m4", 10_000), parentAgentId="4"
    )

    assert count(project, path) == {"lead": 10_001, "ann": 10, "ann-2": 1100, "idle": None}


def codex(project, thread, *responses, **meta):
    project.env["CODEX_HOME"] = str(project.home / "cx")
    usage = {"input_tokens": 550, "cached_input_tokens": 400, "output_tokens": 20}
    lines = [
        ("session_meta", {"id": thread, "cwd": str(project.root), **meta}),
        *(("token_usage_record", {"response_id": id_, "usage": usage}) for id_ in responses),
        ("event_msg", {"type": "token_count", "usage": usage}),
    ]
    records = [{"timestamp": DURING, "type": kind, "payload": body} for kind, body in lines]
    write_lines(project.home / f"cx/sessions/2024/12/01/rollout-x-{thread}.jsonl", records)


def test_codex_counts_responses_and_not_running_totals(project):
    codex(project, "lead", "r1", "r1", "r2")
    codex(project, "worker", "r3")
    codex(project, "elsewhere", "r4", cwd=str(project.home))

    seen = project.okstra("token-usage", by_hand(project, {"workerId": "w", "sessionId": "worker"}))

    assert seen.stdout.startswith(
        "lead: 1,140 tokens (300 input, 800 cache read, 0 cache write, 40"
    )


def test_codex_links_forks_and_subagents_by_their_first_line(project):
    project.env["CODEX_THREAD_ID"] = "b"
    spawn = {"thread_spawn": {"parent_thread_id": "a", "agent_path": "/root/my_worker"}}
    codex(project, "a", "r1")
    codex(project, "b", "r2", forked_from_id="a")
    codex(project, "c", "r3", forked_from_id="b")
    codex(project, "sub", "r4", session_id="a", source={"subagent": spawn})
    codex(project, "other", "r5")
    path = by_hand(project, {"workerId": "my-worker"})

    assert count(project, path, "--record-observed-session") == {"lead": 1710, "my-worker": 570}


def test_a_hand_written_file_keeps_all_else(project):
    path = by_hand(project, {"workerId": "w", "usage": {"costUsd": 2, "mine": 1}}, note="한\ud800")
    path.chmod(0o600)
    before = json.loads(path.read_text())
    assert count(project, path) == {"lead": None, "w": None}
    claude(project, "s/subagents/agent-1", reply("m", 5), name="w")

    assert count(project, path) == {"lead": None, "w": 5}

    after = json.loads(path.read_text())
    assert after["workers"][0].pop("usage").items() >= before["workers"][0].pop("usage").items()
    assert set(after.pop("leadUsage").values()) == {None}
    assert (after, path.stat().st_mode & 0o777) == (before, 0o600)


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"workers": [{"startedAt": "noon"}]}'])
def test_a_file_with_no_window_is_refused_and_left_alone(project, text):
    path = project.write("team.json", text)

    assert project.okstra("token-usage", path).code == 2
    assert path.read_text() == text


def test_a_runs_figures_go_into_its_journal_once(project):
    project.env["CLAUDE_CODE_SESSION_ID"] = "s"
    path = project.okstra("worker", "start", "--worker", "ann", "--json").json["teamStatePath"]
    lead = [reply("early", 1000), reply("m1", 1, now())]
    claude(project, "s/subagents/agent-1", reply("m2", 10, now()), agentType="ann")
    project.okstra("worker", "finish", "--worker", "ann", "--status", "cancelled")
    claude(project, "s", *lead, reply("late", 1000, now()))

    assert count(project, path, "--record-observed-session") == {"lead": 1, "ann": 10}
    journal = project.journal.read_bytes()
    assert count(project, path, "--record-observed-session") == {"lead": 1, "ann": 10}
    assert project.journal.read_bytes() == journal
    assert [event["sessionId"] for event in project.events("session.observed")] == ["s"]
    assert project.okstra("token-usage", "dispatch-001", "--json").json["teamStatePath"] == path


def test_a_supervised_worker_of_any_run_is_never_the_lead(project):
    path = project.okstra("worker", "start", "--worker", "ann", "--json").json["teamStatePath"]
    stream = recording("claude", "ok")
    session = json.loads(stream.read_text().splitlines()[0])["session_id"]
    project.install("claude", f"cat > /dev/null; {held('w')}; cat {stream}")
    other_run = project.start_dispatch([agent("w", "claude")])
    project.process("w")
    wait_until(lambda: project.events("attempt.started"))
    claude(project, session, asked("Why?", now(), entrypoint="sdk-cli"), reply("m1", 100, now()))
    claude(project, "s", asked("Go", now(), entrypoint="cli"), reply("m2", 1, now()))

    assert count(project, path)["lead"] == 1
    project.release("w")
    assert project.finish(other_run).code == 0
    assert count(project, path)["lead"] == 1


def test_an_overlong_line_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "_LONGEST_LINE", 100)
    path = write_lines(tmp_path / "t.jsonl", [{"n": 1}, {"n": "x" * 1000}, {"n": 2}])

    assert list(transcripts.records(path)) == [{"n": 1}, {"n": 2}]
