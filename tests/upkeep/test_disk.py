import os
import time
from pathlib import Path

import psutil

from tests.support import held, job


def age(run, days):
    os.utime(run["eventsPath"], (time.time() - days * 86_400,) * 2)


def test_the_inventory_counts_each_runs_files_once(project):
    project.dispatch([job("small-dispatch-002.x", "true")])
    project.dispatch([job("big", "head -c 1000000 /dev/zero")])

    big, small = project.okstra("logs", "--inventory", "--json").json["runs"]

    assert (big["runId"], big["bytes"] // 100_000, small["bytes"] // 100_000) == (
        "adhoc/dispatch-002",
        10,
        0,
    )
    assert "KiB" in project.okstra("logs", "--inventory").stdout


def test_the_inventory_counts_a_plans_earlier_versions(project):
    run = project.dispatch([job("w", "true")]).json
    project.write(f"{run['runDir']}/reports/final-report-dispatch-001.v1.md", "x" * 1_000_000)

    assert project.okstra("logs", "--inventory", "--json").json["bytes"] > 1_000_000


def test_prune_lists_first_and_spares_reports_and_unfinished_runs(project):
    project.define_providers(mine="""echo '{"findings": []}'""")
    asked = project.okstra("run", "Why?", "--workers", "mine", "--json").json
    old = project.dispatch(
        [job("w", "cat", prompt="shared", retries=1), job("x", "cat", prompt="own")]
    ).json
    recent = project.dispatch([job("w", "cat", prompt="shared")]).json
    crashed = project.dispatch([job("w", held("crashed"))], "--detach").json
    project.process("crashed")
    psutil.Process(crashed["supervisorPid"]).kill()
    live = project.dispatch([job("w", held("live"))], "--detach").json
    project.process("live")
    for run in (asked, old, crashed, live):
        age(run, 31)

    listed = project.okstra("prune", "--older-than", "30d", "--json").json
    assert [run["runId"] for run in listed["runs"]] == [asked["runId"], old["runId"]]
    assert Path(old["eventsPath"]).exists()
    assert project.okstra("prune", "--older-than", "30d", "--yes").code == 0

    left = {run["runId"] for run in project.okstra("status", "--all", "--json").json["runs"]}
    assert left == {run["runId"] for run in (recent, crashed, live)}
    assert not list(Path(old["runDir"]).rglob("*dispatch-001*"))
    assert [path.read_text() for path in Path(old["runDir"]).glob("prompts/sources/*")] == [
        "shared"
    ]
    assert Path(asked["reportDataPath"]).exists()
    assert (
        project.okstra("run", "Why?", "--workers", "mine", "--json").json["runId"].endswith("-002")
    )
    assert project.okstra("prune", "--older-than", "30").code == 2
