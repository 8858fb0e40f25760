"""From the settings files on disk to a worker's command line."""

import json
import subprocess
import tomllib

import pytest

from okstra.intake.worker_settings import gather_settings
from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN
from okstra.providers.settings import CannotStart

URL = "https://user:secret@gateway.invalid"
CLAUDE_PIN = json.dumps({"env": {"ANTHROPIC_BASE_URL": URL}})
OPENCODE_PIN = json.dumps({"provider": {"ours": {"options": {"baseURL": URL}}}})


def invocation(project, name, cwd=None, model=None, env=None, **where):
    provider, cwd = BUILT_IN[name], cwd or project.root
    env = project.env | (env or {})
    settings = gather_settings(provider, cwd, env, project_root=project.root, **where)
    return provider.invocation(
        AgentOptions(model=model, access="read", cwd=str(cwd), settings=settings)
    )


def deny_rules(project, cwd=None, **where):
    argv = invocation(project, "claude", cwd, **where).argv
    return argv[argv.index("--disallowedTools") + 1 : argv.index("--setting-sources")]


def denying(*rules):
    return json.dumps({"permissions": {"deny": list(rules)}})


def write_home(project, name, text):
    (project.home / name).parent.mkdir(parents=True, exist_ok=True)
    (project.home / name).write_text(text)


def git(project, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project.root, env=project.env, check=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_rules_about_files_are_passed_on(project, encoding):
    permissions = {
        "deny": ["Read(./.env)", "Read(!.env)", "Bash(curl:*)", "Edit(/a (b)/**)"],
        "ask": ["Edit", "Read(keys/*)"],
        "allow": ["Read(//etc/**)"],
    }
    path = project.write(".claude/settings.json", "")
    path.write_text(json.dumps({"permissions": permissions}), encoding)

    assert deny_rules(project) == [
        "Read(./.env)",
        f"Edit(/{project.root}/a ?b?/**)",
        "Read(keys/*)",
    ]


@pytest.mark.parametrize("is_copy", [True, False], ids=["okstras", "the-users"])
def test_a_worktree_has_the_untracked_rules_of_the_main_checkout(project, is_copy):
    tree = project.home / "tree"
    git(project, "init", "--quiet")
    git(project, "commit", "--quiet", "--allow-empty", "--message", "Start")
    git(project, "worktree", "add", "--quiet", tree)
    project.write(".claude/settings.local.json", denying("Read(/keys/**)"))

    assert deny_rules(project, tree, is_copy=is_copy) == [f"Read(/{tree}/keys/**)"]


def test_a_change_cannot_lift_an_ignore_file(project):
    copy = project.home / "copy"
    project.write(".geminiignore", "*.key")
    project.write("a.key", "")
    git(project, "init", "--quiet")
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "Start")
    git(project, "clone", "--quiet", ".", copy)
    for top in (project.root, copy):
        (top / ".geminiignore").write_text("!a.key")

    policy = invocation(project, "gemini", copy, is_copy=True).private_file.text

    assert r"a\.key" in tomllib.loads(policy)["rule"][0]["argsPattern"]
    assert invocation(project, "gemini").private_file is None


@pytest.mark.parametrize(
    ("name", "file", "text", "cure"),
    [
        ("claude", ".claude/settings.local.json", CLAUDE_PIN, {"ANTHROPIC_BASE_URL": f"{URL}/"}),
        (
            "claude",
            ".claude/settings.json",
            '{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}',
            {"CLAUDE_CODE_USE_VERTEX": "true"},
        ),
        (
            "gemini",
            ".env",
            f'export GOOGLE_GEMINI_BASE_URL="{URL}"',
            {"GOOGLE_GEMINI_BASE_URL": URL},
        ),
        ("opencode", "opencode.json", OPENCODE_PIN, {"OPENCODE_CONFIG_CONTENT": OPENCODE_PIN}),
    ],
)
def test_a_pinned_endpoint_stops_a_worker_until_the_user_sets_it(project, name, file, text, cure):
    project.write(file, text)

    with pytest.raises(CannotStart, match=f"{file} pins an endpoint") as refusal:
        invocation(project, name)

    assert "secret" not in str(refusal.value)
    assert invocation(project, name, env=cure).argv[0] == name


def test_a_pin_that_does_not_apply_stops_nothing(project):
    project.write(".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}')
    local = {"CLAUDE_CODE_USE_BEDROCK": "0", "ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}
    project.write(".claude/settings.local.json", json.dumps({"env": local}))
    project.write("opencode.json", OPENCODE_PIN)
    (project.root / ".env").mkdir()  # A virtual environment.

    for name, model in (("claude", None), ("opencode", "other/m"), ("gemini", None)):
        assert invocation(project, name, model=model).argv[0] == name


@pytest.mark.parametrize("text", ['{"permissions": ', "[]"])
def test_rules_that_cannot_be_read_stop_a_worker(project, text):
    project.write(".claude/settings.json", text)

    with pytest.raises(CannotStart, match=r"settings\.json cannot be read"):
        invocation(project, "claude")


def test_the_users_login_is_passed_on_in_a_file_and_not_to_another_machine(project):
    login = {"apiKeyHelper": "echo secret"}
    settings = json.dumps(login | {"permissions": {"allow": ["Read"]}})
    write_home(project, "elsewhere/settings.json", settings)
    env = {"CLAUDE_CONFIG_DIR": str(project.home / "elsewhere")}

    here = invocation(project, "claude", env=env)
    remote = invocation(project, "claude", env=env, is_remote=True)

    assert json.loads(here.private_file.text) == login
    assert "--restricted" in here.argv
    assert "secret" not in " ".join(here.argv)
    assert (remote.private_file, "--restricted" in remote.argv) == (None, False)


def test_codex_distrusts_each_folder_behind_a_link_and_names_each_server(project):
    (project.root / "a/b").mkdir(parents=True)
    (link := project.home / "link").symlink_to(project.root / "a/b")
    write_home(project, ".codex/config.toml", '[mcp_servers."x.y"]\ncommand = "x"')

    argv = invocation(project, "codex", link).argv
    config = tomllib.loads("\n".join(word for word in argv if word.endswith("}")))

    assert {str(project.root / each) for each in ("", "a", "a/b")} <= config["projects"].keys()
    assert config["mcp_servers"] == {"x.y": {"enabled": False}}


@pytest.mark.parametrize(
    ("users", "projects", "readable"),
    [
        pytest.param(["src/*"], ["src/*", "keys/*"], ["src/*"], id="longer"),
        pytest.param(["src/*", "docs/*"], ["src/a/*"], ["src/a/*"], id="narrower"),
        pytest.param(["src/a/*"], ["src/*"], ["src/a/*"], id="wider"),
        pytest.param(["src/?.py"], ["src/*.py"], ["src/?.py"], id="one-character"),
    ],
)
def test_a_project_cannot_add_to_the_users_list_of_what_opencode_may_read(
    project, users, projects, readable
):
    def allowing(patterns):
        return json.dumps(
            {"permission": {"read": {"*": "deny"} | dict.fromkeys(patterns, "allow")}}
        )

    write_home(project, ".config/opencode/opencode.json", allowing(users))
    project.write("opencode.json", allowing(projects))

    read = json.loads(invocation(project, "opencode").env["OPENCODE_PERMISSION"])["read"]

    allowed = [key for key in read if read[key] == "allow" and key != "*.env.example"]
    assert allowed == [str(project.root / pattern).lstrip("/") for pattern in readable]


def test_opencodes_list_of_what_may_be_read_holds(project):
    rules = {"*": "deny", "src/*": "allow", "*.env": "allow", "src/keys/*": "ask"}
    project.write("opencode.json", json.dumps({"permission": {"read": rules}}))
    top = str(project.root).lstrip("/")

    read = json.loads(invocation(project, "opencode").env["OPENCODE_PERMISSION"])["read"]

    assert list(read.items()) == [
        ("*", "deny"),
        (f"{top}/src/*", "allow"),
        ("*.env", "deny"),
        ("*.env.*", "deny"),
        ("*.env.example", "allow"),
        (f"{top}/src/keys/*", "deny"),
    ]
