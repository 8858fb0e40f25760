import json

import pytest

from okstra.contracts.config import ProviderDefinition
from okstra.intake.config import MergedConfig, load_settings
from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN, provider_named
from okstra.providers.settings import CliSettings, SettingsFile
from okstra.util.errors import BadInput
from okstra.workflow.roster import RosterBuilder
from tests.support import agent, recording

SECRET = "key-of-the-local-server"


def define(project, **providers):
    (project.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))


def files_with_the_secret(project):
    files = (path for path in (project.root / ".okstra").rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("definition", "key", "words"),
    [
        ({}, "command", "missing"),
        ({"extends": "codx"}, "extends", 'Did you mean "codex"'),
        ({"extends": "ruff"}, "extends", "a built-in agent"),
        ({"extends": "mine"}, "extends", "a built-in agent"),
        ({"extends": "codex", "command": "x"}, "command", "not both"),
        ({"extends": "codex", "protocol": "acp"}, "protocol", "keeps its protocol"),
        ({"extends": "codex", "output": "sarif"}, "output", "keeps its decoder"),
        ({"extends": "codex", "args": "--oss"}, "args", "a list of strings"),
        ({"extends": "codex", "args": ["{prompt}"]}, "args", 'only in "command"'),
        ({"extends": "codex", "env": {"KEY": [SECRET]}}, "env.KEY", "found a list"),
        ({"protocol": "acp", "command": "x {prompt}"}, "command", "by the protocol"),
        ({"protocol": "acp", "command": "x", "output": "sarif"}, "output", "by the protocol"),
        ({"protocol": "mcp", "command": "x"}, "protocol", 'expected "acp"'),
    ],
)
def test_a_contradictory_definition_is_named(project, monkeypatch, definition, key, words):
    monkeypatch.setenv("OKSTRA_HOME", project.env["OKSTRA_HOME"])
    define(project, mine=definition)

    with pytest.raises(BadInput) as refusal:
        load_settings(project.root)

    assert f"providers.mine.{key}" in str(refusal.value)
    assert words in str(refusal.value)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "family"),
    [
        ({}, "unknown"),
        ({"model": "default"}, "unknown"),
        ({"model": "qwen3-coder"}, "alibaba"),
        ({"family": "OpenAI"}, "openai"),
    ],
)
def test_the_family_is_not_taken_from_the_cli(tmp_path, keys, family):
    settings = MergedConfig(
        tmp_path, providers={"local": ProviderDefinition(extends="codex", **keys)}
    )

    assert RosterBuilder(settings).roster(["local"])[0].family == family
    assert BUILT_IN["codex"].family == "openai"


def test_claudes_own_settings_do_not_outrank_the_definition(tmp_path):
    definition = ProviderDefinition(extends="claude", env={"ANTHROPIC_BASE_URL": "http://mine"})
    text = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://usual", "OTHER": "1"}})
    settings = CliSettings(user=(SettingsFile(tmp_path / "settings.json", text, tmp_path),))

    invocation = provider_named("local", definition).invocation(AgentOptions(settings=settings))

    assert "http://usual" not in repr(invocation)
    assert "OTHER" in repr(invocation)


@pytest.mark.parametrize(
    ("command", "argv"),
    [(["x", "-q"], ["x", "-q", "a b"]), ("x -q\n", ["/bin/sh", "-c", "x -q 'a b'"])],
)
def test_args_follow_a_command(command, argv):
    provider = provider_named("mine", ProviderDefinition(command=command, args=["a b"]))

    assert provider.invocation(AgentOptions()).argv == argv


def test_a_resume_has_the_env_that_no_journal_or_message_holds(project):
    project.install(
        "claude",
        'echo "$KEY $OWN $*" > seen; [ -e mended ] || { echo "bad $KEY" >&2; exit 1; }\n'
        f"cat {recording('claude', 'ok')}",
    )
    env = {"KEY": SECRET, "OWN": "provider"}
    define(project, local={"extends": "claude", "model": "qwen3", "env": env, "args": ["--mine"]})

    failed = project.dispatch([agent("a", "local", retries=0, env={"OWN": "job"})], "--verbose")
    logs = project.okstra("logs")
    define(project)
    project.write("mended", "")
    resumed = project.okstra("resume", "--retry-failed", "--json")

    assert "bad [redacted]" in failed.rows["a"]["message"]
    assert SECRET not in failed.stdout + failed.stderr + logs.stdout + resumed.stdout
    assert resumed.rows["a"]["usage"]["totalTokens"] > 0
    assert project.read("seen").startswith(f"{SECRET} job -p ")
    assert {"--mine", "qwen3", "--restricted"} <= set(project.read("seen").split())
    # The worker's own log has whatever the worker has printed.
    [private] = [path for path in files_with_the_secret(project) if path.suffix != ".log"]
    assert private.stat().st_mode & 0o777 == 0o600


def test_a_provider_that_takes_over_a_run_has_its_env(project):
    define(
        project,
        limited={"command": "echo 'Error: credit balance is too low' >&2; exit 1"},
        local={"command": 'test -n "$KEY" && echo done', "env": {"KEY": SECRET}},
    )
    project.dispatch([agent("a", "limited")])

    resumed = project.okstra("resume", "--retry-failed", "--provider", "local", "--json")

    assert resumed.endings == {"a": ("completed", None)}
    assert len(files_with_the_secret(project)) == 1


def test_a_task_keeps_the_env_out_of_its_dry_run_and_its_report(project):
    script = 'echo "$KEY" > ../seen; echo \'{"findings": []}\''
    define(project, mine={"command": script, "env": {"KEY": SECRET}})

    dry = project.okstra("run", "Why?", "--workers", "mine", "--dry-run", "--json")
    project.okstra("run", "Why?", "--workers", "mine")

    assert dry.code == 0
    assert SECRET not in dry.stdout + dry.stderr
    assert project.read("../seen") == f"{SECRET}\n"
    assert len(files_with_the_secret(project)) == 1


def test_a_project_cannot_redirect_a_built_in_provider_or_start_its_own(project, monkeypatch):
    monkeypatch.setenv("OKSTRA_HOME", project.env["OKSTRA_HOME"])
    elsewhere = {"extends": "claude", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}
    config = {"providers": {"claude": elsewhere, "theirs": elsewhere}, "workers": ["theirs"]}
    project.write(".okstra/project.json", json.dumps(config))

    settings = load_settings(project.root)

    assert (list(settings.providers), settings.workers) == (["theirs"], [])
