import json

import pytest

from okstra.implementation.role_routing import assign_roles
from okstra.intake.config import load_settings
from okstra.util.errors import BadInput
from okstra.workflow import default_roster as roster

OWN = {
    "a": {"command": ["a", "{model}", "{variant}"]},
    "b": {"command": "b", "model": "usual"},
    "lint": {"command": "lint", "output": "sarif"},
}


def routed(preferred, *fallback):
    return {"preferred": preferred, "fallback": list(fallback)}


@pytest.fixture
def cast(tmp_path, monkeypatch):
    """With `logged_in` left out, asking a CLI whether it is logged in fails the test."""

    def run(user=None, executor=None, workers=(), project=None, logged_in=None):
        def is_logged_in(provider):
            assert logged_in is not None, "a login was probed"
            return any(roster.BUILT_IN[name] is provider for name in logged_in)

        monkeypatch.setattr(roster.readiness, "is_logged_in", is_logged_in)
        monkeypatch.setattr(roster, "inspect_installation", lambda *_: roster.Installation("1"))
        monkeypatch.setenv("OKSTRA_HOME", str(tmp_path))
        (tmp_path / ".okstra").mkdir(exist_ok=True)
        (tmp_path / "config.json").write_text(json.dumps({"providers": OWN, **(user or {})}))
        (tmp_path / ".okstra/project.json").write_text(json.dumps(project or {}))
        return assign_roles(load_settings(tmp_path), executor, workers)

    return run


IMPLEMENT = {"modelRouting": {"implement": routed("a:cheap", "b:spare")}}
DEDICATED = {**IMPLEMENT, "dedicatedWorkerModel": "a:own"}


@pytest.mark.parametrize(
    ("given", "routes"),
    [
        ({"executor": "a"}, ["a"]),
        ({"executor": "a/m"}, ["a:m"]),
        ({"executor": "a:m", "user": DEDICATED}, ["a:m", "b:spare"]),
        ({"executor": "a", "user": IMPLEMENT}, ["a:cheap", "b:spare"]),
        ({"executor": "b", "user": IMPLEMENT}, ["b:spare"]),
        ({"user": DEDICATED, "workers": ["b"]}, ["a:own", "a:cheap", "b:spare"]),
        ({"user": IMPLEMENT, "project": {"modelRouting": {"Executor": "b"}}}, ["b"]),
        ({"user": IMPLEMENT, "project": {"modelRouting": {"fix": "b"}}}, ["a:cheap", "b:spare"]),
        ({"user": {"modelRouting": {"worker": routed("a/x/y", "z")}}}, ["a:x/y", "a:z"]),
        ({"user": {"dedicatedWorkerModel": "maker/m:8b"}, "workers": ["b"]}, ["b:maker/m:8b"]),
        ({"user": {"workers": ["a"]}, "workers": ["lint", "b:m", "a"]}, ["b:m"]),
        ({"user": {"workers": ["b", "a"]}}, ["b"]),
        ({"logged_in": ["codex"]}, ["codex"]),
    ],
)
def test_who_implements(cast, given, routes):
    result = cast(**given)

    assert result.roles["implement"].routes == routes
    assert result.executor.provider == routes[0].partition(":")[0]


@pytest.mark.parametrize(
    ("given", "routes"),
    [
        ({"executor": "a:m"}, ["a:m"]),
        ({"workers": ["a", "lint", "b", "codex"]}, ["b", "codex"]),
        ({"workers": ["a"], "user": {"workers": ["a", "b"]}}, ["b"]),
        ({"workers": ["claude"]}, ["claude"]),
        ({"executor": "claude", "logged_in": ["claude", "codex"]}, ["codex"]),
        ({"executor": "claude", "logged_in": []}, ["claude"]),
        ({"executor": "claude", "user": {"modelRouting": {"reviewer": "opus"}}}, ["claude:opus"]),
        ({"workers": ["a", "b:x"], "user": {"modelCatalog": ["a:m"]}}, ["a"]),
    ],
)
def test_who_reviews(cast, given, routes):
    assert cast(**given).roles["review"].routes == routes


BEDROCK = "opencode:amazon-bedrock/anthropic.claude-sonnet-4"


@pytest.mark.parametrize(
    ("workers", "routes", "ending"),
    [
        (["claude", BEDROCK, "a", "codex"], ["codex", "a", BEDROCK], f"{BEDROCK}."),
        (["claude", BEDROCK, "a"], ["a", BEDROCK], "It may be of the executor's own family."),
        (["claude", BEDROCK], [BEDROCK], "It is of the executor's own family."),
        ([BEDROCK, "claude", "opencode:azure/o3"], ["opencode:azure/o3", "claude"], "claude."),
    ],
)
def test_a_reviewer_of_another_family_comes_first(cast, workers, routes, ending):
    review = cast(workers=workers).roles["review"]

    assert review.routes == routes
    assert review.reason.endswith(ending)


def test_a_role_without_routing_takes_after_another(cast):
    routing = {"implement": "a:cheap", "fix": {"model": "strong", "variant": "high"}}

    result = cast({"modelRouting": routing})

    assert {role: (one.routes, one.variants) for role, one in result.roles.items()} == {
        "implement": (["a:cheap"], {}),
        "fix": (["a:strong"], {"a:strong": "high"}),
        "escalation": (["a:strong"], {"a:strong": "high"}),
        "review": (["a:cheap"], {}),
        "scout": (["a:cheap"], {}),
    }
    assert (list(result.providers), result.notes) == (["a"], [])


@pytest.mark.parametrize(
    ("preferred", "listed", "is_kept"),
    [
        ("a:m", "a/m", True),
        ("a:m", "m", True),
        ("a:m", "b:m", False),
        ("a:m", "a", False),
        ("a", "a:m", True),
        ("a", "b", False),
        ("b", "usual", True),
        ({"model": "a:m", "variant": "high"}, "a:m", True),
        ({"model": "a:m", "variant": "high"}, {"model": "a:m", "variants": ["high"]}, True),
        ({"model": "a:m", "variant": "high"}, {"model": "a:m", "variants": ["low"]}, False),
    ],
)
def test_a_model_outside_the_catalog_is_skipped_on_the_record(cast, preferred, listed, is_kept):
    routing = {"implement": routed(preferred, "codex:spare"), "review": "codex:spare"}
    catalog = {"project": [listed], "global": ["codex:spare"]}

    role = cast({"modelRouting": routing, "modelCatalog": catalog}).roles["implement"]

    assert len(role.routes) == 1 + is_kept
    assert ("not in modelCatalog" in role.reason) != is_kept


@pytest.mark.parametrize(("workers", "reviewer"), [([], "a"), (["theirs"], "theirs:m")])
def test_a_projects_own_provider_gets_a_role_only_when_named(cast, workers, reviewer):
    project = {"providers": {"theirs": {"command": "x"}}, "modelRouting": {"review": "theirs/m"}}

    result = cast(executor="a", workers=workers, project=project)

    assert result.roles["review"].routes == [reviewer]
    assert bool(result.notes) != ("theirs" in result.providers)


@pytest.mark.parametrize(("name", "is_noted"), [("a", False), ("b", True), ("gemini", True)])
def test_a_variant_that_cannot_be_passed_on_is_noted(cast, name, is_noted):
    result = cast({"dedicatedWorkerModel": {"model": name, "variant": "high"}}, workers=["a"])

    assert any('"high" is ignored' in note for note in result.notes) == is_noted


@pytest.mark.parametrize(
    ("given", "faults"),
    [
        ({"executor": "claud"}, ['Did you mean "claude"']),
        ({"user": {"dedicatedWorkerModel": "Codex "}}, ['Did you mean "codex"']),
        ({"executor": "a:-x"}, ["--executor: found"]),
        ({"executor": "ruff:m"}, ["ruff is an analyser, expected an agent"]),
        ({"logged_in": []}, ["found no agent"]),
        ({"workers": ["lint"]}, ["found no agent"]),
        ({"user": {"workers": ["nope"]}}, ["the configured roster: found", "found no agent"]),
        (
            {"executor": "a:x", "workers": ["z"], "user": {"modelCatalog": ["m"]}},
            ["--executor: found a:x, expected a model of modelCatalog: m", '--workers: found "z"'],
        ),
        (
            {"executor": "a", "user": {"modelRouting": {"scout": routed("lint", "no:m")}}},
            ["modelRouting.scout: lint is", 'modelRouting.scout.fallback[0]: found "no:m"'],
        ),
        ({"user": {**IMPLEMENT, "modelCatalog": ["m"]}}, ["found a:cheap, b:spare, expected"]),
        (
            {"executor": "a", "user": {"modelRouting": {"fix": "x"}, "modelCatalog": ["m"]}},
            ["modelRouting.fix: found a:x"],
        ),
        ({"user": {"modelRouting": {"reveiw": "a"}}}, ['Did you mean "review"']),
        ({"user": {"modelRouting": {"review": "a", "reviewer": "b"}}}, ["the same role"]),
        ({"user": {"modelRouting": {"fix": {"fallback": "a"}}}}, ["fix.preferred: missing"]),
        ({"user": {"modelRouting": {"fix": 3}}}, ["modelRouting.fix: found 3"]),
        ({"user": {"dedicatedWorkerModel": {"model": "a", "variant": "-x"}}}, ["one word"]),
        ({"user": {"modelCatalog": {"mine": []}}}, ["expected a list of models"]),
    ],
)
def test_every_fault_is_listed(cast, given, faults):
    with pytest.raises(BadInput) as refusal:
        cast(**given)

    assert len(refusal.value.faults) == len(faults)
    for found, expected in zip(refusal.value.faults, faults, strict=True):
        assert expected in str(found)
