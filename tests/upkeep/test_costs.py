"""`okstra cost` counts every attempt once, whatever becomes of its run."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.stored import archive
from tests.support import FIXTURES, agent, held, job, recording, wait_until

ANSWER = f"cat {recording('claude', 'ok')}"


def cost(project, *flags, **options):
    done = project.okstra("cost", "--json", *flags, **options)
    assert done.code == 0
    return done.json


def history(project):
    return sorted(project.home.glob(".okstra/costs/*"))


@pytest.fixture
def paid(project):
    """What the one attempt of a finished run has cost."""
    project.install("claude", ANSWER)
    return project.dispatch([agent("a", "claude", model="opus"), job("b", "true")]).json["usage"]


def test_retries_and_follow_ups_count_once_and_outlive_prune_and_the_project(project):
    project.install(
        "claude",
        f"[ -e once ] || {{ touch once; cat {recording('claude', '500')}; exit 1; }}; {ANSWER}",
    )
    project.dispatch([agent("a", "claude", retries=1)])
    project.okstra("send", "a", "And then?")
    ends = [event["usage"] for event in project.events("attempt.ended")]
    before = cost(project)["total"]

    assert before["attempts"] == len(ends) == 3
    assert before["costUsd"] == pytest.approx(sum(usage["costUsd"] or 0 for usage in ends))
    assert project.okstra("prune", "--older-than", "0s", "--yes", "--json").json["runs"]
    assert cost(project)["total"] == before

    project.dispatch([agent("a", "claude")])  # It has the id of the pruned run.
    shutil.rmtree(project.root)
    [row] = cost(project, "--by", "project", cwd=project.home)["rows"]
    assert (row["key"], row["attempts"]) == (str(project.root), 4)


def test_reported_estimated_and_unknown_are_told_apart(project, paid):
    config = {
        "prices": {"m": {"input": 1000, "output": 1000}},
        "providers": {"mine": {"command": "echo hi"}},
    }
    project.write("../home/.okstra/config.json", json.dumps(config))
    project.install("codex", f"cat {recording('codex', 'ok')}")
    project.dispatch([agent("a", "codex", model="m"), agent("b", "mine")])

    report, text = cost(project), project.okstra("cost").stdout

    keys = ("key", "reportedUsd", "estimatedUsd", "unknownAttempts")
    assert [tuple(map(row.get, keys)) for row in report["rows"]] == [
        ("codex:m", None, 0.57, 0),
        ("claude:opus", paid["costUsd"], None, 0),
        ("mine", None, None, 1),
    ]
    assert report["total"]["costUsd"] == pytest.approx(0.57 + paid["costUsd"])
    assert text.splitlines()[3].split() == ["mine", "1", "unknown", "unknown", "1", "attempt"]
    assert "~$0.57" in text


@pytest.mark.parametrize(
    ("price", "amount", "shown"),
    [(None, None, "unknown"), (0, 0, "~$0.00"), (0.001, pytest.approx(0, abs=1e-5), "~<$0.0001")],
)
def test_tokens_are_shown_as_free_only_at_the_users_own_price_of_0(project, price, amount, shown):
    unpriced = (
        """sed 's/"cost":[0-9.]*/"cost":0/'"""  # As OpenCode reports a model of unknown price.
    )
    project.install("opencode", f"{unpriced} {recording('opencode', 'ok')}")
    assert project.dispatch([agent("a", "opencode", model="own/m")]).code == 0
    if price is not None:
        prices = {"own/m": {"input": price, "output": price}}
        project.write("../home/.okstra/config.json", json.dumps({"prices": prices}))

    total = cost(project)["total"]

    assert (total["costUsd"], total["unknownAttempts"]) == (amount, int(price is None))
    assert project.okstra("cost").stdout.splitlines()[1].split()[3] == shown


def test_a_model_that_only_the_cli_names_is_the_key(project):
    project.install("gemini", f"cat {recording('gemini', 'ok')}")
    project.dispatch([agent("a", "gemini")])

    assert [row["key"] for row in cost(project)["rows"]] == ["gemini:gemini-2.5-pro"]


def test_a_live_run_counts_from_anywhere_and_once_after_a_kill(project):
    project.install("claude", f'if [ "$OKSTRA_WORKER_ID" = b ]; then {held("b")}; fi; {ANSWER}')
    jobs = [agent("a", "claude"), agent("b", "claude", dependsOn=["a"])]
    run = project.dispatch(jobs, "--detach").json
    project.process("b")
    wait_until(lambda: any('"workerId":"b"' in path.read_text() for path in history(project)))
    live = cost(project, cwd=project.home)["total"]
    psutil.Process(run["supervisorPid"]).kill()
    wait_until(lambda: project.status().json["status"] == "interrupted")
    project.release("b")

    spent = project.okstra("resume", "--json").json["usage"]["costUsd"]

    total = cost(project, cwd=project.home)["total"]
    assert (live["attempts"], live["unknownAttempts"]) == (2, 1)
    assert (total["attempts"], total["unknownAttempts"], total["costUsd"]) == (3, 1, spent)


def test_a_copied_project_is_not_counted_again(project, paid):
    copy = shutil.copytree(project.root, project.root.with_name("copy"))
    saved = history(project)[0].read_text()

    assert cost(project, cwd=copy)["total"]["costUsd"] == paid["costUsd"]
    assert [path.read_text() for path in history(project)] == [saved]


@pytest.mark.parametrize("command", [["cost"], ["prune", "--older-than", "0s", "--yes"]])
def test_a_run_from_before_the_history_is_taken_in(project, command):
    sample = FIXTURES / "stored/workflow-1/implementation-finished.tar.xz"
    archive.unpack(sample, project.root.parent)
    rows = project.status().rows.values()
    agents = sum(row["attempt"] for row in rows if row["provider"])

    assert project.okstra(*command).code == 0

    shutil.rmtree(project.root)
    assert cost(project, "--since", "all", cwd=project.home)["total"]["attempts"] == agents > 0


def test_a_damaged_line_is_reported_and_the_rest_counts(project, paid):
    [path] = history(project)
    path.write_bytes(b'\xff{\n{"schemaVersion":"9.0"}\n' + path.read_bytes() + b'{"torn')

    done = project.okstra("cost", "--json", cwd=project.home)

    assert (done.code, done.json["total"]["costUsd"]) == (0, paid["costUsd"])
    assert f"{path}, line 1, " in done.stderr
    assert "line 2: written by a newer okstra" in done.json["problems"][1]


def test_an_unwritable_history_fails_no_run_and_stops_prune(project):
    blocker = project.write("../home/.okstra/costs", "")
    project.install("claude", ANSWER)
    assert project.dispatch([agent("a", "claude")]).code == 0

    refused = project.okstra("prune", "--older-than", "0s", "--yes")

    assert refused.code == 1
    assert "its costs cannot be saved" in refused.stderr
    report = cost(project)
    assert report["total"]["attempts"] == len(report["problems"]) == 1
    blocker.unlink()
    assert project.okstra("prune", "--older-than", "0s", "--yes").code == 0
    assert cost(project)["total"] == report["total"]


def test_a_worker_inside_the_lead_counts_as_unknown_until_its_tokens_are_read(project):
    project.dispatch([job("w", "true")])
    assert not history(project)
    assert cost(project)["total"]["costUsd"] is None

    assert (
        project.okstra("worker", "start", "--run", "dispatch-001", "--worker", "inside").code == 0
    )

    assert cost(project)["total"]["unknownAttempts"] == 1


@pytest.mark.parametrize(
    ("since", "days"), [("7d", 1), ("2w", 2), ("all", 2), ("999999999w", 2), ("2001-01-01", 2)]
)
def test_since_and_by_day(project, paid, since, days):
    [path] = history(project)
    line = json.loads(path.read_text().splitlines()[-1])
    then = (datetime.now(UTC) - timedelta(days=10)).isoformat()
    path.with_name("older.jsonl").write_text(
        json.dumps(line | {"startedAt": then, "endedAt": then})
    )

    keys = [row["key"] for row in cost(project, "--since", since, "--by", "day")["rows"]]

    assert (len(keys), keys) == (days, sorted(keys))


@pytest.mark.parametrize("since", ["soon", "-1d", "7", "9999-01-01"])
def test_a_bad_period_is_refused(project, since):
    refused = project.okstra("cost", "--since", since)

    assert (refused.code, "expected an age such as 7d" in refused.stderr) == (2, True)
