"""`okstra mcp`, driven by the SDK's own client over stdio."""

import json
import signal
import subprocess
import sys

import anyio
import pytest

from tests.mcp_server.host import connected
from tests.panel import INJECTION, Panel
from tests.support import held, is_alive, job

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}


async def test_lists_its_tools(project):
    async with connected(project) as host:
        tools = {tool.name: tool for tool in (await host.client.list_tools()).tools}

    assert list(tools)[:7] == ["dispatch", "run", "wait", "status", "logs", "cancel", "report"]
    hints = {name: tool.annotations for name, tool in tools.items()}
    assert {name for name in hints if hints[name].read_only_hint} == {
        *("wait", "status", "logs", "report", "results", "show", "diff", "ps", "cost")
    }
    assert {name for name in hints if hints[name].destructive_hint is False} == {
        *("pause", "ask", "plan"),
        *(name for name in hints if hints[name].read_only_hint),
    }
    shown = [[name, tool.description, tool.input_schema] for name, tool in tools.items()]
    assert len(json.dumps(shown, separators=(",", ":"))) < 26_000
    assert "workerId" in json.dumps(tools["dispatch"].input_schema["properties"]["jobs"])
    assert tools["run"].input_schema["required"] == ["task"]


async def test_a_run_outlives_the_server_and_env_stays_out_of_argv(project):
    project.write("okstra/__init__.py", "raise SystemExit('the project was imported')")
    jobs = [job("a", f'{held("a")}; echo "$KEY" > key', env={"KEY": "hunter2-secret"})]
    async with connected(project) as host:
        started = await host.call("dispatch", jobs=jobs, options={"taskKey": "k"}, requestId="-r")
    worker = project.process("a")

    assert (started["runId"], started["status"]) == ("k/dispatch-001", "in-progress")
    assert not any("hunter2" in str(p.cmdline()) for p in [worker, *worker.parents()[:2]])
    async with connected(project) as host:
        again = await host.call("dispatch", jobs=jobs, options={"taskKey": "k"}, requestId="-r")
        assert again["runId"] == started["runId"]
        assert (await host.call("wait", timeoutSeconds=0))["timedOut"]
        project.release("a")
        ended = await host.call("wait")
    assert (ended["status"], ended["timedOut"]) == ("completed", False)
    assert project.read("key") == "hunter2-secret\n"


async def test_many_waits_do_not_hold_up_a_cancel(project):
    project.write("-jobs.json", json.dumps([job("a", held("a")), job("b", held("b"))]))
    endings = []

    async def wait():
        endings.append((await host.call("wait", timeoutSeconds=600))["status"])

    async with connected(project) as host, anyio.create_task_group() as waiters:
        await host.call("dispatch", jobsPath="-jobs.json")
        a, b = project.process("a"), project.process("b")
        for _ in range(50):  # More than there are threads.
            waiters.start_soon(wait)
        await anyio.wait_all_tasks_blocked()
        assert (await host.call("cancel", workers=["a"]))["cancelledCount"] == 1
        assert (is_alive(a), is_alive(b), endings) == (False, True, [])
        await host.call("cancel")

    assert endings == ["cancelled"] * 50


async def test_a_big_run_comes_in_pages_with_its_failures_first(project):
    jobs = [job(f"j{n}", ["false" if n == 900 else "true"]) for n in range(1000)]
    async with connected(project) as host:
        ended = await host.finish("dispatch", jobs=jobs)
        seen, offset = [], 0
        while offset is not None:
            page = await host.call("status", offset=offset, limit=1000)
            seen += [row["workerId"] for row in page["workers"]]
            offset = page["nextOffset"]
        await host.call("logs", offset=0, limit=1000)

    assert (ended["counts"]["completed"], ended["total"]) == (999, 1000)
    assert (ended["workers"][0]["workerId"], ended["workers"][0]["reason"]) == (
        "j900",
        "exit-nonzero",
    )
    assert sorted(seen) == sorted(each["workerId"] for each in jobs)


async def test_logs_end_with_the_newest_and_cut_huge_lines(project):
    script = r"""print('"\\한\x01' * 1_000_000); print(*range(500), sep='\n')"""
    async with connected(project) as host:
        await host.finish("dispatch", jobs=[job("loud", [sys.executable, "-c", script])])
        tail = await host.call("logs", workers=["loud"], limit=3)
        before = await host.call("logs", workers=["loud"], offset=tail["offset"] - 2, limit=2)
        start = await host.call("logs", workers=["loud"], offset=0)
        errors = await host.call("logs", level="error")

    assert [entry.get("text") for entry in tail["entries"]] == ["498", "499", None]
    assert [entry["text"] for entry in before["entries"]] == ["496", "497"]
    assert start["entries"][1]["text"].endswith("more characters)")
    assert start["nextOffset"] == len(start["entries"])
    assert errors["entries"] == []


async def test_a_task_that_looks_like_a_flag_gets_a_report_in_pages(project):
    Panel(project).seat("ann", INJECTION)
    async with connected(project) as host:
        ended = await host.finish("run", task="--help", workers=["ann"], rounds=0, taskKey="q")
        path = project.root / ended["reportDataPath"]
        data = json.loads(path.read_text())
        [found] = data["findings"]
        found["sourceItems"][0]["evidence"] = "e" * 100_000
        small = {"sourceItems": [], "summary": "s" * 500}
        data["findings"] += [found | small | {"findingId": f"G-{n}"} for n in range(1999)]
        path.write_text(json.dumps(data))
        page = await host.call("report", limit=1000)
        full = await host.call("report", finding="F-001")
        missing = await host.refused("report", finding="F-9")

    assert (ended["runId"], data["meta"]["task"]) == ("q/error-analysis-001", "--help")
    assert data["crossVerification"]["maxRounds"] == 0
    assert (page["total"], page["counts"]) == (2000, {found["standing"]: 2000})
    assert page["findings"][0]["citations"] == ["shop/orders.py:8"]
    assert page["nextOffset"] == len(page["findings"])
    assert full["finding"]["sourceItems"][0]["evidence"].endswith("more characters)")
    assert '"F-9"' in missing["error"]


async def test_bad_input_is_a_tool_error_that_lists_the_faults(project):
    refusals = [
        (
            "dispatch",
            {"jobs": [job("a", "true", dependsOn=["z"], round=0)]},
            ["dependsOn", "round"],
        ),
        ("dispatch", {"jobs": [{"workerId": f"j{n}"} for n in range(3000)]}, ["3000 faults"]),
        ("dispatch", {}, ["jobsPath"]),
        ("dispatch", {"jobs": [job("a", "true")], "run": "--help"}, ['named \\"--help']),
        ("run", {"task": "", "workers": ["nobody"]}, ["nobody"]),
        ("run", {"rounds": 11, "worker": []}, ["task: missing", "found 11", "Did you mean"]),
        ("wait", {"timeoutSeconds": 601}, ["from 0 to 600"]),
        ("status", {"run": "--all"}, ["--all"]),
        ("status", {"run": "a\0b"}, ["expected a run id"]),
        ("status", {"projectRoot": "nowhere"}, ["not a folder"]),
        ("status", {"projectRoot": "~/nowhere"}, [f"{project.home}/nowhere"]),
        ("dispatch", {"jobsPath": "~/jobs.json"}, [f"{project.home}/jobs.json"]),
        ("logs", {"workers": ["nobody"]}, ["nobody"]),
        ("cancel", {"workers": []}, ["at least one"]),
        ("report", {}, ["has no report"]),
        ("wait", {"after": "1"}, ["no cursor"]),
        ("results", {"workers": ["earlyer"]}, ["earlier"]),
        ("send", {"worker": "--help", "text": "More."}, ["--help"]),
        ("review", {"options": {"maxPart": 2, "rounds": "x"}}, ["maxParts", "a whole number"]),
        ("review", {"staged": True, "base": "main"}, ["not both"]),
        ("ask", {"rounds": 1, "options": {"workers": []}}, ["goes inside", "goes outside"]),
        ("show", {"finding": "dispatch-001"}, ["F-001"]),
        ("fix", {"findings": []}, ["at least one"]),
        ("implement", {"plan": "p", "options": {"approve": True}}, ["approve"]),
        ("approve", {"plan": "p"}, ["userSaid: missing"]),
        ("show", {"run": "--open"}, ["--open"]),
        ("dismiss", {"findings": ["F-001"]}, ["reason"]),
        ("cost", {"since": "lately"}, ["such as 7d"]),
        ("x" * 100_000, {}, ["no tool is named"]),
    ]
    project.dispatch([job("earlier", "true")])
    async with connected(project) as host:
        for tool, arguments, phrases in refusals:
            reply = json.dumps(await host.refused(tool, **arguments))
            assert [phrase for phrase in phrases if phrase not in reply] == [], reply

    assert len(project.okstra("status", "--all", "--json").json["runs"]) == 1


@pytest.mark.parametrize(("ending", "code"), [("stdin", 0), ("signal", -signal.SIGTERM)])
def test_stdout_is_protocol_only_and_a_pending_wait_does_not_keep_it(project, ending, code):
    server = project.start("mcp", stdin=subprocess.PIPE)

    def send(method, params, **id_):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id_}),
            file=server.stdin,
            flush=True,
        )

    send("initialize", HELLO, id=1)
    assert json.loads(server.stdout.readline())["id"] == 1
    send("notifications/initialized", {})
    send("tools/call", {"name": "dispatch", "arguments": {"jobs": [job("a", held("a"))]}}, id=2)
    assert json.loads(server.stdout.readline())["id"] == 2
    send("tools/call", {"name": "wait", "arguments": {"timeoutSeconds": 600}}, id=3)
    worker = project.process("a")
    if ending == "signal":
        server.terminate()
        server.wait(30)
    ended = project.finish(server)
    server.stdin = None  # It is closed, and the fixture would flush it.

    assert ended.code == code
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in ended.stdout.splitlines())
    assert is_alive(worker)


def test_a_host_that_goes_away_before_its_reply_gets_no_traceback(project):
    server = project.start("mcp", stdin=subprocess.PIPE)
    server.stdout.close()
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    print(json.dumps(hello), file=server.stdin)
    server.stdin.close()
    server.stdin = server.stdout = None  # They are closed, and the fixture would use them.

    assert (server.stderr.read(), server.wait(30)) == ("", 0)


def test_without_the_sdk_only_serving_fails(project):
    project.write("hidden/mcp.py", "raise ModuleNotFoundError(name='mcp')")
    project.env["PYTHONPATH"] = str(project.root / "hidden")

    refused = project.okstra("mcp", stdin=subprocess.DEVNULL)

    assert (refused.code, refused.stdout) == (2, "")
    assert "okstra[mcp]" in refused.stderr
    assert project.okstra("mcp", "--help").code == 0


async def test_a_bare_wait_or_cancel_names_an_older_run_that_goes_on(project):
    async with connected(project) as host:
        older = (await host.call("dispatch", jobs=[job("a", held("a"))]))["runId"]
        newest = await host.finish("dispatch", jobs=[job("b", "true")])

        for tool in ("wait", "cancel"):
            [note] = (await host.call(tool))["notes"]
            assert f"`okstra {tool} {older}`" in note
        assert "notes" not in newest
        assert (await host.call("cancel", run=older))["cancelledCount"] == 1
