"""Matching the steps that a workflow takes against those that its journal holds.

Each step has an id and a digest of its input. Within one generation of a run, a step must match
its record. After the run is reopened, as by `resume --retry-failed`, a step that differs is taken
again, since what came before it may have come out otherwise.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio

from okstra.contracts.batch import StepKey, Verb
from okstra.util.errors import BadInput
from okstra.util.text import quoted
from okstra.workflow.engine import Engine, StepChanged
from okstra.workflow.values import UnusableValue, digest_of_inputs, is_small

_MAX_ID_CHARACTERS = 1000
_STEPS_BETWEEN_YIELDS = 100


class StepHistory:
    """The steps of one pass over a workflow, beside the records of earlier passes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._workflow = engine, engine.workflow
        self._taken: set[str] = set()
        self._keys_made = 0

    def refuse_repeats(self, step_ids: Sequence[str]) -> None:
        seen: set[str] = set()
        for step_id in step_ids:
            if step_id in seen or step_id in self._taken:
                raise BadInput(
                    f"the id {quoted(step_id, 200)} is used twice in this workflow; "
                    "give each step its own, and in a loop put the number of the turn into it"
                )
            seen.add(step_id)

    @contextmanager
    def taking(self, *step_ids: str) -> Iterator[None]:
        """Use up the ids. If the block raises they are free again, so that a caller can retry."""
        self.refuse_repeats(step_ids)
        self._taken.update(step_ids)
        try:
            yield
        except BaseException:
            self._taken.difference_update(step_ids)
            raise

    async def key_of(self, verb: Verb, step_id: str, inputs: object) -> StepKey:
        """Make a step's key. Raises `BadInput` if its inputs are no JSON data."""
        self._keys_made += 1
        if self._keys_made % _STEPS_BETWEEN_YIELDS == 0:
            await anyio.lowlevel.checkpoint()  # A long replay waits for nothing else.
        try:
            if is_small(inputs):
                digest = digest_of_inputs(inputs)
            else:
                digest = await self._engine.in_thread(lambda: digest_of_inputs(inputs))
        except UnusableValue as fault:
            raise BadInput(f"the input of {name_of(step_id)} is not JSON data: {fault}") from None
        return StepKey(id=step_id, digest=digest, verb=verb)

    def is_recorded(self, key: StepKey) -> bool:
        """Whether the journal holds this very step. Raises `StepChanged` if it holds another."""
        workflow, is_job = self._workflow, key.verb in ("ask", "run")
        job, fact = workflow.jobs.get(key.id), workflow.facts.get(key.id)
        if intent := workflow.unfinished_effects.get(key.id):
            self._matches(key, intent.step, intent.generation)
        same_job = bool(job and job.plan.step and self._matches(key, job.plan.step, job.generation))
        same_fact = bool(fact and self._matches(key, fact.step, fact.generation))
        return same_job if is_job else same_fact

    def _matches(self, key: StepKey, recorded: StepKey, generation: int) -> bool:
        if recorded.verb not in (None, key.verb):
            self.refuse_change(key.id, generation, f"it was `{recorded.verb}`, and is `{key.verb}`")
            return False
        if recorded.digest != key.digest:
            self.refuse_change(key.id, generation)
        return recorded.digest == key.digest

    def refuse_change(self, step_id: str, generation: int, how: str = "") -> None:
        """Raise `StepChanged`, unless the run was reopened after the record's `generation`."""
        if generation < self._workflow.generation:
            return
        raise StepChanged(
            f"the input of {name_of(step_id)} differs from its record{how and f' ({how})'}, "
            "so the workflow, a worker's result or another record of this run has been changed. "
            "Undo that change, or start a new run. In a workflow of your own, you can also give "
            "the step a new id, or take it again with `okstra resume --retry-failed`"
        )


def check_id(verb: Verb, step_id: object) -> None:
    text = step_id.encode(errors="ignore").decode() if isinstance(step_id, str) else ""
    if text == step_id and text.strip() and len(text) <= _MAX_ID_CHARACTERS:
        return
    raise BadInput(
        f"ctx.{verb}: found the id {step_id!a:.100}, expected text of 1 to {_MAX_ID_CHARACTERS} "
        "characters as the first argument"
    )


def name_of(step_id: str) -> str:
    """Name a step in a message."""
    return f"step {quoted(step_id, 200)}"
