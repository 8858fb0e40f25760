"""Ways in which a run or a worker could pass for completed without its work."""

import json
import shlex

import pytest

import okstra
from tests.support import job


def materialize(project, *flags):
    project.define_providers(ann="""echo '{"findings": []}'""", bob="""echo '{"findings": []}'""")
    return project.okstra("agent-prompt", "materialize", "Why?", "--json", *flags).json


def assert_awaits_dispatch(project, made):
    """Return the step that the user is told to take."""
    for command in (["wait"], ["resume"], ["resume", "--detach"]):
        done = project.okstra(*command, "--json")
        assert (done.code, done.json["status"]) == (1, "interrupted")
    with okstra.open_run(project_root=project.root) as run:
        assert not run.succeeded
        assert run.snapshot().awaits_dispatch
    assert json.loads(project.read(made["teamStatePath"]))["status"] == "interrupted"
    probe = ["worker-liveness", "--wait", "--team-state", made["teamStatePath"]]
    assert project.okstra(*probe, "--launch-grace", 0).code == 64
    text = project.okstra("status").stdout
    assert "okstra resume" not in text
    return shlex.split(text.split("`")[1])[1:]


def test_prompts_that_are_not_dispatched_are_no_completed_run(project):
    made = materialize(project, "--workers", "ann")
    assert project.okstra(*assert_awaits_dispatch(project, made)).code == 0
    assert project.okstra("wait").code == 0

    materialize(project, "--workers", "bob", "--run", made["runId"])

    assert project.okstra(*assert_awaits_dispatch(project, made)).code == 0
    assert project.okstra("wait", "--json").json["counts"]["completed"] == 2


def test_a_run_with_nothing_dispatched_can_be_given_up(project):
    materialize(project, "--workers", "ann")

    assert project.okstra("cancel", "--json").json["status"] == "cancelled"
    assert (project.home / ".okstra/active.jsonl").read_text() == ""
    assert project.okstra("resume").code == 1


def test_a_job_that_fails_beside_a_completed_workflow_fails_the_run(project):
    project.define_providers(ann="""echo '{"findings": []}'""")
    run_id = project.okstra("run", "Why?", "--workers", "ann", "--json").json["runId"]
    assert project.okstra("wait").code == 0

    project.dispatch([job("added", "false")], "--run", run_id)

    done = project.okstra("wait")
    assert (done.code, "did not complete: added" in done.stdout) == (1, True)


@pytest.mark.parametrize("jobs", [[], [job("other", "true")]])
def test_what_a_failed_worker_inside_the_lead_left_is_no_result(project, jobs):
    if jobs:
        project.dispatch(jobs)
    row = project.okstra("worker", "start", "--worker", "me", "--json").json
    probe = ["worker-liveness", "--team-state", row["teamStatePath"], "--worker", "me"]
    result = project.write(row["resultPath"], "half of an answer")
    project.okstra("worker", "finish", "--worker", "me", "--status", "error")

    assert project.okstra(*probe, "--wait").states == {"me": "failed"}
    assert project.okstra("resume").code == 1

    result.touch()  # As if the new attempt began within the slack that clocks are given.
    project.okstra("worker", "start", "--worker", "me")

    assert project.okstra(*probe).states == {"me": "live"}
    assert project.okstra("worker", "finish", "--worker", "me").code == 1
