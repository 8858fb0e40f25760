"""Results that are too long for a prompt can be read and searched with each CLI's own tools."""

import os
import subprocess
from pathlib import Path

import pytest

from okstra.journal.file import JournalReader
from okstra.journal.project import find_run
from okstra.supervisor.inputs import folder_name
from tests.real_clis.conftest import bundled_with_codex
from tests.real_clis.test_gemini_and_opencode import MODELS, call, read
from tests.support import agent, job

pytestmark = pytest.mark.real_cli


def serve(request, cli, folder):
    """Have the model read the first result, and search all of them for the second."""
    first = f"{folder}/1-short.md"
    if cli in MODELS:
        search = {"gemini": ("grep_search", "dir_path"), "opencode": ("grep", "path")}[cli]
        searching = call(search[0], pattern="needle", **{search[1]: folder})
        return request.getfixturevalue("mock_model_b")(*read(cli, first), *searching)
    turns = {
        "claude": [
            {"read": first},
            {"call": ["Grep", {"pattern": "needle", "path": folder, "output_mode": "content"}]},
        ],
        "codex": [{"shell": f"cat {first}"}, {"shell": f"rg needle {folder}"}],
    }
    return request.getfixturevalue("mock_model")(turns=turns[cli])


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_an_agent_reads_and_searches_long_inputs(request, project, cli, worktree):
    project.env["PATH"] += os.pathsep + str(bundled_with_codex("rg").parent)
    identity = "-c user.name=A -c user.email=a@example.com"
    script = f"git init -q && git {identity} commit -q --allow-empty -m First"
    subprocess.run(script, shell=True, cwd=project.root, check=True)
    if worktree:  # Some people keep their home in a repository that ignores everything.
        subprocess.run(
            "git init -q && echo '*' > .gitignore", shell=True, cwd=project.home, check=True
        )
    else:  # These make gemini and opencode start outside the project, with more rules.
        for name, text in {".env": "", ".geminiignore": ".env", "opencode.json": "{}"}.items():
            project.write(name, text)
    jobs = [
        job("short", "echo words-to-read"),
        job("long", "seq 60000; echo needle-in-the-long-one"),
    ]
    run = project.dispatch(jobs).json["runId"]
    with JournalReader(find_run(project.root, run)) as journal:
        journal.read()
        name = folder_name(journal.layout, journal.state, "merge")
    folder = str(Path(project.env["OKSTRA_HOME"], "inputs", name, "1"))
    requests = serve(request, cli, folder)
    keys = {"model": MODELS.get(cli), "retries": 0, "worktree": worktree, "inputs": True}

    done = project.dispatch(
        [agent("merge", cli, dependsOn=["short", "long"], **keys)], "--run", run
    )

    assert done.endings["merge"] == ("completed", None)
    assert folder in project.read(done.rows["merge"]["promptPath"])
    seen = requests.read_text()
    assert ("words-to-read" in seen, "needle-in-the-long-one" in seen) == (True, True)
