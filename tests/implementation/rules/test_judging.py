import pytest

from okstra.contracts.receipt import Evidence
from okstra.implementation.rules.goals.framing import goal_of_task
from okstra.implementation.rules.goals.judging import judge_criteria

GOAL = goal_of_task("Add.", ["unit", "lint"], [], ["It adds."])


def ran(command, commit, exit_code):
    return Evidence(
        command=command, commit=commit, exit_code=exit_code, output_digest="", log_path=""
    )


@pytest.mark.parametrize(
    ("done", "evidence", "met"),
    [
        pytest.param([1], [ran("unit", "head", 0), ran("lint", "head", 0)], True, id="proved"),
        pytest.param([], [ran("unit", "head", 0), ran("lint", "head", 0)], False, id="not-done"),
        pytest.param([1], [ran("unit", "head", 0)], False, id="one-never-ran"),
        pytest.param([1], [ran("unit", "head", 0), ran("lint", "old", 0)], False, id="stale"),
        pytest.param([1], [ran("unit", "head", 0), ran("lint", "head", None)], False, id="hung"),
        pytest.param(
            [1],
            [ran("unit", "head", 0), ran("lint", "head", 1), ran("lint", "later", 0)],
            False,
            id="passed-only-elsewhere",
        ),
    ],
)
def test_a_criterion_is_met_only_by_checks_on_the_head(done, evidence, met):
    [criterion] = judge_criteria(GOAL, done, "head", evidence)

    assert criterion.met is met
