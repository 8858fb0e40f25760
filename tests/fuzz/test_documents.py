"""A jobs file or a config gives a value that can be journaled, or a refusal in words."""

import io
import json

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from okstra.contracts.documents import parse, read_stream
from okstra.intake.config import load_settings
from okstra.intake.resolve import Overrides, check_batch
from okstra.intake.shape import run_of_metadata
from okstra.journal.state import RunState
from okstra.util.errors import BadInput
from tests.fuzz.mutation import as_json_lines, corrupted, damaged, garbled, mutated, stored
from tests.fuzz.properties import can_be_shown, fuzzing, survives_storage
from tests.support import agent, job

JOBS = [
    job("a", ["pytest", "-q"], cwd=".", env={"A": "b"}, resultPath="out/a.md", priority=1),
    job("b", "true", dependsOn=["a"], round=2, retries=1, timeoutSeconds=5, maxLogBytes=9),
    agent("c", "claude", model="opus", fallback=["codex:gpt"], access="write", role="reader"),
    {"workerId": "d", "provider": "codex", "promptPath": "brief.md", "idleTimeoutSeconds": 0},
]
BATCH = {
    "taskKey": "shop/pay",
    "concurrency": 2,
    "limits": {"claude": 1},
    "budget": {"usd": 2.5, "tokens": 1000},
    "defaults": {"env": {"B": "c"}, "backend": "cli-wrapper"},
    "jobs": JOBS,
}
TOML = """\
# Two checks.
taskKey = "shop/pay"
budget.usd = 2.5
defaults = { retries = 1, env = { A = 'b' } }

[[jobs]]
workerId = "a"
command = ["pytest", "-q"]
timeoutSeconds = 1_000

[[jobs]]
workerId = "b"
provider = "claude"
prompt = '''
Why?'''
"""
TOML_VALUES = ["2026-03-04", "07:32:00", "2026-03-04T07:32:00Z", "nan", "-inf", "[07:32:00]"]
TOML_VALUES += ["0x" + "f" * 5000, "{ a.b = 2026-03-04 }", '"\\u0000"']
YAML = """\
%YAML 1.1
---
x-common: &common {retries: 1, env: {A: NO}}
budget: {usd: 2.5}
jobs:
  - workerId: a  # One for each item.
    <<: [*common]
    forEach: {items: [1.10, 'b c', "d\\u00e9"]}
    command: [echo, {item}]
  - workerId: !!str b
    provider: claude
    dependsOn: [a]
    inputs: true
    model: ~
    prompt: |-
      Why?
  - {workerId: c, forEach: {lines: brief.md}, command: "echo '{item}'"}
  - {workerId: d, forEach: {glob: "*.{md,txt}"}, provider: codex, prompt: "Read {item}"}
"""
CONFIG = {
    "providers": {"mine": {"command": ["run", "{model}"], "output": "sarif", "family": "me"}},
    "workers": ["claude:opus", "mine"],
    "families": {"mine": "me"},
    "prices": {"opus": {"input": 1, "output": 2.5, "cacheRead": 0.1}},
    "reviewRules": ["brief.md"],
    "worktree": {"copyFiles": [".env"], "setupCommand": "make"},
    "modelRouting": {"review": {"preferred": {"model": "claude:opus", "variant": "high"}}},
    "dedicatedWorkerModel": "codex:gpt",
    "modelCatalog": {"project": [{"model": "claude:opus", "variants": ["high"]}], "global": ["a"]},
}


def is_planned_or_refused(root, data, name):
    (root / ".okstra/project.json").write_text("{}")
    try:
        document = parse(read_stream(io.BytesIO(data), name), name)
        run_of_metadata(document, root)
        checked = check_batch(document, name, root, RunState(), Overrides())
    except BadInput as refusal:
        return can_be_shown(refusal)
    return survives_storage(checked.plan)


@st.composite
def toml_with_odd_value(draw):
    """TOML has values that JSON lacks."""
    lines = TOML.split("\n")
    at = draw(st.sampled_from([n for n, line in enumerate(lines) if " = " in line]))
    lines[at] = f"{lines[at].partition(' = ')[0]} = {draw(st.sampled_from(TOML_VALUES))}"
    return "\n".join(lines)


@pytest.mark.parametrize("text", [json.dumps(BATCH), as_json_lines(JOBS), TOML, YAML])
def test_the_samples_are_sound(root, text):
    name = "jobs.yaml" if text is YAML else "-"

    assert check_batch(parse(text, name), name, root, RunState(), Overrides()).plan.jobs


@fuzzing
@given(text=damaged(BATCH, JOBS, JOBS[0], *map(json.loads, stored("jobs.json"))))
def test_json(root, text):
    assert is_planned_or_refused(root, text.encode(), "jobs.json")


@fuzzing
@given(text=mutated(JOBS).map(as_json_lines) | garbled(as_json_lines(JOBS)))
def test_json_lines(root, text):
    assert is_planned_or_refused(root, text.encode(), "standard input")


@fuzzing
@given(text=garbled(TOML) | toml_with_odd_value(), name=st.sampled_from(["jobs.toml", "jobs"]))
@example(text=f"taskKey = 0x{'f' * 5000}", name="jobs.toml")
def test_toml(root, text, name):
    assert is_planned_or_refused(root, text.encode(), name)


@fuzzing
@given(text=garbled(YAML) | mutated(BATCH).map(yaml.safe_dump) | damaged(BATCH))
def test_yaml(root, text):
    assert is_planned_or_refused(root, text.encode(), "jobs.yaml")


@fuzzing
@given(text=mutated(parse(YAML, "jobs.yaml").value).map(json.dumps))
def test_fan_out(root, text):
    assert is_planned_or_refused(root, text.encode(), "jobs.json")


@fuzzing
@given(
    data=corrupted(
        *(
            text.encode(encoding)
            for text in (json.dumps(BATCH), TOML)
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32-be")
        )
    )
)
def test_bytes(root, data):
    assert is_planned_or_refused(root, data, "jobs")


@fuzzing
@given(text=damaged(CONFIG))
@example(text=json.dumps(CONFIG))
def test_config(root, text):
    (root / ".okstra/project.json").write_text(text, "utf-8")
    try:
        settings = load_settings(root)
    except BadInput as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
        assert text != json.dumps(CONFIG), "the sample itself must be sound"
    else:
        kept = [*settings.providers.values(), *settings.prices.values(), settings.worktree]
        assert all(map(survives_storage, [*kept, *settings.model_routing.values()]))
