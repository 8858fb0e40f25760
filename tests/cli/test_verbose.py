"""The debug log, through the real command."""

import fcntl
import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from okstra.cli.main import okstra
from tests.support import held, job, wait_until

JSON_LOG = ("--verbose", "--log-format", "json")


def entries(text, event=None):
    """The log's entries. Reading them also proves that every line is one JSON object."""
    lines = map(json.loads, text.splitlines())
    return [entry for entry in lines if event in (None, entry["event"])]


@pytest.fixture
def repository(project):
    project.write("a.txt", "a\n")
    for words in ("init -q", "add a.txt", "-c user.name=a -c user.email=a@b.test commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=project.root, env=project.env, check=True)
    return project


def test_git_commands_and_attempts_carry_their_run_worker_and_attempt(repository):
    lucky = 'test "$OKSTRA_ATTEMPT" = 2'
    jobs = [
        job("edit", "echo b > a.txt", worktree=True),
        job("flaky", lucky, retries=1),
    ]

    done = repository.dispatch(jobs, *JSON_LOG)

    assert done.code == 0
    ends = entries(done.stderr, "attempt.end")
    assert sorted((e["workerId"], e["attempt"], e["exitCode"]) for e in ends) == [
        ("edit", 1, 0),
        ("flaky", 1, 1),
        ("flaky", 2, 0),
    ]
    assert len(entries(done.stderr, "attempt.start")) == 3
    commands = entries(done.stderr, "git.command")
    assert all(e["durationMs"] > 0 and "exitCode" in e for e in commands)
    assert {(e["runId"], e["workerId"], e["attempt"]) for e in commands if "workerId" in e} == {
        (done.json["runId"], "edit", 1)
    }
    progress = [entry["event"] for entry in entries(done.stderr) if "seq" in entry]
    assert progress == [e["event"] for e in repository.events() if e["level"] != "debug"]


def test_a_stop_is_logged_with_its_reason(project):
    done = project.dispatch([job("w", held("w"), timeoutSeconds=0.1)], *JSON_LOG)

    [start], [stop] = entries(done.stderr, "attempt.start"), entries(done.stderr, "attempt.stop")
    assert (start["backend"], stop["workerId"], stop["reason"]) == ("cli-wrapper", "w", "deadline")


def test_a_failed_tmux_command_is_shown_without_secrets_escapes_or_forged_lines(project):
    said = r"\033[2J job-secret env-secret https://me:url-secret@x.test/\r\n12:00 debug forged"
    project.install("tmux", f"printf '{said}' >&2; exit 3")
    project.env["SERVICE_TOKEN"] = "env-secret"
    project.write("jobs.json", json.dumps([job("w", "true", env={"A": "job-secret"})]))
    open(project.socket, "w").close()  # okstra asks tmux for its panes only if this exists.

    done = project.okstra("dispatch", "jobs.json", "-v")

    assert done.code == 0
    assert re.search(r"debug tmux.command durationMs=[\d.]+ exitCode=3 .*list-panes", done.stderr)
    [swallowed] = [line for line in done.stderr.splitlines() if "forged" in line]
    assert "error.swallowed where=okstra.backends.tmux:" in swallowed
    assert "[redacted] [redacted] https://[redacted]@x.test/" in swallowed
    assert "\x1b" not in done.stderr
    assert "debug" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [
        (["-v", "--log-format", "json", "goal", "show"], ""),
        (["--log-format", "json", "goal", "--verbose", "show"], "off"),
        (["goal", "show", "--log-format=json"], " Debug "),
    ],
)
def test_the_options_may_stand_anywhere_and_an_error_is_json_too(project, arguments, setting):
    done = project.okstra(*arguments, env=project.env | {"OKSTRA_LOG": setting})

    start, remark = entries(done.stderr)
    assert (done.code, done.stdout, start["command"]) == (2, "", "okstra goal show")
    assert "there is no implementation" in remark["message"]


def test_every_command_takes_both_options_once():
    def check(command):
        flags = [flag for parameter in command.params for flag in parameter.opts]
        assert [flags.count(flag) for flag in ("-v", "--verbose", "--log-format")] == [1, 1, 1]
        for subcommand in getattr(command, "commands", {}).values():
            check(subcommand)

    for name in 2 * okstra.list_commands(None):
        check(okstra.get_command(None, name))


def test_an_unknown_level_is_told_and_the_command_goes_on(project):
    done = project.okstra("status", "--all", env=project.env | {"OKSTRA_LOG": "trace"})

    assert done.code == 0
    assert 'OKSTRA_LOG is ignored: found "trace", expected "debug" or "off"' in done.stderr


def test_a_detached_supervisor_logs_its_lock_waits_and_its_workers_inherit_no_log(project):
    project.env["OKSTRA_LOG"] = "debug"
    nested = f"okstra status --all > /dev/null; {held('w')}"
    done = project.dispatch([job("w", nested)], "--detach", "--log-format", "json")
    [path] = project.root.glob(".okstra/**/supervisor*.log")
    project.process("w")

    with project.journal.open() as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        project.release("w")
        wait_until(lambda: "lock.waiting" in path.read_text())
    wait_until(lambda: "lock.waited" in path.read_text())
    row = project.okstra("wait", "--json").rows["w"]

    waited = entries(path.read_text(), "lock.waited")[0]
    assert (waited["runId"], waited["path"]) == (done.json["runId"], str(project.journal))
    assert waited["durationMs"] > 0
    assert not entries(path.read_text(), "okstra.start")  # That one was the caller's.
    assert (row["status"], (project.root / row["logPath"]).read_text()) == ("completed", "")


def test_a_log_that_nobody_reads_holds_up_neither_the_run_nor_the_exit(project):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(2**20))  # It takes as much as fits, so it is full.
    os.set_blocking(writer, True)

    dispatch = project.start(*project.dispatch_arguments([job("w", "true")], "-v"), stderr=writer)

    assert project.finish(dispatch).endings == {"w": ("completed", None)}
    os.close(reader)
    os.close(writer)


def test_on_a_terminal_lines_take_the_place_of_the_live_table(project):
    screen, terminal = pty.openpty()
    project.env["TERM"] = "xterm"
    dispatch = project.start(*project.dispatch_arguments([job("w", "true")], "-v"), stderr=terminal)
    shown = b""
    # With our end of the terminal closed, reading ends when the command does.
    os.close(terminal)
    with suppress(OSError), open(screen, "rb", buffering=0) as output:
        while data := output.read(65536):
            shown += data

    assert project.finish(dispatch).code == 0
    assert b"debug attempt.end" in shown
    assert re.search(rb"\bw finished", re.sub(rb".* debug .*", b"", shown))
    assert b"\x1b" not in shown


def test_a_program_gets_the_log_in_its_own_structlog_and_only_if_it_asks(project):
    program = """
import sys, anyio, okstra
jobs = [okstra.Job(worker_id="w", command="true")]
anyio.run(okstra.dispatch, jobs)
assert "structlog" not in sys.modules

import structlog
structlog.configure(processors=[structlog.processors.JSONRenderer()])
configured = structlog.get_config()
okstra.enable_logging(structlog.get_logger(host="mine"))
anyio.run(okstra.dispatch, jobs)
assert structlog.get_config() == configured
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=project.root, env=project.env, capture_output=True
    )

    assert (done.returncode, done.stderr) == (0, b"")
    [end] = entries(done.stdout, "attempt.end")
    assert (end["host"], end["workerId"]) == ("mine", "w")
