import json
import tomllib

import pytest

from okstra.contracts.config import ProviderDefinition
from okstra.providers.base import AgentOptions
from okstra.providers.custom import CustomProvider
from okstra.providers.registry import BUILT_IN
from tests.support import agent


def argv(provider, model=None, access="read", cwd="/p", variant=None):
    return provider.invocation(
        AgentOptions(model=model, access=access, cwd=cwd, variant=variant)
    ).argv


@pytest.mark.parametrize(
    ("command", "model", "expected"),
    [
        (["x", "--model", "{model}", "-q"], "m", ["x", "--model", "m", "-q"]),
        (["x", "--model", "{model}", "-q"], None, ["x", "-q"]),
        (["x", "--model={model}", "{a}"], None, ["x", "{a}"]),
        ("x -m {model}", "a; b", ["/bin/sh", "-c", "x -m 'a; b'"]),
    ],
)
def test_the_model_placeholder(command, model, expected):
    assert argv(CustomProvider(ProviderDefinition(command=command)), model) == expected


@pytest.mark.parametrize(
    ("command", "model", "variant", "expected"),
    [
        (["x", "--effort", "{variant}", "{model}"], "m", "high", ["x", "--effort", "high", "m"]),
        (["x", "--effort", "{variant}", "-m", "{model}"], "m", None, ["x", "-m", "m"]),
        (["x", "-m", "{model}", "--effort={variant}"], None, "low", ["x", "--effort=low"]),
        ("x {model} {variant}", "{variant}", "a b", ["/bin/sh", "-c", "x '{variant}' 'a b'"]),
    ],
)
def test_the_variant_placeholder(command, model, variant, expected):
    provider = CustomProvider(ProviderDefinition(command=command))

    assert argv(provider, model, variant=variant) == expected


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_variant_reaches_exactly_the_clis_that_take_one(name):
    provider = BUILT_IN[name]

    assert ("xhigh" in " ".join(argv(provider, variant="xhigh"))) == provider.takes_variant


def test_codex_distrusts_the_folder_whatever_its_name():
    folder = '/a "b"\\c/é'
    [setting] = [
        word for word in argv(BUILT_IN["codex"], cwd=folder) if word.startswith("projects=")
    ]

    assert tomllib.loads(setting) == {"projects": {folder: {"trust_level": "untrusted"}}}


def test_an_analysers_exit_1_with_valid_sarif_is_success(project):
    def analyser(output, code):
        return {"command": f"echo '{output}'; exit {code}", "output": "sarif"}

    sarif = '{"version": "2.1.0", "runs": []}'
    providers = {
        "found": analyser(sarif, 1),
        "broke": analyser(sarif, 2),
        "prose": analyser("fine", 0),
    }
    project.write(".okstra/project.json", json.dumps({"providers": providers}))

    assert project.dispatch([agent(name, name, retries=0) for name in providers]).endings == {
        "found": ("completed", None),
        "broke": ("error", "exit-nonzero"),
        "prose": ("error", "result-invalid"),
    }
