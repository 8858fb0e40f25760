import os
import subprocess
import sys
from functools import partial

import anyio
import pydantic
import pytest

import okstra
from okstra.testing import REAL, Attempts, Exit, Script
from tests.panel import INJECTION, analysis
from tests.support import REPOSITORY


class Cause(pydantic.BaseModel):
    text: str


async def triage(ctx, issue: str):
    answers = await ctx.gather(
        ctx.ask(f"cause-{name}", f"Find the cause of: {issue}", provider=name, returns=Cause)
        for name in ("claude", "codex")
    )
    causes = [answer.value.text for answer in answers if answer.ok]
    tests = await ctx.run("tests", ["no-such-program", "-q"])
    head = await ctx.step("head", lambda: 1 / 0)
    await ctx.effect("comment", lambda key: 1 / 0)
    return {"causes": causes, "green": tests.ok, "output": tests.value, "head": head}


STEPS = {"head": "abc", "comment": None}


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_workflow_runs_with_no_worker_and_no_trace_in_the_home(project, monkeypatch, loop):
    monkeypatch.setattr("okstra.backends.child.guardian_argv", None)
    answers = {"cause-codex": Exit(1), "cause-*": Cause(text="a retry"), "tests": Exit(1, "red")}
    script = Script(answers, steps=STEPS)

    value = anyio.run(partial(script.run_workflow, triage, issue="twice"), backend=loop)

    assert value == {"causes": ["a retry"], "green": False, "output": "red", "head": "abc"}
    assert "Find the cause of: twice" in script.prompts["cause-claude"]
    assert script.jobs[-1].command == ["no-such-program", "-q"]
    assert os.listdir(os.environ["OKSTRA_HOME"]) == []


async def test_a_bad_answer_is_sent_back_once_with_its_fault():
    answers = {"cause-claude": Attempts({"txt": 1}, {"text": "mended"}), "cause-*": "?", "*": ""}
    script = Script(answers, steps=STEPS)

    assert (await script.run_workflow(triage, issue=""))["causes"] == ["mended"]
    assert "text: Field required" in script.prompts["cause-claude"]
    assert [job.attempt for job in script.jobs if job.id == "cause-codex"] == [1, 2]


@pytest.mark.parametrize(
    ("answers", "error", "message"),
    [
        ({"cause-*": {"text": ""}}, AssertionError, 'no answer for the job "tests"'),
        ({"*": lambda job: {}[job.id]}, KeyError, "cause-"),
        ({"*": lambda job: pytest.fail("a check in the script")}, pytest.fail.Exception, "a check"),
    ],
)
async def test_a_fault_of_the_script_fails_the_test(answers, error, message):
    with pytest.raises(error, match=message):
        await Script(answers, steps=STEPS).run_workflow(triage, issue="")


async def test_a_function_can_edit_files_that_a_real_command_then_sees():
    async def flow(ctx):
        await ctx.ask("edit", "Write it.", provider="mine", access="write")
        return (await ctx.run("show", "cat note")).value

    def edit(job):
        (job.cwd / "note").write_text("written")
        return "Done."

    script = Script({"edit": edit, "show": REAL}, providers=["mine"])

    assert await script.run_workflow(flow) == "written"


async def test_a_job_whose_function_never_returns_times_out():
    async def flow(ctx):
        return (await ctx.run("hang", "true", timeout_seconds=0.01)).row.reason

    assert (
        await Script({"hang": lambda job: anyio.sleep_forever()}).run_workflow(flow) == "deadline"
    )


async def test_a_resume_asks_for_no_finished_job_again():
    script = Script({"cause-*": {"text": "x"}, "tests": ""}, steps={"head": "abc"})
    with pytest.raises(ZeroDivisionError):
        await script.run_workflow(triage, issue="")
    script.steps["comment"] = (keys := []).append

    assert (await script.resume(triage)).result["green"]
    assert (len(script.jobs), len(keys)) == (3, 1)


async def test_a_question_runs_on_a_script():
    script = Script({"*-worker": analysis(INJECTION)})
    subprocess.run(["cp", "-r", REPOSITORY / "examples/shop/shop", script.project_root], check=True)

    report = await script.run_task(okstra.QuestionRequest(task="?", workers=["claude", "codex"]))

    assert [found.classification for found in report.findings] == ["full-consensus"]


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


async def test_the_example_gives_up_when_the_tests_stay_red(examples):
    from fix_until_green import fix_until_green

    script = Script({"tests-*": Exit(1, "2 failed"), "fix-*": "Tried."})

    with pytest.raises(RuntimeError, match="still fails after 2 tries"):
        await script.run_workflow(fix_until_green, tries=2)
    assert list(script.prompts) == ["fix-1", "fix-2"]
    assert "2 failed" in script.prompts["fix-2"]


async def test_the_example_merges_what_was_read_and_names_what_was_not(examples):
    from map_then_merge import map_then_merge

    script = Script({"read a.py": {"points": ["it trusts"]}, "read *": Exit(1), "merge": "In a."})
    for name in ("a.py", "b.py"):
        (script.project_root / name).touch()

    value = await script.run_workflow(map_then_merge, glob="*.py", question="Where?")

    assert value == {"answer": "In a.", "unread": ["b.py"]}
    assert "a.py: it trusts" in script.prompts["merge"]


async def test_runs_that_overlap_are_refused_and_the_environment_is_restored():
    async def ask(ctx):
        await ctx.ask("a", "Why?", provider="claude")

    before = dict(os.environ)

    with pytest.raises(RuntimeError, match="another run of a Script"):
        await Script({"a": lambda job: Script().run_workflow(ask)}).run_workflow(ask)

    assert dict(os.environ) == before


async def test_a_returned_iterator_is_stored_and_still_reaches_the_caller():
    async def squares(ctx):
        return (number**2 for number in range(3))

    script = Script()

    assert list(await script.run_workflow(squares)) == [0, 1, 4]
    assert (await script.resume(squares)).result == [0, 1, 4]
