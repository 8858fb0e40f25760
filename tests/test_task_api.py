"""`okstra.run_workflow` and `okstra.run_task`, with real processes."""

import asyncio
import io
import subprocess
import sys
import threading
from functools import partial

import anyio
import pytest

import okstra
from tests.panel import INJECTION
from tests.shop import CHECK, MEND

LOOPS = pytest.mark.parametrize("loop", ["trio", "asyncio"])


def call(function, *arguments, loop="trio", **keys):
    return anyio.run(partial(function, *arguments, **keys), backend=loop)


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


@LOOPS
def test_a_workflow_gives_back_what_it_returns(project, loop):
    async def shout(ctx, words: list[str]):
        said = await ctx.gather(ctx.run(word, ["echo", word.upper()]) for word in words)
        return tuple(result.value for result in said)

    options = okstra.WorkflowOptions(task_key="shouting")

    assert call(okstra.run_workflow, shout, options, words=["a", "b"], loop=loop) == ("A\n", "B\n")
    with okstra.open_run("shouting/workflow-001") as run:
        assert run.snapshot().result == ["A\n", "B\n"]


@LOOPS
def test_its_exception_is_raised_and_its_own_program_can_resume_a_closure(project, loop):
    troubles = [KeyError("first time")]

    async def shaky(ctx):
        await ctx.run("paid", "echo x >> paid")
        if troubles:
            raise troubles.pop()
        return "done"

    with pytest.raises(KeyError, match="first time"):
        call(okstra.run_workflow, shaky, loop=loop)
    refused = project.okstra("resume")
    with okstra.resume(workflow=shaky) as run:
        snapshot = call(run.complete, loop=loop)

    assert (refused.code, "okstra.resume(run, workflow=function)" in refused.stderr) == (2, True)
    assert (snapshot.result, project.read("paid")) == ("done", "x\n")


def test_a_script_that_failed_is_resumed_by_the_bare_command(project):
    script = (
        "import asyncio, okstra\n"
        "async def main(ctx, name):\n"
        "    return open(name).read()\n"
        "if __name__ == '__main__':\n"
        "    asyncio.run(okstra.run_workflow(main, name='later'))\n"
    )
    argv = [sys.executable, project.write("script.py", script)]
    assert subprocess.run(argv, env=project.env, capture_output=True).returncode == 1
    project.write("later", "now")

    assert project.okstra("resume", "--json").json["result"] == "now"


def test_a_value_that_cannot_be_stored_is_named():
    async def leaky(ctx):
        return {"files": [io.StringIO("x")]}

    with pytest.raises(okstra.BadInput, match=r"returned cannot be stored: files\[0\]"):
        call(okstra.run_workflow, leaky)


def test_a_review_that_meets_its_gate_raises_with_its_report(panel):
    panel.commit()
    orders = panel.project.root / "shop/orders.py"
    orders.write_text(orders.read_text() + "\nLIMIT = 10\n")
    panel.seat("ann", INJECTION)
    panel.seat("bob", INJECTION)

    report = call(okstra.run_task, okstra.ReviewRequest(workers=panel.names))
    with pytest.raises(okstra.RunFailed) as failed:
        call(okstra.run_task, okstra.QuestionRequest(task="?", workers=["ann"], min_workers=2))

    assert isinstance(report, okstra.Report)
    assert [found.summary for found in report.findings] == [INJECTION["summary"]]
    assert len(failed.value.report.findings) == 1


def test_an_implementation_is_verified_and_handed_off(shop):
    shop.agent("ed", implement=MEND)
    requests = [
        okstra.ImplementationRequest(task="Make add add.", checks=[CHECK], executor="ed"),
        okstra.VerificationRequest(workers=["ed"]),
        okstra.HandoffRequest(),
    ]

    reports = [call(okstra.run_task, request, loop="asyncio") for request in requests]

    assert [report.meta.task_type for report in reports] == [r.task_type for r in requests]
    assert " + " in shop.file_on(reports[-1].proven.branch, "calc.sh")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (okstra.QuestionRequest(task="?", workers="claude"), "workers: "),
        (okstra.QuestionRequest(task="?", rounds=99), "rounds: "),
        (okstra.QuestionRequest(task="?", fail_on="P0"), "fail_on: "),
        (okstra.QuestionRequest(task="?", task_type="implementation"), "ImplementationRequest"),
        (okstra.QuestionRequest(task="?", task_type="poem"), 'no task type "poem"'),
        (okstra.ReviewRequest(scope=okstra.Scope(include="src")), "expected a list of globs"),
        ("Why?", "found a str"),
    ],
)
def test_a_wrong_request_is_refused(project, request_, message):
    with pytest.raises(okstra.BadInput, match=message):
        call(okstra.run_task, request_)

    assert not (project.root / ".okstra/tasks").exists()


def test_a_task_of_asyncio_that_is_cancelled_as_its_run_is_admitted_lets_go_of_it(monkeypatch):
    admitted, may_return = threading.Event(), threading.Event()

    def pause(run):
        admitted.set()
        may_return.wait(60)

    async def idle(ctx):
        pass

    async def main():
        task = asyncio.create_task(okstra.run_workflow(idle))
        await asyncio.to_thread(admitted.wait, 60)
        task.cancel()
        asyncio.get_running_loop().call_soon(may_return.set)
        with pytest.raises(asyncio.CancelledError):
            await task

    monkeypatch.setattr(okstra.Run, "_record_lead_pane", pause)
    asyncio.run(main())

    with okstra.open_run() as run:
        assert run.snapshot().status == "interrupted"


@LOOPS
def test_the_cancellation_of_another_task_fails_the_workflow_that_meets_it(loop):
    async def awaits_a_cancelled_task(ctx):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        call(okstra.run_workflow, awaits_a_cancelled_task, loop=loop)

    with okstra.open_run() as run:
        assert run.snapshot().status == "failed"


@pytest.mark.parametrize("use", ["return", "inputs"])
def test_a_job_result_that_is_taken_for_data_is_named(use):
    async def careless(ctx):
        result = await ctx.run("tests", "true")
        return {"tests": result} if use == "return" else await ctx.step("s", int, inputs=[result])

    with pytest.raises(okstra.BadInput, match=r"a JobResult; give its `\.value`"):
        call(okstra.run_workflow, careless)


def test_an_argument_of_the_wrong_kind_is_named():
    with pytest.raises(okstra.BadInput, match=r"found 'flow\.py:main', expected the workflow"):
        call(okstra.run_workflow, "flow.py:main")
    with pytest.raises(okstra.BadInput, match="budget: found 2"):
        okstra.resume(budget=2)
