"""The progress that a person reads, piped and on a terminal."""

import json
import os
import pty
import re
import shlex
import shutil
import termios
from datetime import UTC, datetime, timedelta

import pytest

from okstra.cli.views import table
from okstra.cli.views.narration import MAX_ALIKE, MAX_ROUTINE_LINES, Narrator
from okstra.contracts import events as ev
from okstra.contracts.base import Status
from okstra.contracts.rows import Snapshot, Usage
from okstra.journal.file import JournalReader
from okstra.journal.project import find_run
from okstra.journal.state import RunState
from tests.panel import Panel
from tests.support import OKSTRA, REPOSITORY, agent, held, job, wait_until

JARGON = re.compile(r"PROGRESS|phase-|\bpid\b|supervisor|panes=|-worker\b|reverify|check-\w{10}")


def test_a_review_is_told_in_plain_words_and_its_log_keeps_the_checkpoints(project):
    Panel(project, in_process=True).seat_three()
    review = ["run", "Why is checkout charged twice?", "--workers", "ann,bob,cy"]

    told = project.okstra(*review).stderr

    assert "] Voting on 3 findings\n" in told
    assert "(3 of 3 done, cost unknown)" in told
    assert not JARGON.search(told + project.okstra("status").stdout)
    checkpoint = "PROGRESS: phase-5.5-convergence"
    assert checkpoint in project.okstra("logs").stdout
    assert checkpoint in project.okstra(*review, "--log-format", "json").stderr


@pytest.mark.parametrize(
    ("sample", "run", "step"),
    [
        ("plan-1.0", "implementation-planning-001", "Checking 7 points of the plan"),
        ("implementation-1.0", "implementation-001", "Stage 1: Making the change with ed"),
    ],
)
def test_a_run_of_the_release_is_told_in_plain_words(project, sample, run, step):
    stored = REPOSITORY / "tests/fixtures/stored" / sample / "okstra"
    shutil.copytree(stored, project.root / ".okstra", dirs_exist_ok=True)

    told = project.okstra("watch", run).stdout

    assert f"] {step}\n" in told
    assert not JARGON.search(told)


def test_progress_survives_the_state_that_a_failed_write_has_dropped(project):
    project.dispatch([job("w", "true")])
    with JournalReader(find_run(project.root, None)) as journal:
        narrator, events = Narrator(journal), journal.read()
        journal.state = RunState()

        assert list(narrator.tell(events)) == []
        assert narrator.standing(events[-1].ts).total == 0


def test_a_big_batch_takes_few_lines_and_says_where_the_other_failures_are(project):
    told = project.dispatch([job(f"j{n}", ["false" if n % 2 else "true"]) for n in range(100)])

    assert told.stderr.count("exited with code 1") == MAX_ALIKE + 1
    assert "only counted from here on" in told.stderr
    assert told.stderr.endswith("100 of 100 done, 50 failed\n")
    assert told.stderr.count("\n") <= MAX_ALIKE + 14


def test_the_jobs_of_a_map_go_by_their_items(project):
    told = project.okstra("map", "--command", "test {item} = a.py", input="a.py\nb.py\n").stderr

    assert "  a.py finished in " in told
    assert "  b.py: error (exit-nonzero)" in told


@pytest.fixture
def told(project):
    """A narrator that has told a batch of two agents up to its start, and when that was."""
    project.define_providers(plain="echo 42")
    project.dispatch([agent("a", "plain"), agent("b", "plain")])
    with JournalReader(find_run(project.root, None)) as journal:
        narrator, events = Narrator(journal), journal.read()
        start = next(n for n, event in enumerate(events) if isinstance(event, ev.RoundStarted))
        list(narrator.tell(events[: start + 1]))
        yield narrator, events[start].ts


@pytest.mark.parametrize(
    ("usages", "words"),
    [
        ([Usage(), Usage()], "cost unknown"),
        ([Usage(cost_usd=0), Usage()], "cost unknown"),
        ([Usage(cost_usd=1.5), Usage()], "at least $1.50 so far"),
        ([Usage(cost_usd=1), Usage(cost_usd=2, estimated_usd=2)], "~$3.00 so far"),
    ],
)
def test_an_unknown_cost_is_never_zero(told, usages, words):
    narrator, now = told
    ends = [
        ev.AttemptEnded(ts=now, worker_id=id_, attempt=1, status=Status.COMPLETED, usage=usage)
        for id_, usage in zip("ab", usages, strict=True)
    ]

    *_, last = narrator.tell(ends)

    assert last.text.endswith(f"(2 of 2 done, {words})")


def test_a_silence_gets_lines_at_growing_intervals(told):
    narrator, began = told

    at = [s for s in range(700) if list(narrator.break_silence(began + timedelta(seconds=s)))]

    assert at == [30, 90, 210, 450, 690]


def test_a_long_loop_is_thinned_out_but_its_warnings_are_not(told):
    narrator, now = told
    steps = [ev.Progress(ts=now, phase="lap", message=f"PROGRESS: lap n={n}") for n in range(999)]

    lines = list(narrator.tell([*steps, ev.MachineWarning(ts=now, message="look out")]))

    assert lines[0].text.endswith("] lap n=0")
    assert lines[-1].text.endswith("] look out")
    assert len(lines) <= MAX_ROUTINE_LINES + 1


@pytest.mark.usefixtures("needs_tmux")
def test_a_narrow_terminal_gets_fewer_columns_and_whole_words(project):
    [row] = Snapshot.model_validate(project.dispatch([job("tests", "false")]).json).workers
    row.usage = Usage(total_tokens=123_456, cost_usd=1.25)
    screen, terminal = pty.openpty()

    def shown(columns):
        termios.tcsetwinsize(terminal, (24, columns))
        return table.render(terminal, table.worker_table(terminal, [row], datetime.now(UTC), {}))

    wide, narrow = shown(80), shown(36)
    os.close(terminal)
    os.close(screen)

    assert "123,456" in wide
    assert "TOKENS" not in narrow
    assert all(word in narrow for word in ("tests", "error", "exit-nonzero", "$1.25"))


def test_a_terminal_that_narrows_keeps_one_bar_and_the_warnings(project):
    project.write("jobs.json", json.dumps([job("bad", "false"), job("w", held("w"))]))
    command = f"seq 10; {shlex.quote(OKSTRA)} dispatch jobs.json --no-trace; sleep 600"
    project.tmux("new-session", "-d", "-x", "100", "-y", "24", "sh", "-c", command)

    def screen():
        return project.tmux("capture-pane", "-p", "-J", "-S", "-")

    wait_until(lambda: "█░" in screen())
    project.tmux("resize-window", "-x", "44")
    shown = wait_until(lambda: "█" not in (text := screen()) and "WORKER" in text and text)

    assert shown.count("1 of 2 done, 1 failed") == 1
    assert "bad: error (exit-nonzero)" in shown
    project.release("w")
    assert "done" not in wait_until(lambda: "Next:" in (text := screen()) and text)
