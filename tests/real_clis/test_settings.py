"""What the user and the project forbid holds for a worker, and what they allow does not."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.real_clis.conftest import bundled_with_codex
from tests.real_clis.test_gemini_and_opencode import call, plant, read, worker
from tests.support import OKSTRA, REPOSITORY, agent

pytestmark = pytest.mark.real_cli


def git(project, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project.root, env=project.env, check=True)


def commit(project, files):
    plant(project.root, files)
    git(project, "init", "--quiet")
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "Start")


def marked(*names):
    """Files that each hold a mark, by which to tell whether the model has seen them."""
    return {name: f"MARK<{name}>" for name in names}


def seen(requests):
    return set(re.findall(r"MARK<(.+?)>", requests.read_text()))


def denying(*rules):
    return {"permissions": {"deny": list(rules)}}


def append(path, text):
    path.write_text(path.read_text() + text)


SEARCH = {"call": ["Grep", {"pattern": "MARK", "output_mode": "content"}]}


def test_claude_keeps_to_the_deny_rules_from_a_subfolder(project, mock_model):
    names = [".env", "keys/a", "old (1), new/a", "mine.pem", "open.txt"]
    requests = mock_model(turns=[*({"read": name} for name in names), SEARCH])
    plant(project.root / "app", marked(*names))
    rules = denying("Read(./.env)", "Read(/app/keys/**)", "Read(app/old (1), new/**)")
    plant(project.root, {".claude/settings.json": rules})
    # With a value of the wrong type, claude ignores all of a file.
    plant(project.home, {".claude/settings.json": {"model": 5, **denying("Read(*.pem)")}})

    assert project.dispatch([agent("w", "claude", cwd="app")]).code == 0
    assert seen(requests) == {"open.txt"}


def test_a_review_keeps_to_rules_that_its_copy_lacks(project, mock_model):
    names = ["by-base", "by-local", "by-path", "open.txt"]
    answer = {"answer": '{"findings": []}'}
    requests = mock_model(turns=[*({"read": name} for name in names), SEARCH, answer])
    files = {".gitignore": "*.local.json", ".claude/settings.json": denying("Read(/by-base)")}
    commit(project, files | marked(*names))
    local = denying("Read(./by-local)", f"Read(/{project.root}/by-path)")
    plant(project.root, {".claude/settings.json": {}, ".claude/settings.local.json": local})

    assert project.okstra("review", "--workers", "claude").code == 0
    assert seen(requests) == {"open.txt"}


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_claude_stops_if_the_project_pins_another_endpoint(project, mock_model, name):
    requests = mock_model()
    pinned = project.env["ANTHROPIC_BASE_URL"] + "/gateway"
    plant(project.root, {f".claude/{name}": {"env": {"ANTHROPIC_BASE_URL": pinned}}})

    row = project.dispatch([agent("w", "claude")]).rows["w"]

    assert (row["reason"], row["attempt"]) == ("did-not-launch", 1)
    assert f"{name} pins an endpoint with ANTHROPIC_BASE_URL" in row["message"]
    assert not requests.exists()

    project.env["ANTHROPIC_BASE_URL"] = pinned
    assert project.dispatch([agent("w", "claude")]).code == 0
    assert json.loads(requests.read_text())["path"] == "/gateway/v1/messages"


def test_claude_is_confined_and_keeps_the_users_login(project, mock_model):
    outside = project.home / "notes"
    requests = mock_model(
        turns=[{"read": "open.txt"}, {"read": f"{outside}/a"}, {"write": f"{outside}/b"}]
    )
    plant(project.root, marked("open.txt"))
    plant(outside, marked("a"))
    del project.env["ANTHROPIC_API_KEY"]
    settings = {
        "permissions": {
            "allow": ["Read", "Edit", "Write"],
            "additionalDirectories": [str(outside)],
        },
        "apiKeyHelper": "echo dummy-from-helper",
        "env": {"ANTHROPIC_BASE_URL": project.env.pop("ANTHROPIC_BASE_URL")},
        "model": "the-users-model",
    }
    plant(project.home, {".claude/settings.json": settings})

    assert project.dispatch([agent("w", "claude", access="write")]).code == 0

    assert seen(requests) == {"open.txt"}
    assert not (outside / "b").exists()
    last = json.loads(requests.read_text().splitlines()[-1])
    assert (last["key"], last["body"]["model"]) == ("dummy-from-helper", "the-users-model")
    kept = [*(project.root / ".okstra").rglob("*"), *Path(project.env["TMPDIR"]).rglob("*")]
    assert not [path for path in kept if path.is_file() and b"from-helper" in path.read_bytes()]


def test_codex_starts_no_mcp_server_and_has_no_network(project, mock_model):
    def server(name):
        return f'\n[mcp_servers."{name}"]\ncommand = "touch"\nargs = ["{marks}/{name}"]\n'

    (marks := project.home / "marks").mkdir()
    requests = mock_model(turns=[{"shell": 'echo "MARK""<$CODEX_SANDBOX_NETWORK_DISABLED>"'}])
    files = {f"{folder}/.codex/config.toml": server(folder[-1]) for folder in ("a", "a/b")}
    commit(project, {".codex/config.toml": server("root"), "a/b/c/x": "", **files})
    trust = f'\n[projects."{project.root}"]\ntrust_level = "trusted"\n'
    network = "\n[sandbox_workspace_write]\nnetwork_access = true\n"
    append(project.home / ".codex/config.toml", trust + network + server("the.users"))

    jobs = [agent(access, "codex", cwd="a/b/c", access=access) for access in ("read", "write")]

    assert project.dispatch(jobs).code == 0
    assert not list(marks.iterdir())
    assert seen(requests) == {"1"}


def test_codex_with_its_own_model_provider_joins_the_roster(project, mock_model):
    mock_model(turns=[{"answer": '{"findings": []}'}])
    config = project.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("CODEX_API_KEY", "GATEWAY_KEY"))
    project.env["GATEWAY_KEY"] = project.env.pop("CODEX_API_KEY")
    del project.env["ANTHROPIC_API_KEY"]

    assert project.okstra("run", "Why?").code == 0
    assert {event["provider"] for event in project.events("attempt.started")} == {"codex"}


def test_the_documented_codex_recipe_passes_on_keys_and_proxies(project, mock_model):
    mock_model()
    [recipe] = re.findall(
        r"```toml\n(.*?)```", (REPOSITORY / "docs/reference/mcp.md").read_text(), re.DOTALL
    )
    append(project.home / ".codex/config.toml", f"\n{recipe}required = true\n")
    project.install("okstra", f'env > {project.root}/env; exec {OKSTRA} "$@"')

    argv = ["codex", "exec", "--skip-git-repo-check", "-"]
    subprocess.run(argv, input=b"Hi", cwd=project.root, env=project.env, timeout=90, check=True)

    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CODEX_API_KEY", "HTTPS_PROXY"):
        assert f"{name}={project.env[name]}" in project.read("env").splitlines()


def test_opencode_keeps_its_env_guard_and_the_deny_rules(project, mock_model_b):
    names = [".env", "app/.env.local", "keys/a", "mine.pem", ".env.example", "open.txt"]
    calls = [word for name in names for word in read("opencode", project.root / name)]
    requests = mock_model_b(*calls)
    rules = '{\n  // Ours.\n  "permission": {"read": {"keys/*": "deny", "*.env": "allow",}}}'
    commit(project, marked(*names) | {"opencode.jsonc": rules})
    users = {"permission": {"read": {"*.pem": "deny"}}}
    plant(project.home, {".config/opencode/opencode.json": users})

    assert project.dispatch([worker("opencode")]).code == 0
    assert seen(requests) == {".env.example", "open.txt"}


@pytest.mark.parametrize("has_rg", [True, False], ids=["rg", "git-grep"])
def test_gemini_keeps_to_the_ignore_files_when_it_starts_outside(project, mock_model_b, has_rg):
    root = project.root
    paths = ["private/a", "src/../private/a", "data/é (1).key", "local.txt", "data/public.key"]
    requests = mock_model_b(
        *(word for path in paths for word in read("gemini", f"{root}/{path}")),
        *read("gemini", "private/a"),
        *call("grep_search", pattern="MARK"),
        *(
            word
            for folder in ("", "/", "/data", "/private", "/src")
            for word in call("grep_search", pattern="MARK", dir_path=f"{root}{folder}")
        ),
    )
    if has_rg:
        (project.bin / "rg").symlink_to(bundled_with_codex("rg"))
    rules = {".geminiignore": "private/\n*.key\n!public.key\n", ".gitignore": "local.txt\n"}
    names = [
        "private/a",
        "data/é (1).key",
        "data/public.key",
        "local.txt",
        "src/local.txt",
        "src/a",
    ]
    commit(project, {".env": "", **rules, **marked(*names)})

    assert project.dispatch([worker("gemini")]).code == 0
    assert seen(requests) == {"data/public.key", "src/a"}
