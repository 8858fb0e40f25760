import pytest

from tests.shop import BROKEN, CHECK, MENDED, Shop, ending, receipt_of

pytestmark = pytest.mark.real_cli

PATCH = f"*** Begin Patch\n*** Update File: calc.sh\n@@\n-{BROKEN}+{MENDED}*** End Patch\n"
EDIT = {"file_path": "calc.sh", "old_string": "- $2", "new_string": "+ $2"}
TURNS = {
    "claude": [{"read": "calc.sh"}, {"call": ["Edit", EDIT]}],
    "codex": [{"read": "calc.sh"}, {"call": ["apply_patch", PATCH]}],
}


@pytest.mark.parametrize("cli", TURNS)
def test_it_mends_a_failing_test_with_its_own_edit_tool(project, mock_model, cli):
    shop = Shop(project)
    before = shop.users_own()
    mock_model(turns=TURNS[cli])

    done = project.okstra(
        *("run", "--type", "implementation", "Make add add."),
        *("--check", CHECK, "--write", "calc.sh", "--executor", cli, "--json"),
    )

    assert ending(done) == (0, "passed")
    assert shop.file_on(done.json["branch"], "calc.sh") == MENDED
    assert [run["exitCode"] for run in receipt_of(done)["evidence"]] == [0]
    assert shop.users_own() == before
    shop.assert_valid()
