import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from okstra.intake import readiness
from okstra.providers.registry import BUILT_IN
from okstra.upkeep import doctor_checks
from okstra.upkeep.doctor import diagnose


@pytest.fixture
def machine(project, monkeypatch):
    """A project whose PATH has git and its stand-ins, and no analyser beside okstra."""
    (project.bin / "git").symlink_to(shutil.which("git"))
    project.env["PATH"] = str(project.bin)
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(project.bin))
    return project


def install_agent(project, name, login="exit 0"):
    project.install(name, f'[ "$1" = --version ] && echo "{name} 1.2 in $PWD" && exit; {login}')


def checks_of(project, phase=None):
    return {check.name: check for check in diagnose(project.root, phase).checks}


def failures(project, phase=None):
    return [name for name, check in checks_of(project, phase).items() if check.status == "failure"]


def test_a_bare_machine_has_only_warnings_each_with_its_fix(machine):
    (machine.bin / "git").unlink()

    checks = checks_of(machine)

    assert {name for name, check in checks.items() if check.status != "ok"} == {
        "git",
        "tmux",
        "workers",
        *BUILT_IN,
    }
    assert all(
        check.status == "warning" and check.fix for check in checks.values() if check.status != "ok"
    )
    assert failures(machine, "error-analysis") == ["workers"]
    assert failures(machine, "implementation") == ["git", "workers"]


@pytest.mark.parametrize(
    ("name", "login", "key", "detail", "is_usable"),
    [
        ("claude", "exit 0", None, "logged in", True),
        ("claude", "exit 1", None, "not logged in", False),
        ("codex", "exit 1", "CODEX_API_KEY", "logged in", True),
        ("codex", "exec /bin/sleep 600", None, "its login check gives no answer", False),
    ],
)
def test_an_agent_is_asked_outside_the_project(
    machine, monkeypatch, name, login, key, detail, is_usable
):
    monkeypatch.setattr(readiness, "PROBE_TIMEOUT_SECONDS", 3)
    install_agent(machine, name, login)
    if key:
        monkeypatch.setenv(key, "dummy")

    checks = checks_of(machine, "improvement-discovery")

    assert checks[name].detail == f"{name} 1.2 in /, {detail}"
    assert checks["workers"].status == ("ok" if is_usable else "failure")


@pytest.mark.parametrize(
    ("definition", "detail"),
    [
        ('base_url = "http://127.0.0.1:1"', "logged in"),
        ('env_key = "HOME"', "logged in"),
        ('env_key = "UNSET"', "but its model provider has no key"),
        ("requires_openai_auth = true", "not logged in"),
    ],
)
def test_codex_with_its_own_model_provider_needs_no_login(machine, definition, detail):
    install_agent(machine, "codex", "exit 1")
    (machine.home / ".codex").mkdir()
    config = f'model_provider = "ours"\n[model_providers.ours]\n{definition}'
    (machine.home / ".codex/config.toml").write_text(config)

    assert checks_of(machine)["codex"].detail == f"codex 1.2 in /, {detail}"


def test_an_agent_that_could_not_work_is_not_usable(machine):
    install_agent(machine, "claude")
    install_agent(machine, "codex", '[ "$1" != sandbox ] || { echo "bwrap: denied" >&2; exit 1; }')
    machine.write(".claude/settings.local.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}')

    checks = checks_of(machine)

    assert "pins an endpoint with CLAUDE_CODE_USE_BEDROCK" in checks["claude"].detail
    assert "bwrap: denied" in checks["codex"].detail
    assert checks["workers"].detail == "no agent is ready, so no review can start"


@pytest.mark.parametrize(
    ("has_agent", "has_commit", "ending"),
    [
        (True, True, "You are ready to review.\nNext:   okstra review\n"),
        (False, True, "shown for workers, and check again.\nNext:   okstra doctor\n"),
        (True, False, "shown for repository, and check again.\nNext:   okstra doctor\n"),
    ],
)
def test_the_ending_says_whether_the_warnings_matter(machine, has_agent, has_commit, ending):
    if has_agent:
        install_agent(machine, "claude")
    if has_commit:
        identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        for words in (["init", "-q"], [*identity, "commit", "-qm", "Begin", "--allow-empty"]):
            subprocess.run(["git", *words], cwd=machine.root, check=True)
    (machine.home / ".okstra").mkdir(exist_ok=True)
    workers = {"workers": ["claude"]}  # Otherwise the analysers beside okstra would stand in.
    (machine.home / ".okstra/config.json").write_text(json.dumps(workers))

    said = machine.okstra("doctor").stdout

    assert said.endswith(ending)
    assert "install codex with `npm install -g @openai/codex`" in said


def test_an_old_git_is_named(machine):
    (machine.bin / "git").unlink()
    machine.install("git", "echo git version 2.25.1")

    assert checks_of(machine)["git"].fix == "install git 2.30 or later"


def test_a_provider_is_found_by_its_programs_name(machine):
    install_agent(machine, "agy")
    machine.install("ruff", "exit 3")

    checks = checks_of(machine)

    assert checks["workers"].detail == "usable only when named: antigravity"
    assert checks["ruff"].fix == "reinstall ruff"


def test_a_providers_relative_command_is_looked_for_in_the_project(machine):
    for name in ("tools/ours", "sub/tools/stray"):
        machine.write(name, "#!/bin/sh\n").chmod(0o755)
    providers = {name: {"command": [f"tools/{name}"]} for name in ("ours", "stray")}
    machine.write(".okstra/project.json", json.dumps({"providers": providers}))

    seen = machine.okstra("doctor", "--json", cwd=machine.root / "sub")

    grades = {check["name"]: check["status"] for check in seen.json["checks"]}
    assert (grades["ours"], grades["stray"]) == ("ok", "warning")


def test_implementation_needs_a_commit(machine):
    install_agent(machine, "claude")
    git = ["git", "-C", machine.root, "-c", "user.name=t", "-c", "user.email=t@example.com"]

    assert failures(machine, "error-analysis") == []
    assert failures(machine, "implementation") == ["repository"]
    subprocess.run([*git, "init", "-q"], check=True, env=machine.env)
    assert checks_of(machine, "implementation")["repository"][1:3] == (
        "failure",
        "it has no commit",
    )
    subprocess.run([*git, "commit", "-qm", "First", "--allow-empty"], check=True, env=machine.env)
    assert failures(machine, "implementation") == []


@pytest.mark.parametrize(
    ("version", "status"),
    [("2.9a", "warning"), ("3.0", "ok"), ("next-3.6", "ok"), ("10.1", "ok"), ("master", "ok")],
)
def test_tmux_must_be_new_enough(machine, version, status):
    machine.install("tmux", f"echo tmux {version}")

    assert doctor_checks.check_tmux().status == status


@pytest.mark.parametrize(
    ("variables", "first_process", "status"),
    [
        ([], "init", "ok"),
        pytest.param([], "bwrap", "ok", id="a-terminal-in-flatpak"),
        pytest.param(
            ["CODEX_THREAD_ID", "CODEX_SANDBOX_NETWORK_DISABLED"], "init", "warning", id="let-out"
        ),
        (["CODEX_THREAD_ID"], "codex-linux-sandbox", "failure"),
        (["CLAUDECODE"], "bwrap", "failure"),
    ],
)
def test_a_hosts_sandbox_is_noticed(machine, monkeypatch, variables, first_process, status):
    for name in variables:
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr(doctor_checks, "_first_process", lambda: first_process)

    check = doctor_checks.check_sandbox()

    assert check.status == status
    assert ("okstra mcp" in (check.fix or "")) == (status != "ok")


def test_only_the_project_must_be_writable(machine, monkeypatch):
    monkeypatch.setenv("OKSTRA_HOME", str(machine.write("a-file", "") / "home"))
    machine.write(".okstra/tasks", "")

    checks = checks_of(machine)

    assert (checks["home"].status, checks["project"].status) == ("warning", "failure")


def test_nothing_of_the_projects_is_run_and_nothing_is_written(machine):
    script = machine.write("claude", f"#!/bin/sh\n: > {machine.root}/ran\n")
    script.chmod(0o755)
    machine.env["PATH"] += ":."
    providers = {name: {"command": [str(script)]} for name in ("theirs", "codex")}
    machine.write(
        ".okstra/project.json", json.dumps({"providers": providers, "workers": ["claude"]})
    )
    before = sorted(machine.root.rglob("*"))

    seen = machine.okstra("doctor", "--json")

    checks = {check["name"]: check for check in seen.json["checks"]}
    assert (seen.code, seen.json["ok"]) == (0, True)
    assert checks["theirs"]["detail"].endswith("not tried")
    assert "is ignored" in checks["config"]["detail"]
    assert "roster has claude" in checks["workers"]["detail"]
    assert sorted(machine.root.rglob("*")) == before


def test_a_broken_config_fails_and_the_rest_is_still_checked(machine):
    machine.write(".okstra/project.json", '{"worker": []}')

    seen = machine.okstra("doctor")

    assert seen.code == 1
    assert 'Did you mean "workers"?' in seen.stdout
    assert "fix: install tmux 3.0 or later" in seen.stdout
    assert machine.okstra("doctor", "--phase", "lunch").code == 2


def versioned(project, name, version, rest="exit 0"):
    project.install(name, f'[ "$1" = --version ] && echo "{version}" && exit; {rest}')


@pytest.mark.parametrize(
    ("claude", "codex", "roster", "told"),
    [
        ("2.1.169 (Claude Code)", "exit 0", ["claude", "codex"], ""),
        ("2.10.0 (Claude Code)", "exit 1", ["claude"], ""),
        ("2.1.99 (Claude Code)", "exit 0", ["codex"], "update claude to 2.1.169 or later"),
        ("3.0.0", '[ "$1" != sandbox ] || { echo "bwrap: no" >&2; exit 1; }', ["claude"], "bwrap"),
    ],
)
def test_a_run_takes_the_workers_that_doctor_names(machine, claude, codex, roster, told):
    versioned(machine, "claude", claude)
    versioned(machine, "codex", "codex-cli 0.177.3", codex)
    versioned(machine, "opencode", "1.19.5")

    seen = machine.okstra("doctor", "--json")
    run = machine.okstra("run", "Why?", "--dry-run", "--json")

    assert [member["provider"] for member in run.json["roster"]] == roster
    assert seen.json["defaultWorkers"] == roster
    assert told in seen.stdout
    assert told in run.stderr
    assert "only when named: opencode" in seen.stdout


@pytest.mark.parametrize(
    ("stored", "key", "warns"),
    [("claude.ai", "k", True), ("claude.ai", "", False), ("none", "k", False)],
)
def test_a_key_that_would_be_billed_over_a_subscription_is_named(
    machine, monkeypatch, stored, key, warns
):
    login = f"""[ -n "$ANTHROPIC_API_KEY" ] && m=api_key || m={stored}; echo "\\"$m\\"" """
    install_agent(machine, "claude", login)
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)

    assert ("claude billing" in checks_of(machine)) is warns


def test_live_passes_only_an_agent_that_reads_the_word(project):
    project.define_providers(reads="cat word.txt", guesses="echo okra", fails="echo no >&2; exit 3")
    theirs = {"theirs": {"command": f": > {project.root}/ran; cat word.txt"}}
    project.write(".okstra/project.json", json.dumps({"providers": theirs}))

    seen = project.okstra("doctor", "--live", "--json")

    live = {c["name"]: c["status"] for c in seen.json["checks"] if c["name"].startswith("live")}
    assert live == {"live reads": "ok", "live guesses": "failure", "live fails": "failure"}
    assert (seen.code, os.listdir(project.root)) == (1, [".okstra"])
    assert not (project.root / ".okstra/tasks").exists()
    named = project.okstra("doctor", "--live", "--workers", "theirs")
    assert (named.code, "it read the word back" in named.stdout) == (0, True)


def test_live_with_nobody_to_try_is_no_pass(machine):
    assert machine.okstra("doctor", "--live").code == 1
    assert machine.okstra("doctor", "--live", "--workers", "claud").code == 2


def test_a_shell_is_offered_only_where_its_sandbox_starts(machine):
    for name in ("codex", "agy"):
        install_agent(machine, name)

    checks = checks_of(machine)

    assert (checks["codex shell"].status, checks["antigravity shell"].status) == ("ok", "warning")
    assert "claude shell" not in checks


def test_a_provider_that_extends_another_is_checked_like_it_with_its_own_env(machine):
    install_agent(machine, "claude", "exit 1")
    machine.install("codex", "echo 0.1.0")
    machine.write(".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}')
    providers = {
        "local": {"extends": "claude", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}},
        "old": {"extends": "codex"},
        "lost": {"extends": "claude", "env": {"PATH": "/nowhere"}},
        "acp": {"protocol": "acp", "command": ["git"], "env": {"PATH": "/nowhere"}},
    }
    (machine.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))

    checks = checks_of(machine)

    assert checks["workers"].detail == "usable only when named: local"
    assert "needs bubblewrap" in checks["local shell"].detail or sys.platform != "linux"
    assert "lacks flags" in checks["old"].detail
