import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.documents import MAX_BYTES, parse
from okstra.contracts.fields import EXPECTED_COMMAND
from okstra.contracts.jobs import Batch, Job
from okstra.intake.batches import read_batch
from okstra.intake.resolve import Overrides, check_batch
from okstra.journal.state import RunState
from okstra.util.errors import BadInput
from tests.support import agent, job

JOBS = [job("a", ["echo", "x\u2028y"]), job("b", "true", dependsOn=["a"], timeoutSeconds=5)]
LINES = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in JOBS)
TOML = """# Two jobs
[[jobs]]
workerId = "a"
command = ["echo", "x\u2028y"]

[[jobs]]
workerId = "b"
command = "true"
dependsOn = "a"
timeoutSeconds = "5"
"""


def check(project, content, name="jobs.json"):
    path = project.root / name
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_batch(path, project.root, None, Overrides()).check(RunState())


def faults(project, content, name="jobs.json"):
    with pytest.raises(BadInput) as refusal:
        check(project, content, name)
    return [str(fault) for fault in refusal.value.faults] or [str(refusal.value)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.json", json.dumps({"jobs": JOBS}, indent=1)),
        ("jobs.jsonl", LINES),
        ("jobs.json", LINES),
        ("jobs.toml", TOML),
        ("jobs", TOML),
        ("jobs.json", f"```json\n{json.dumps(JOBS)}\n```\n"),
    ],
    ids=["json", "lines", "lines-as-json", "toml", "toml-unnamed", "fenced"],
)
def test_every_format_as_people_save_it_gives_the_same_plan(project, name, text, newline, encoding):
    assert check(project, text.replace("\n", newline).encode(encoding), name) == check(
        project, JOBS
    )


def test_every_fault_is_listed_at_once_with_place_and_fix(project):
    project.write("brief.md", "**Model:** opus\r\n\r\nWhy?")
    jobs = [
        job("tests", "true", resultPath="out/a.md"),
        job("tests", "true"),
        job(
            "collect",
            "true",
            dependsOn=["test"],
            timeoutSeconds="10m",
            resultPath="./out/../out/a.md",
        ),
        job("x", "true", dependsOn=["y"], retrys=1),
        job("y", "true", dependsOn=["x", "late"], backend="tmux"),
        job("late", [], round=2, env={"TOKEN": ["s3cret"]}),
        {"workerId": "p", "provider": "cluade", "promptPath": "breif.md"},
        {"workerId": "q", "provider": "claude", "promptPath": "brief.md", "model": "sonnet"},
        {"workerId": "a/b", "cwd": "nowhere"},
        {"id": "z", "provider": "codex"},
    ]
    text = json.dumps({"concurency": 2, "defaults": {"retries": True}, "jobs": jobs})
    text = text.replace('"retrys": 1', '"retrys": 1, "priority": 1, "priority": 2')

    listed = "\n".join(faults(project, text.encode()))

    expected = [
        "defaults.retries: found true, expected a whole number from 0",
        'concurency: unknown key. Did you mean "concurrency"?',
        'job "tests", workerId: duplicate id',
        'job "collect", timeoutSeconds: found "10m", expected a number of seconds',
        'job "collect", resultPath: job "tests" also writes',
        'job "collect", dependsOn[0]: no job is named "test". Did you mean "tests"?',
        'job "x", priority: this key is given twice',
        'job "x", retrys: unknown key. Did you mean "retries"?',
        'job "x", dependsOn: dependency cycle: x -> y -> x',
        'job "y", backend: found "tmux", expected "cli-wrapper", "tmux-pane", "cmux-pane" or '
        '"ray". Did you',
        'job "y", dependsOn[1]: "late" is in a later round (2)',
        'job "late", command: found [], expected',
        'job "late", env.TOKEN: found a list, expected',
        'job "p", provider: "cluade" is not a provider',
        'Did you mean "brief.md"?',
        'header says "opus", but the job\'s model is "sonnet"',
        'job "a/b", workerId: found "a/b", expected letters',
        'job "a/b", command: missing',
        'job "a/b", cwd: there is no folder "nowhere"',
        "job #10, workerId: missing",
        'job #10, id: unknown key. Did you mean "workerId"?',
        "job #10, prompt: missing",
    ]
    assert [line for line in expected if line not in listed] == []
    assert listed.count("\n") + 1 == len(expected)
    assert "s3cret" not in listed


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b"[]", "expected a list of at least one job"),
        (b"7", "expected a list of jobs"),
        (b'{"job": [1]}', 'Did you mean "jobs"?'),
        (b'[\n{"workerId": "a",},\n]', "line 2, column 18: not valid JSON: remove the comma"),
        (b"[ // note\n]", "JSON has no comments"),
        (b'[{"workerId": "caf\xe9"}]', "line 1: this is not UTF-8"),
        (b'[{"workerId": "a", "command": "\\ud800"}]', "surrogate"),
        (b'[{"workerId": "a", "command": "a\\u0000"}]', "command: found"),
        (b'[{"workerId": "a", "command": "x", "timeoutSeconds": NaN}]', "found NaN"),
        (b'{"taskKey": "../up", "jobs": [{"workerId": "a", "command": "x"}]}', "taskKey: found"),
        (b"[" * 100 + b"]" * 100, "limit of 64 levels"),
        (b"[" * 100_000, "limit of 64 levels"),
        (b"[" + b"{}," * 100_000 + b"{}]", "limit of 100,000"),
        (b"[" + b"9" * 5000 + b"]", "too many digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_their_cause(project, content, complaint):
    assert complaint in "\n".join(faults(project, content))


def test_an_endless_input_is_refused_at_the_limit(project):
    with pytest.raises(BadInput, match=f"limit of {MAX_BYTES // 2**20} MiB"):
        read_batch("/dev/zero", project.root, None, Overrides())


def test_a_long_chain_and_its_cycle_need_no_recursion(project):
    chain = [job(f"j{n}", "true", dependsOn=[f"j{(n + 1) % 5000}"]) for n in range(5000)]

    [fault] = faults(project, chain)

    assert "dependency cycle: j0 -> j1" in fault


def test_a_jobs_own_keys_outrank_defaults(project):
    defaults = {"provider": "claude", "prompt": "Why?", "model": "m", "env": {"A": "1", "B": "1"}}
    checked = check(
        project, {"defaults": defaults, "jobs": [{"workerId": "a"}, job("b", "true", env={"B": 2})]}
    )

    first, second = checked.plan.jobs
    assert (first.provider, first.model, first.retries) == ("claude", "m", 1)
    assert (second.provider, second.prompt_digest, second.retries) == (None, None, 0)
    assert checked.environments["b"] == {"A": "1", "B": "2"}


def test_a_project_file_adds_providers_but_replaces_none(project):
    project.define_providers(mine="echo mine")
    theirs = {name: {"command": ["theirs"]} for name in ("claude", "mine", "new")}
    project.write(".okstra/project.json", "\ufeff" + json.dumps({"providers": theirs}))

    checked = check(project, [agent(name, name) for name in theirs])

    assert {name: own.command[0] for name, own in checked.plan.providers.items()} == {
        "mine": "sh",
        "new": "theirs",
    }
    assert len(checked.warnings) == 2


def test_a_bad_config_names_its_faults(project):
    project.write(".okstra/project.json", '{"providers": {"x": {"comand": "y", "output": "txt"}}}')

    assert faults(project, [agent("a", "x")]) == [
        f"providers.x.command: missing, expected {EXPECTED_COMMAND}",
        'providers.x.output: found "txt", expected "text" or "sarif". Did you mean "text"?',
        'providers.x.comand: unknown key. Did you mean "command"?',
    ]


KEYS = st.sampled_from(
    [field.alias for model in (Batch, Job) for field in model.model_fields.values()]
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "a", "claude", "\0", "\ud800", "x" * 300]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.just("\ud800"), inner, max_size=3)
    ),
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=5)


@given(
    options=OBJECTS,
    jobs=st.lists(OBJECTS.map(lambda keys: job("a", "x") | keys) | VALUES, max_size=3),
)
def test_any_json_is_planned_or_refused_in_words(options, jobs):
    try:
        document = parse(json.dumps({"jobs": jobs} | options), "jobs.json")
        outcome = check_batch(
            document, "jobs.json", Path("/nowhere"), RunState(), Overrides()
        ).plan.model_dump_json()
    except BadInput as refusal:
        outcome = str(refusal)

    assert outcome.encode()
    assert "expected None" not in outcome


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("logs/events-t-001.jsonl", "its own files"), ("worker-results/a-t-001.md", 'job "a" also')],
)
def test_a_result_cannot_overwrite_a_file_of_the_run(project, name, complaint):
    jobs = [job("a", "true"), job("b", "true", resultPath=f".okstra/tasks/k/runs/t/{name}")]

    assert complaint in faults(project, jobs)[0]
