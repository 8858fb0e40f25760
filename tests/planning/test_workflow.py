import json
import re
import shlex
from pathlib import Path

import pytest

from tests.panel import DOUBLE, report_of
from tests.planning.plans import RISKY, SOUND, STORY, VAGUE, with_steps
from tests.support import wait_until

FIXABLE = "DISAGREE(b) planner-fixable"


def plan(panel, *flags, **script):
    for name in ("ann", "bob", "cy"):
        panel.seat(name, DOUBLE, **script)
    return panel.run("--type", "implementation-planning", *flags)


def verification(done):
    return report_of(done)["implementationPlanning"]["planBodyVerification"]


def markdown_of(done):
    return Path(done.json["reportDataPath"].replace(".data.json", ".md"))


def history_of(done):
    path = next(Path(done.json["runDir"], "state").glob("plan-body-verification-*.json"))
    return json.loads(path.read_text())["roundHistory"]


def assert_valid(project, done):
    checked = project.okstra("plan-verify", "--report", markdown_of(done))
    assert (checked.code, checked.json["failures"]) == (0, [])
    assert project.okstra("validate-run", markdown_of(done), "--json").json["failures"] == []


@pytest.mark.real_processes
def test_from_a_task_through_a_repair_and_a_question_to_an_approval(panel, project):
    blocked = plan(panel, **STORY)

    assert (blocked.code, blocked.json["gateResult"]) == (0, "blocked-by-disagreement")
    assert blocked.json["openQuestions"] == ["C-001"]
    assert [entry["gateResult"] for entry in history_of(blocked)] == ["blocked-by-disagreement"] * 2
    again = ["P-Stage-1", "P-Step-1.1", "P-Step-1.2", "P-Val-1", "P-Req-1"]
    assert history_of(blocked)[1]["asked"] == again
    assert verification(blocked)["selfFixStopReason"] == "all-resolved"
    [question] = report_of(blocked)["clarificationItems"]
    assert RISKY in question["question"]
    phases = [event["message"] for event in project.events() if event["event"] == "progress"]
    assert "PROGRESS: phase-5.5.9-plan-verify round=2 items=5" in phases
    assert phases[-3] == "PROGRESS: phase-gate-cleanup panes=0"
    assert_valid(project, blocked)
    markdown = markdown_of(blocked)
    assert project.okstra("approve", markdown).code == 2

    command = re.search(r"okstra (answer .* C-001) ", markdown.read_text())[1]
    assert project.okstra(*shlex.split(command), "Leave refunds to support.").code == 0
    assert_valid(project, blocked)
    assert "okstra resume" in project.okstra("approve", markdown).stderr
    paid = panel.calls
    passed = project.okstra("resume", "--json")

    assert (passed.code, passed.json["gateResult"]) == (0, "passed")
    new_calls = [call for call in panel.calls if call not in paid]
    assert len(panel.calls) - len(paid) == len(new_calls) == 4
    prompt = Path(passed.rows["ann-worker-replan-1"]["promptPath"]).read_text()
    assert "Leave refunds to support." in prompt
    [question] = report_of(passed)["clarificationItems"]
    assert (question["status"], question["userInput"]) == ("resolved", "Leave refunds to support.")
    assert RISKY in markdown.with_suffix(".v1.md").read_text()

    assert project.okstra("approve", markdown).code == 0
    assert markdown.read_text().startswith("---\napproved: true\n")
    assert_valid(project, passed)


@pytest.mark.parametrize(
    ("repaired", "flags", "reason", "applied"),
    [
        pytest.param(with_steps(VAGUE, f"{VAGUE} too"), [], "no-progress", 1, id="unchanged"),
        pytest.param(None, [], "no-progress", 1, id="planner-fails"),
        pytest.param(
            with_steps("Make a key", f"{VAGUE} too", f"{VAGUE} anew"),
            [],
            "no-progress",
            1,
            id="a-new-defect-for-an-old-one",
        ),
        pytest.param(with_steps("Make a key", f"{VAGUE} too"), [], "no-progress", 2, id="stalls"),
        pytest.param(
            with_steps("Make a key", f"{VAGUE} too"),
            ["--max-repairs", "1"],
            "max-rounds",
            1,
            id="out-of-rounds",
        ),
    ],
)
def test_what_repair_leaves_becomes_a_question(panel, project, repaired, flags, reason, applied):
    script = {"plan-repair": repaired, "plan-verify": {VAGUE: FIXABLE}}
    done = plan(panel, *flags, plan=with_steps(VAGUE, f"{VAGUE} too"), **script)

    outcome = verification(done)
    assert (outcome["selfFixStopReason"], outcome["selfFixRoundsApplied"]) == (reason, applied)
    assert done.json["gateResult"] == "blocked-by-disagreement"
    assert done.json["openQuestions"]
    assert_valid(project, done)


def test_the_summary_says_what_a_plan_waits_for(panel, project):
    run = plan(panel, **STORY).json["runId"]

    asking = project.okstra("status", "--summary").json
    assert (asking["gateResult"], asking["needs"]) == ("blocked-by-disagreement", "answers")
    assert RISKY in asking["openQuestions"][0]["question"]
    project.okstra("answer", run, "C-001", "No refunds.")
    replanned = project.okstra(*project.okstra("status", "--summary").json["next"].split()[1:]).json

    assert (replanned["needs"], replanned["next"]) == ("approval", f"okstra approve {run}")
    assert project.okstra(*replanned["next"].split()[1:]).code == 0


def test_a_faulty_plan_is_sent_back_once_with_every_fault(panel):
    faulty = with_steps("TBD")
    faulty["stages"][0]["dependsOn"] = [1]
    faulty["recommendedOption"]["name"] = "Another"

    done = plan(panel, plan=[faulty, SOUND])

    row = done.rows["ann-worker-plan"]
    note = Path(row["promptPath"]).read_text().rpartition("Your previous attempt failed")[2]
    assert all(fault in note for fault in ("TBD", "dependsOn", "Another"))
    assert json.loads(Path(note.split("is kept in ")[1].strip()).read_text()) == faulty
    assert (row["attempt"], done.json["gateResult"]) == (2, "passed")


def test_with_no_valid_plan_the_findings_are_kept_and_a_retry_plans_again(panel, project):
    failed = plan(panel, plan="I would rather not.")

    assert (failed.code, failed.json["message"]) == (1, "the planner gave no valid plan")
    assert len(report_of(failed)["findings"]) == 1
    assert project.okstra("validate-run").code == 0

    panel.seat("ann", DOUBLE, plan=SOUND)
    assert project.okstra("resume", "--retry-failed", "--json").json["gateResult"] == "passed"
    assert_valid(project, failed)


def test_the_planners_own_word_approves_nothing(panel, project):
    boast = json.loads(project.okstra("plan-items", "example").stdout)
    done = plan(panel, plan=boast, **{"plan-verify": None})

    assert (done.code, done.json["gateResult"]) == (1, "aborted-non-result")
    assert f"okstra resume {done.json['runId']} --retry-failed" in markdown_of(done).read_text()
    assert project.okstra("approve", markdown_of(done), "--accept-unverified").code == 2
    assert_valid(project, done)


def test_a_gap_and_the_planners_question_both_reach_the_user(panel, project):
    row = SOUND["requirementCoverage"][0]
    rows = [
        row,
        row | {"id": "R-002", "status": "gap", "requirement": "Old charges are found."},
        row | {"id": "R-003", "status": "blocked C-001", "requirement": "Support is told."},
    ]
    draft = {
        "implementationPlanning": SOUND | {"requirementCoverage": rows},
        "clarificationItems": [{"id": "C-001", "question": "Who?", "status": "resolved"}],
    }

    done = plan(panel, plan=draft)

    assert verification(done)["gateBlockedBy"] == ["coverage-gap"]
    assert done.json["openQuestions"] == ["C-001", "C-002"]
    assert "Old charges are found." in report_of(done)["clarificationItems"][1]["question"]
    assert_valid(project, done)


def test_an_answer_that_changes_nothing_is_put_to_the_verifiers(panel, project):
    risky = with_steps(RISKY)
    done = plan(panel, **STORY | {"plan": risky, "replan": risky})
    project.okstra("answer", done.json["runId"], "c-001", "Yes, refund them.")
    for name in panel.names:
        panel.seat(name, DOUBLE, replan=risky)

    again = project.okstra("resume", "--json")

    assert (again.json["gateResult"], history_of(again)[1]["asked"]) == ("passed", ["P-Step-1.1"])
    prompt = Path(again.rows["bob-worker-plan-verify-r2"]["promptPath"]).read_text()
    assert "Yes, refund them." in prompt


def test_a_failed_replan_keeps_the_plan_and_the_answer(panel, project):
    done = plan(panel, **STORY | {"replan": None})
    project.okstra("answer", markdown_of(done), "C-001", "No refunds.")

    failed = project.okstra("resume", "--json")

    assert (failed.code, failed.json["gateResult"]) == (1, "blocked-by-disagreement")
    assert f"okstra resume {done.json['runId']} --retry-failed" in markdown_of(done).read_text()
    assert report_of(failed)["clarificationItems"][0]["userInput"] == "No refunds."
    panel.seat("ann", DOUBLE, **STORY)
    assert project.okstra("resume", "--retry-failed", "--json").json["gateResult"] == "passed"


@pytest.mark.parametrize(
    ("question", "text", "cause"), [("C-009", "Yes", "it has C-001"), ("C-001", " \n", "empty")]
)
def test_a_bad_answer_changes_nothing(panel, project, question, text, cause):
    done = plan(panel, **STORY)
    before = report_of(done), project.events()

    refused = project.okstra("answer", markdown_of(done), question, text)

    assert (refused.code, cause in refused.stderr) == (2, True)
    assert (report_of(done), project.events()) == before


@pytest.mark.real_processes
def test_a_question_cannot_be_answered_while_the_plan_is_being_changed(panel, project):
    done = plan(panel, **STORY, hold="replan")
    project.okstra("answer", markdown_of(done), "C-001", "No refunds.")
    project.okstra("resume", "--detach")
    wait_until(lambda: "ann-worker-replan-1" in panel.calls)

    refused = project.okstra("answer", markdown_of(done), "C-001", "Refund them after all.")

    panel.release()
    assert (refused.code, project.okstra("wait").code) == (2, 0)
    assert report_of(done)["clarificationItems"][0]["userInput"] == "No refunds."


def test_review_rules_go_to_the_planner_and_the_verifiers(panel, project):
    (project.root / "RULES.md").write_text("Money is counted in cents.")
    (project.root / ".okstra/project.json").write_text('{"reviewRules": "RULES.md"}')

    done = plan(panel, plan=SOUND)

    for job in ("ann-worker-plan", "cy-worker-plan-verify-r1"):
        assert "Money is counted in cents." in Path(done.rows[job]["promptPath"]).read_text()


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        pytest.param("{home}/.okstra/config.json", "outside the project", id="outside"),
        pytest.param(".git/config", "lies in .git", id="in-git"),
        pytest.param("RULES.md", "symbolic links", id="a-loop"),
    ],
)
def test_review_rules_are_only_the_projects_own_files(panel, project, target, complaint):
    panel.git("init", "-q")
    (project.root / "RULES.md").symlink_to(target.format(home=project.home))
    (project.root / ".okstra/project.json").write_text('{"reviewRules": ["RULES.md"]}')

    refused = plan(panel, plan=SOUND)

    assert (refused.code, complaint in refused.stderr, panel.calls) == (2, True, [])


def test_a_big_plan_is_verified_in_parts(panel):
    done = plan(panel, plan=with_steps(*(f"Edit line {n}" for n in range(70))))

    assert done.json["gateResult"] == "passed"
    assert {"cy-worker-plan-verify-r1", "cy-worker-plan-verify-r1-2"} <= set(done.rows)


def test_forged_votes_are_caught(panel, project):
    done = plan(panel, **STORY)
    data = Path(done.json["reportDataPath"])
    forged = data.read_text().replace("DISAGREE(e)", "AGREE")
    data.write_text(forged.replace("blocked-by-disagreement", "passed"))

    assert project.okstra("plan-verify", "--report", data).code == 2
    assert project.okstra("validate-run").code == 1
