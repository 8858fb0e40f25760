"""Budgets and prices with the real CLIs. Each request to the mock uses 570 tokens."""

import pytest

from tests.support import agent

pytestmark = pytest.mark.real_cli

READS = [{"read": "README.md", "think": 1}] * 4


def requests_in(log):
    return len(log.read_text().splitlines())


@pytest.mark.parametrize(
    ("cli", "unit", "a_request", "budget"),
    [
        ("claude", "usd", 0.00113, 0.002),
        ("claude", "tokens", 570, 1000),
        ("codex", "usd", 0.00226, 0.004),
    ],
)
def test_a_job_is_stopped_within_two_requests_and_goes_on(
    project, mock_model, cli, unit, a_request, budget
):
    project.write("README.md", "Hello.")
    log, key = mock_model(turns=READS), "costUsd" if unit == "usd" else "totalTokens"

    stopped = project.dispatch([agent("w", cli)], budget={unit: budget})

    assert stopped.endings["w"] == ("not-run", "budget")
    assert 2 <= requests_in(log) <= 3
    assert budget <= stopped.json["usage"][key] <= a_request * 3.01

    done = project.okstra("resume", f"--budget-{unit}", "1000000", "--json")

    assert done.code == 0
    # One request may have been cut off before it told its usage.
    assert done.json["usage"][key] / a_request == pytest.approx(requests_in(log) - 0.5, abs=0.51)


def test_an_answer_that_claude_withholds_at_its_cap_is_kept(project, mock_model):
    mock_model()

    done = project.dispatch([agent("w", "claude")], budget={"usd": 0.001})

    assert done.code == 0
    assert project.read(done.rows["w"]["resultPath"]) == "The answer is 42."
    assert "estimatedUsd" not in done.json["usage"]
