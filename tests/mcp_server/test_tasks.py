"""Whole tasks through the tools: a review to its fix, and a plan to its implementation."""

import json

import pytest

from tests.forge.conftest import CENTS, Hosted
from tests.implementation.fixes import reviewed
from tests.mcp_server.host import connected
from tests.panel import DOUBLE
from tests.planning.plans import STORY
from tests.shop import CHECK, MEND, MENDED
from tests.tools.mock_forge import MockGitHub

pytestmark = pytest.mark.real_processes


async def test_from_a_review_through_a_fix_into_the_checkout(shop, project):
    project.write("calc.py", reviewed.CALC)
    project.write("test_old.py", reviewed.OLD_TEST)
    for name in ("ann", "bob"):
        shop.seat(name, reviewed.ADD, reviewed.DOUBLE, reverify={})
    shop.agent("ed", implement=reviewed.FIX_ADD + reviewed.TEST_ADD)
    async with connected(project) as host:
        review = await host.task("review", workers=shop.names, options={"rounds": 1})
        assert [found["findingId"] for found in review["findings"]] == ["F-001", "F-002"]
        assert "return a - b" in (await host.call("show", finding="F-001"))["text"]
        await host.call("dismiss", findings=["F-002"], reason="--it is meant")
        [dismissal] = (await host.call("dismiss", list=True))["dismissals"]
        source = {"from": review["runId"]}
        fixed = await host.task("fix", executor="ed", check=[reviewed.CHECK], **source)
        change, stat = await host.call("diff"), await host.call("diff", stat=True)
        project.write("calc.py", reviewed.CALC.replace("a - b", "b - a"))
        conflict = await host.refused("apply")
        project.write("calc.py", reviewed.CALC)
        applied = await host.call("apply", run=fixed["runId"])
        undone = await host.call("dismiss", findings=[dismissal["id"]], undo=True)

    assert (dismissal["reason"], undone["undone"]) == ("--it is meant", [dismissal])
    assert (fixed["outcome"], change["patch"]) == ("passed", project.okstra("diff").stdout)
    assert (change["fileCount"], stat["total"], applied["status"]) == (2, 2, "applied")
    assert "calc.py" in json.dumps(conflict)
    assert project.read("calc.py") == reviewed.CALC.replace("a - b", "a + b")


async def test_a_plan_is_approved_only_under_its_gate_and_as_the_users_word(panel, project):
    for name in ("ann", "bob", "cy"):
        panel.seat(name, DOUBLE, **STORY)
    panel.commit()
    async with connected(project) as host:
        blocked = await host.task("plan", task="Stop charging twice.", workers=panel.names)
        plan, [question] = blocked["runId"], blocked["openQuestions"]
        assert question["id"] in json.dumps(await host.refused("approve", plan=plan, userSaid="Go"))
        await host.call("answer", plan=plan, question=question["id"], text="Leave refunds out.")
        passed = await host.task("resume", run=plan)
        assert (passed["gateResult"], passed["needs"]) == ("passed", "approval")
        assert "Leave refunds out." in (await host.call("show", run=plan))["text"]
        start = {"plan": plan, "executor": "ann", "options": {"dryRun": True}}
        assert "not approved" in json.dumps(await host.refused("implement", **start))
        assert "ask the user" in (await host.refused("approve", plan=plan, userSaid=" "))["error"]
        await host.call("approve", plan=plan, userSaid="Looks right, go.")
        assert (await host.call("implement", **start))["dryRun"]

    [pin] = project.root.glob(".okstra/**/*.approval.json")
    assert json.loads(pin.read_text())["userSaid"] == "Looks right, go."
    assert [event["relayed"] for event in project.events("clarification.answered")] == [True]
    assert "userSaid" not in project.okstra("approve", plan, "--json").json
    assert "userSaid" not in pin.read_text()


async def test_a_worker_can_neither_answer_nor_approve(project):
    project.env["OKSTRA_WORKER_ID"] = "planner"
    async with connected(project) as host:
        answered = await host.refused("answer", plan="p", question="C-001", text="Yes")
        approved = await host.refused("approve", plan="p", userSaid="Yes")

    assert all("only the user can" in reply["error"] for reply in (answered, approved))


async def test_an_implementation_is_verified_handed_off_and_merged(shop, project):
    shop.agent("ed", implement=MEND + "; seq 20000 > numbers.txt")
    async with connected(project) as host:
        task = {"task": "Make add add.", "check": [CHECK], "options": {"review": "never"}}
        made = await host.task("implement", executor="ed", **task)
        await host.task("close", type="final-verification", workers=["ed"])
        await host.task("close", type="release-handoff")
        patch, offset = "", 0
        while offset is not None:
            page = await host.call("diff", run=made["runId"], offset=offset)
            patch, offset = patch + page["patch"], page["nextOffset"]
        assert patch == project.okstra("diff", made["runId"]).stdout
        merged = await host.call("apply", run=made["runId"], merge=True)

    assert (merged["status"], shop.file_on("HEAD", "calc.sh")) == ("merged", MENDED)


async def test_the_summary_of_a_question_has_the_answer(panel, project):
    citation = {"path": "shop/checkout.py", "line": 22, "quote": "gateway.charge(card"}
    claim = {"statement": "checkout calls the gateway", "citations": [citation]}
    panel.seat("ann", analysis={"answer": "Through the gateway.", "claims": [claim]})
    async with connected(project) as host:
        ended = await host.task("ask", question="How is a card charged?", workers=["ann"])

    assert "Through the gateway." in ended["answer"]


async def test_a_review_is_posted_in_the_background(panel, project):
    hosted = Hosted(panel, MockGitHub)
    hosted.seat(CENTS)
    try:
        async with connected(project) as host:
            await host.task("review", pr=12, workers=panel.names)
            [comment] = (await host.call("post", dryRun=True))["comments"]
            assert hosted.forge.writes == []
            posted = await host.task("post")
    finally:
        hosted.forge.close()

    assert hosted.places == [(comment["path"], comment["line"])]
    assert "F-001" in posted["result"]
