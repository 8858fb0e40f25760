"""`step` and `effect`, and what all the verbs share."""

import dataclasses
import datetime
import json
import threading
from collections import deque
from pathlib import Path

import anyio
import pydantic
import pytest

from okstra.contracts import events as ev
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.workflow import engine, values
from okstra.workflow.engine import StepChanged
from tests.workflow.conftest import Kernel


class Point(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    x_value: float = pydantic.Field(alias="x")
    day: datetime.date = datetime.date(2026, 1, 31)


@dataclasses.dataclass
class Box:
    content: object


def never(*_):
    pytest.fail("a recorded step was called again")


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ((1, {2: Path("a")}), {}, [1, {"2": "a"}]),
        (Point(x=1.5), {}, {"x": 1.5, "day": "2026-01-31"}),
        (Point(x=1.5), {"returns": Point}, Point(x=1.5)),
        ({1, 2}, {"returns": set[int]}, {1, 2}),
        (iter([1, 2]), {}, [1, 2]),
        (None, {}, None),
    ],
)
def test_a_step_gives_the_same_value_at_first_and_on_replay(kernel, value, options, expected):
    assert kernel.run(lambda ctx: ctx.step("s", lambda: value, **options)) == expected
    assert kernel.replay(lambda ctx: ctx.step("s", never, **options)) == expected


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("value", "returns", "cause"),
    [
        ({"a": [1, float("nan")]}, None, r"a\[1\] is nan"),
        (Box(float("inf")), None, "content is inf"),
        (Point(x=float("nan")), Point, "is nan"),
        ({object()}, None, "is a set"),
        ([object()], None, r"\[0\] is of type object"),
        (Box(object()), None, "object"),
        (b"x", None, "is bytes"),
        ({"a": [iter([1])]}, None, r"a\[0\] is an iterator"),
        ({"a": iter([1])}, dict[str, list[int]], "a is an iterator"),
        (Box(deque([iter([1])])), None, r"content\[0\] is an iterator"),
        ({"k\ud800": 1}, None, "lone surrogate"),
        ({1: "a", "1": "b"}, None, "two keys"),
        (nested(300), None, "levels deep"),
        ("x" * 2000, None, "past the limit"),
        ("x", int, "does not fit `returns`"),
    ],
    ids=lambda value: "",
)
def test_a_value_that_cannot_be_stored_is_refused(kernel, monkeypatch, value, returns, cause):
    monkeypatch.setattr(values, "MAX_VALUE_BYTES", 1000)
    options = {"returns": returns} if returns else {}

    with pytest.raises(BadInput, match=f'step "s" cannot be stored: .*{cause}'):
        kernel.run(lambda ctx: ctx.step("s", lambda: value, **options))

    assert kernel.events("step.recorded") == []


def test_the_deepest_value_that_is_stored_can_be_read_again(kernel):
    deepest = nested(values.MAX_VALUE_DEPTH)
    kernel.run(lambda ctx: ctx.step("s", lambda: deepest))

    assert kernel.replay(lambda ctx: ctx.step("s", never)) == deepest


def test_a_function_runs_in_a_thread_unless_it_is_async(kernel):
    async def later(key=None):
        await anyio.lowlevel.checkpoint()
        return threading.get_ident()

    async def workflow(ctx):
        return [
            await ctx.step("sync", threading.get_ident),
            await ctx.step("async", later),
            await ctx.effect("wrapped", lambda key: later(key)),
        ]

    in_thread, *on_loop = kernel.run(workflow)

    assert on_loop == [threading.get_ident()] * 2
    assert in_thread != threading.get_ident()


@pytest.mark.parametrize(
    "changed",
    [
        lambda ctx: ctx.step("s", never, inputs=2),
        lambda ctx: ctx.effect("s", never, inputs=1),
        lambda ctx: ctx.run("s", "true", inputs=1),
        lambda ctx: ctx.step("s", never, inputs=1, returns=int),
    ],
)
def test_a_changed_step_is_refused_by_name(kernel, changed):
    kernel.run(lambda ctx: ctx.step("s", lambda: "text", inputs=1))

    with pytest.raises(StepChanged, match=r'step "s".* a new id'):
        kernel.run(changed)


def test_a_changed_step_is_taken_again_once_the_run_is_reopened(kernel):
    async def workflow(ctx, number):
        same = await ctx.step("same", lambda: number, inputs={"b", "a"})
        return same, await ctx.step("changed", lambda: number, inputs=number)

    kernel.run(lambda ctx: workflow(ctx, 1))

    assert kernel.run(lambda ctx: workflow(ctx, 2), reopen=True) == (1, 2)


def test_a_set_in_the_inputs_has_one_digest_whatever_its_order():
    assert values.digest_of_inputs([set("hgfedcba")]) == values.digest_of_inputs([[*"abcdefgh"]])


def test_a_replay_takes_no_new_step(kernel):
    kernel.run(lambda ctx: ctx.step("s", int))

    for new in (lambda c: c.step("n", never), lambda c: c.effect("n", never)):
        with pytest.raises(StepChanged, match='no record of step "n"'):
            kernel.replay(new)


def test_an_id_is_used_once_but_a_step_that_raised_can_be_tried_again(kernel):
    async def workflow(ctx):
        with pytest.raises(ZeroDivisionError):
            await ctx.step("s", lambda: 1 / 0)
        assert await ctx.step("s", lambda: 1) == 1
        await ctx.run("s", "true")

    with pytest.raises(BadInput, match='"s" is used twice'):
        kernel.run(workflow)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ctx: ctx.step(3, int), "found the id 3"),
        (lambda ctx: ctx.step("\ud800", int), "found the id"),
        (lambda ctx: ctx.step("s", 3), "expected a function"),
        (lambda ctx: ctx.step("s", int, returns=threading.Thread), "returns: .*Thread"),
        (lambda ctx: ctx.step("s", never, inputs=object()), 'input of step "s" is not JSON'),
        (lambda ctx: ctx.step("s", never, inputs=[iter([1])]), 'step "s" .* is an iterator'),
        (lambda ctx: ctx.gather(ctx.step("s", never)), "one list or generator"),
        (lambda ctx: ctx.gather([ctx.step("s", never), 3]), "item 2 is of type int"),
        (lambda ctx: ctx.gather([], concurrency=0), "concurrency: found 0"),
    ],
)
def test_a_misused_verb_says_what_is_wrong(kernel, misuse, message):
    with pytest.raises(BadInput, match=message):
        kernel.run(misuse)


def test_a_verb_that_is_never_awaited_fails_the_workflow(kernel):
    async def workflow(ctx):
        ctx.effect("comment", never)

    with pytest.raises(BadInput, match='never awaited "comment"'):
        kernel.run(workflow)


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_verbs_work_in_a_task_group_of_the_users(kernel, loop):
    async def workflow(ctx):
        async with anyio.create_task_group() as group:
            for number in range(2):
                group.start_soon(ctx.step, f"s{number}", int)
                group.start_soon(ctx.run, f"r{number}", "true")
        return sorted(ctx.jobs)

    kernel.backend = loop

    assert kernel.run(workflow) == ["r0", "r1"]
    assert kernel.replay(lambda ctx: ctx.step("s1", never)) == 0


@pytest.mark.parametrize("error", [KeyError("mine"), SystemExit(3)])
def test_gather_raises_the_exception_itself(kernel, error):
    async def fail():
        raise error

    kernel.backend = "asyncio"

    with pytest.raises(type(error)) as raised:
        kernel.run(lambda ctx: ctx.gather([anyio.sleep_forever(), fail()]))

    assert raised.value is error


def test_a_long_replay_lets_other_tasks_run(kernel):
    async def workflow(ctx):
        turns = []
        async with anyio.create_task_group() as group:
            group.start_soon(note_turn, turns)
            # Trio runs the tasks that are ready in any order, so it takes two yields to be sure.
            for number in range(250):
                turns.append(await ctx.step(str(number), int))
        return turns

    async def note_turn(turns):
        turns.append("other")

    kernel.run(workflow)

    assert kernel.replay(workflow)[-1] != "other"


def test_an_effect_has_one_key_until_its_end_is_recorded(kernel):
    keys = []

    def fail(key):
        keys.append(key)
        raise ConnectionError

    for reopen in (False, False, True):
        with pytest.raises(ConnectionError):
            kernel.run(lambda ctx: ctx.effect("post", fail), reopen=reopen)
    key = kernel.run(lambda ctx: ctx.effect("post", str))

    assert keys == [key] * 3
    assert kernel.run(lambda ctx: ctx.effect("post", never), reopen=True) == key
    assert kernel.run(lambda ctx: ctx.effect("other", str)) != key
    assert Kernel(kernel.root).run(lambda ctx: ctx.effect("post", str)) != key


def test_the_intent_of_an_effect_is_synced_before_it_is_called(kernel, monkeypatch):
    synced, sync = [], files.sync

    def note_and_sync(path):
        if Path(path).suffix == ".jsonl":  # Folders are synced too.
            synced.append(Path(path).read_text())
        sync(path)

    monkeypatch.setattr(files, "sync", note_and_sync)

    last_synced = kernel.run(lambda ctx: ctx.effect("post", lambda key: synced[-1]))

    assert json.loads(last_synced.splitlines()[-1])["event"] == "effect.started"


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
@pytest.mark.parametrize("stop", ["interrupt", "cancel"])
def test_an_effect_that_finishes_as_the_run_stops_is_not_repeated(kernel, loop, stop):
    def post(key):
        if stop == "cancel":
            kernel.append(ev.CancelRequested())
        else:
            anyio.from_thread.run_sync(kernel.interrupt)
        return "posted"

    kernel.backend = loop
    kernel.run(lambda ctx: ctx.effect("post", post))

    assert kernel.run(lambda ctx: ctx.effect("post", never), reopen=True) == "posted"


def test_a_step_that_hangs_does_not_hold_up_an_interrupt(kernel, monkeypatch):
    monkeypatch.setattr(engine, "_GRACE_SECONDS", 0.01)
    release = threading.Event()

    def hang():
        anyio.from_thread.run_sync(kernel.interrupt)
        return release.wait()

    try:
        assert kernel.run(lambda ctx: ctx.step("s", hang)) is None
    finally:
        release.set()
    assert kernel.events("step.recorded") == []


class Unfinished(pydantic.BaseModel):
    part: "Missing"  # noqa: F821


async def async_condition():
    return True


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ctx: ctx.effect("e", never, returns=Unfinished), "the name Missing is not defined"),
        (lambda ctx: ctx.step("s", never, returns="Point"), "the name Point is not defined"),
        (lambda ctx: ctx.ask("a", "p", provider="a", returns={"type": "object"}), "a Python type"),
        (lambda ctx: ctx.effect("e", lambda: 1), 'step "e": its function is called with one arg'),
        (lambda ctx: ctx.step("s", lambda key: 1), 'step "s": its function is called with no arg'),
        (lambda ctx: ctx.step("s", lambda: ctx.run("r", "true")), "await that directly"),
        (lambda ctx: ctx.run("r", "true", returns=Point), "ctx.run takes no `returns`"),
        (lambda ctx: ctx.record({"event": "mine"}), "ctx.record: found dict"),
        (lambda ctx: ctx.write_artifact("a", b"x"), "ctx.write_artifact: found bytes"),
        (lambda ctx: ctx.wait_until(async_condition), "ctx.wait_until takes a plain function"),
    ],
)
def test_a_misused_verb_is_named_before_anything_is_done(kernel, misuse, message):
    with pytest.raises(BadInput, match=message):
        kernel.run(misuse)

    assert kernel.events("effect.started") == kernel.events("batch.submitted") == []


def test_a_checkpoint_may_have_a_fact_of_any_name(kernel):
    kernel.run(lambda ctx: ctx.checkpoint("voting", worker="ann", phase=2))

    [progress] = kernel.events("progress")
    assert progress["message"] == "PROGRESS: voting worker=ann phase=2"
