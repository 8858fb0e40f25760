"""`ask`, `run` and `gather`, with real processes."""

import subprocess
from pathlib import Path

import anyio
import pydantic
import pytest

from okstra.util.errors import BadInput
from okstra.workflow import rounds
from okstra.workflow.engine import StepChanged


class Cause(pydantic.BaseModel):
    text: str

    @pydantic.field_validator("text")
    @classmethod
    def is_specific(cls, text):
        if text == "a bug":
            raise ValueError("be specific")
        return text


def ask(ctx, *answers, step_id="q", prompt="Why?", **keys):
    return ctx.ask(step_id, prompt, provider="a", env={"ANSWERS": "\n".join(answers)}, **keys)


def started(kernel):
    return [event["workerId"] for event in kernel.events("attempt.started")]


def test_a_failed_command_is_a_value_with_its_output(kernel):
    def workflow(ctx):
        return ctx.run("tests", "echo out; echo err >&2; exit 3")

    for result in (kernel.run(workflow), kernel.run(workflow), kernel.replay(workflow)):
        assert (result.ok, result.value, result.row.exit_code) == (False, "out\nerr\n", 3)
    assert started(kernel) == ["tests"]


def test_output_past_the_limit_says_that_it_is_cut(kernel, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_OUTPUT_BYTES", 3)

    value = kernel.run(lambda ctx: ctx.run("r", ["printf", "abcde"])).value

    assert value == "[okstra left out the first 2 bytes of this output]\ncde"


def test_a_bad_answer_is_sent_back_once_with_its_faults(kernel):
    answers = ['{"text": "a bug"}', r'Sure:\n```json\n{"text": "a race"}\n```\nAnything else?']

    result = kernel.run(lambda ctx: ask(ctx, *answers, returns=Cause))

    assert (result.ok, result.value, result.row.attempt) == (True, Cause(text="a race"), 2)
    assert '"required": ["text"]' in (kernel.root / "prompt-q-1").read_text()
    assert "text: Value error, be specific" in (kernel.root / "prompt-q-2").read_text()
    assert kernel.replay(lambda ctx: ask(ctx, *answers, returns=Cause)).value == result.value


def test_an_answer_that_stays_bad_is_a_failed_job(kernel):
    result = kernel.run(lambda ctx: ask(ctx, "no", "no", '{"text": "x"}', returns=Cause))

    assert (result.ok, result.value, result.row.reason) == (False, None, "result-invalid")
    assert started(kernel) == ["q", "q"]


def test_a_resumed_job_waits_for_the_type_that_judges_its_answer(kernel):
    answers = ["", '{"text": "a bug"}', '{"text": "a race"}']

    async def interrupted(ctx):
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: ask(ctx, *answers, returns=Cause, retries=2))
            while "q" not in ctx.state.jobs or not ctx.state.jobs["q"].retries_spent:
                await anyio.sleep(0.005)
            kernel.interrupt()

    async def slow_to_get_there(ctx):
        await ctx.run("first", "sleep 0.1")
        return await ask(ctx, *answers, returns=Cause, retries=2)

    kernel.run(interrupted)

    assert kernel.run(slow_to_get_there).value == Cause(text="a race")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (
            lambda c: c.ask("q", "hi", provider="claud"),
            'job "q", provider: .*Did you mean "claude"',
        ),
        (lambda c: c.run("r", "true", timout_seconds=1), 'Did you mean "timeoutSeconds"'),
        (lambda c: c.run("r", "true", timeout_seconds="10m"), 'timeoutSeconds: found "10m"'),
        (lambda c: c.run("r", "true", result_path="a", resultPath="b"), "given twice"),
        (lambda c: c.run("r", "true", cwd="nowhere"), "there is no folder"),
        (lambda c: c.run("r", "true", depends_on="nobody"), "no job is named"),
        (lambda c: c.run("fine", "true"), "used twice"),
        (lambda c: c.run("r", []), "command"),
        (lambda c: c.ask("q", " ", provider="a"), "the prompt is empty"),
        (lambda c: c.ask("q", "\ud800", provider="a"), '"q".*surrogate'),
        (lambda c: c.ask("q", str, provider="a"), "needs `inputs`"),
        (lambda c: c.ask("q", "hi", provider="a", returns=anyio.Event), "returns: .*Event"),
    ],
)
def test_a_bad_job_is_refused_before_anything_starts(kernel, bad, message):
    def workflow(ctx):
        return ctx.gather([ctx.run("fine", "true"), ctx.effect("e", str), bad(ctx)])

    with pytest.raises(BadInput, match=message):
        kernel.run(workflow)

    assert kernel.events("batch.submitted") == kernel.events("effect.started") == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda ctx: ask(ctx, "1", prompt="How?", returns=int),
        lambda ctx: ask(ctx, "1", returns=float),
        lambda ctx: ask(ctx, "1", returns=int, model="other"),
        lambda ctx: ask(ctx, "2", returns=int),
        lambda ctx: ctx.step("q", int),
    ],
)
def test_a_changed_job_is_refused_by_name(kernel, changed):
    kernel.run(lambda ctx: ask(ctx, "1", returns=int))

    with pytest.raises(StepChanged, match='step "q" differs'):
        kernel.run(changed)

    assert started(kernel) == ["q"]


def test_the_spelling_and_order_of_keys_is_no_change(kernel):
    (kernel.root / "sub").mkdir()
    first = kernel.run(lambda ctx: ctx.run("r", ("pwd",), cwd=Path("sub"), timeout_seconds=9))
    again = kernel.replay(lambda ctx: ctx.run("r", ["pwd"], timeoutSeconds=9, cwd="sub"))

    assert first.value == again.value == f"{kernel.root}/sub\n"


def test_with_inputs_a_recorded_job_needs_no_prompt(kernel):
    kernel.run(lambda ctx: ask(ctx, "yes", prompt=lambda: "Old wording", inputs=1))

    assert kernel.run(lambda ctx: ask(ctx, prompt=pytest.fail, inputs=1)).value.strip() == "yes"
    assert "Old wording" in (kernel.root / "prompt-q-1").read_text()


def test_a_secret_reaches_the_job_and_not_the_journal(kernel):
    result = kernel.run(lambda ctx: ctx.run("r", "echo $TOKEN", env={"TOKEN": "hunter2-hunter2"}))

    assert result.value == "hunter2-hunter2\n"
    assert b"hunter2" not in kernel.layout.journal.read_bytes()


def test_an_answer_that_was_edited_is_refused(kernel):
    result = kernel.run(lambda ctx: ask(ctx, "yes"))
    Path(result.row.result_path).write_text("no")

    with pytest.raises(StepChanged, match='output of step "q" has been changed'):
        kernel.run(lambda ctx: ask(ctx, "yes"))


def test_a_result_file_of_the_users_may_change_afterwards(kernel):
    first = kernel.run(lambda ctx: ask(ctx, "yes", result_path="notes.md"))
    (kernel.root / "notes.md").write_text("edited by a later job")

    assert kernel.run(lambda ctx: ask(ctx, "yes", result_path="notes.md")).value == first.value


def test_a_job_can_have_a_worktree(kernel):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], [*identity, "commit", "-qm", "Start", "--allow-empty"]):
        subprocess.run(["git", *command], cwd=kernel.root, check=True)

    result = kernel.run(lambda ctx: ctx.run("w", "echo new > file", worktree=True))

    show = ["git", "show", f"{result.row.branch}:file"]
    assert subprocess.check_output(show, cwd=kernel.root) == b"new\n"
    assert not (kernel.root / "file").exists()


def test_gather_keeps_the_order_and_sends_its_jobs_as_one_round(kernel):
    async def twice(ctx):
        first = await ctx.run("h1", "printf 1")
        return (await ctx.run("h2", ["printf", first.value + "2"])).value

    async def workflow(ctx):
        steps = [
            ctx.run("late", "printf late", depends_on="early"),
            twice(ctx),
            ctx.step("s", int),
            ctx.run("early", "printf early"),
        ]
        return [getattr(value, "value", value) for value in await ctx.gather(iter(steps))]

    assert kernel.run(workflow) == kernel.replay(workflow) == ["late", "12", 0, "early"]
    first_batch = kernel.events("batch.submitted")[0]["batch"]
    assert [job["workerId"] for job in first_batch["jobs"]] == ["late", "early"]


def test_gather_runs_only_so_many_coroutines_at_once(kernel):
    running, counts = set(), []

    async def helper(number):
        running.add(number)
        await anyio.wait_all_tasks_blocked()
        counts.append(len(running))
        running.remove(number)

    kernel.run(lambda ctx: ctx.gather(map(helper, range(7)), concurrency=3))

    assert (len(counts), max(counts)) == (7, 3)


def test_a_round_that_is_interrupted_pays_for_nothing_twice(kernel):
    def jobs(ctx):
        return [ctx.run("quick", "true"), ctx.run("slow", "[ $OKSTRA_ATTEMPT = 2 ] || sleep 60")]

    async def interrupt_part_way(ctx):
        while ctx.state.jobs["quick"].is_open or not ctx.state.jobs["slow"].attempt:
            await anyio.sleep(0.005)
        kernel.interrupt()

    kernel.run(lambda ctx: ctx.gather([*jobs(ctx), interrupt_part_way(ctx)]))
    results = kernel.run(lambda ctx: ctx.gather(jobs(ctx)))

    assert [result.ok for result in results] == [True, True]
    assert sorted(started(kernel)) == ["quick", "slow", "slow"]


def test_a_reopened_run_retries_what_failed_and_redoes_what_follows_from_it(kernel):
    async def workflow(ctx):
        await ctx.run("steady", "true")
        flaky = await ctx.run("flaky", "printf $OKSTRA_ATTEMPT; [ $OKSTRA_ATTEMPT = 2 ]")
        return await ctx.run("after", ["printf", flaky.value])

    assert kernel.run(workflow).value == "1"
    assert kernel.run(workflow, reopen=True).value == "2"
    assert started(kernel) == ["steady", "flaky", "after", "flaky", "after-v2"]


def test_a_stored_timeout_that_a_jobs_file_may_not_have_still_applies(kernel):
    async def workflow(ctx):
        ctx.spec.timeout_seconds = 0
        return await ctx.run("r", "sleep 60")

    assert kernel.run(workflow).row.status == "timeout"


def test_any_text_can_be_the_id_of_a_job(kernel):
    ids = ["read src/a.py", "read src-a.py", "../r", "-", "읽기: 가.py", "x" * 300, "A", "a"]

    async def workflow(ctx):
        results = await ctx.gather(ctx.run(name, ["echo", "-n", name]) for name in ids)
        return [result.value for result in results]

    assert kernel.run(workflow) == kernel.replay(workflow) == ids
    names = [event["workerId"] for event in kernel.events("attempt.started")]
    assert len(names) == len(ids)
    assert any(name.startswith("read-src-a.py-") for name in names)
