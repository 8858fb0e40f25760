import pytest

from tests.support import job


@pytest.mark.parametrize("about", [[], ["--worker", "holder"], ["--worker", "other"]])
def test_no_value_of_any_workers_env_is_recorded(project, about):
    jobs = [job("holder", "true", env={"KEY": "hunter2-secret"}), job("other", "true")]
    run = project.dispatch(jobs).json
    observed = ["--error-type", "leak", "--message", "it printed hunter2-secret", *about]

    done = project.okstra("error-log", "append-observed", *observed, "--json")

    assert done.json["message"] == "it printed [redacted]"
    assert project.read(run["errorsLogPath"]) == done.stdout


@pytest.mark.parametrize("about", [[], ["--worker", "w"]])
def test_an_error_is_recorded_even_if_the_journal_is_damaged(project, about):
    run = project.dispatch([job("w", "true")]).json
    with open(run["eventsPath"], "a") as journal:
        journal.write("garbage\n")

    done = project.okstra("error-log", "append-observed", "--type", "x", "--message", "hi", *about)

    assert done.code == 0
    assert '"message":"hi"' in project.read(run["errorsLogPath"])
