"""Schemas match the models, and what a released version stored still opens."""

import json
import shutil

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
    "project.json": "config",
    "jobs.json": "jobs",
    "*.meta.json": "prompt-meta",
    "convergence-groups-*.json": "convergence-groups",
    "convergence-error-*.json": "convergence-final-state",
    "work-state.json": "convergence-work-state",
    "*.data.json": "final-report",
}


def schema(name):
    return json.loads((REPOSITORY / f"schemas/{name}.schema.json").read_text())


def test_schemas_have_not_drifted():
    on_disk = {path.name: path.read_text() for path in (REPOSITORY / "schemas").iterdir()}

    assert on_disk == render_schemas(), "run `make schemas`"


@pytest.mark.parametrize(("pattern", "name"), SCHEMA_BY_PATTERN.items())
def test_stored_samples_match_their_schemas(pattern, name):
    paths = list(STORED.rglob(pattern))

    assert paths
    for path in paths:
        texts = path.read_text().split("\n")[:-1] if path.suffix == ".jsonl" else [path.read_text()]
        for text in texts:
            jsonschema.validate(json.loads(text), schema(name))


@pytest.mark.parametrize("sample", sorted(STORED.glob("dispatch-*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole_and_resumes(project, sample):
    shutil.copytree(sample / "okstra", project.root / ".okstra", dirs_exist_ok=True)
    [team_state] = project.root.rglob("team-state-*.json")
    stored_rows = json.loads(team_state.read_text())["workers"]

    opened = project.status()

    jsonschema.validate(opened.json, schema("snapshot"))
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
