"""`okstra workflow`, and the other commands on its runs, with real processes."""

import json
import signal
import subprocess
import textwrap

import pytest

from tests.support import REPOSITORY, held, is_alive, wait_until

HEAD = "import sys\nfrom pathlib import Path\nimport okstra, pydantic\n"


def write_flow(project, body, signature="ctx", name="flow.py", before=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return project.write(name, f"{HEAD}{before}\nasync def main({signature}):\n{body}\n")


def start(project, *flags, **options):
    return project.okstra("workflow", "flow.py:main", "--json", *flags, **options)


def allowing_a_traceback(project, *arguments):
    process = project.start(*arguments)
    stdout, stderr = process.communicate(timeout=60)
    return subprocess.CompletedProcess([], process.returncode, stdout, stderr)


def test_the_result_is_in_the_json_of_every_command(project, backend):
    project.define_providers(ann="""echo 'Sure: {"text": "a retry"}'""")
    write_flow(
        project,
        """
        print("noise")
        cause = await ctx.ask("cause", f"Why: {issue}", provider="ann", returns=Cause)
        tests = await ctx.run("tests", ["sh", "-c", "echo red; exit 1"])
        return {"cause": cause.value.text, "green": tests.ok, "output": tests.value}
        """,
        signature="ctx, issue: str",
        before="print('at import')\nclass Cause(pydantic.BaseModel):\n    text: str\n",
    )
    expected = {"cause": "a retry", "green": False, "output": "red\n"}

    done = start(project, "--arg", "issue=a=b", *project.flags)

    assert (done.code, done.json["runId"]) == (0, "adhoc/workflow-001")
    assert done.json["result"] == expected
    assert "noise" in done.stderr
    for command in ("wait", "resume", "status"):
        assert project.okstra(command, "--json").json["result"] == expected
    assert '"cause": "a retry"' in project.okstra("wait").stdout
    assert project.okstra("validate-run", "--json").json["failures"] == []
    [started] = project.events("workflow.started")
    called = started["inquiry"]["function"]
    assert (called["importPath"], called["arguments"]) == ("flow.py:main", {"issue": "a=b"})


@pytest.mark.parametrize("value", [None, 0, False, "", [], {"a": [1.5, None]}])
def test_any_json_value_can_be_returned(project, value):
    write_flow(project, f"return {value!r}")

    assert start(project).json["result"] == value
    assert project.okstra("wait", "--json").json["result"] == value


@pytest.mark.parametrize(
    ("import_path", "source", "message"),
    [
        ("flow.py", "", "expected FILE.py:FUNCTION"),
        ("gone.py:main", "", "there is no file"),
        ("flow.py:main", "from . import helper", "as PACKAGE.MODULE:main"),
        ("flow.py:main", "async def main(ctx): yield", "is a generator"),
        ("no.such:main", "", "No module named 'no'"),
        ("flow.py:mian", "async def main(ctx): pass", 'did you mean "main"?'),
        ("flow.py:main", "def main(ctx): pass", "is a plain function"),
        ("flow.py:main", "main = 3", "is no function"),
        ("flow.py:main", "async def main(): pass", "first parameter"),
        ("flow.py:main", "\nasync def main(ctx:", "flow.py, line 2"),
        ("flow.py:main", "import nowhere", "No module named 'nowhere' (flow.py, line 1)"),
        ("flow.py:main", "raise SystemExit(0)", "SystemExit"),
        ("flow.py:main", "async def main(ctx, issue): pass", "argument issue: missing"),
        ("flow.py:main", "async def main(ctx) -> set[str]: pass", "JSON cannot hold a set"),
        (
            "flow.py:main",
            "import anyio, okstra\nasync def main(ctx): pass\nanyio.run(okstra.run_workflow, main)",
            "__main__",
        ),
    ],
)
def test_a_workflow_that_cannot_start_is_named_and_leaves_no_run(
    project, import_path, source, message
):
    project.write("flow.py", source)

    done = project.okstra("workflow", import_path, "--json")

    assert (done.code, done.json["ok"]) == (2, False)
    assert message in done.stderr
    assert not (project.root / ".okstra/tasks").exists()


def test_a_file_as_an_editor_saves_it_runs_with_its_neighbours(project):
    project.write("flows/helper.py", "GREETING = 'héllo'")
    source = "from helper import GREETING\r\nasync def main(ctx):\r\n    return GREETING\r\n"
    (project.root / "flows/json.py").write_bytes(source.encode("utf-8-sig"))

    assert project.okstra("workflow", "flows/json.py:main", "--json").json["result"] == "héllo"


def test_an_exception_shows_the_users_frames_and_a_resume_keeps_the_finished_steps(project):
    body = """
        await ctx.run("paid", "echo x >> paid")
        return await ctx.step("read", lambda: Path("needed").read_text())
    """
    write_flow(project, body, name="flows/pay.py")
    project.write("flows/__init__.py", "")

    failed = allowing_a_traceback(project, "workflow", "flows.pay:main")

    assert failed.returncode == 1
    assert 'pay.py", line 7, in main' in failed.stderr
    assert "FileNotFoundError" in failed.stderr
    assert "okstra/workflow" not in failed.stderr
    assert "okstra resume adhoc/workflow-001" in failed.stdout
    assert "has failed" in project.okstra("validate-run").stdout

    project.write("needed", "here")
    resumed = project.okstra("resume", "--json", cwd=project.root / "flows")

    assert (resumed.code, resumed.json["result"]) == (0, "here")
    assert project.read("paid") == "x\n"


def test_a_workflow_that_uses_asyncio_is_told_what_to_use(project):
    write_flow(project, "await asyncio.sleep(1)", before="import asyncio")

    assert "use anyio" in allowing_a_traceback(project, "workflow", "flow.py:main").stdout


def test_a_step_whose_input_was_edited_is_refused_by_name(project):
    body = 'await ctx.run("greet", "echo {}")\nsys.exit("stop")'
    write_flow(project, body.format("a"))
    assert allowing_a_traceback(project, "workflow", "flow.py:main").returncode == 1
    write_flow(project, body.format("b"))

    resumed = allowing_a_traceback(project, "resume")

    assert resumed.returncode == 1
    assert "has changed since this run began" in resumed.stderr
    assert 'the input of step "greet" differs' in resumed.stdout
    assert len(project.events("attempt.started")) == 1


def test_a_resume_that_cannot_import_changes_nothing(project):
    path = write_flow(project, "raise KeyError")
    allowing_a_traceback(project, "workflow", "flow.py:main")
    before = project.journal.read_bytes()
    path.unlink()

    resumed = project.okstra("resume")

    assert (resumed.code, "there is no file" in resumed.stderr) == (2, True)
    assert project.journal.read_bytes() == before


def test_a_detached_workflow_can_be_followed_and_cancelled(project):
    write_flow(project, f"await ctx.run('slow', {'echo busy; ' + held('slow')!r})\nreturn 1")

    assert start(project, "--detach").json["status"] == "in-progress"
    worker = project.process("slow")
    wait_until(lambda: "busy" in project.okstra("logs").stdout)
    assert project.okstra("cancel").code == 0

    waited = project.okstra("wait", "--json")
    assert (waited.code, waited.json["status"], "result" in waited.json) == (1, "cancelled", False)
    assert not is_alive(worker)


def test_a_kill_inside_an_effect_repeats_it_under_the_same_key(project):
    before = (
        "import time\n"
        "def post(key):\n"
        "    with open('keys', 'a') as keys: print(key, file=keys)\n"
        "    while not Path('post.go').exists(): time.sleep(0.02)\n"
    )
    body = "await ctx.run('paid', 'echo x >> paid')\nawait ctx.effect('post', post)\nreturn 1"
    write_flow(project, body, before=before)
    running = project.start("workflow", "flow.py:main")
    wait_until(lambda: project.read("keys"))
    running.send_signal(signal.SIGKILL)
    running.communicate()
    project.release("post")

    assert project.okstra("resume", "--json").json["result"] == 1
    first, second = project.read("keys").split()
    assert (first, project.read("paid")) == (second, "x\n")


def test_a_spent_budget_stops_the_run_until_that_budget_is_raised(project):
    project.define_providers(ann="echo Yes.")
    write_flow(project, "return (await ctx.ask('q', 'Well?', provider='ann')).value")

    spent = start(project, "--budget-usd", "0")

    assert (spent.code, spent.json["stopped"]) == (1, True)
    assert {"result", "traceback"}.isdisjoint(spent.json)
    assert "q could not run" in spent.json["message"]
    assert "--budget-usd N" in spent.json["message"]
    assert json.loads(project.okstra("status", "--summary").stdout)["needs"] == "budget"
    no_tokens = project.okstra("resume", "--budget-usd", "1", "--budget-tokens", "0", "--json")
    assert "--budget-tokens N" in no_tokens.json["message"]
    assert project.okstra("resume", "--budget-tokens", "9", "--json").json["result"] == "Yes.\n"


def test_validate_run_notices_a_result_that_the_steps_do_not_give(project):
    write_flow(project, "return 41")
    start(project)
    write_flow(project, "return 42")

    validated = project.okstra("validate-run")

    assert (validated.code, "found 41, recomputed as 42" in validated.stdout) == (1, True)


@pytest.mark.real_processes
def test_the_example_fixes_real_code_until_its_test_passes(shop):
    shop.agent("ed", **{'""': "sed -i.bak 's/ - / + /' calc.sh"})
    example = f"{REPOSITORY}/examples/fix_until_green.py:fix_until_green"
    arguments = ["--arg", "tests=sh tests/test_calc.sh", "--arg", "provider=ed", "--json"]

    assert shop.project.okstra("workflow", example, *arguments).json["result"] == {"fixes": 1}


@pytest.mark.parametrize(
    ("blocking", "stop", "code"),
    [("while True: pass", "signal", 143), ("time.sleep(600)", "cancel", 1)],
)
def test_a_workflow_that_blocks_the_loop_can_still_be_stopped(project, blocking, stop, code):
    body = f"await ctx.run('paid', 'true')\nPath('blocked').touch()\n{blocking}"
    write_flow(project, body, before="import time")
    running = project.start("workflow", "flow.py:main")
    wait_until((project.root / "blocked").exists)

    if stop == "cancel":
        assert project.okstra("cancel").code == 0
    else:
        running.send_signal(signal.SIGTERM)

    _, stderr = running.communicate(timeout=60)
    assert running.returncode == code
    assert "blocks the event loop" in stderr
    assert "flow.py, line 8" in stderr
    assert project.status().json["status"] == ("cancelled" if stop == "cancel" else "interrupted")


def test_a_repeated_signal_stops_the_wait_for_an_effect_that_hangs(project):
    body = "await ctx.effect('post', lambda key: [Path('began').touch(), time.sleep(600)])"
    write_flow(project, body, before="import time")
    running = project.start("workflow", "flow.py:main")
    wait_until((project.root / "began").exists)

    wait_until(lambda: running.send_signal(signal.SIGTERM) or running.poll() is not None)

    assert running.returncode == 143
    assert "the signal was repeated" in running.communicate()[1]
    assert project.status().json["status"] == "interrupted"


def test_a_workflow_may_have_a_decorator_whose_wrapper_is_not_async(project):
    decorator = (
        "import functools\nlogged = lambda f: functools.wraps(f)(lambda *a, **k: f(*a, **k))"
    )
    write_flow(project, "return n + 1", signature="ctx, n: int", before=f"{decorator}\n@logged")

    assert start(project, "--arg", "n=1").json["result"] == 2


@pytest.mark.parametrize(
    ("raised", "code", "status"),
    [
        ("KeyboardInterrupt", 130, "interrupted"),
        ("BaseException('odd')", 1, "failed"),
        ("BaseExceptionGroup('tasks', [SystemExit(3)])", 1, "failed"),
    ],
)
def test_what_is_no_exception_ends_the_run_in_order_too(project, raised, code, status):
    write_flow(project, f"raise {raised}")

    done = allowing_a_traceback(project, "workflow", "flow.py:main", "--json")

    assert (done.returncode, json.loads(done.stdout)["status"]) == (code, status)
    assert "runner.py" not in done.stderr


def test_another_provider_takes_over_from_a_paused_workflow(project):
    project.define_providers(p=f"{held('a')}; echo p", q="echo q")
    steps = "[(await ctx.ask(name, 'Who?', provider='p')).value.strip() for name in 'abc']"
    write_flow(project, f"return {steps}")
    start(project, "--detach")
    project.process("a")
    project.okstra("pause")
    project.release("a")
    wait_until(lambda: len(project.events("batch.submitted")) == 2)

    moved = project.okstra("resume", "--provider", "q", "--json")

    assert (moved.code, moved.json["result"]) == (0, ["p", "q", "q"])
    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_a_running_step_keeps_its_provider_and_the_later_ones_move(project):
    project.define_providers(p=f"{held('a')}; echo p", q="echo q")
    steps = "[(await ctx.ask(name, 'Who?', provider='p')).value.strip() for name in 'ab']"
    write_flow(project, f"return {steps}")
    start(project, "--detach")
    wait_until(lambda: project.events("attempt.started"))

    assert project.okstra("resume", "--provider", "q", "--detach").code == 0
    project.release("a")

    assert project.okstra("wait", "--json").json["result"] == ["p", "q"]


def test_a_warning_about_its_jobs_is_given_once(project):
    providers = {"mine": {"protocol": "acp", "command": ["false"]}}
    config = {"providers": providers, "limits": {"nobody": 1}}
    (project.home / ".okstra/config.json").write_text(json.dumps(config))
    write_flow(project, "for name in 'ab': await ctx.ask(name, 'Hi', provider='mine', retries=0)")

    done = start(project)

    assert (done.stderr.count("audited there"), done.stderr.count('"nobody"')) == (1, 1)
    [note] = project.okstra("status", "--summary").json["notes"]
    assert "audited there" in note
