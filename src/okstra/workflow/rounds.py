"""Starting a workflow's jobs as one round, and reading what they gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import StepKey
from okstra.contracts.jobs import Budget, JobDefaults
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.validation import Faults
from okstra.intake.budgets import blind_spots, routes_of
from okstra.intake.resolve import CheckedBatch
from okstra.journal.environments import Environments
from okstra.journal.projection import worker_row
from okstra.journal.state import JobState, RunState
from okstra.supervisor.attempt_files import read_answer
from okstra.util import clock, files
from okstra.util.errors import InvalidAnswer
from okstra.util.text import digest_of
from okstra.workflow.batches import BatchPlanner
from okstra.workflow.engine import Engine, StepChanged
from okstra.workflow.history import StepHistory, name_of
from okstra.workflow.jobs import NOT_GIVEN, JobRequest, JobResult, worker_id_of
from okstra.workflow.returns import check_value, read_value

MAX_OUTPUT_BYTES = 64 * 2**20
_SMALL_BYTES = 16 * 2**10


@dataclass(frozen=True, slots=True)
class _Output:
    """What a job printed or answered."""

    value: Any
    digest: str
    fault: str | None = None
    """Why the answer is no value of the type that was asked for."""


class Round:
    """Jobs that go out together. Those that the journal already holds are not run again."""

    def __init__(
        self, engine: Engine, history: StepHistory, requests: Sequence[JobRequest]
    ) -> None:
        self._engine, self._history, self._requests = engine, history, requests
        self._layout, self._workflow = engine.layout, engine.workflow

    async def start(self, concurrency: int) -> None:
        """Queue the jobs that have to run. If one of them is refused, none is queued."""
        engine, new, again = self._engine, [], []
        for request in self._requests:
            key = await self._history.key_of(request.verb, request.step_id, request.digested)
            if not (self._history.is_recorded(key) and self._has_same_env(request)):
                engine.require_live(key.id)
                new.append((request, key))
            elif engine.is_live and self._should_requeue(job := self._workflow.jobs[key.id]):
                again.append(job.id)
        if new or again:
            await self._queue(new, again, concurrency)
        jobs = self._jobs()
        checks = {
            job.id: partial(check_value, returns=request.returns)
            for request, job in jobs
            if request.returns is not None
        }
        if checks:
            engine.check_answers({job.batch for _, job in jobs if job.batch}, checks)

    async def _queue(
        self, new: list[tuple[JobRequest, StepKey]], again: list[str], concurrency: int
    ) -> None:
        engine = self._engine
        for prepare in dict.fromkeys(r.setup.prepare for r in self._requests if r.setup):
            if prepare:
                await engine.in_thread(prepare)
        if new:
            planner = self._planner([key.id for _, key in new])
            checked = await engine.in_thread(partial(planner.plan, new, concurrency))
            warnings = await self._warnings(checked)
            await engine.record(ev.BatchSubmitted(batch=checked.plan), *warnings)
        if again:
            await engine.record(ev.RunResumed(requeued=again))

    async def _warnings(self, checked: CheckedBatch) -> list[ev.Event]:
        """Warn about the jobs of a user's function. okstra's own workflows do so as they start."""
        spec, budget, batch = self._workflow.spec, self._engine.state.budget, checked.plan
        if spec.function is None:
            return []
        warnings: list[ev.Event] = [ev.JobsWarning(message=note) for note in checked.warnings]
        if budget != Budget():
            find = partial(blind_spots, budget, routes_of(batch), batch.providers, spec.prices)
            unseen = await self._engine.in_thread(find)
            warnings += [ev.BudgetBlind(message=note) for note in unseen]
        return warnings

    async def results(self) -> list[JobResult[Any]]:
        """Wait until the round has ended."""
        jobs = self._jobs()
        await self._engine.wait_for({job.batch for _, job in jobs if job.batch})
        outputs = {job: await self._output_of(request, job) for request, job in jobs}
        await self._pin({job: output for job, output in outputs.items() if output})
        return [self._result(job, output) for job, output in outputs.items()]

    def _jobs(self) -> list[tuple[JobRequest, JobState]]:
        return [(request, self._workflow.jobs[request.step_id]) for request in self._requests]

    def _has_same_env(self, request: JobRequest) -> bool:
        """The values are in no digest, so they are compared with the run's private file."""
        env, servers = request.keys.get("env"), request.keys.get("mcpServers")
        if not (env or servers) or request.inputs is not NOT_GIVEN:
            return True
        if not self._layout.environments.exists():
            return True
        job, stored = self._workflow.jobs[request.step_id], Environments(self._layout)
        if env and stored.of(job.plan) != {name: str(env[name]) for name in env}:
            changed = "a value in its env"
        elif servers and stored.servers_of(job.plan) != _checked_servers(servers):
            changed = "one of its mcpServers"
        else:
            return True
        self._history.refuse_change(request.step_id, job.generation, changed)
        return False

    def _should_requeue(self, job: JobState) -> bool:
        """Whether a job that failed before the run was reopened is to be tried again."""
        workflow = self._workflow
        has_failed = not job.is_open and job.status is not Status.COMPLETED
        is_wanted = workflow.retry_failed or job.reason is Reason.BUDGET or job.hold is not None
        # What led to a question that the user has answered must stay as it was.
        settled = max(workflow.answers, default=-1)
        return has_failed and is_wanted and settled < job.generation < workflow.generation

    def _planner(self, step_ids: list[str]) -> BatchPlanner:
        workflow, jobs = self._workflow, dict(self._engine.state.jobs)
        worker_ids = {}
        for step_id in step_ids:
            # The job that this one supersedes keeps its id, and so its files.
            name = worker_id_of(step_id)
            worker_ids[step_id] = name + (f"-v{workflow.generation + 1}" if name in jobs else "")
        run, earlier = RunState(jobs=jobs), dict(workflow.jobs)
        return BatchPlanner(self._layout, workflow.spec, run, earlier, worker_ids)

    async def _output_of(self, request: JobRequest, job: JobState) -> _Output | None:
        if request.setup and request.setup.expects:
            return None
        paths = self._layout.worker(job.id, absolute=True)
        if request.verb == "run":
            path, read = paths.log, partial(_read_log, paths.log)
        elif job.status is Status.COMPLETED:
            path, read = paths.result, partial(self._read_answer, request, job, Path(paths.result))
        else:
            return None
        found = files.stat_or_none(path)
        is_quick = found is not None and found.st_size <= _SMALL_BYTES
        return read() if is_quick else await self._engine.in_thread(read)

    def _read_answer(self, request: JobRequest, job: JobState, path: Path) -> _Output:
        if job.plan.result_path and not path.exists() and self._engine.is_live:
            # That file is the user's, and may change later, so replays read a copy of it.
            answer = read_answer(self._layout.root / job.plan.result_path)
            files.write_atomically(path, answer.encode(), durable=True)
        answer = read_answer(path)
        try:
            value = answer if request.returns is None else read_value(answer, request.returns)
        except InvalidAnswer as fault:
            return _Output(None, digest_of(answer), str(fault))
        return _Output(value, digest_of(answer))

    async def _pin(self, outputs: dict[JobState, _Output]) -> None:
        """Journal a digest of each output, so that a replay notices a file that was edited or lost.

        The output itself stays out of the journal, as it may be huge or hold a secret.
        """
        events = []
        for job, output in outputs.items():
            key = StepKey(id=f"okstra: output {job.attempt} of {job.id}", digest=output.digest)
            if (recorded := self._workflow.facts.get(key.id)) is None:
                events.append(ev.StepRecorded(step=key, value=None))
            elif recorded.step.digest != key.digest and job.status is Status.COMPLETED:
                paths = self._layout.worker(job.id, absolute=True)
                raise StepChanged(
                    f"the output of {name_of(job.id)} has been changed or deleted since it ran. "
                    f"Restore {paths.result if job.provider else paths.log}, "
                    "or give the step a new id to run it again"
                )
        if events and self._engine.is_live:
            await self._engine.record(*events)

    def _result(self, job: JobState, output: _Output | None) -> JobResult[Any]:
        state, now = self._engine.state, clock.now()
        row = worker_row(self._layout, state, job, owned=True, now=now, absolute=True)
        if output and output.fault:
            row.status, row.reason, row.message = Status.ERROR, Reason.RESULT_INVALID, output.fault
        return JobResult(row.status is Status.COMPLETED, output.value if output else None, row, job)


def _read_log(path: str) -> _Output:
    text, found = files.read_tail(path, MAX_OUTPUT_BYTES), files.stat_or_none(path)
    if found and (left_out := found.st_size - MAX_OUTPUT_BYTES) > 0:
        text = f"[okstra left out the first {left_out:,} bytes of this output]\n{text}"
    return _Output(text, digest_of(text))


def _checked_servers(servers: object) -> dict[str, McpServer]:
    """Return the servers as they would be stored, or none if they are malformed."""
    checked = Faults().validate(JobDefaults, {"mcpServers": servers}).model
    return checked.mcp_servers if checked else {}
