import json
import os
import shutil
import subprocess

import pytest

from okstra.hosts import managed_marker
from tests.support import SYSTEM_PATH, job

EVERY_HOST = [f"--host={name}" for name in ("claude", "codex", "opencode", "gemini")]
SKILL, SETTINGS = ".claude/skills/okstra/SKILL.md", ".claude/settings.json"
OWN_HOOK = {"type": "command", "command": "echo bye"}
USERS = {"model": "é", "hooks": {"SessionEnd": [{"hooks": [OWN_HOOK]}]}, "env": {}}


def tree(folder):
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def init(project, *flags):
    return project.okstra("init", "--host", "claude", "--json", *flags)


def actions(outcome):
    return [change["action"] for change in outcome.json["changes"]]


def commands(path, event):
    groups = json.loads(path.read_bytes())["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize(
    ("flags", "folders"),
    [
        ([], ["project/.claude", "project/.codex", "project/.opencode", "project/.gemini"]),
        (["--global"], ["home/.claude", "home/.codex", "home/.config/opencode", "home/.gemini"]),
    ],
)
def test_every_host_gets_a_skill_and_removal_leaves_no_trace(project, flags, folders):
    top = project.root.parent
    before = tree(top)

    assert project.okstra("init", *EVERY_HOST, *flags).code == 0
    assert set(top.rglob("SKILL.md")) == {top / f"{f}/skills/okstra/SKILL.md" for f in folders}
    assert (top / folders[1] / "skills/okstra/../../okstra/bin/okstra").is_file()

    installed = tree(top)
    assert set(actions(project.okstra("init", "--json", *EVERY_HOST, *flags))) == {"unchanged"}
    assert tree(top) == installed

    assert project.okstra("init", "--remove", *flags).code == 0
    assert tree(top) == before


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(USERS),
        json.dumps(USERS, indent="\t", ensure_ascii=False) + "\n",
        "\ufeff" + json.dumps(USERS, indent=4).replace("\n", "\r\n"),
        '{ "big" : 1e400 , "a":1.10, "a":"\\/" }\n\n',
        '{"hooks": {"SessionStart": [ ], "SessionEnd": [\n]}}',
        '{"hooks": {"SessionStart": [null, {"hooks": 1}, {"hooks": [2, {}]}]}}',
        '{"hooks": {}}',
        "{}",
        "{\n}\n",
        "",
        "\ufeff\r\n",
    ],
)
def test_settings_survive_byte_for_byte(project, text):
    settings = project.write(SETTINGS, text)
    settings.chmod(0o660)
    before = tree(project.root)

    assert init(project).code == init(project).code == 0
    installed = settings.read_bytes()
    assert installed.count(b"|| exit 0") == 3
    assert "hooks" in json.loads(installed)
    remaining = iter(installed)
    assert all(byte in remaining for byte in text.encode()), "init only inserts"

    assert init(project, "--remove").code == 0
    assert tree(project.root) == before


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b'{"a": 1,}', "line 1 column 9"),
        (b'// mine\n{"a": 1}', "line 1 column 1"),
        (b'{"a": NaN}', "NaN is not JSON"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"[]", "the top level is not an object"),
        (b'{"hooks": null}', "hooks is not an object"),
        (b'{"hooks": {"SessionEnd": {}}}', "hooks.SessionEnd is not an array"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_settings_that_cannot_be_parsed_are_left_alone(project, data, why):
    settings = project.write(SETTINGS, "")
    settings.write_bytes(data)
    before = tree(project.root)

    done = init(project)

    assert (done.code, actions(done)) == (1, ["added", "failed"])
    assert f"{settings} was left alone" in done.stderr
    assert why in done.stderr
    assert init(project, "--remove").code == 0
    assert tree(project.root) == before


def test_symlinked_settings_and_empty_folders_stay(project):
    (project.root / ".claude/skills").mkdir(parents=True)
    (project.root / ".gemini").mkdir()
    dotfile = project.write("dotfiles/claude.json", "{}\n")
    (project.root / SETTINGS).symlink_to(dotfile)
    before = tree(project.root)

    project.okstra("init", *EVERY_HOST)
    assert len(commands(dotfile, "SessionEnd")) == 2

    project.okstra("init", "--remove")
    assert tree(project.root) == before


def test_what_the_user_edits_or_adds_is_kept(project):
    init(project)
    skill = project.write(SKILL, project.read(SKILL).replace("Prefer", "Avoid")).read_text()
    settings = json.loads(project.read(SETTINGS).replace("--reap", "--reap --keep mine"))
    settings["hooks"]["SessionStart"][0]["hooks"].append(OWN_HOOK)
    path = project.write(SETTINGS, json.dumps(settings | {"model": "opus"}))

    assert actions(init(project)) == ["kept", "unchanged"]
    assert actions(init(project, "--remove")) == ["kept", "kept"]

    assert project.read(SKILL) == skill
    assert commands(path, "SessionStart") == ["echo bye"]
    assert ["--keep mine" in command for command in commands(path, "SessionEnd")] == [True]
    assert json.loads(path.read_text())["model"] == "opus"


def test_an_older_versions_files_are_updated_in_place(project, monkeypatch):
    monkeypatch.setattr(managed_marker, "VERSION", "0.0.1")
    project.write(SKILL, managed_marker.MARKDOWN.apply("Old words.\n").replace("\n", "\r\n"))
    old = {
        "type": "command",
        "command": managed_marker.SHELL.apply("okstra-trace-cleanup.sh --old"),
    }
    path = project.write(SETTINGS, json.dumps({"hooks": {"SessionEnd": [{"hooks": [old]}]}}))

    assert actions(init(project)) == ["updated", "updated"]
    assert len(commands(path, "SessionEnd")) == 2
    assert "0.0.1" not in project.read(SKILL) + project.read(SETTINGS)


def test_git_sees_only_files_that_suit_every_machine(project):
    def git(*arguments):
        argv = ["git", *arguments]
        return subprocess.check_output(argv, cwd=project.root, env=project.env, text=True)

    git("init", "-q")
    init(project)

    assert git("status", "-suall").split() == ["??", SETTINGS, "??", SKILL]
    for name in (SETTINGS, SKILL):
        assert str(project.root.parent) not in project.read(name)
        assert os.readlink(project.root / ".claude/okstra/bin/okstra") not in project.read(name)


@pytest.mark.parametrize("flags", [[], ["--global"]])
def test_the_hooks_need_no_path_and_are_silent_where_okstra_is_missing(project, flags):
    project.dispatch([job("w", "true")])
    project.okstra("worker", "start", "--worker", "reviewer")
    init(project, *flags)
    folder = (project.home if flags else project.root) / ".claude"
    [command] = commands(folder / "settings.json", "SessionStart")

    def fire():
        env = project.env | {"PATH": SYSTEM_PATH, "CLAUDE_PROJECT_DIR": str(project.root)}
        event = json.dumps({"cwd": str(project.root)})
        return subprocess.check_output(
            command, shell=True, input=event, env=env, text=True, stderr=subprocess.STDOUT
        )

    assert "pending: reviewer" in fire()
    shutil.rmtree(folder / "okstra")  # As in a colleague's clone.
    assert fire() == ""
    project.okstra("worker", "finish", "--worker", "reviewer")
    init(project, "--remove", *flags)
    assert not folder.exists()


def test_only_hosts_that_are_found_are_set_up(project):
    project.env["PATH"] = str(project.bin)
    assert project.okstra("init").code == 2

    project.install("codex", "")
    (project.home / ".gemini").mkdir()
    changes = project.okstra("init", "--json").json["changes"]

    assert [change["host"] for change in changes] == ["codex", "gemini"]


@pytest.mark.parametrize("arguments", [["nowhere"], [".", "--global"], ["--host", "vim"]])
def test_bad_usage_changes_nothing(project, arguments):
    before = tree(project.root.parent)
    assert init(project, *arguments).code == 2
    assert tree(project.root.parent) == before
