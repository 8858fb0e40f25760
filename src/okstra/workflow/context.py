"""`Context`, through which a workflow runs jobs, looks at the world and changes it.

Every step is journaled under its id. Running the same function over the same journal skips what is
done, and that is all that a resume is. `validate-run` is the same replay, with nothing done anew.
"""

# ruff: noqa: A002 - `id` is the plain name of a step's id

import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from os import PathLike
from typing import Any, Self, TypeVar, overload

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import format_time
from okstra.contracts.batch import StepKey
from okstra.contracts.jobs import MAX_CONCURRENCY
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.journal.checkpoints import checkpoint
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState, WorkflowState
from okstra.util import clock, files
from okstra.util.errors import BadInput
from okstra.util.text import join_limited, quoted
from okstra.workflow.calls import Call
from okstra.workflow.engine import Engine, StepChanged
from okstra.workflow.history import StepHistory, check_id, name_of
from okstra.workflow.jobs import NOT_GIVEN, JobRequest, JobResult, JobSetup, job_keys
from okstra.workflow.returns import schema_of
from okstra.workflow.rounds import Round
from okstra.workflow.values import UnusableValue, adapter_of, from_stored, is_small, to_stored

T = TypeVar("T")
Prompt = str | Callable[[], str] | None

DEFAULT_CONCURRENCY = 8
_POLL_SECONDS = 1


class Context:
    """The context of a workflow: its verbs are `ask`, `run`, `step`, `effect` and `gather`.

    Each verb but `gather` takes an id that is unique in the workflow, and has to be awaited. On a
    resume, a step that has finished gives its recorded value at once. A step whose input differs
    from its record is refused with `StepChanged`.

    Each of them also takes `inputs`: any JSON data, which then is all that counts as the step's
    input. That lets the wording of a prompt change without breaking the runs that used it.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._history = engine, StepHistory(engine)
        self._unstarted: dict[Call[Any], None] = {}
        self._jobs: dict[str, JobState] = {}

    def __enter__(self) -> Self:
        """Whoever runs a workflow does so in this block, whose end checks that no step was lost."""
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None and self._unstarted:
            ids = join_limited([quoted(call.step_id) for call in self._unstarted])
            raise BadInput(f"the workflow never awaited {ids}; put `await` before each verb")

    @overload
    def ask(
        self,
        id: str,
        prompt: Prompt = None,
        *,
        provider: str | None = None,
        returns: type[T],
        **keys: Any,
    ) -> Call[JobResult[T]]: ...
    @overload
    def ask(
        self,
        id: str,
        prompt: Prompt = None,
        *,
        provider: str | None = None,
        returns: None = None,
        **keys: Any,
    ) -> Call[JobResult[str]]: ...
    @overload
    def ask(
        self,
        id: str,
        prompt: Prompt = None,
        *,
        provider: str | None = None,
        returns: object,
        **keys: Any,
    ) -> Call[JobResult[Any]]: ...
    def ask(
        self,
        id: str,
        prompt: Prompt = None,
        *,
        provider: str | None = None,
        returns: Any = None,
        inputs: object = NOT_GIVEN,
        setup: JobSetup | None = None,
        **keys: Any,
    ) -> Call[JobResult[Any]]:
        """Run an agent. If it fails, the result's `ok` is false and its `value` is None.

        With `returns`, a type that pydantic can validate, the prompt asks for JSON of that type,
        and an answer that does not fit is sent back once with its faults. Otherwise the value is
        the answer's text. `keys` are those of a job in a jobs file, such as `model` or `cwd`.
        A prompt that is costly to make can be a function, which is called only if the job is new.
        With `continues`, the id of an earlier `ask`, it is a follow-up, and needs no `provider`.
        """
        check_id("ask", id)
        keys = job_keys("ask", id, {"prompt": prompt, "provider": provider}, keys)
        return self._job(JobRequest("ask", id, keys, returns, inputs, setup))

    def run(
        self,
        id: str,
        command: str | Sequence[str | PathLike[str]],
        *,
        inputs: object = NOT_GIVEN,
        setup: JobSetup | None = None,
        **keys: Any,
    ) -> Call[JobResult[str]]:
        """Run a shell command, or a program with its arguments.

        The result's `value` is all that it printed, whether or not it failed. `keys` are those of
        a job in a jobs file, such as `env` or `timeout_seconds`.
        """
        check_id("run", id)
        if "returns" in keys:
            raise BadInput(f"{name_of(id)}: ctx.run takes no `returns`; parse its `.value`")
        keys = job_keys("run", id, {"command": command}, keys)
        return self._job(JobRequest("run", id, keys, None, inputs, setup))

    @overload
    def step(
        self,
        id: str,
        function: Callable[[], object],
        *,
        returns: type[T],
        inputs: object = ...,
        announce: Callable[[T], ev.Event] | None = None,
    ) -> Call[T]: ...
    @overload
    def step(
        self,
        id: str,
        function: Callable[[], object],
        *,
        returns: object = ...,
        inputs: object = ...,
    ) -> Call[Any]: ...
    def step(
        self,
        id: str,
        function: Callable[[], object],
        *,
        returns: Any = Any,
        inputs: object = NOT_GIVEN,
        announce: Callable[[Any], ev.Event] | None = None,
    ) -> Call[Any]:
        """Look at the world once, and journal what `function` returns.

        The function is called in a thread, or awaited if it is async. Its value comes back as it
        would on a resume: as plain JSON data, or as the type `returns`. An exception is not
        journaled. `announce` makes an event of the value, which is journaled together with it.
        """
        check_id("step", id)
        _check_function(id, function, returns)
        if inputs is NOT_GIVEN:
            inputs = None if returns is Any else _describe(returns)

        async def perform() -> Any:
            with self._history.taking(id):
                key = await self._history.key_of("step", id, inputs)
                if self._history.is_recorded(key):
                    return await self._recorded(id, returns)
                self._engine.require_live(id)
                _check_parameters(id, function, (), "with no argument")
                stored, value = await self._call(self._engine.call_step, id, function, returns)
                news = [announce(value)] if announce else []
                await self._engine.record(*news, ev.StepRecorded(step=key, value=stored))
                return value

        return Call(id, perform, self._unstarted)

    @overload
    def effect(
        self, id: str, function: Callable[[str], object], *, returns: type[T], inputs: object = None
    ) -> Call[T]: ...
    @overload
    def effect(
        self,
        id: str,
        function: Callable[[str], object],
        *,
        returns: object = ...,
        inputs: object = None,
    ) -> Call[Any]: ...
    def effect(
        self,
        id: str,
        function: Callable[[str], object],
        *,
        returns: Any = Any,
        inputs: object = None,
    ) -> Call[Any]:
        """Change the world, as by posting a comment, and journal what `function` returns.

        If the run is killed before the end is journaled, a resume calls the function again. It gets
        the same key on every try, and no other effect has that key, so it can tell whether the
        change was made already. In all else an effect is like a `step`.
        """
        check_id("effect", id)
        _check_function(id, function, returns)

        async def perform() -> Any:
            with self._history.taking(id):
                step = await self._history.key_of("effect", id, inputs)
                if self._history.is_recorded(step):
                    return await self._recorded(id, returns)
                self._engine.require_live(id)
                _check_parameters(id, function, ("key",), "with one argument, the effect's key")
                change = partial(function, await self._declare(step))
                stored, value = await self._call(self._engine.in_thread, id, change, returns)
                await self._engine.record(ev.EffectEnded(step=step, value=stored))
                return value

        return Call(id, perform, self._unstarted)

    async def gather(
        self, steps: Iterable[Awaitable[T]], *, concurrency: int | None = None
    ) -> list[T]:
        """Take the steps at once, and return their values in the same order.

        The jobs among them go out as one round, `concurrency` at a time. A step may also be a
        coroutine of your own that uses the verbs, and as many of those run at a time. If one
        raises, the others are cancelled and the exception is raised as it is.
        """
        if concurrency is None:
            concurrency = DEFAULT_CONCURRENCY
        steps = _as_list(steps)
        try:
            _check_gathered(steps, concurrency)
            due = [step for step in steps if isinstance(step, Call) and not step.is_done]
            for call in due:
                call.mark_started()
            self._history.refuse_repeats([call.step_id for call in due])
            jobs = {call: call.job for call in due if call.job}
            with self._history.taking(*(call.step_id for call in jobs)):
                # The jobs come first, so that a fault in one of them stops everything unstarted.
                round_ = Round(self._engine, self._history, list(jobs.values()))
                await round_.start(concurrency)
                others = {n: s for n, s in enumerate(steps) if not (isinstance(s, Call) and s.job)}
                values = await _await_all(others, concurrency)
                for call, result in zip(jobs, await self._results(round_), strict=True):
                    call.finish(result)
        finally:
            for step in filter(inspect.iscoroutine, steps):
                step.close()  # Python would warn of one that an exception kept from starting.
        return [values[n] if n in values else await step for n, step in enumerate(steps)]

    @property
    def layout(self) -> RunLayout:
        """Where the run's files are. It also has the project's `root` and the `run_id`."""
        return self._engine.layout

    @property
    def spec(self) -> WorkflowSpec:
        """What the run was started with."""
        return self._engine.workflow.spec

    @property
    def began_at(self) -> datetime:
        """When the run was first started. Unlike the clock, it is the same on a resume."""
        return self._engine.state.created_at or clock.now()

    @property
    def generation(self) -> int:
        """How often the run was reopened. As an input, it has a step taken again each time."""
        return self._engine.workflow.generation

    @property
    def jobs(self) -> Mapping[str, JobState]:
        """The jobs that have given their results so far, by id."""
        return self._jobs

    @property
    def state(self) -> RunState:
        """The journal's account of the whole run, to be read only.

        On a resume it is ahead of the workflow, so branch on it only through a `step`.
        """
        return self._engine.state

    @property
    def workflow_state(self) -> WorkflowState:
        """The part of `state` that is about the workflow."""
        return self._engine.workflow

    async def write_artifact(self, path: str | PathLike[str], text: str) -> None:
        """Write a file that follows from the steps so far, atomically. A resume writes it again."""
        if not isinstance(text, str):
            raise BadInput(f"ctx.write_artifact: found {type(text).__name__}, expected text")
        await self._engine.write_file(self.layout.root / path, text)

    async def checkpoint(self, phase: str, /, **facts: object) -> None:
        """Journal a line of progress, unless this run has journaled it already."""
        event = checkpoint(phase)
        event.message = " ".join([str(event.message), *(f"{k}={v}" for k, v in facts.items())])
        if self._engine.is_live and event.message not in self._engine.workflow.checkpoints:
            await self._engine.record(event)

    async def record(self, event: ev.Event) -> None:
        """Append an event to the journal. The caller must keep a resume from repeating it."""
        if not isinstance(event, ev.Event):
            raise BadInput(f"ctx.record: found {type(event).__name__}, expected an okstra.Event")
        await self._engine.record(event)

    async def wait_until(self, is_so: Callable[[], bool]) -> None:
        """Wait for something outside the run, asking `is_so` in a thread once a second."""
        if not callable(is_so) or inspect.iscoroutinefunction(is_so):
            raise BadInput("ctx.wait_until takes a plain function that says if the wait is over")
        while self._engine.is_live and not await self._engine.in_thread(is_so):
            await anyio.sleep(_POLL_SECONDS)

    async def close_panes(self) -> None:
        """Close the panes of the jobs that have ended, as before a question to the user."""
        await self._engine.close_panes()

    def _job(self, request: JobRequest) -> Call[JobResult[Any]]:
        async def perform() -> JobResult[Any]:
            with self._history.taking(request.step_id):
                round_ = Round(self._engine, self._history, [request])
                await round_.start(DEFAULT_CONCURRENCY)
                [result] = await self._results(round_)
                return result

        return Call(request.step_id, perform, self._unstarted, request)

    async def _results(self, round_: Round) -> list[JobResult[Any]]:
        results = await round_.results()
        self._jobs |= {r.job.plan.step.id: r.job for r in results if r.job.plan.step}
        return results

    async def _recorded(self, step_id: str, returns: Any) -> Any:
        """Return a finished step's value from the journal, as the type `returns`."""
        stored = self._engine.workflow.facts[step_id].value
        try:
            if is_small(stored):
                return from_stored(stored, returns)
            return await self._engine.in_thread(partial(from_stored, stored, returns))
        except UnusableValue as fault:
            raise StepChanged(
                f"the recorded value of {name_of(step_id)} cannot be used: {fault}. "
                "Undo the change to its type, or give the step a new id"
            ) from None

    async def _declare(self, effect: StepKey) -> str:
        """Put the intent on disk, with all that led to it, and return the effect's key."""
        layout = self.layout
        if unfinished := self._engine.workflow.unfinished_effects.get(effect.id):
            key = str(unfinished.value)
        else:
            run = f"{layout.journal} {format_time(self.began_at)}"
            key = str(uuid.uuid5(uuid.NAMESPACE_URL, ascii([run, effect.id, effect.digest])))
        await self._engine.record(ev.EffectStarted(step=effect, key=key))
        await self._engine.in_thread(partial(files.sync, layout.journal))
        return key

    async def _call(
        self,
        in_thread: Callable[[Callable[[], Any]], Awaitable[Any]],
        step_id: str,
        function: Callable[[], object],
        returns: Any,
    ) -> tuple[Any, Any]:
        """Call a step's function. Return its value as it is stored, and as it is read back."""

        def round_trip(value: object) -> tuple[Any, Any]:
            try:
                stored = to_stored(value, returns)
                return stored, from_stored(stored, returns)
            except UnusableValue as fault:
                message = f"the value of {name_of(step_id)} cannot be stored: {fault}"
                raise BadInput(message) from None

        def call() -> tuple[Any, Any]:
            value = function()
            return (None, value) if inspect.isawaitable(value) else round_trip(value)

        stored, value = await in_thread(call)
        if isinstance(value, Call):
            raise BadInput(
                f"the function of {name_of(step_id)} returns {name_of(value.step_id)}, "
                "which is durable as it is; await that directly"
            )
        if inspect.isawaitable(value):
            value = await value
            with anyio.CancelScope(shield=True):  # It has finished, so its end must be recorded.
                stored, value = await self._engine.in_thread(partial(round_trip, value))
        return stored, value


def _check_function(step_id: str, function: object, returns: Any) -> None:
    if not callable(function):
        raise BadInput(
            f"{name_of(step_id)}: found a value of type {type(function).__name__}, expected a "
            "function; pass the function itself or a lambda, and do not call it"
        )
    try:
        adapter_of(returns)
    except UnusableValue as fault:
        raise BadInput(f"{name_of(step_id)}, returns: {fault}") from None


def _check_parameters(step_id: str, function: Any, arguments: tuple[str, ...], how: str) -> None:
    """Python's own error would name neither the step nor a line of the user's."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return  # Some built-in functions do not tell their parameters.
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise BadInput(f"{name_of(step_id)}: its function is called {how}: {error}") from None


def _describe(returns: Any) -> str | None:
    """Return the JSON Schema of a type, which is the input of a step that states none."""
    try:
        return schema_of(returns)
    except UnusableValue:
        return None  # A change of such a type still shows when the recorded value is validated.


def _as_list(steps: Iterable[Awaitable[T]]) -> list[Awaitable[T]]:
    if isinstance(steps, Iterable):
        return list(steps)
    raise BadInput("ctx.gather takes one list or generator of steps, as in ctx.gather([a, b])")


def _check_gathered(steps: Sequence[object], concurrency: object) -> None:
    if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
        raise BadInput(
            f"ctx.gather, concurrency: found {concurrency!r}, "
            f"expected a whole number from 1 to {MAX_CONCURRENCY}"
        )
    for position, step in enumerate(steps, 1):
        if not inspect.isawaitable(step):
            raise BadInput(
                f"ctx.gather: item {position} is of type {type(step).__name__}, expected a step "
                "that has not been awaited yet, such as ctx.ask(...) with no `await` before it"
            )


async def _await_all(steps: Mapping[int, Awaitable[T]], concurrency: int) -> dict[int, T]:
    """Await the steps, some at a time. The first exception is raised alone, and not in a group."""
    waiting, values, errors = iter(steps.items()), dict[int, T](), list[BaseException]()

    async def work() -> None:
        try:
            for position, step in waiting:
                values[position] = await step
                if errors:
                    return
        except (Exception, SystemExit) as error:  # asyncio stops its loop at a task's SystemExit.
            errors.append(error)
            workers.cancel_scope.cancel()

    if steps:
        async with anyio.create_task_group() as workers:
            for _ in range(min(concurrency, len(steps))):
                workers.start_soon(work)
    if errors:
        raise errors[0]
    return values
