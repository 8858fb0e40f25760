import json

import pytest

from okstra.contracts.workflow_spec import RosterMember
from okstra.intake.config import load_settings
from okstra.providers.families import count_families
from okstra.workflow.roster import RosterBuilder

CONFIG = {
    "providers": {
        "mine": {"command": "x"},
        "local": {"command": "x", "model": "llama3.1:8b"},
        "labelled": {"command": "x", "family": "Mistral AI"},
        "tuned": {"command": "x", "model": "llama-ours", "family": "us"},
        "lint": {"command": "x", "output": "sarif"},
    },
    "families": {"prod-7": "Claude"},
}
WORKERS = {
    "anthropic": [
        *("claude", "claude:opus", "claude:default", "claude:opusplan", "tuned:claude-opus-4"),
        "opencode:amazon-bedrock/anthropic.claude-sonnet-4",
        "opencode:amazon-bedrock/us.anthropic.claude-opus-4-1-20250805-v1:0",
        "opencode:google-vertex-anthropic/claude-sonnet-4@20250514",
        *("opencode:github-copilot/Claude-Sonnet-4", "opencode:openrouter/anthropic/next"),
        *("opencode:gateway/databricks-claude-sonnet-4", "antigravity:claude-sonnet-4-5"),
        "opencode:azure/prod-7-sonnet",
        "mine:prod-7",
    ],
    "openai": [
        *("codex", "codex:o3", "opencode:azure/o4-mini", "opencode:groq/openai/gpt-oss-120b"),
        *("mine:gpt-oss:20b", "opencode:amazon-bedrock/openai.gpt-oss-20b-1:0", "claude:gpt-5"),
    ],
    "google": ["gemini", "gemini:flash", "opencode:google-vertex/gemini-2.5-pro", "mine:gemma3"],
    "alibaba": ["codex:qwen3", "opencode:together/Qwen/Qwen3-Coder", "mine:qwq:32b"],
    "deepseek": ["claude:deepseek-chat", "opencode:groq/deepseek-r1-distill-llama-70b"],
    "meta": ["local", "opencode:google-vertex/meta/llama-4-maverick"],
    "mistral": ["labelled", "labelled:big", "opencode:openrouter/mistralai/devstral-small"],
    "moonshot": ["opencode:fireworks/accounts/fireworks/models/kimi-k2"],
    "zhipu": ["claude:glm-4.6", "opencode:openrouter/z-ai/next"],
    "amazon": ["opencode:amazon-bedrock/us.amazon.nova-pro-v1:0"],
    "xai": ["opencode:github-copilot/grok-code-fast-1"],
    "us": ["tuned"],
    "bandit": ["ruff", "bandit"],
    "lint": ["lint"],
    "unknown": [
        *("mine", "opencode", "opencode:openrouter/auto", "opencode:azure/our-next-step"),
        *("opencode:amazon-bedrock/a1o3x", "opencode:openai/house-model", "claude:house-model"),
    ],
}


@pytest.mark.parametrize("family", WORKERS)
def test_a_family_is_the_maker_by_any_route(tmp_path, monkeypatch, family):
    monkeypatch.setenv("OKSTRA_HOME", str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    names = WORKERS[family]

    seats = RosterBuilder(load_settings(tmp_path)).roster(names)

    families = {name: seat.family for name, seat in zip(names, seats, strict=True)}
    assert families == dict.fromkeys(names, family)


@pytest.mark.parametrize(
    ("families", "count"),
    [
        ("", 0),
        ("anthropic anthropic", 1),
        ("anthropic openai", 2),
        ("unknown", 1),
        ("unknown unknown", 1),
        ("anthropic unknown", 1),
        ("anthropic openai unknown", 2),
        ("bandit unknown", 2),
        ("anthropic bandit unknown", 2),
    ],
)
def test_an_unknown_family_adds_nothing_to_a_maker_that_it_might_be(families, count):
    seats = [
        RosterMember(worker_id="w", provider="p", family=family, is_analyser=family == "bandit")
        for family in families.split()
    ]

    assert count_families(seats) == count
