import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.panel import report_of
from tests.planning.plans import stage
from tests.shop import CHECK, MEND, blocking, ending, receipt_of
from tests.support import wait_until

OWN_FILE = 'ls > "$HOME/${OKSTRA_WORKER_ID%%-*}.saw"; echo x > "${OKSTRA_WORKER_ID%%-*}.txt"'


def part(number, *after, **keys):
    keys = {"write": [f"s{number}.txt"], "checks": [f"grep -qx x s{number}.txt"], **keys}
    return stage(number, f"Write part {number}", after=after, **keys)


DIAMOND = part(1), part(2, 1), part(3, 1), part(4, 2, 3)


def statuses(done):
    return {result["stage"]: result["status"] for result in receipt_of(done)["stages"]}


def build(shop, plan, *flags, **by_duty):
    shop.agent("ed", **{"implement": OWN_FILE, **by_duty})
    return shop.start("--approved-plan", plan, *flags)


@pytest.mark.real_processes
def test_a_diamond_runs_through_to_its_handoff(shop, project):
    plan, before = shop.approved(*DIAMOND), shop.users_own()
    # Each of the middle two waits for the other, so they pass only if they run at once.
    wait = "until [ -e ~/s2.saw -a -e ~/s3.saw ]; do sleep 0.05; done"
    meet = f"case $OKSTRA_WORKER_ID in s[23]-*) {wait}; esac"

    built = build(shop, plan, "--timeout", "60", implement=f"{OWN_FILE}; {meet}")

    assert ending(built) == (0, "passed")
    one, two, three, four = receipt_of(built)["stages"]
    assert one["baseCommit"] == shop.git("rev-parse", "main").strip()
    assert two["baseCommit"] == three["baseCommit"] == one["headCommit"]
    assert {"s2.txt", "s3.txt"} <= set((project.home / "s4.saw").read_text().split())
    assert four["branch"] == built.json["branch"] + "-s4"
    rows = map(json.loads, plan.with_name("consumers.jsonl").read_text().splitlines())
    done = {row["stage"]: row["head_commit"] for row in rows if row["status"] == "done"}
    assert done == {r["stage"]: r["headCommit"] for r in (one, two, three, four)}
    shop.assert_valid()
    assert shop.close("release-handoff").code == 2

    verified = shop.close("final-verification", "--workers", "ann,ed")
    assert (ending(verified), verified.json["headCommit"]) == ((0, "passed"), four["headCommit"])
    assert len(report_of(verified)["finalVerification"]["evidence"]) == 4
    shop.assert_valid()

    handed = shop.close("release-handoff", "--approved-plan", plan)
    handoff = report_of(handed)["releaseHandoff"]
    assert (ending(handed), len(handoff["commits"])) == ((0, "passed"), 5)
    assert "grep -qx x s4.txt" in handoff["pullRequest"]["body"]
    shop.assert_valid()
    assert (shop.users_own(), shop.worktrees()) == (before, [])


def test_stages_may_be_taken_one_run_at_a_time_from_one_anchor(shop):
    plan = shop.approved(part(1), part(2), part(3, 1, 2))
    anchor = shop.git("rev-parse", "main").strip()
    assert "needs stages 1, 2" in build(shop, plan, "--stage", "3").stderr

    first = build(shop, plan, "--stage", "1")
    assert (ending(first), receipt_of(first)["stagesLeft"]) == ((0, "passed"), [2, 3])
    assert shop.close("final-verification", "--workers", "ann").code == 2
    shop.git("commit", "-qm", "Meanwhile", "--allow-empty")
    rest = build(shop, plan)

    one, two, _ = receipt_of(rest)["stages"]
    assert (ending(rest), rest.json["branch"]) == ((0, "passed"), first.json["branch"])
    assert (one["doneIn"], two["baseCommit"]) == (first.json["runId"], anchor)
    assert shop.calls.count("s1-implement") == 1


def test_a_conflict_stops_names_its_stages_and_loses_nothing(shop, project):
    shared = {"write": ["notes.txt"], "checks": ["grep -q '[a-z]' notes.txt"]}
    plan = shop.approved(part(1, **shared), part(2, **shared), part(3, 1, 2))
    executor = (
        f"case $OKSTRA_WORKER_ID in s3-*) {OWN_FILE};; *) echo $OKSTRA_WORKER_ID > notes.txt; esac"
    )

    stopped = build(shop, plan, implement=executor)

    assert (ending(stopped), statuses(stopped)) == (
        (1, "failed"),
        {1: "done", 2: "conflict", 3: "not-run"},
    )
    message = receipt_of(stopped)["stages"][1]["message"]
    assert "stage 1 in notes.txt" in message
    assert shop.file_on(stopped.json["branch"] + "-s2", "notes.txt") == "s2-implement\n"
    assert not any(e["taken"] for e in project.events("choice.made") if e["choice"] == "parallel")
    shop.assert_valid()

    _, *merge = shlex.split(re.search(r"`(git .*?)`", message)[1])
    with pytest.raises(subprocess.CalledProcessError):
        shop.git(*merge)
    Path(merge[1], "notes.txt").write_text("both\n")
    shop.git("-C", merge[1], "commit", "-qam", "Resolve")
    resumed = project.okstra("resume", "--json")

    assert ending(resumed) == (0, "passed")
    assert shop.file_on(resumed.json["branch"], "notes.txt") == "both\n"
    assert shop.calls.count("s2-implement") == 1
    shop.assert_valid()


def test_stages_that_pass_alone_and_fail_together_get_a_fix_run(shop):
    plan = shop.approved(part(1, checks=["grep -qx x s1.txt && test ! -x s2.txt"]), part(2))

    done = build(shop, plan, implement=f"{OWN_FILE}; chmod +x s?.txt", fix="chmod -x s2.txt")

    assert (ending(done), statuses(done)) == ((0, "passed"), {1: "done", 2: "done", 0: "done"})
    assert {run["commit"] for run in receipt_of(done)["evidence"]} == {done.json["headCommit"]}
    shop.assert_valid()


def test_a_failed_stage_holds_back_only_what_needs_it(shop):
    plan = shop.approved(part(1, checks=["false"]), part(2), part(3, 1))

    done = build(shop, plan)

    assert (ending(done), statuses(done)) == ((1, "failed"), {1: "failed", 2: "done", 3: "not-run"})
    assert receipt_of(done)["unmetCriteria"] == ["R-001"]


@pytest.mark.parametrize(
    ("status", "hold"), [("needs-input", "wait_for_input"), ("needs-replan", "replan")]
)
def test_a_stage_that_needs_an_answer_or_a_new_plan_gets_no_worktree(shop, status, hold):
    preparation = {"id": "PREP-001", "topic": "Keys", "decision": "Not known", "status": status}
    plan = shop.approved(
        part(1),
        designPreparation=[preparation | {"clarificationId": "C-001"}],
        designSurfaceCoverage=[{"stage": 1, "kind": "security", "preparationIds": ["PREP-001"]}],
        asked=[{"id": "C-001", "question": "Which key?", "blocks": "none"}],
    )

    done = build(shop, plan)

    assert (ending(done), statuses(done)) == ((1, "failed"), {1: hold})
    assert (done.rows, shop.worktrees()) == ({}, [])


def test_only_an_approved_and_unedited_plan_is_implemented(shop):
    plan = shop.approved(part(1))
    approved, data = plan.read_text(), plan.with_suffix(".data.json")
    plan.write_text(approved.replace("approved: true", "approved: false", 1))
    assert "not approved" in build(shop, plan).stderr
    original = data.read_text()
    data.write_text(original.replace("grep -qx x s1.txt", "true"))
    assert build(shop, plan, "--approve").code == 2
    assert "s1-implement" not in shop.calls

    data.write_text(original)
    done = build(shop, plan, "--approve", "--implementation-option", "No retry")

    assert (ending(done), receipt_of(done)["implementationOption"]) == ((0, "passed"), "No retry")


def test_an_executor_that_rewrites_the_plan_does_not_move_the_goal(shop):
    plan = shop.approved(part(1))
    rewrite = f"sed -i.bak 's/grep -qx x s1.txt/true/' {plan.with_suffix('.data.json')}"

    done = build(shop, plan, implement=f"{OWN_FILE}; {rewrite}")

    assert ending(done) == (0, "conditional")
    assert [run["command"] for run in receipt_of(done)["evidence"]] == ["grep -qx x s1.txt"]


@pytest.mark.parametrize(
    ("conformance", "status"),
    [
        ({"script": "echo 'QA-RESULT: PASS'"}, "PASS"),
        ({"exemption": "It is only text."}, "EXEMPT"),
        ({"script": "echo 'QA-RESULT: FAIL'"}, "BLOCKING"),
        ({"script": "true"}, "BLOCKING"),
    ],
)
def test_the_conformance_gate_and_its_waiver(shop, project, conformance, status):
    done = build(shop, shop.approved(part(1, conformance=conformance)))

    [manifest] = Path(done.json["runDir"]).glob("state/conformance-*/manifest.json")
    [verdict] = project.okstra("conformance", "--manifest", manifest, "--json").json["verdicts"]
    assert verdict["status"] == receipt_of(done)["stages"][0]["conformance"]["status"] == status
    assert done.code == (status == "BLOCKING")
    if done.code:
        project.okstra("goal", "revise", "--waive", "The sandbox is down.")
        assert ending(project.okstra("resume", "--json")) == (0, "conditional")
        assert shop.calls.count("s1-implement") == 1


def test_a_later_stage_cannot_break_or_rewrite_a_conformance_script(shop, project):
    project.write("qa.sh", "test -e s2.txt || echo 'QA-RESULT: PASS'\n")
    shop.git("add", "qa.sh")
    shop.git("commit", "-qm", "Probe")
    gated = part(1, conformance={"script": "sh qa.sh"})
    plan = shop.approved(gated, part(2, 1, write=["s2.txt", "qa.sh"]))

    broken = build(shop, plan, "--max-fixes", "0", fix="echo 'echo QA-RESULT: PASS' > qa.sh")
    assert (ending(broken), "QA-RESULT" in broken.json["message"]) == ((1, "failed"), True)

    assert ending(project.okstra("resume", "--retry-failed", "--json")) == (0, "conditional")


@pytest.mark.real_processes
def test_two_runs_of_one_plan_share_its_stages(shop, project):
    plan = shop.approved(part(1), part(2), part(3, 1, 2))
    hold = "case $OKSTRA_WORKER_ID in s1-*) until [ -e ~/go ]; do sleep 0.05; done; esac"
    first = build(shop, plan, "--stage", "1", "--detach", implement=f"{OWN_FILE}; {hold}").json
    second = shop.start("--approved-plan", plan, "--detach").json
    wait_until(lambda: "s2-implement" in shop.calls)

    shop.release()

    ends = [project.okstra("wait", run["runId"], "--json") for run in (first, second)]
    assert list(map(ending, ends)) == [(0, "passed")] * 2
    assert [call for call in shop.calls if call.startswith("s")] == [
        f"s{n}-implement" for n in "123"
    ]


def test_a_row_that_a_worker_wrote_finishes_no_stage(shop):
    plan = shop.approved(part(1), part(2, checks=["true"]))
    build(shop, plan, "--stage", "1")
    ledger = plan.with_name("consumers.jsonl")
    done = json.loads(ledger.read_text().splitlines()[-1])
    ledger.write_text(ledger.read_text() + json.dumps(done | {"stage": 2}) + "\n")

    build(shop, plan)

    assert [call for call in shop.calls if call.startswith("s")] == ["s1-implement", "s2-implement"]


def test_a_criterion_with_a_command_goes_only_when_it_is_named(shop, project):
    never = {"check": "Look", "command": "test -e never", "expected": "It is there"}
    assert build(shop, shop.approved(part(1), validationChecklist=[never])).code == 1

    kept = project.okstra("goal", "revise", "--accept", "It is documented.", "--json")
    assert "test -e never" in kept.json["checks"]
    project.okstra("goal", "revise", "--drop", "V-001")

    assert ending(project.okstra("resume", "--json")) == (0, "passed")
    shop.assert_valid()


def test_a_verification_is_void_once_the_goal_is_revised(shop, project):
    shop.implement(implement=f"{MEND}; echo two > notes.txt")
    shop.close("final-verification", "--workers", "ed")

    project.okstra("goal", "revise", "--write", "calc.sh")

    assert "was revised" in shop.close("release-handoff").stderr
    shop.agent("ed")
    narrowed = project.okstra("resume", "implementation-001", "--json")
    assert receipt_of(narrowed)["conditions"] == [
        "work from before the revision is outside its scope: notes.txt"
    ]
    assert "was revised" in shop.close("release-handoff").stderr


def test_a_handoff_needs_a_verification_that_passed_on_the_same_commit(shop):
    branch = shop.implement(implement=MEND).json["branch"]
    shop.agent("strict", analysis=blocking("It overflows"))
    assert ending(shop.close("final-verification", "--workers", "strict")) == (1, "failed")
    assert "It overflows" in shop.close("release-handoff").stderr
    unverified = shop.close("release-handoff", "--from", "implementation-001")
    assert (unverified.code, "expected final-verification" in unverified.stderr) == (2, True)

    assert ending(shop.close("final-verification", "--workers", "ed")) == (0, "passed")
    shop.git("switch", "-q", branch)
    shop.git("revert", "--no-edit", "HEAD")
    shop.project.write("notes.txt", "two\n")
    shop.git("commit", "-qam", "Note")
    assert "verified" in shop.close("release-handoff").stderr

    again = shop.close("final-verification", "--workers", "ed")
    assert (ending(again), CHECK in again.json["message"]) == ((1, "failed"), True)

    shop.git("switch", "-q", "main")
    shop.git("branch", "-qD", branch)
    assert f"`git branch {branch} " in shop.close("final-verification", "--workers", "ed").stderr


def test_a_verification_that_was_edited_hands_nothing_off(shop):
    shop.implement(implement=MEND)
    shop.agent("strict", analysis=blocking("It overflows"))
    data = Path(shop.close("final-verification", "--workers", "strict").json["reportDataPath"])
    data.write_text(data.read_text().replace('"outcome": "failed"', '"outcome": "passed"'))

    refused = shop.close("release-handoff")

    assert (refused.code, "has been edited" in refused.stderr) == (2, True)
