import json

from tests.support import job


def test_a_worker_inside_the_lead_from_start_to_finish(project):
    run = project.dispatch([job("tests", "true")]).json
    who = ["--run", run["runId"], "--worker", "me", "--json"]
    probe = ["worker-liveness", "--team-state", run["teamStatePath"], "--worker", "me"]

    row = project.okstra("worker", "start", *who, "--role", "critic").json
    assert (row["status"], row["livenessMode"]) == ("in-progress", "audit-heartbeat")
    assert project.okstra("worker", "heartbeat", *who, "--step", "reading\ncode").code == 0
    assert "- PROGRESS: reading code 20" in project.read(row["auditSidecarPath"])
    assert project.okstra(*probe).states == {"me": "live"}
    assert project.okstra(*probe, "--max-idle", 0).states == {"me": "stalled"}
    project.dispatch([job("after", "true", dependsOn=["me"])], "--run", run["runId"], "--detach")

    project.write(row["resultPath"], "findings")
    assert project.okstra(*probe, "--wait").code == 0
    assert project.okstra("worker", "finish", *who).code == 0
    assert project.okstra("wait", "--json").endings["after"] == ("completed", None)


def test_finishing_without_a_result_is_a_failure_and_starting_again_is_a_new_attempt(project):
    project.okstra("worker", "start", "--worker", "me")

    finished = project.okstra("worker", "finish", "--worker", "me", "--json")

    assert (finished.code, finished.json["reason"]) == (1, "result-missing")
    assert project.okstra("worker", "heartbeat", "--worker", "me").code == 2
    assert project.okstra("worker", "start", "--worker", "me", "--json").json["attempt"] == 2


def test_a_supervised_row_and_a_bad_id_are_refused(project):
    project.dispatch([job("w", "true")])

    for arguments in (
        ["start", "--worker", "w"],
        ["finish", "--worker", "w"],
        ["start", "--worker", "../x"],
    ):
        assert project.okstra("worker", *arguments).code == 2


def test_an_observed_error_is_one_record(project):
    run = project.dispatch([job("w", "true")]).json
    observed = ["--worker", "w", "--error-type", "contract-violation", "--message", "no\nsidecar"]

    assert project.okstra("error-log", "append-observed", *observed).code == 0

    record = json.loads(project.read(run["errorsLogPath"]))
    assert (record["workerId"], record["errorType"], record["message"]) == (
        "w",
        "contract-violation",
        "no\nsidecar",
    )
