"""An accident to the machine is never taken for a verdict on the code."""

import json
import signal

import pytest

from tests.faults.scenarios import git_but
from tests.panel import DOUBLE, Panel, report_of
from tests.shop import CHECK, MEND, Shop, receipt_of
from tests.support import held, wait_until

FIRST_TIME_HELD = f'[ $OKSTRA_ATTEMPT != 1 ] || (cd "$HOME"; {held("w")})'
IMPLEMENT = ["run", "Make add add.", "--type", "implementation", "--executor", "ed", "--json"]


def until_held(project):
    wait_until((project.home / "w.pid").exists)


def start_reproducing(project, command, *flags):
    panel = Panel(project)
    panel.seat("ann", DOUBLE | {"reproduction": {"command": command, "expect": "twice"}})
    started = project.start(*panel.arguments("--reproduce", "--no-sandbox", *flags))
    until_held(project)
    return started


def reproduction_in(done):
    [found] = report_of(done)["findings"]
    return found["reproduction"]["outcome"]


def test_an_interrupted_reproduction_runs_again_in_a_fresh_copy(project):
    command = f"[ ! -e charged ] || {{ echo twice; exit 1; }}; touch charged; {FIRST_TIME_HELD}"
    run = start_reproducing(project, command)

    run.send_signal(signal.SIGTERM)
    project.finish(run)

    assert reproduction_in(project.okstra("resume", "--json")) == "not-reproduced"


@pytest.mark.usefixtures("needs_tmux")
def test_a_reproduction_that_loses_its_pane_runs_again(project):
    command = f"{FIRST_TIME_HELD}; echo twice; exit 1"
    run = start_reproducing(project, command, "--backend", "tmux-pane")

    project.tmux("kill-server")

    assert reproduction_in(project.finish(run)) == "reproduced"


@pytest.mark.usefixtures("needs_tmux")
def test_a_check_that_loses_its_pane_runs_again_and_starts_no_fix(project):
    (shop := Shop(project)).agent("ed", implement=MEND)
    # Only the run on the executor's commit is held, and not the base's or the canary's.
    flags = ["--check", f"{CHECK} && {{ {FIRST_TIME_HELD}; }}", "--backend", "tmux-pane"]
    run = project.start(*IMPLEMENT, *flags)
    until_held(project)

    project.tmux("kill-server")

    assert receipt_of(project.finish(run))["outcome"] == "passed"
    assert not any("fix" in call for call in shop.calls)


def test_a_check_that_crashes_by_itself_gets_no_second_try(project):
    Shop(project).agent("ed", implement=MEND)

    done = project.okstra(*IMPLEMENT, "--check", "[ $OKSTRA_ATTEMPT != 1 ] || kill -ABRT $$")

    assert receipt_of(done)["outcome"] == "failed"


@pytest.mark.parametrize("command", ["worktree", "commit-tree", "merge"])
@pytest.mark.parametrize(("name", "halts"), [("INT", False), ("TERM", True)])
def test_a_signal_that_ends_our_git_fails_no_stage(project, command, name, halts):
    Shop(project).agent("ed", implement=f'grep -q " - " calc.sh && {{ {MEND}; }}')
    once = f'[ -e "$HOME/hit" ] || {{ touch "$HOME/hit"; kill -{name} $$; }}'
    project.install("git", git_but(command, once))

    done = project.okstra(*IMPLEMENT, "--check", CHECK)
    if halts:
        assert "git was ended by SIGTERM" in done.stderr
        done = project.okstra("resume", "--json")

    assert (project.home / "hit").exists()
    assert receipt_of(done)["outcome"] == "passed"


def test_nobody_is_told_to_cut_a_journal_down_to_a_run_with_no_work(project):
    project.dispatch([{"workerId": "w", "command": "false"}])
    first, _, *rest = project.journal.read_text().splitlines(keepends=True)
    project.journal.write_text("".join([first, json.dumps("damage") + "\n", *rest]))

    assert "it cannot be cut there" in project.okstra("resume").stderr
    assert "there is no other run" in project.okstra("status", "--all").stderr
