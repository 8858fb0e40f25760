import json
import shutil
from contextlib import chdir

import pytest

from okstra.journal.project import with_id_to_type
from tests.support import held, job

RUN = "adhoc/dispatch-001"


@pytest.fixture
def start(project):
    def start(name, **batch):
        root = project.root / name
        jobs = project.write(
            f"{name}/jobs.json", json.dumps({"jobs": [job("w", held("w"))], **batch})
        )
        project.okstra("dispatch", str(jobs), "--detach", "--project-root", str(root))
        project.process(f"{name}/w")
        return root

    return start


def test_each_id_reaches_its_own_projects_run_from_any_folder(project, start):
    one, two = start("one"), start("t w:o")

    runs = project.okstra("ps", "--json").json["runs"]

    assert [(run["projectRoot"], run["runId"]) for run in runs] == [
        (str(two), RUN),
        (str(one), RUN),
    ]
    assert (runs[0]["status"], runs[0]["counts"]["in-progress"]) == ("in-progress", 1)
    assert f"'{two}:{RUN}'  in-progress" in project.okstra("ps").stdout
    refused = project.okstra("cancel", RUN)
    assert refused.code == 2
    assert f"name one of {one}:{RUN}, '{two}:{RUN}'" in refused.stderr

    assert project.okstra("cancel", runs[0]["id"], "--json", cwd=one).json["cancelled"] == ["w"]

    assert f"okstra resume '{two}:{RUN}'" in project.okstra("status", runs[0]["id"], cwd=one).stdout
    assert project.okstra("status", RUN, "--json").json["runDir"].startswith(f"{one}/")
    project.release("one/w")
    assert project.okstra("wait", runs[1]["id"]).code == 0
    assert project.okstra("ps", "--json").json["runs"] == []


def test_a_unique_id_outlasts_its_run_but_starts_no_work_in_another_project(project, start):
    one = start("one")
    (project.root / "other").mkdir()
    assert project.okstra("cancel", RUN, "--project-root", "other").code == 2
    assert project.okstra("cancel", "dispatch-001").code == 2
    project.release("one/w")

    assert project.okstra("wait", RUN).code == 0
    assert project.okstra("status", RUN, "--json").json["status"] == "completed"
    assert (
        f"Add --project-root {one}"
        in project.okstra("dismiss", "F-001", "--from", RUN, "--reason", "no").stderr
    )


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (["diff"], "has no change"),
        (["apply"], "has no change"),
        (["post"], "report"),
        (["dismiss", "F-001", "--reason", "no", "--from"], "report"),
    ],
)
def test_a_qualified_id_names_the_project_to_work_in(project, command, answer):
    (one := project.root / "one").mkdir()
    project.dispatch([job("w", "true")], "--project-root", one)

    said = project.okstra(*command, f"{one}:{RUN}").stderr

    assert answer in said
    assert "Add --project-root" not in said


def test_advice_about_another_projects_run_does_not_name_one_of_ours(project):
    (one := project.root / "one").mkdir()
    project.dispatch([job("w", "true")])
    project.dispatch([job("w", "true")], "--project-root", one)
    assert f"`okstra status {one}:{RUN}`" in project.okstra("show", f"{one}:{RUN}").stderr
    advice = f"run `okstra dispatch JOBS --run {RUN}`, or `okstra cancel {RUN}`, not {RUN}1"

    with chdir(project.root):
        assert with_id_to_type(advice, project.root, RUN) == advice
        assert with_id_to_type(advice, one, RUN) == advice.replace(f"{RUN}`", f"{one}:{RUN}`")


def test_a_deleted_project_and_a_damaged_journal_are_said(project):
    for name in ("gone", "damaged", "sound"):
        (project.root / name).mkdir()
        project.okstra("worker", "start", "--worker", "w", "--project-root", name)
    shutil.rmtree(project.root / "gone")
    [journal] = project.root.glob("damaged/.okstra/tasks/**/events-*.jsonl")
    journal.write_text("nonsense\n" + journal.read_text())

    listed = project.okstra("ps", "--json")

    assert listed.code == 0
    assert [run["projectRoot"] for run in listed.json["runs"]] == [f"{project.root}/sound"]
    assert [problem["reason"] for problem in listed.json["problems"]] == ["deleted", "unreadable"]
    assert "its project was deleted or moved" in listed.stderr
    left = project.okstra("ps", "--forget", "--json").json["problems"]
    assert [problem["reason"] for problem in left] == ["unreadable"]
