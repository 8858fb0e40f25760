"""Trace panes and `trace-cleanup`, on a real tmux server."""

import os
import re

import psutil
import pytest

from tests.backends.test_panes import checkpoints, open_lead
from tests.support import agent, held, is_alive, job, recording, wait_until

pytestmark = pytest.mark.usefixtures("needs_tmux")


@pytest.fixture
def lead(project):
    stream = recording("codex", "tool")
    project.install("codex", f"head -3 {stream}; {held('$OKSTRA_WORKER_ID')}; tail -1 {stream}")
    project.env["TMUX_PANE"] = open_lead(project)
    return project.env["TMUX_PANE"]


def traces(project):
    return {
        title: pane
        for tag, pane, title in project.panes("@okstra_trace_run", "pane_id", "pane_title")
        if tag
    }


def screen(project, pane):
    return project.tmux("capture-pane", "-p", "-J", "-S", "-", "-t", pane)


def add_pane(project, target, title, **tags):
    pane = project.tmux(
        "split-window", "-dh", "-l", "3", "-t", target, "-P", "-F", "#{pane_id}", "sleep 600"
    ).strip()
    project.tmux("select-pane", "-t", pane, "-T", title)
    for name, value in tags.items():
        project.tmux("set-option", "-p", "-t", pane, f"@{name}", str(value))
    return pane


def test_an_agent_is_followed_readably_until_the_round_boundary(project, lead):
    before = project.panes("pane_id", "pane_active", "window_layout")
    run = project.dispatch(
        [agent("a", "codex", role="analyst"), job("plain", held("plain"))], "--detach"
    ).json
    title = f"codex-analyst-{project.process('a').pid}-tail"

    wait_until(lambda: list(traces(project)) == [title])
    wait_until(lambda: screen(project, traces(project)[title]).strip() == "I will read the README.")
    assert (run["runDir"], run["runId"]) in project.panes("@okstra_trace_run", "@okstra_run_id")
    project.release("a")
    wait_until(lambda: project.events("attempt.ended"))
    assert list(traces(project)) == [title]
    project.release("plain")

    assert project.okstra("wait").code == 0
    assert checkpoints(project) == ["PROGRESS: phase-batch-cleanup panes=1"]
    assert project.panes("pane_id", "pane_active", "window_layout") == before


def test_past_a_few_panes_one_merged_view_serves_the_rest_and_a_kill_leaves_none(project, lead):
    run = project.dispatch([agent(f"w{n}", "codex") for n in range(7)], "--detach").json
    for number in range(7):
        project.process(f"w{number}")

    [merged] = [pane for title, pane in traces(project).items() if "merged" in title]
    wait_until(lambda: len(re.findall(r"\[w\d\] I will read", screen(project, merged))) == 3)
    assert len(traces(project)) == 5
    psutil.Process(run["supervisorPid"]).kill()
    wait_until(lambda: project.panes("pane_id") == [(lead,)])


def test_no_trace_and_a_closed_trace_pane_cost_the_job_nothing(project, lead):
    project.dispatch([agent("a", "codex")], "--detach", "--no-trace")
    project.process("a")
    assert traces(project) == {}
    project.dispatch([agent("b", "codex")], "--detach")
    worker = project.process("b")

    project.tmux("kill-pane", "-t", *traces(project).values())

    assert is_alive(worker)
    project.release("b")
    assert project.okstra("wait").code == 0


def test_cleanup_closes_exactly_what_it_lists(project, lead):
    project.release("done")
    jobs = [
        agent("done", "codex"),
        agent("busy", "codex", dependsOn=["done"]),
        job("pane", held("pane"), backend="tmux-pane"),
    ]
    run_dir = project.dispatch(jobs, "--detach").json["runDir"]
    workers = [project.process("busy"), project.process("pane")]
    project.tmux("select-pane", "-t", lead, "-T", "✳ the lead")
    elsewhere = open_lead(project)
    doomed = [
        *(pane for title, pane in traces(project).items() if "done" in title),
        *(
            add_pane(project, lead, title)
            for title in ("claude-worker", "gemini-verifier", "⠂ thinking")
        ),
        add_pane(project, elsewhere, "tagged", okstra_worker_run=run_dir),
    ]
    for title in ("vim claude-worker.md", "report-writer-worker"):
        add_pane(project, lead, title)
    add_pane(project, elsewhere, "claude-worker")
    add_pane(project, lead, "claude-worker", okstra_trace_run=f"{run_dir}-other")
    before = {pane for (pane,) in project.panes("pane_id")}
    flags = ["trace-cleanup", "--run-dir", f"{run_dir}/", "--keep", "report-writer"]

    listed = project.okstra(*flags, "--list").stdout
    assert sorted(line.split("\t")[0] for line in listed.splitlines()) == sorted(doomed)
    assert project.okstra(*flags, "--gate").stdout == "closed 5 panes\n"

    assert {pane for (pane,) in project.panes("pane_id")} == before - set(doomed)
    assert all(map(is_alive, workers))
    assert checkpoints(project) == ["PROGRESS: phase-gate-cleanup panes=5"]


@pytest.mark.parametrize("recorded", ["", "%999", "nonsense"])
def test_without_a_valid_lead_no_title_matches(project, lead, recorded):
    run_dir = project.write("run/state/lead-pane.id", recorded).parents[1]
    add_pane(project, lead, "claude-worker")

    assert project.okstra("trace-cleanup", "--run-dir", run_dir, "--list").stdout == ""


def test_reap_covers_this_project_alone_and_never_runs_in_a_worker(project, lead):
    ours = add_pane(project, lead, "x", okstra_trace_run=project.root / ".okstra/tasks/é/runs/t")
    add_pane(project, lead, "y", okstra_trace_run=f"{project.root}-2/.okstra/tasks/k/runs/t")
    add_pane(project, lead, "claude-worker")
    env = project.env | {"CLAUDE_PROJECT_DIR": str(project.root), "LANG": "C"}

    def reaped(**more):
        return project.okstra(
            "trace-cleanup", "--reap", "--list", cwd=project.home, env=env | more
        ).stdout

    assert (reaped(), reaped(OKSTRA_WORKER_ID="w")) == (f"{ours}\tx\n", "")


def test_without_tmux_it_is_silent(project):
    done = project.okstra(
        "trace-cleanup", "--run-dir", ".", env=project.env | {"PATH": str(project.bin)}
    )

    assert (done.code, done.stdout, done.stderr) == (0, "", "")


def test_workers_inside_the_lead_and_the_leads_of_other_runs_are_spared(project, lead):
    titles = ("✳ Claude Code", "⠂ Analyse checkout", "codex-worker", "claude-worker")
    other_lead, _, _, finished = (add_pane(project, lead, title) for title in titles)
    elsewhere = project.dispatch_arguments([job("w", held("w"))], "--detach", taskKey="other")
    project.okstra(*elsewhere, env=project.env | {"TMUX_PANE": other_lead})
    listing = [
        "trace-cleanup",
        "--list",
        "--run-dir",
        project.dispatch([job("w", "true")]).json["runDir"],
    ]
    assert other_lead not in project.okstra(*listing).stdout.split()

    project.okstra("worker", "start", "--worker", "codex-worker")

    assert project.okstra(*listing).stdout == f"{finished}\tclaude-worker\n"


def test_a_lead_recorded_before_the_server_started_is_not_valid(project, lead):
    record = project.write("run/state/lead-pane.id", lead)
    teammate = add_pane(project, lead, "claude-worker")
    listing = ["trace-cleanup", "--run-dir", "run", "--list"]
    assert teammate in project.okstra(*listing).stdout

    os.utime(record, (1, 1))

    assert project.okstra(*listing).stdout == ""


def test_a_zoomed_lead_stays_zoomed(project, lead):
    add_pane(project, lead, "editor")
    project.tmux("resize-pane", "-Z", "-t", lead)

    project.dispatch([agent("a", "codex")], "--detach")

    wait_until(lambda: traces(project))
    assert (lead, "1") in project.panes("pane_id", "window_zoomed_flag")
