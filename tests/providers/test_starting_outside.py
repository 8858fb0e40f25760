"""A CLI that obeys files in its folder is never started near the project's."""

import json
from pathlib import Path

import pytest

from tests.support import agent, recording


def dispatch_gemini(project, *, first="true", **keys):
    notes = f"pwd -P > {project.root}/started-in; cat > {project.root}/prompt"
    project.install("gemini", f"{notes}; {first}; cat {recording('gemini', 'ok')}")
    done = project.dispatch([agent("w", "gemini", retries=0, **keys)])
    return done.endings["w"], Path(project.read("started-in").strip())


def test_it_starts_in_a_project_that_has_nothing_to_obey(project):
    (project.home / ".gemini").mkdir()

    assert dispatch_gemini(project) == (("completed", None), project.root)
    assert project.read("prompt") == "Why?"


@pytest.mark.parametrize("name", [".env", ".gemini/settings.json", "src/.env"])
def test_it_starts_in_a_folder_of_its_own_and_is_told_where_the_project_is(project, name):
    project.write("src/main.py", "")
    project.write(name, "")

    ending, folder = dispatch_gemini(project, cwd="src")

    assert (ending, folder.parent) == (("completed", None), project.home / ".okstra/outside")
    assert project.read("prompt").startswith(f"The project is in {project.root}/src,")
    assert not folder.exists()


def test_an_okstra_home_inside_the_project_is_not_outside(project):
    project.write(".env", "")
    project.env["OKSTRA_HOME"] = str(project.root / "state")

    _, folder = dispatch_gemini(project)

    assert folder.parent == project.home / ".okstra/outside"


def test_an_edit_that_missed_the_project_is_no_success(project):
    project.write(".env", "")

    ending, folder = dispatch_gemini(project, first="chmod u+w .; touch out.txt", access="write")

    assert ending == ("error", "result-invalid")
    assert not folder.exists()


def test_opencode_keeps_the_users_inline_config_but_not_its_lsp(project):
    script = f"printenv OPENCODE_CONFIG_CONTENT > config; cat {recording('opencode', 'ok')}"
    project.install("opencode", script)
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps({"model": "mine/m", "lsp": True})}

    assert project.dispatch([agent("w", "opencode", env=env)]).code == 0

    config = json.loads(project.read("config"))
    assert (config["model"], config["lsp"]) == ("mine/m", False)
