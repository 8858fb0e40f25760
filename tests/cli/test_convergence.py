"""The step commands, driven as a lead drives them."""

import json

import pytest

from okstra.cli.convergence_examples import EXAMPLES
from okstra.contracts.convergence import CriticResults

WORK = ("--work-state", "work.json")
SEED = ("seed", "--groups", "groups.json", *WORK)
PLAN = ("plan-round", *WORK, "--plan", "plan.json")
APPLY = ("apply-round", *WORK, "--plan", "plan.json", "--results", "round-results.json")
CRITIC = ("apply-critic-gaps", *WORK, "--results", "critic-batch.json")
FINALIZE = ("finalize", *WORK, "--output", "final.json")
VALIDATE = ("validate", "--state", "final.json")


@pytest.fixture
def steps(project):
    for kind, example in EXAMPLES.items():
        project.write(f"{kind}.json", json.dumps(example))

    def run(*commands):
        for arguments in commands:
            outcome = project.okstra("convergence", *arguments)
            assert outcome.code == 0, outcome.stderr
        return outcome.json

    return run


def edit(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new, 1))


def test_the_examples_chain(project, steps):
    assert steps(("example", "--kind", "groups")) == EXAMPLES["groups"]
    assert steps(SEED, PLAN) == json.loads(project.read("plan.json"))
    assert steps(APPLY)["resolvedCount"] == 2
    assert steps(PLAN)["dispatches"] == []
    assert steps(CRITIC)["accepted"] == {"CG-001": "F-004"}
    assert steps(FINALIZE)["classifications"] == {"full-consensus": 3, "worker-unique": 1}
    assert steps(VALIDATE)["ok"]
    assert CriticResults.model_validate(EXAMPLES["critic-results"]).candidates


def test_an_output_replaces_a_loop_of_links(project, steps):
    (project.root / "plan.json").symlink_to("plan.json")

    assert steps(SEED, PLAN) == json.loads(project.read("plan.json"))


def test_seed_resumes_and_restores_finished_work(project, steps):
    steps(SEED, PLAN, APPLY, FINALIZE)
    work = project.read("work.json")

    assert steps(SEED)["action"] == "resumed"
    assert project.read("work.json") == work
    (project.root / "work.json").unlink()
    assert steps((*SEED, "--final-state", "final.json"))["action"] == "restored"
    assert project.read("work.json") == work


@pytest.mark.parametrize(
    ("before", "change", "refused", "message"),
    [
        ([SEED], ("groups.json", "as floats", "twice"), SEED, "other groups"),
        ([SEED], None, FINALIZE, "round 1 is still due"),
        ([SEED], None, ("plan-round", *WORK, "--plan", "./work.json"), "is the work state"),
        ([SEED, PLAN, APPLY], None, APPLY, "already applied"),
        ([SEED, PLAN], ("plan.json", "F-002", "F-001"), APPLY, "stale"),
        ([SEED, PLAN], ("round-results.json", "F-002", "F-001"), APPLY, "not asked for"),
        (
            [SEED, PLAN],
            ("round-results.json", "No float is shown to reach the sum.", " "),
            APPLY,
            'explanation: found " ", expected text that is not empty',
        ),
        (
            [SEED, PLAN],
            ("round-results.json", '"agree"', '"agreed"'),
            APPLY,
            "expected 'agree', 'disagree', 'supplement' or 'unverifiable'. Did you mean \"agree\"?",
        ),
        ([SEED, PLAN], ("round-results.json", "completed", "Done"), APPLY, 'expected "completed"'),
        ([], ("groups.json", '"taskKey"', '"task"'), SEED, "taskKey: missing, and required"),
        (
            [SEED, PLAN, APPLY, FINALIZE],
            ("final.json", "worker-unique", "contested"),
            VALIDATE,
            'findings[F-003].classification: found "contested", recomputed as "worker-unique"',
        ),
    ],
)
def test_refused_input_changes_nothing(project, steps, before, change, refused, message):
    if before:
        steps(*before)
    if change:
        edit(project, *change)
    work = project.read("work.json")

    outcome = project.okstra("convergence", *refused)

    assert outcome.code == 2
    assert message in outcome.stderr
    assert project.read("work.json") == work


def test_seed_refuses_an_item_that_its_worker_never_wrote(project, steps):
    groups = project.write("state/convergence-groups-x-001.json", project.read("groups.json"))
    project.write("worker-results/claude-worker-x-001.md", "F-1 and F-20")

    outcome = project.okstra("convergence", "seed", "--groups", groups, *WORK)

    assert outcome.code == 2
    assert "1 fault" in outcome.stderr
    assert 'F-002 cites "F-2", which is not in the result of claude-worker' in outcome.stderr
    project.write("worker-results/claude-worker-x-001.md", "F-1 and F-2")
    assert steps(("seed", "--groups", groups, *WORK))["action"] == "created"


@pytest.mark.parametrize("environment", ["Python 3.11", {"python": "3.11", "cpus": 2}])
def test_an_evidence_artifact_is_kept(project, steps, environment):
    artifact = {"path": "a.log", "sha256": "0" * 64, "command": "make", "environment": environment}
    edit(project, "groups.json", "[]", json.dumps([artifact]))

    steps(SEED, PLAN, APPLY, FINALIZE, VALIDATE)

    assert json.loads(project.read("final.json"))["findings"][0]["evidenceArtifacts"] == [artifact]


def test_a_round_and_the_critic_applied_at_once_both_count(project, steps):
    steps(SEED, PLAN)

    processes = [project.start("convergence", *step) for step in (APPLY, APPLY, CRITIC)]

    assert sorted(project.finish(process).code for process in processes) == [0, 0, 2]
    assert steps(FINALIZE)["classifications"] == {"full-consensus": 3, "worker-unique": 1}
