"""Runs that a release stored go on under the rules that they began with. See README.md."""

import json
import re

import pytest

from tests.stored import archive
from tests.stored.observed import calls, observe
from tests.support import FIXTURES

SAMPLES = sorted(FIXTURES.glob("stored/workflow-*/*.tar.xz"))
each_sample = pytest.mark.parametrize(
    "sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.name.partition('.')[0]}"
)


@each_sample
def test_a_stored_run_goes_on_as_it_did_in_its_release(project, sample):
    archive.unpack(sample, project.root.parent)
    expected = json.loads(archive.expectations_of(sample).read_text())
    stored = project.status()
    completed = {job for job, row in stored.rows.items() if row["status"] == "completed"}
    paid_before = len(calls(project))

    for as_released in expected:
        assert observe(project, as_released["command"]) == as_released

    assert not completed & set(calls(project)[paid_before:])
    for run in project.okstra("status", "--all", "--json").json["runs"]:
        assert project.okstra("validate-run", run["runId"], "--json").json["failures"] == []


@each_sample
def test_a_sample_names_no_folder_of_the_machine_that_recorded_it(sample):
    text = b"\n".join(content or b"" for _, content in archive.read(sample).values())

    folders = re.findall(rb"(?<![\w.-])/(?:tmp|home|root|Users|var|opt|private)/[\w.-]+", text)

    assert set(folders) == {archive.NEUTRAL_FOLDER.encode()}
