"""Schemas match the models, and what a released version stored still opens."""

import json
import shutil
from functools import cache

import jsonschema
import pytest

from okstra.contracts.schemas import render_schemas
from tests.support import FIXTURES, REPOSITORY

STORED = FIXTURES / "stored"
SCHEMA_BY_PATTERN = {
    "events-*.jsonl": "event",
    "errors-*.jsonl": "error-record",
    "team-state-*.json": "team-state",
    "*.status.json": "status-sidecar",
    "*-errors-*.json": "errors-sidecar",
    "env-*.json": "job-environments",
    ".requests/*.json": "request",
    "active.jsonl": "active-run",
    "costs/*.jsonl": "cost-record",
    "claims.json": "machine-claims",
    "project.json": "config",
    "jobs.json": "jobs",
    "*.meta.json": "prompt-meta",
    "convergence-groups-*.json": "convergence-groups",
    "convergence-error-*.json": "convergence-final-state",
    "work-state.json": "convergence-work-state",
    "*.data.json": "final-report",
    "plan-body-verification-*.json": "plan-body-verification",
    "*.approval.json": "plan-approval",
    "intent.json": "apply-intent",
    "consumers.jsonl": "consumer",
    "registry.json": "worktree-registry",
    "dismissed.json": "dismissed",
    "conformance-*/manifest.json": "conformance-manifest",
    "result-stage-*.json": "conformance-result",
}


@cache
def validator(name):
    schema = json.loads((REPOSITORY / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_schemas_have_not_drifted():
    on_disk = {path.name: path.read_text() for path in (REPOSITORY / "schemas").iterdir()}

    assert on_disk == render_schemas(), "run `make schemas`"


def test_the_schemas_keep_every_name_that_was_released():
    released = json.loads((FIXTURES / "released-schema-names.json").read_text())

    for name, names in released.items():
        schema = json.loads((REPOSITORY / f"schemas/{name}.schema.json").read_text())
        gone = set(names.split()) - {schema.get("title"), *schema.get("$defs", ())}
        assert not gone, f"{name}: add the renamed class to RELEASED_NAMES"


@pytest.mark.parametrize(("pattern", "name"), SCHEMA_BY_PATTERN.items())
def test_stored_samples_match_their_schemas(pattern, name):
    paths = list(STORED.rglob(pattern))

    assert paths
    for path in paths:
        texts = path.read_text().split("\n")[:-1] if path.suffix == ".jsonl" else [path.read_text()]
        for text in texts:
            validator(name).validate(json.loads(text))


@pytest.mark.parametrize("sample", sorted(STORED.glob("dispatch-*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole_and_resumes(project, sample):
    shutil.copytree(sample / "okstra", project.root / ".okstra", dirs_exist_ok=True)
    [team_state] = project.root.rglob("team-state-*.json")
    stored_rows = json.loads(team_state.read_text())["workers"]

    opened = project.status()

    validator("snapshot").validate(opened.json)
    for stored in stored_rows:
        row = json.loads(
            json.dumps(opened.rows[stored["workerId"]]).replace(f"{project.root}/", "")
        )
        assert row.items() >= stored.items()
    project.release("w")
    assert project.dispatch([], "--request-id", "sample").json["runId"] == opened.json["runId"]
    assert project.okstra("resume", "--json").endings["cut-short"] == ("completed", None)
    assert project.read("greeting") == "hello there\n"


@pytest.mark.parametrize("sample", sorted(STORED.glob("question-*")), ids=lambda path: path.name)
def test_a_stored_report_still_renders_and_its_run_still_replays(project, sample):
    shutil.copytree(sample / "okstra", project.root / ".okstra", dirs_exist_ok=True)
    work_state = shutil.copy(sample / "work-state.json", project.root)
    [data] = project.root.rglob("*.data.json")

    assert project.okstra("render-final-report", data).code == 0
    assert project.okstra("validate-run", "--json").json["failures"] == []
    planned = project.okstra("convergence", "plan-round", "--work-state", work_state, "--plan", "p")
    assert planned.json["dispatches"] == [{"worker": "bob-worker", "findingIds": ["F-001"]}]


@pytest.mark.parametrize("sample", sorted(STORED.glob("plan-*")), ids=lambda path: path.name)
def test_a_stored_plan_still_replays_and_is_still_approved(project, sample):
    shutil.copytree(sample / "okstra", project.root / ".okstra", dirs_exist_ok=True)
    [data] = project.root.rglob("*-001.data.json")

    def standing():
        verified = project.okstra("plan-verify", "--report", data).json
        return verified["failures"], verified["notApprovedBecause"], verified["approved"]

    assert standing() == ([], None, True)
    assert project.okstra("render-final-report", data).code == 0
    assert standing() == ([], None, True)
    assert project.okstra("validate-run", "--json").json["failures"] == []


@pytest.mark.parametrize(
    "sample", sorted(STORED.glob("implementation-*")), ids=lambda path: path.name
)
def test_a_stored_implementation_and_its_closing_steps_still_replay(project, sample):
    shutil.copytree(sample / "okstra", project.root / ".okstra", dirs_exist_ok=True)
    runs = project.okstra("status", "--all", "--json").json["runs"]

    assert [run["outcome"] for run in runs] == ["passed"] * 3
    for data in project.root.rglob("final-report-*.data.json"):
        assert project.okstra("render-final-report", data).code == 0
    for run in runs:
        assert project.okstra("validate-run", run["runId"], "--json").json["failures"] == []
    assert project.okstra("lint", *project.root.rglob("handoff-s1-*.json")).code == 0


@pytest.mark.parametrize("sample", sorted(STORED.glob("init-*")), ids=lambda path: path.name)
def test_what_an_earlier_init_left_is_still_known_as_ours(project, sample):
    shutil.copytree(sample, project.root / ".claude/okstra")

    assert project.okstra("init", "--remove", "--host", "claude").code == 0
    assert not (project.root / ".claude/okstra").exists()
