"""A worker is `completed` only with a whole answer, and only if it could read."""

import pytest

from tests.real_clis.conftest import bundled_with_codex
from tests.real_clis.test_gemini_and_opencode import MODELS, call, read, worker
from tests.support import agent

pytestmark = pytest.mark.real_cli
CUT_AT_THE_LIMIT = {"answer": "First half,", "stop": "max_tokens"}


def ask(project, cli):
    return project.dispatch([agent("w", cli, retries=0)]).rows["w"]


@pytest.mark.parametrize(
    "turns",
    [
        [{**CUT_AT_THE_LIMIT, "then": {"answer": " second half."}}],
        [{**CUT_AT_THE_LIMIT, "then": {"status": 500, "then": {"answer": " second half."}}}],
        [
            {"say": ["Let me look."], "read": "a"},
            {"say": ["First half,"], "answer": " second half."},
        ],
        [{"status": 401, "times": 2, "then": {"answer": "First half, second half."}}],
    ],
    ids=["continued", "continued-after-a-retry", "two-blocks", "token-rotates"],
)
def test_claudes_answer_is_whole(project, mock_model, turns):
    mock_model(turns=turns)
    project.write("a", "text")

    row = ask(project, "claude")

    assert (row["status"], row["attempt"]) == ("completed", 1)
    assert project.read(row["resultPath"]) == "First half, second half."


@pytest.mark.parametrize(
    ("cli", "turns", "reason"),
    [
        ("claude", [{"answer": "Half", "stop": "pause_turn"}], "provider-error"),
        ("claude", [{"answer": "Half", "stop": "refusal", "then": {}}], "provider-error"),
        ("claude", [{"say": ["Let me look."], "read": "a"}, {"answer": ""}], "result-missing"),
        ("codex", [{"say": ["Let me look."], "answer": ""}], "result-missing"),
        ("codex", [{"answer": "Half", "stop": "max_output_tokens"}], "provider-error"),
    ],
)
def test_a_part_of_an_answer_is_no_answer(project, mock_model, cli, turns, reason):
    mock_model(turns=turns)
    project.write("a", "text")

    assert ask(project, cli)["reason"] == reason


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_worker_whose_every_read_failed_has_not_answered(project, mock_model, cli):
    mock_model(turns=[{"read": "gone.py"}, {"read": "lost.py"}])

    row = ask(project, cli)

    assert row["reason"] == "result-missing"
    assert "all 2 of its reads failed" in row["message"]


@pytest.mark.parametrize(
    ("cli", "search"),
    [("claude", {"call": ["Grep", {"pattern": "zz+y"}]}), ("codex", {"shell": "grep zz+y a"})],
)
def test_searches_with_no_match_and_one_wrong_path_are_no_fault(project, mock_model, cli, search):
    mock_model(turns=[search, search, {"read": "gone.py"}])
    project.write("a", "text")

    assert ask(project, cli)["status"] == "completed"


@pytest.mark.parametrize("cli", MODELS)
@pytest.mark.parametrize(("searches", "reason"), [(0, "result-missing"), (1, None)])
def test_the_reads_of_the_other_clis_count_alike(project, mock_model_b, cli, searches, reason):
    search = call({"gemini": "grep_search", "opencode": "grep"}[cli], pattern="zz+y")
    (project.bin / "rg").symlink_to(bundled_with_codex("rg"))
    mock_model_b(*search * searches, *read(cli, "gone.py"), *read(cli, "lost.py"))

    assert project.dispatch([worker(cli)]).rows[cli]["reason"] == reason
