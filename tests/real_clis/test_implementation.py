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


def test_both_compete_and_vote_on_each_others_work(project, mock_model):
    shop = Shop(project)
    script = project.home / "reply.sh"
    script.write_text(
        """grep -q '### Candidate A' && echo '{"reason": "Plainer.", "best": "A"}' || echo Done."""
    )
    # Only an executor can write, and the name of its folder makes its change differ.
    work = f"echo '{MENDED.strip()}' > calc.sh; basename $PWD | cksum >> notes.txt"
    mock_model("--reply-command", f"sh {script}", turns=[{"shell": work}])

    done = project.okstra(
        *("implement", "Make add add.", "--check", CHECK, "--no-sandbox", "--json"),
        *("--executor", "claude,codex", "--workers", "claude,codex"),
    )

    assert ending(done) == (0, "passed")
    contest = receipt_of(done)["stages"][0]["contest"]
    assert [one["votes"] for one in contest["candidates"]] == [1, 1]
    assert all(one["usage"]["totalTokens"] for one in contest["candidates"])
    shop.assert_valid()
