import pytest

from tests.faults.contention import SCENARIOS, run_trial


@pytest.mark.timeout(300)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_sample_of_the_soak(warm, tmp_path, scenario):
    assert warm(run_trial, scenario, 1, tmp_path)["jobs"] >= 2


@pytest.mark.timeout(300)
def test_the_soak_notices_a_limit_that_does_not_hold(warm, tmp_path):
    with pytest.raises(AssertionError, match="past its provider's limit"):
        warm(run_trial, "crowd", 1, tmp_path, {})
