import re
import shlex

import pytest

from tests.support import OKSTRA, held, job, wait_until


def watch_at_80_by_24(project):
    command = f"echo before; {shlex.quote(OKSTRA)} watch; echo exit $?; sleep 600"
    project.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", command)
    return lambda: project.tmux("capture-pane", "-p")


@pytest.mark.usefixtures("needs_tmux")
def test_200_workers_fit_a_small_screen_with_the_running_and_failed_first(project):
    quick = [job(f"quick-{n}", ["true"]) for n in range(196)]
    rest = [
        job("a-worker-with-a-very-long-name-" * 3, "false"),
        job("busy", held("w")),
        job("작업", held("w")),
        job("later", "true", round=2),
    ]
    project.dispatch(quick + rest, "--detach")
    screen = watch_at_80_by_24(project)

    shown = wait_until(lambda: "round 1: 197/199   round 2: 0/1" in (text := screen()) and text)

    lines = shown.splitlines()
    assert lines[0].startswith("adhoc/dispatch-001 ")
    assert re.match(r"Running 200 jobs.*█+░  197 of 200 done, 1 failed  \d:\d\d", lines[1])
    assert re.match(r"busy +1 +in-progress.* ago", lines[3])
    assert re.match(r"a-worker-with….*name- +1 +error +exit-nonzero", lines[5])
    assert re.search(r"… and 1\d\d more\n\n\[", shown)
    project.release("w")
    assert re.search(
        r"(?s)before.*failed.*exit 0",
        wait_until(
            lambda: (
                "exit 0" in (text := screen())
                and text + project.tmux("capture-pane", "-p", "-S", "-")
            )
        ),
    )


@pytest.mark.usefixtures("needs_tmux")
@pytest.mark.parametrize(("key", "code"), [("q", 0), ("C-c", 130)])
def test_leaving_restores_the_terminal_and_the_run_goes_on(project, key, code):
    project.dispatch([job("w", held("w"))], "--detach")
    project.tmux("new-session", "-d", "sh")
    project.tmux("send-keys", "okstra watch; echo exit $?; stty -a | grep -o ' icanon'", "Enter")
    wait_until(lambda: "q quits" in project.tmux("capture-pane", "-p"))

    project.tmux("send-keys", key)

    wait_until(lambda: f"exit {code}\n icanon" in project.tmux("capture-pane", "-p"))
    assert project.panes("alternate_on") == [("0",)]
    assert project.status().json["status"] == "in-progress"


def test_without_a_terminal_it_prints_the_events(project):
    project.dispatch([job("w", "sleep 0.5")], "--detach")

    assert re.search(r"(?s)w finished in .*1 completed", project.okstra("watch").stdout)


def test_completion_offers_commands_and_run_ids(project):
    project.dispatch([job("w", "true")])

    def complete(*words):
        asking = {
            "_OKSTRA_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
        return [
            line.partition(",")[2]
            for line in project.okstra(env=project.env | asking).stdout.split()
        ]

    assert "_OKSTRA_COMPLETE=bash_complete" in project.okstra("completion", "bash").stdout
    assert complete("okstra", "wa") == ["wait", "watch"]
    assert complete("okstra", "logs", "ad") == ["adhoc/dispatch-001"]
