"""A goal that an executor could not be shown whole is refused, and never cut."""

from tests.planning.plans import stage
from tests.shop import MEND


def test_a_stage_too_long_for_a_prompt_is_refused_before_any_agent_starts(shop):
    steps = (f"Step {number}. {'Add a line. ' * 700}" for number in range(20))
    plan = shop.approved(stage(1, "Begin"), stage(2, *steps, after=[1]))
    shop.agent("ed", implement=MEND)
    calls = shop.calls

    done = shop.start("--approved-plan", plan)

    assert (done.code, shop.calls) == (2, calls)
    assert ("stage 1" in done.stderr, "stage 2" in done.stderr) == (False, True)


def test_a_revision_cannot_make_it_too_long(shop, project):
    shop.implement(implement=MEND)

    done = project.okstra("goal", "revise", "--accept", "a" * 80_000, "--accept", "b" * 80_000)

    assert (done.code, "too long for an executor's prompt" in done.stderr) == (2, True)
