"""The GitHub Action, and the manual's jobs for GitHub and GitLab."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.forge.conftest import CENTS
from tests.support import REPOSITORY
from tests.tools.mock_forge import TOKEN, MockGitLab

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def test_no_input_is_written_into_a_script():
    assert [step["name"] for step in STEPS if "${{" in step["run"]] == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_action_and_the_manuals_workflow(tmp_path):
    manual = (REPOSITORY / "docs/reference/pull-requests.md").read_text()
    [workflow] = re.findall(r"(?s)```yaml\n(name: .*?)```", manual)
    # actionlint reads only an action's inputs and outputs, so its steps are put into a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": STEPS}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (folder := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (folder / "manual.yml").write_text(workflow.replace("OWNER/okstra@main", "./"))
    (folder / "steps.yml").write_text(yaml.safe_dump(steps))
    shutil.copy(REPOSITORY / "action.yml", tmp_path)

    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def run_action(github, tmp_path, **inputs):
    (tmp_path / "okstra").symlink_to(Path(sys.executable).parents[1])  # As if it were installed.
    given = {name: str(each["default"]) for name, each in ACTION["inputs"].items()}
    given |= {"pr": "12", "github-token": TOKEN, "workers": "ann,bob", "fail-on": "high"} | inputs
    step = STEPS[-1]
    env = {
        name: given[re.search(r"inputs\.(\S+)", value)[1]] for name, value in step["env"].items()
    }
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "outputs")}
    return run_script(github, step["run"], env)


def run_script(hosted, script, env):
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
        cwd=hosted.project.root,
        env=hosted.project.env | env,
        capture_output=True,
        text=True,
    )


@pytest.mark.real_processes
def test_its_script_reviews_posts_and_keeps_the_exit_code(github, tmp_path):
    github.seat(CENTS)
    github.clone_anew("--depth=1")
    arguments = "--exclude\n*.txt\n--exclude  *.md\n\nLook at $(touch pwned) too\n"

    done = run_action(github, tmp_path, arguments=arguments)

    assert (done.returncode, github.places) == (1, [("shop/refunds.py", 5)]), done.stdout
    assert "--fail-on high is met by 1 finding" in done.stdout
    assert "NOTES.md" in github.forge.summary.partition("Left out")[2]
    assert not (github.project.root / "pwned").exists()
    outputs = dict(line.split("=") for line in (tmp_path / "outputs").read_text().split())
    assert outputs["run-id"] == "review/error-analysis-001"
    assert Path(outputs["report"]).is_file()


@pytest.mark.real_processes
def test_its_script_fails_plainly_if_okstra_gives_no_result(github, tmp_path):
    done = run_action(github, tmp_path, arguments="--help")

    assert (done.returncode, "Traceback" in done.stdout) == (2, False)
    assert re.search(r"(?m)^::\w{64}::\n::error::okstra ended with code 0", done.stdout)


@pytest.mark.real_processes
@pytest.mark.parametrize("hosted", [MockGitLab], indirect=True)
def test_the_manuals_gitlab_job_posts_and_keeps_the_exit_code(hosted):
    manual = (REPOSITORY / "docs/reference/pull-requests.md").read_text()
    [job] = re.findall(r"(?s)```yaml\n(okstra:.*?)```", manual)
    lines = [line for line in yaml.safe_load(job)["okstra"]["script"] if " install " not in line]
    script = "\n".join(lines).replace("/opt/okstra", str(Path(sys.executable).parents[1]))
    hosted.seat(CENTS)
    env = {"CI_MERGE_REQUEST_IID": "12", "CI_MERGE_REQUEST_DIFF_BASE_SHA": hosted.forge.fork_point}

    done = run_script(hosted, script.replace("claude,codex", "ann,bob"), env)

    assert (done.returncode, hosted.places) == (1, [("shop/refunds.py", 5)]), done.stderr
