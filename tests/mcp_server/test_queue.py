"""The tools for batches: fanning out, results, cursors, pausing and follow-ups."""

import json
import sys

from tests.mcp_server.host import connected
from tests.support import REPOSITORY, agent, held, job


async def test_fan_out_and_merge_with_each_end_given_once(project):
    items = [f"item {n}" for n in range(60)]
    jobs = [
        job("doc", "echo {item}", forEach={"items": items}),
        job("merge", 'cat "$OKSTRA_INPUTS"', dependsOn=["doc"]),
    ]
    async with connected(project) as host:
        dry = await host.call("dispatch", jobs=jobs, dryRun=True)
        assert (dry["jobCount"], (await host.call("status", all=True))["runs"]) == (61, [])
        await host.summary("dispatch", jobs=jobs, summary=True)
        ended, seen = [], {"more": True, "cursor": None}
        while seen["more"]:
            seen = await host.summary("wait", any=True, after=seen["cursor"])
            ended += [end.get("item") for end in seen["ended"]]
        page = await host.call("results", workers=["doc"], offset=58)
        [merged] = (await host.call("results", workers=["merge"]))["results"]
        [listed] = (await host.call("status", all=True))["runs"]
        summary = await host.summary("status", summary=True)

    assert summary == project.okstra("status", "--summary").json
    assert (sorted(ended[:-1]), ended[-1]) == (sorted(items), None)
    assert [result["text"] for result in page["results"]] == ["item 58\n", "item 59\n"]
    assert [each["item"] for each in json.loads(merged["text"])] == items
    assert (listed["runId"], listed["status"]) == (seen["runId"], "completed")


async def test_a_long_result_can_be_read_whole_and_a_missing_one_says_why(project):
    text = '"\\한\x01\n' * 60_000 + "end"
    project.write("long.txt", text)
    project.dispatch([job("long", "cat long.txt"), job("bad", "exit 3")])
    async with connected(project) as host:
        start, bad = (await host.call("results"))["results"]
        read, result = start["text"], start
        while "nextTextOffset" in result:
            offset = result["nextTextOffset"]
            [result] = (await host.call("results", workers=["long"], textOffset=offset))["results"]
            read += result["text"]
        refused = await host.refused("results", textOffset=5)

    assert (len(start["text"]) < 2000, read == text) == (True, True)
    assert (bad["text"], "exit-nonzero" in bad["missing"]) == (None, True)
    assert "one result" in refused["error"]


async def test_a_paused_run_is_listed_and_waited_for_until_it_is_resumed(project):
    jobs = [job("a", held("a")), job("b", "true", dependsOn=["a"])]
    async with connected(project) as host:
        await host.call("dispatch", jobs=jobs)
        project.process("a")
        assert (await host.summary("wait", any=True, timeoutSeconds=0))["timedOut"]
        assert (await host.summary("pause"))["paused"]
        project.release("a")
        [end] = (await host.summary("wait", any=True))["ended"]
        assert (await host.call("wait", timeoutSeconds=1))["timedOut"]
        [listed] = (await host.call("ps"))["runs"]
        assert (await host.call("ps", projectRoot=str(project.bin)))["runs"] == []
        ended = await host.task("resume", run=listed["id"])

    assert (end["workerId"], listed["paused"], ended["counts"]["completed"]) == ("a", True, 2)


async def test_a_follow_up_continues_the_session_and_is_paid_for(project):
    project.install(
        "claude", f'exec {sys.executable} -S {REPOSITORY}/tests/tools/fake_claude.py "$@"'
    )
    project.dispatch([agent("a", "claude", prompt="One")])
    async with connected(project) as host:
        sent = await host.summary("send", worker="a", text="--two")
        await host.call("wait")
        [answer] = (await host.call("results", workers=[sent["workerId"]]))["results"]
        cost = await host.call("cost", by="project")

    assert (answer["workerId"], answer["text"].strip()) == ("a.2", "One | --two")
    printed = project.okstra("cost", "--by", "project", "--json").json
    assert (cost["total"], cost["rows"], cost["totalCost"]) == (
        1,
        printed["rows"],
        printed["total"],
    )


async def test_a_workflow_gets_its_arguments(project):
    project.write("flow.py", "async def twice(ctx, n: int):\n    print('hi')\n    return 2 * n\n")
    async with connected(project) as host:
        ended = await host.task("workflow", function="flow.py:twice", arg=["n=21"])

    assert ended["result"] == "42"
