"""`Script`, which runs workflows and tasks with scripted answers in place of workers."""

# ruff: noqa: A002 - `id` is the plain name of a step's id

import inspect
import json
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import anyio

from okstra import api, task_api
from okstra.backends.base import Backend
from okstra.backends.child import ChildBackend
from okstra.backends.registry import BackendContext
from okstra.contracts.backends import BACKENDS
from okstra.contracts.report import Report
from okstra.contracts.rows import Snapshot
from okstra.journal.project import find_run
from okstra.journal.state import JobState
from okstra.providers.registry import BUILT_IN
from okstra.supervisor.context import RunContext
from okstra.tasks.hooks import TaskHooks
from okstra.testing.answers import Attempts, Exit, ScriptedBackend, ScriptedJob
from okstra.util.files import real_path
from okstra.workflow.context import Context
from okstra.workflow.engine import LiveEngine
from okstra.workflow.task_type import TaskRequest

T = TypeVar("T")

_SESSION_VARIABLES = (
    "OKSTRA_DEPTH",
    "TMUX",
    "TMUX_PANE",
    "CMUX_TUI_SOCKET",
    "CMUX_MUX_SOCKET",
    "CLAUDE_CODE_SESSION_ID",
)
_ONE_AT_A_TIME = threading.Lock()
"""Runs that overlap would undo each other's changes to the process's environment."""


class Script:
    """Scripted answers, by the id of a job or by a glob of it. The first key that fits is used.

    An answer is text, any other value (which is given as JSON), an `Exit`, `Attempts`, `REAL`, or a
    function from the `ScriptedJob` to one of those. A job without an answer fails the test.
    While an async function waits, its job is running: it can time out, or be cancelled.

    `steps` has values for steps and effects, likewise by id. Any other one calls its own function.
    `providers` names your own providers. Without a `project_root`, a temporary folder is used.
    """

    def __init__(
        self,
        answers: Mapping[str, object] | None = None,
        *,
        steps: Mapping[str, object] | None = None,
        providers: Sequence[str] = (),
        project_root: api.StrPath | None = None,
    ) -> None:
        self.answers, self.steps = dict(answers or {}), dict(steps or {})
        self.jobs: list[ScriptedJob] = []
        """Each attempt so far, in the order that they started."""
        self._home = real_path(Path(tempfile.mkdtemp(prefix="okstra-testing-")))
        weakref.finalize(self, shutil.rmtree, self._home, ignore_errors=True)
        self.project_root = Path(project_root or self._home / "project")
        self.project_root.mkdir(exist_ok=True)
        agents = [name for name, provider in BUILT_IN.items() if not provider.is_analyser]
        stand_ins = {name: _stand_in(name) for name in (*agents, *providers)}
        (self._home / "config.json").write_text(json.dumps({"providers": stand_ins}))
        self._faults: list[BaseException] = []
        self._scope: anyio.CancelScope | None = None

    @property
    def prompts(self) -> dict[str, str]:
        """The latest prompt of each agent job, by its id."""
        return {job.id: job.prompt for job in self.jobs if job.prompt}

    async def run_workflow(
        self,
        workflow: Callable[..., Awaitable[T]],
        options: task_api.WorkflowOptions | None = None,
        /,
        **arguments: object,
    ) -> T:
        """As `okstra.run_workflow`."""
        run = partial(task_api.complete_workflow, workflow, options, arguments)
        return await self._run_isolated(lambda: run(self.project_root, self.hooks()))

    async def run_task(self, request: TaskRequest) -> Report:
        """As `okstra.run_task`."""
        run = partial(task_api.complete_task, request)
        return await self._run_isolated(lambda: run(self.project_root, self.hooks()))

    async def resume(
        self,
        workflow: Callable[..., Awaitable[object]] | None = None,
        *,
        retry_failed: bool = False,
    ) -> Snapshot:
        """Resume the newest run, and return its snapshot at the end."""

        async def resume() -> Snapshot:
            layout, hooks = find_run(self.project_root, None), self.hooks()
            with api.resume_run(layout, hooks, retry_failed=retry_failed, workflow=workflow) as run:
                return await run.complete()

        return await self._run_isolated(resume)

    def hooks(self) -> TaskHooks:
        """Internal: what puts this script in the place of a run's workers."""
        hooks = _ScriptedHooks(self.steps)
        hooks.backends = dict.fromkeys(BACKENDS, partial(self._open_backend, hooks))
        return hooks

    async def _run_isolated(self, run: Callable[[], Awaitable[T]]) -> T:
        """Run in the script's own home, and raise any fault that one of its answers had."""
        with self._in_own_home(), anyio.CancelScope() as self._scope:
            value = await run()
        if self._faults:
            fault, self._faults = self._faults[0], []
            raise fault
        return value

    @contextmanager
    def _in_own_home(self) -> Iterator[None]:
        """Keep the run from reading the user's config, and from touching the user's session."""
        if not _ONE_AT_A_TIME.acquire(blocking=False):
            raise RuntimeError("another run of a Script is under way; await one after the other")
        try:
            with mock.patch.dict(os.environ, OKSTRA_HOME=str(self._home)):
                for name in _SESSION_VARIABLES:
                    os.environ.pop(name, None)
                yield
        finally:
            _ONE_AT_A_TIME.release()

    def _open_backend(self, hooks: "_ScriptedHooks", context: BackendContext) -> Backend:
        return ScriptedBackend(
            lambda job: self._answer(replace(job, id=hooks.step_id_of(job.id))),
            ChildBackend(context.layout.workers_lock),
        )

    async def _answer(self, job: ScriptedJob) -> object:
        self.jobs.append(job)
        try:
            if (key := _first_match(self.answers, job.id)) is None:
                raise AssertionError(f'the script has no answer for the job "{job.id}"')
            answer = self.answers[key]
            while callable(answer) or isinstance(answer, Attempts) or inspect.isawaitable(answer):
                answer = await _resolve(answer, job)
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as fault:  # The failures of pytest are no `Exception`.
            if self._scope is None:
                raise
            # The workflow must not take the test's own fault for a failed job, and go on.
            self._faults.append(fault)
            self._scope.cancel()
            return Exit(1)
        return answer


class _ScriptedHooks(TaskHooks):
    def __init__(self, steps: Mapping[str, object]) -> None:
        super().__init__()
        self._steps = steps
        self._jobs: Mapping[str, JobState] = {}

    def step_id_of(self, worker_id: str) -> str:
        """The id that the workflow gave a job. The worker's id may have been made from it."""
        step = self._jobs[worker_id].plan.step if worker_id in self._jobs else None
        return step.id if step else worker_id

    def context_of(self, run: RunContext) -> Context:
        self._jobs = run.state.jobs
        return _ScriptedContext(LiveEngine(run), self._steps)


class _ScriptedContext(Context):
    def __init__(self, engine: LiveEngine, steps: Mapping[str, object]) -> None:
        super().__init__(engine)
        self._steps = steps

    def step(self, id: str, function: Any, **keys: Any) -> Any:
        return super().step(id, self._scripted(id, function), **keys)

    def effect(self, id: str, function: Any, **keys: Any) -> Any:
        return super().effect(id, self._scripted(id, function), **keys)

    def _scripted(self, step_id: str, function: Any) -> Any:
        if not callable(function) or (key := _first_match(self._steps, str(step_id))) is None:
            return function
        value = self._steps[key]
        return value if callable(value) else lambda *_: value


async def _resolve(answer: Any, job: ScriptedJob) -> object:
    """Resolve one layer of an answer: pick an attempt, await it, or call it."""
    if isinstance(answer, Attempts):
        return answer.answers[min(job.attempt, len(answer.answers)) - 1]
    return await answer if inspect.isawaitable(answer) else answer(job)


def _first_match(globs: Mapping[str, object], name: str) -> str | None:
    return next((glob for glob in globs if glob == name or fnmatchcase(name, glob)), None)


def _stand_in(name: str) -> dict[str, object]:
    """A provider whose output is plain text. Its command runs only if an agent is set to `REAL`."""
    refusal = "echo 'okstra.testing starts no real agent' >&2; exit 1"
    family = BUILT_IN[name].family if name in BUILT_IN else None
    return {"command": ["/bin/sh", "-c", refusal], "family": family or name}
