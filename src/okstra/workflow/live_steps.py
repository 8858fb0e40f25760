"""Taking a workflow's steps under its supervisor: what the journal lacks is done now."""

from collections.abc import Callable
from pathlib import Path

import anyio

from okstra.backends.base import RoundKey
from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import PlannedBatch, StepKey
from okstra.journal.checkpoints import GATE_CLEANUP, checkpoint, cleanup
from okstra.journal.state import JobState, WorkflowState
from okstra.providers.frame import with_headers
from okstra.supervisor.context import RunContext
from okstra.supervisor.submit import store_prompts
from okstra.util import files
from okstra.util.text import digest_of
from okstra.workflow.steps import JobStep, Steps, T

_OUTSIDE_POLL_SECONDS = 1


class LiveSteps(Steps):
    def __init__(self, run: RunContext, workflow: WorkflowState) -> None:
        super().__init__(run.layout, run.state, workflow)
        self._run = run

    async def record(self, *events: ev.Event) -> None:
        if not await self._run.recorder.record(*events):
            await anyio.sleep_forever()  # The run has just been cancelled, and so will we be.

    async def checkpoint(self, phase: str, **facts: int) -> None:
        event = checkpoint(phase, worker=None, **facts)
        if event.message not in self._workflow.checkpoints:
            await self.record(event)

    async def wait_until(self, is_so: Callable[[], bool]) -> None:
        while not await anyio.to_thread.run_sync(is_so):
            await anyio.sleep(_OUTSIDE_POLL_SECONDS)

    async def clear_panes_for_a_question(self) -> None:
        rounds = [RoundKey(batch.number, 1) for batch in self.state.batches if not batch.is_open]
        keep, backends = self.spec.keep_panes, self._run.backends.values()
        closed = [await backend.release(key, keep=keep) for backend in backends for key in rounds]
        await self.record(cleanup(GATE_CLEANUP, sum(closed)))

    def keep(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path, text.encode(), durable=True)

    async def _find_out(self, key: StepKey, find_out: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(find_out)

    async def _run_jobs(
        self, new: list[tuple[JobStep, StepKey]], step_ids: list[str], prepare: Callable[[], object]
    ) -> None:
        fresh = {key.id for _, key in new}
        known = (self._workflow.jobs[step_id] for step_id in step_ids if step_id not in fresh)
        again = [job.id for job in known if self._should_requeue(job)]
        if new or again:
            await anyio.to_thread.run_sync(prepare)
        if new:
            batch = await anyio.to_thread.run_sync(self._batch, new)  # A prompt may need git.
            await self.record(ev.BatchSubmitted(batch=batch))
        if again:
            await self.record(ev.RunResumed(requeued=again))
        batches = {self._workflow.jobs[step_id].batch for step_id in step_ids}
        while any(batch and (batch.is_open or batch.rounds_in_flight) for batch in batches):
            await self._run.recorder.next_change().wait()

    def _should_requeue(self, job: JobState) -> bool:
        has_failed = not job.is_open and job.status is not Status.COMPLETED
        is_wanted = self._workflow.retry_failed or job.reason is Reason.BUDGET
        # What led to a question that the user has answered must stay as it was.
        settled = max(self._workflow.answers, default=-1)
        return has_failed and is_wanted and settled < job.generation < self._workflow.generation

    def _batch(self, new: list[tuple[JobStep, StepKey]]) -> PlannedBatch:
        plans, prompts = [], {}
        for step, key in new:
            plan = step.plan.model_copy(update={"step": key})
            if plan.worker_id in self.state.jobs:  # Taken by the job that this one supersedes.
                plan.worker_id += f"-v{self._workflow.generation + 1}"
            if step.body:
                prompt = with_headers(step.body(), str(self.layout.folder(plan.cwd)), plan.model)
                plan.prompt_digest = digest_of(prompt)
                prompts[plan.prompt_digest] = prompt
            plans.append(plan)
        store_prompts(self.layout, prompts)
        return PlannedBatch(
            jobs=plans,
            providers=self.spec.providers,
            trace=self.spec.trace,
            keep_panes=self.spec.keep_panes,
        )
