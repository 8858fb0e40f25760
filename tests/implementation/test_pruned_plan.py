"""A plan outlives the run that made it."""

import pytest

from tests.planning.plans import STORY, stage

STAGE = stage(1, "Write s1.txt", write=["s1.txt"], checks=["grep -q done s1.txt"])


def prune(project, *, with_its_votes=False):
    assert project.okstra("prune", "--older-than", "0s", "--yes", "--json").json["runs"]
    [votes] = project.root.glob(".okstra/tasks/*/runs/implementation-planning/state/*")
    if with_its_votes:  # As release 0.1.0 did.
        votes.unlink()


@pytest.mark.parametrize("with_its_votes", [False, True])
def test_an_approved_plan_is_implemented_after_a_prune(shop, project, with_its_votes):
    plan = shop.approved(STAGE)
    prune(project, with_its_votes=with_its_votes)
    shop.agent("ed", implement="echo done > s1.txt")

    done = shop.start("--approved-plan", plan)

    assert (done.code, done.json["outcome"]) == (0, "passed")


def test_without_its_votes_only_the_pinned_plan_is_trusted(shop, project):
    plan = shop.approved(STAGE)
    prune(project, with_its_votes=True)
    data = plan.with_suffix(".data.json")
    data.write_text(data.read_text().replace("I saw.", "I said."))

    refused = project.okstra("approve", plan)

    assert (refused.code, "pruned with the record of its votes" in refused.stderr) == (2, True)


def test_an_answer_cannot_unblock_a_pruned_plan_that_does_not_follow_it(shop, project):
    asked = [{"id": "C-001", "question": "Which currency?"}]
    shop.seat("ann", plan={"implementationPlanning": STORY["replan"], "clarificationItems": asked})
    data = shop.run("--type", "implementation-planning").json["reportDataPath"]
    project.okstra("answer", data, "C-001", "Euros.")
    prune(project)

    refused = project.okstra("approve", data)

    assert (refused.code, "before the plan could follow" in refused.stderr) == (2, True)
