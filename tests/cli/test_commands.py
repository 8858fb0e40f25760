import json
import os
import pty
import re
import shlex

import pytest

from tests.support import OKSTRA, held, job, wait_until


def test_a_bad_batch_or_a_dry_run_leaves_nothing(project):
    refused = project.dispatch(
        [job("ok", "touch ran"), job("bad", "true", retries=-1)], "--request-id", "k"
    )
    planned = project.dispatch([job("ok", "touch ran")], "--dry-run")

    assert (refused.code, refused.json["ok"], planned.code) == (2, False, 0)
    assert [(f["job"], f["key"], f["found"]) for f in refused.json["faults"]] == [
        ("bad", "retries", "-1")
    ]
    assert "1 fault, nothing was started" in refused.stderr
    assert planned.json["jobs"][0]["workerId"] == "ok"
    assert not [*(project.root / ".okstra").iterdir(), *project.root.glob("ran")]


def test_the_alias_reads_standard_input_and_logs_json_lines(project):
    line = json.dumps(job("w", "true"))
    flags = ["--project-root", project.root, "--log-format", "json"]
    done = project.okstra(*flags, "worker-dispatch", "-", "--json", input=line, cwd=project.home)

    assert done.json["runDir"].startswith(str(project.root))
    logged = [json.loads(line) for line in done.stderr.splitlines()]
    assert [entry["event"] for entry in logged] == [event["event"] for event in project.events()]


@pytest.mark.parametrize(
    "arguments",
    [
        ["status"],
        ["resume", "nope"],
        ["dispatch", "absent.json"],
        ["dispatch"],
        ["status", "--project-root", "absent"],
    ],
)
def test_bad_input_exits_2_with_one_json_object(project, arguments):
    done = project.okstra(*arguments, "--json")

    assert (done.code, done.json["ok"]) == (2, False)
    assert done.stderr


def test_status_lists_runs_and_shows_only_failures_of_a_big_one(project):
    project.dispatch([job("w", "true")], taskKey="z")
    project.dispatch(
        [*(job(f"fine-{n}", ["true"]) for n in range(50)), job("broken", "false")], taskKey="a"
    )

    text = project.okstra("status")
    assert text.code == 0
    assert "50 completed, 1 error" in text.stdout
    assert "broken" in text.stdout
    assert "fine-" not in text.stdout
    assert list(project.okstra("status", "--failed", "--json").rows) == ["broken"]
    runs = project.okstra("status", "--all", "--json").json["runs"]
    assert [(run["runId"], run["status"]) for run in runs] == [
        ("a/dispatch-001", "failed"),
        ("z/dispatch-001", "completed"),
    ]
    assert "could be any of" in project.okstra("status", "dispatch-001").stderr


def test_closed_standard_descriptors_do_not_become_our_files(project):
    arguments = project.dispatch_arguments([job("w", "true")])
    dispatch = project.start(*arguments, prefix=["sh", "-c", '"$@" <&- >&- 2>&-', "sh"])

    assert dispatch.wait() == 0
    assert project.status().json["status"] == "completed"


@pytest.mark.usefixtures("needs_tmux")
def test_a_terminal_gets_a_live_table(project):
    project.write(
        "jobs.json", json.dumps([job("slow-one", held("w")), job("later", "true", round=2)])
    )
    command = f"{shlex.quote(OKSTRA)} dispatch jobs.json; sleep 600"
    project.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", command)

    def screen():
        return project.tmux("capture-pane", "-p", "-S", "-")

    wait_until(lambda: re.search(r"slow-one +1 +in-progress.* ago\nlater +2 +queued", screen()))
    project.release("w")
    wait_until(lambda: "Results:" in screen())
    assert screen().count("slow-one") == 1


def test_a_stderr_that_nobody_reads_does_not_stall_the_run(project):
    jobs = [job(f"{'w' * 120}{n}", "true") for n in range(400)]  # More lines than a pipe holds.
    dispatch = project.start_dispatch(jobs)

    assert json.loads(dispatch.stdout.read())["counts"]["completed"] == len(jobs)
    assert dispatch.wait(timeout=60) == 0


def test_a_terminal_that_closes_without_a_hangup_does_not_fail_the_run(project):
    screen, terminal = pty.openpty()
    arguments = project.dispatch_arguments([job("w", held("w"))])
    words = [word for word in arguments if word != "--json"]
    project.env["PYTHONUNBUFFERED"] = "1"  # Then even an empty write reaches the terminal.
    dispatch = project.start(*words, stdout=terminal, stderr=terminal)
    project.process("w")
    os.close(terminal)
    os.close(screen)

    project.release("w")

    assert dispatch.wait(timeout=60) == 0
