import pytest

from okstra.contracts.workflow_spec import WORKFLOW_VERSION
from tests.stored import archive
from tests.support import FIXTURES

STOPPED_REVIEW = FIXTURES / "stored/workflow-1/review-stopped-in-voting.tar.xz"


@pytest.mark.parametrize(("command", "code"), [("resume", 2), ("validate-run", 1)])
def test_a_run_with_newer_rules_is_refused_and_left_as_it_is(project, command, code):
    archive.unpack(STOPPED_REVIEW, project.root.parent)
    newer = f'"inquiry":{{"workflowVersion":{WORKFLOW_VERSION + 1},'
    journal = project.journal.read_text().replace('"inquiry":{', newer)
    project.journal.write_text(journal)

    refused = project.okstra(command)

    assert refused.code == code
    assert f"workflow version {WORKFLOW_VERSION + 1}" in refused.stdout + refused.stderr
    assert "Upgrade okstra" in refused.stdout + refused.stderr
    assert project.journal.read_text() == journal
