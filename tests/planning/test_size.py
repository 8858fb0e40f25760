"""A plan's vote and report are as small as the plan, and no prompt grows without bound."""

import re
from pathlib import Path

import pytest

from okstra.planning.rules.example import small_example_plan
from okstra.planning.voting import CHARACTERS_PER_JOB, MAX_ITEM_CHARACTERS, split_items
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from tests.panel import DOUBLE
from tests.planning.plans import SOUND, VAGUE, with_steps
from tests.planning.test_workflow import FIXABLE, assert_valid, markdown_of, plan, verification

HALF = CHARACTERS_PER_JOB // 2


@pytest.mark.parametrize(
    ("sizes", "split"),
    [
        pytest.param([HALF, HALF, 1], [[0, 1], [2]], id="by-characters"),
        pytest.param([0] * 61, [[*range(60)], [60]], id="by-number"),
        pytest.param([1, MAX_ITEM_CHARACTERS, 1], [[0], [1], [2]], id="a-long-item-alone"),
        pytest.param([1, MAX_ITEM_CHARACTERS + 1, 1], [[0, 2]], id="too-long"),
    ],
)
def test_items_are_split_over_jobs(sizes, split):
    assert split_items(dict(enumerate(sizes))) == split


def test_with_huge_rules_and_a_huge_plan_every_prompt_fits_and_the_user_is_told(panel, project):
    (project.root / "RULES.md").write_text("Count cents.\n" * 15_000 + "The last rule.")
    (project.root / ".okstra/project.json").write_text('{"reviewRules": "RULES.md"}')
    long_steps = [f"Edit {name} " + "with care " * 9_000 for name in ("one", "two", "three")]
    too_long = "Edit four " + "with care " * 22_000
    script = {
        "plan": with_steps(VAGUE, *long_steps, too_long),
        "plan-repair": with_steps("Make a key", *long_steps, too_long),
        "plan-verify": {VAGUE: FIXABLE},
    }
    for name in ("ann", "bob"):
        panel.seat(name, DOUBLE, **script)

    done = panel.run("--type", "implementation-planning")

    prompts = {job: Path(row["promptPath"]).read_text() for job, row in done.rows.items()}
    assert max(map(len, prompts.values())) <= MAX_PROMPT_CHARACTERS
    named = re.findall("Read all of it in `(.*)`", prompts["ann-worker-plan-repair-1"])
    given = "".join((project.root / path).read_text() for path in named)
    assert ("The last rule." in given, too_long in given) == (True, True)
    assert verification(done)["tooLongForAPrompt"] == ["plan", "rules"]
    assert (
        "Too long for a prompt: the plan as a whole, the review" in project.okstra("resume").stdout
    )
    refused = project.okstra("approve", markdown_of(done))
    assert (refused.code, re.findall(r"P-\S+", refused.stderr)) == (2, ["P-Step-1.5"])
    assert_valid(project, done)


def test_a_small_plan_has_few_items_and_a_short_report(panel, project):
    small = small_example_plan().model_dump(exclude_defaults=True)

    done = plan(panel, plan=small)

    assert (done.json["gateResult"], len(verification(done)["planItems"])) == ("passed", 5)
    markdown = markdown_of(done).read_text()
    assert DOUBLE["summary"] in markdown
    assert len(markdown) < 3_500
    data = done.json["reportDataPath"]
    extracted = project.okstra("plan-items", "extract", "--data", data, "--output", "items.json")
    assert extracted.json["items"] == 5


def test_a_planner_that_outlives_the_other_verifiers_cannot_pass_its_own_plan(panel, project):
    panel.seat("ann", DOUBLE, plan=SOUND)
    panel.seat("bob", DOUBLE, **{"plan-verify": None})

    done = panel.run("--type", "implementation-planning")

    assert (done.json["gateResult"], verification(done)["setback"]) == (
        "passed-with-dissent",
        "votes-failed",
    )
    assert "--accept-unverified" in project.okstra("approve", markdown_of(done)).stderr
    panel.seat("bob", DOUBLE)
    assert project.okstra("resume", "--retry-failed", "--json").json["gateResult"] == "passed"
    assert_valid(project, done)
