import json

import pytest

pytestmark = pytest.mark.real_cli


def checks_of(done):
    return {check["name"]: check for check in done.json["checks"]}


def test_live_has_each_cli_read_the_word_and_says_what_it_cost(project, mock_model):
    # The mock answers with the word only if a CLI has sent it as the result of a tool.
    echo = f"grep -oh 'okra[0-9a-f]\\{{8\\}}' {project.home}/requests.jsonl | head -1"
    mock_model("--reply-command", echo, turns=[{"read": "word.txt"}, {}])

    done = project.okstra("doctor", "--live", "--workers", "claude,codex", "--json")

    checks = checks_of(done)
    assert (done.code, done.json["defaultWorkers"]) == (0, ["claude", "codex"])
    assert (checks["live claude"]["status"], checks["live codex"]["status"]) == ("ok", "ok")
    assert "1,140 tokens, $" in checks["live claude"]["detail"]
    assert "claude billing" not in checks


def test_a_refused_key_passes_the_free_check_and_fails_the_live_one(project, mock_model):
    mock_model("--scenario", "401")
    login = {"accessToken": "dummy", "expiresAt": 2**42, "scopes": ["user:inference"]}
    (project.home / ".claude").mkdir()
    (project.home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))

    done = project.okstra("doctor", "--live", "--workers", "claude", "--json")

    checks = checks_of(done)
    assert (done.code, checks["claude"]["status"]) == (1, "ok")
    assert checks["live claude"]["detail"].startswith("auth: ")
    assert checks["claude billing"]["fix"] == "unset ANTHROPIC_API_KEY"
