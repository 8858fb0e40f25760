"""Each invariant can fail: a sound run is spoilt in one way, and the trial must notice."""

import subprocess

import pytest

from tests.faults import invariants as must
from tests.faults.scenarios import WITNESS, CrossVerification, Dispatch
from tests.faults.trial import trial_of
from tests.support import held

pytestmark = pytest.mark.timeout(600)


def start_worker(trial, worker, attempt, script):
    env = trial.project.env | {"OKSTRA_WORKER_ID": worker, "OKSTRA_ATTEMPT": str(attempt)}
    return subprocess.Popen([*WITNESS, "sh", "-c", script], cwd=trial.project.home, env=env)


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def file_of(trial, pattern):
    return min(trial.journal.parents[1].glob(pattern))


def run_a_completed_job_again(trial):
    start_worker(trial, "a", 2, "true").wait()


def overlap_a_dead_attempts_grandchild(trial):
    for attempt in (4, 5):
        start_worker(trial, "doomed", attempt, "true").wait()


def use_an_attempts_number_twice(trial):
    start_worker(trial, "doomed", 1, "true").wait()


def cut_the_journal(trial):
    edit(trial.journal, lambda data: data[:-1])


def rewrite_a_result(trial):
    file_of(trial, "worker-results/ann-worker-error-*.md").write_text("{}")


def complete_a_job_that_never_finished(trial):
    edit(trial.project.home / "diary", lambda data: data.replace(b"agent 1 exited-0\n", b""))


def change_an_outcome(trial):
    trial.project.write("out/e", "other")


def leave_a_worktree(trial):
    trial.scenario.repository.git("worktree", "add", "-q", "--detach", trial.project.home / "left")


def tear_a_json_file(trial):
    edit(file_of(trial, "state/team-state-*.json"), lambda data: data[:-9])


def garble_a_jsonl_file(trial):
    edit(file_of(trial, "logs/errors-*.jsonl"), lambda data: data[9:])


def tear_a_report(trial):
    edit(file_of(trial, "reports/*.html"), lambda data: data[:-9])


def reword_a_report(trial):
    edit(file_of(trial, "reports/*.md"), lambda data: data.replace(b"SQL", b"XML"))


def edit_the_users_file(trial):
    trial.project.write("notes.txt", "other")


def change_the_users_config(trial):
    trial.scenario.repository.git("config", "user.name", "Other")


def make_a_branch(trial):
    trial.scenario.repository.git("branch", "other")


def history_of(trial):
    [path] = (trial.project.home / ".okstra/costs").iterdir()
    return path


def count_a_call_twice(trial):
    edit(history_of(trial), lambda data: data + data.replace(b'"follow-up"', b'"double"'))


def lose_the_history_of_costs(trial):
    history_of(trial).unlink()


def call_an_agent_off_the_record(trial):
    start_worker(trial, "stranger", 1, "true").wait()


def judge_spoilt(scenario, spoil, folder):
    with trial_of(scenario, "cli-wrapper", folder) as trial:
        done = trial.project.okstra(*trial.scenario.arguments)
        expected = trial.result(done)
        trial.take_stock()
        spoil(trial)
        trial.descendants.end()
        trial.assert_ended_well(done, expected)


@pytest.mark.parametrize(
    ("scenario", "spoil", "complaint"),
    [
        (Dispatch, run_a_completed_job_again, "a was run again"),
        (Dispatch, overlap_a_dead_attempts_grandchild, "two attempts of doomed overlapped"),
        (Dispatch, use_an_attempts_number_twice, "attempt 1 of doomed ran twice"),
        (Dispatch, cut_the_journal, "the journal has lost events"),
        (Dispatch, complete_a_job_that_never_finished, "agent was completed, but never finished"),
        (Dispatch, change_an_outcome, "results differs"),
        (Dispatch, count_a_call_twice, "2 calls of agents are counted as 3"),
        (Dispatch, lose_the_history_of_costs, "2 calls of agents are counted as 0"),
        (Dispatch, call_an_agent_off_the_record, "attempt 1 of stranger is not on record"),
        (Dispatch, tear_a_json_file, r"\.json is unreadable"),
        (Dispatch, garble_a_jsonl_file, r"\.jsonl is unreadable"),
        (CrossVerification, rewrite_a_result, "the result of ann-worker has changed"),
        (CrossVerification, leave_a_worktree, "worktrees survive"),
        (CrossVerification, tear_a_report, r"\.html is unreadable"),
        (CrossVerification, reword_a_report, "validate-run fails"),
        (CrossVerification, edit_the_users_file, "the user's files changed"),
        (CrossVerification, change_the_users_config, "the user's git changed"),
        (CrossVerification, make_a_branch, "the user's refs changed"),
    ],
)
def test_a_spoilt_run_is_noticed(warm, tmp_path, scenario, spoil, complaint):
    with pytest.raises(AssertionError, match=complaint):
        warm(judge_spoilt, scenario, spoil, tmp_path)


def repeat_a_job_between_two_looks(folder):
    with trial_of(Dispatch, "cli-wrapper", folder) as trial:
        done = trial.project.okstra(*trial.scenario.arguments)
        run_a_completed_job_again(trial)
        trial.descendants.end()
        trial.assert_ended_well(done, {})


def test_a_repeat_is_noticed_with_no_kill_between_the_two_runs(warm, tmp_path):
    with pytest.raises(AssertionError, match="a was run again"):
        warm(repeat_a_job_between_two_looks, tmp_path)


def test_a_start_in_a_pause_is_noticed():
    start, pause, unpause = (
        {"event": e} for e in ("attempt.started", "run.paused", "run.unpaused")
    )
    must.nothing_starts_in_a_pause([start, pause, unpause, start])

    with pytest.raises(AssertionError, match="a job began in a pause"):
        must.nothing_starts_in_a_pause([pause, start])


def leave_an_orphan(folder):
    with trial_of(Dispatch, "cli-wrapper", folder) as trial:
        start_worker(trial, "w", 1, "true").wait()
        must.no_process_survives(trial.descendants, seconds=0)


def test_an_orphan_in_a_session_of_its_own_is_noticed(warm, tmp_path):
    with pytest.raises(AssertionError, match="processes survive"):
        warm(leave_an_orphan, tmp_path)


@pytest.mark.usefixtures("needs_tmux")
def test_a_pane_is_noticed(project):
    project.tmux("new-session", "-d", held("pane"))

    with pytest.raises(AssertionError, match="panes survive"):
        must.no_pane_survives(project)
