"""What an attempt has on a node, and what comes back from it."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.panel import DOUBLE, Panel, classes, report_of
from tests.ray.clusters import PATIENCE_SECONDS, Cluster, driver_of
from tests.support import agent, held, job, recording, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.timeout(300)]

APART = {"backend": "ray", "resources": {"apart": 1}}


def test_the_worker_gets_the_nodes_environment_with_the_jobs_on_top(project, on_ray):
    project.env |= {"OF_THE_LEAD": "1", "ANTHROPIC_API_KEY": "dummy", "OWN": "same here"}
    done = project.dispatch([job("w", ["env"], env={"OWN": "same here"})])

    lines = project.read(done.rows["w"]["logPath"]).splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert not {"OF_THE_LEAD", "OKSTRA_HOME", "RAY_AUTH_TOKEN"} & env.keys()
    assert env["PATH"].startswith(f"{on_ray.folder}/bin:")
    expected = {
        "NODE": "head",
        "HOME": f"{on_ray.folder}/home",
        "PWD": str(project.root),
        "OWN": "same here",
        "ANTHROPIC_API_KEY": "dummy",
        "OKSTRA_WORKER_ID": "w",
        "OKSTRA_DEPTH": "1",
    }
    assert env.items() >= expected.items()


def test_a_cli_that_would_obey_the_project_starts_outside_it_on_the_node(project, on_ray):
    project.write(".gemini/settings.json", "{}")
    project.install("gemini", f"pwd > {project.root}/started; cat {recording('gemini', 'ok')}")

    assert project.dispatch([agent("w", "gemini")]).code == 0

    assert Path(project.read("started").strip()).parent.name == "outside"
    assert list((project.home / ".okstra/outside").iterdir()) == []


def test_an_edit_that_missed_the_project_is_no_success_on_a_node_either(project, on_ray):
    project.write(".env", "")
    project.install("gemini", f"chmod u+w .; touch out.txt; cat {recording('gemini', 'ok')}")

    done = project.dispatch([agent("w", "gemini", access="write", retries=0)])

    assert done.endings["w"] == ("error", "result-invalid")
    assert list((project.home / ".okstra/outside").iterdir()) == []


def test_a_flood_is_held_back_by_a_stopped_supervisor_and_costs_no_memory(project, on_ray):
    size = 256 * 2**20
    script = f"{held('begin')}; head -c {size} /dev/zero; {held('end')}"
    run = project.dispatch([job("w", script, idleTimeoutSeconds=600)], "--detach")
    project.process("begin")
    supervisor, log = psutil.Process(run.json["supervisorPid"]), Path(run.rows["w"]["logPath"])
    driver = driver_of(supervisor.pid)
    memory_before = driver.memory_info().rss

    supervisor.suspend()
    try:
        project.release("begin")
        wait_until(lambda: log.stat().st_size)
        time.sleep(1)  # A chance to run ahead.
        assert log.stat().st_size < 4 * 2**20
    finally:
        supervisor.resume()

    wait_until(lambda: log.stat().st_size == size, PATIENCE_SECONDS)
    assert driver.memory_info().rss - memory_before < size / 4
    project.release("end")
    assert project.okstra("wait").code == 0
    for path in (log, Path(run.rows["w"]["resultPath"])):
        path.unlink()


@pytest.fixture
def disk(project, tmp_path):
    """What a node named `apart` has at the project's path. It has no run folder."""
    (disk := tmp_path / "disk").mkdir()
    mount = ["sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh"]
    apart = ["unshare", "--map-root-user", "--mount", *mount, str(disk), str(project.root)]
    if subprocess.run(["env", *apart, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    with Cluster() as cluster:
        cluster.add_node("apart", {"apart": 2}, prefix=apart)
        cluster.serve(project)
        yield disk
        assert list(cluster.scratch.glob("okstra-*")) == []


def test_nothing_passes_through_a_shared_disk(project, disk):
    (project.root / "only-here").mkdir()
    project.install("claude", f"cat > sent; cat {recording('claude', 'ok')}")
    prompt = "línea\n" * 100_000
    jobs = [
        job("log", r'test ! -e "$OKSTRA_RUN_DIR" && printf "\377" && cat', prompt=prompt),
        job("result", 'cp "$OKSTRA_PROMPT_PATH" "$OKSTRA_RESULT_PATH"', prompt=prompt),
        job("named", "echo mine > out/named.md", resultPath="out/named.md"),
        job("stale", "true", resultPath="stale.md"),
        job("astray", "true", cwd="only-here"),
        agent("agent", "claude"),
    ]
    (disk / "stale.md").write_text("from last week")

    done = project.dispatch(jobs, defaults=APART)

    assert Path(done.rows["log"]["logPath"]).read_bytes() == b"\xff" + prompt.encode()
    assert project.read(done.rows["result"]["resultPath"]) == prompt
    assert project.read("out/named.md") == "mine\n"
    assert project.read(done.rows["agent"]["resultPath"]) == "The answer is 42."
    assert done.endings["stale"] == ("error", "result-missing")
    assert "only-here: No such file or directory, on node" in done.rows["astray"]["message"]
    assert sorted(os.listdir(disk)) == ["out", "sent", "stale.md"]
    assert not (project.root / "sent").exists()


def test_a_result_path_of_your_own_is_kept_inside_the_run_folder_too(project, disk):
    path = ".okstra/tasks/mine/runs/dispatch/notes.md"
    jobs = [job("w", f"echo mine > {path}", resultPath=path)]

    done = project.dispatch(jobs, defaults=APART, taskKey="mine")

    assert (project.root / path).parent == Path(done.json["runDir"])
    assert (done.code, project.read(path)) == (0, "mine\n")


def test_a_question_is_cross_verified_as_it_is_here_with_no_shared_disk(project, disk):
    panel = Panel(project)
    panel.seat_three()
    panel.seat("dee", on_roster=False, critic=[None, {"findings": []}], **{"report-writer": "So."})
    panel.names += ["ruff", "bandit"]
    for provider in panel.config["providers"].values():
        provider["command"][:0] = ["sh", "-c", 'echo "$NODE" >> ~/nodes; exec "$@"', "sh"]
    (project.home / ".okstra/config.json").write_text(json.dumps(panel.config))
    shutil.copytree(project.root / "shop", disk / "shop")
    roles = ["--critic", "dee", "--report-writer", "dee"]

    there = panel.run(*roles, "--backend", "ray")

    assert {(row["status"], row["backend"]) for row in there.rows.values()} == {
        ("completed", "ray")
    }
    assert set((project.home / "nodes").read_text().split()) == {"head", "apart"}
    assert project.okstra("validate-run").code == 0
    assert os.listdir(disk) == ["shop"]
    here = panel.run(*roles)
    assert (there.code, classes(report_of(there))) == (here.code, classes(report_of(here)))
    assert classes(report_of(there))[DOUBLE["summary"]] == "full-consensus"  # By votes alone.


def test_a_review_stays_here_with_its_checkout_and_says_so(project, on_ray):
    panel = Panel(project)
    panel.commit()
    project.write("shop/new.py", "eval(input())\n")

    done = project.okstra("review", "--workers", "ruff,bandit", "--backend", "ray", "--json")

    assert {(row["status"], row["degradedFrom"]) for row in done.rows.values()} == {
        ("completed", "ray")
    }


def test_a_nodes_locale_changes_no_argument_variable_or_path(project):
    (project.root / "é").mkdir()
    script = 'printf "%s|" "$0" "$WORD" "${PWD##*/}" > "$OKSTRA_RESULT_PATH"; cat >> 답.md'
    keys = {"env": {"WORD": "ñ"}, "cwd": "é", "resultPath": "é/답.md", "prompt": "ü"}
    with Cluster() as cluster:
        cluster.add_node("ascii", {"apart": 1}, prefix=["env", "LC_ALL=C", "PYTHONUTF8=0"])
        cluster.serve(project)
        done = project.dispatch([job("작업", ["sh", "-c", script, "한"], **keys)], defaults=APART)

    assert done.endings == {"작업": ("completed", None)}
    assert project.read("é/답.md") == "한|ñ|é|ü"


def test_a_node_that_lacks_okstra_is_named_as_the_cause(project):
    project.write(
        "site/sitecustomize.py", "import sys; sys.modules['okstra.backends.ray.node'] = None"
    )
    with Cluster() as cluster:
        cluster.add_node("bare", {"apart": 1}, prefix=["env", f"PYTHONPATH={project.root}/site"])
        cluster.serve(project)
        done = project.dispatch([job("w", "true")], defaults=APART)

    assert done.endings == {"w": ("error", "did-not-launch")}
    assert "is it installed there?" in done.rows["w"]["message"]
