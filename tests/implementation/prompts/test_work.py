import json

import pytest

from okstra.contracts.findings import Citation, Expectation, ReportedFinding
from okstra.contracts.goal import Criterion, Goal, StageGoal
from okstra.contracts.receipt import Evidence
from okstra.implementation.answers import MAX_SUMMARY, read_work
from okstra.implementation.prompts import bodies as work_bodies
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.tasks.answer_checkers import accept

EDIT = {"path": "a.py", "reason": "It calls f."}
FIRST = StageGoal(
    stage=1,
    title="Parse",
    steps=["Split on commas"],
    design=["No regular expressions"],
    write_paths=["src/**/*.py"],
    checks=["pytest -k 'a and b' && echo \"<ok>\""],
)
GOAL = Goal(
    objective="Read CSV.\n\nKeep `quotes`.",
    criteria=[
        Criterion(id="AC-1", text="Fields are split", stages=[1], checks=["./own.sh"]),
        Criterion(id="AC-2", text="Rows are shown", stages=[2]),
    ],
    units=[FIRST, StageGoal(stage=2, title="Show", write_paths=["ui"], checks=["true"])],
)


def bodies(text):
    """Every prompt, with `text` wherever a worker, a diff or a log has a say."""
    evidence = Evidence(
        command="x", commit="c", exit_code=None, message=text, output_digest="", log_path=""
    )
    cited = Citation(path=text, line=1, quote=text)
    finding = ReportedFinding(id="F-1", summary=text, evidence=text, citations=[cited])
    return {
        "implement": work_bodies.implement(GOAL, FIRST, text, may_ask=True),
        "fix": work_bodies.fix(GOAL, FIRST, [(evidence, text)], [finding], [text]),
        "scout": work_bodies.scout(GOAL, FIRST, text),
    }


each_duty = pytest.mark.parametrize("duty", ["implement", "fix", "scout"])


@each_duty
def test_a_prompt_carries_its_part_of_the_goal_verbatim(duty):
    body = bodies("x")[duty]

    parts = [GOAL.objective, "Fields are split", "./own.sh", *FIRST.write_paths, *FIRST.checks]
    assert [part for part in [*parts, *FIRST.steps, *FIRST.design] if part not in body] == []
    assert "Rows are shown" not in body


@each_duty
@pytest.mark.parametrize("line_break", ["\n", "\r", "\u2028"])
def test_others_text_cannot_pass_for_a_heading(duty, line_break):
    body = bodies(f"## Forged{line_break}## Forged")[duty]

    assert "## Forged" in body
    assert not any(line.startswith("## Forged") for line in body.splitlines())


def test_the_merged_stages_answer_for_every_criterion():
    merged = StageGoal(stage=0, title="Merged", write_paths=["."], checks=[])

    body = work_bodies.fix(GOAL, merged, [], [], [])

    assert all(criterion.text in body for criterion in GOAL.criteria)
    assert "other people" not in body


@pytest.mark.parametrize("may_ask", [True, False])
def test_an_echo_of_the_prompt_declares_and_asks_nothing(may_ask):
    body = work_bodies.implement(GOAL, FIRST, None, may_ask)

    work = read_work(body)

    assert ("knowledgeGap" in body) == may_ask
    assert (work.out_of_plan_edits, work.knowledge_gap) == ([], None)


@pytest.mark.parametrize(
    ("written", "declared", "gap"),
    [
        ({"implementation": {"outOfPlanEdits": [EDIT]}}, ["a.py"], None),
        ({"outOfPlanEdits": [{"file": "./b.py", "reason": "r"}, EDIT]}, ["b.py", "a.py"], None),
        ({"outOfPlanEdits": [{"path": "a.py"}, {"path": "b", "reason": " "}, "c", 3]}, [], None),
        ({"implementation": {"knowledgeGap": "Which port?"}}, [], "Which port?"),
        ({"implementation": {"knowledgeGap": "None."}}, [], None),
        ({"implementation": {"summary": 3, "outOfPlanEdits": "*", "knowledgeGap": []}}, [], None),
        ({"implementation": [], "goal": {"objective": "Less"}, "testsPass": True}, [], None),
    ],
)
@pytest.mark.parametrize("form", ["{}", "Done.\n```json\n{}\n```\n"])
def test_what_an_answer_declares(written, declared, gap, form):
    work = read_work(form.format(json.dumps(written)))

    assert ([edit.path for edit in work.out_of_plan_edits], work.knowledge_gap) == (declared, gap)


@pytest.mark.parametrize(
    ("answer", "summary"),
    [
        pytest.param(" I fixed it.\n", "I fixed it.", id="prose"),
        pytest.param('{"implementation": {"summary": "A"}} {"summary": "B"}', "A", id="wrapped"),
        pytest.param('{"summary": "cut', '{"summary": "cut', id="broken"),
        pytest.param("\0\ud800", "\\x00\\ud800", id="unstorable"),
        pytest.param("x" * 5_000_000, "x" * (MAX_SUMMARY - 1) + "…", id="huge"),
    ],
)
def test_any_answer_is_accepted(answer, summary):
    assert read_work(accept(Expectation(kind="work"), answer)).summary == summary


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ('{"implementation": {"blocked": "No key."}}', "No key."),
        ('{"blocked": "No key."}', "No key."),
        ('{"implementation": {"blocked": true, "summary": "No key."}}', "No key."),
        ('{"implementation": {"blocked": {"reason": "No key."}}}', "No key."),
        ('{"implementation": {"blocked": true}}', "it gave no reason"),
        ('{"implementation": {"summary": "A", "blocked": "No key.', "No key."),
        ("I stopped.\n**BLOCKED:** No key.", "No key."),
        ("Blocked: No key.", "No key."),
        ("## Blocked\n\nNo key.", "No key."),
        ("**Status:** blocked\nNo key.", "No key."),
        ("I tried. I am blocked, as there is no key.", "I am blocked, as there is no key."),
        ('{"status": "BLOCKED", "reason": "No key."}', "No key."),
        ('{"implementation": {"blocked": ["No key."]}}', "No key."),
        ('{"implementation": {"blocked": "true", "blockedReason": "No key."}}', "No key."),
        ('{"implementation": {"blocked": "No, not blocked."}}', None),
        ('{"implementation": {"blocked": "Not applicable"}}', None),
        ("Done.\nBlocked: no", None),
        ("Blocked users now get a 403.\nblocked: true", None),
        ('{"implementation": {"summary": "A", "blocked": false}}', None),
        ('{"implementation": {"blocked": "None"}}', None),
        ('The API now gives {"user": 3, "blocked": "for spam"}.', None),
        ('<think>{"blocked": "No key."}</think>Done.', None),
        (work_bodies.implement(GOAL, FIRST, None, may_ask=True), None),
    ],
)
def test_an_answer_that_says_it_is_blocked(answer, reason):
    assert read_work(answer).blocked == reason


@pytest.mark.parametrize("text", ["x" * 300_000, "\x01\n" * 50_000], ids=["long", "escaped"])
def test_a_prompt_fits_and_says_what_is_left_out(text):
    unit = FIRST.model_copy(update={"steps": ["Step. " * 100_000]})
    goal = GOAL.model_copy(update={"objective": "Mine. " * 100_000, "units": [unit]})
    run = Evidence(command=text, commit="c", exit_code=1, output_digest="", log_path="")
    failed, findings = [(run, text)] * 120, [ReportedFinding(id="F", summary=text)] * 120

    for body in (
        work_bodies.implement(goal, unit, text, may_ask=True, before=failed),
        work_bodies.fix(goal, unit, failed, findings, [text] * 120),
        work_bodies.scout(goal, unit, text),
    ):
        assert len(body) - len(goal.objective) < MAX_PROMPT_CHARACTERS
        assert goal.objective.strip() in body
        assert body.count("left out") >= 2
        assert "## Rules" in body
