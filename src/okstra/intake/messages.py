"""A message for a worker, as `okstra send` takes it, made into a batch of one follow-up."""

from itertools import count
from pathlib import Path

from okstra.contracts.documents import ParsedDocument
from okstra.intake.resolve import CheckedBatch, Overrides, check_batch
from okstra.journal.selection import select_worker
from okstra.journal.state import JobState, RunState
from okstra.util.errors import BadInput

_STEM_BYTES = 120
"""A worker id may have 128, and a follow-up's id ends in its number."""


def check_message(
    worker_id: str, text: str, root: Path, run: RunState, *, interrupt: bool
) -> CheckedBatch:
    """Plan the follow-up as an addition to `run`, or raise `BadInput`."""
    worker = select_worker(run, worker_id)
    if not text.strip():
        raise BadInput("the message is empty; nothing was sent")
    job = {"workerId": _next_id(worker, run), "continues": worker.id, "prompt": text}
    batch = worker.batch.plan if worker.batch else None
    overrides = Overrides(trace=batch is None or batch.trace)
    checked = check_batch(ParsedDocument([job]), "okstra send", root, run, overrides)
    [planned] = checked.plan.jobs
    planned.interrupts = interrupt
    if batch:
        checked.plan.max_pause_seconds = batch.max_pause_seconds
        checked.warnings += [
            f"the budget.{unit} of {worker.id}'s batch does not cover a message; "
            f"`okstra resume --budget-{unit} N` sets one for the whole run"
            for unit, limit in batch.budget
            if limit is not None and getattr(run.budget, unit) is None
        ]
    is_in_workflow = run.has_open_workflow and _first_of(worker).plan.step is not None
    if is_in_workflow and interrupt and worker.is_open and worker.plan.step:
        checked.warnings.append(f"to the run's workflow, {worker.id} counts as cancelled")
    if is_in_workflow and planned.isolation:
        checked.warnings.append(
            "the run still uses that worktree, so the message waits for its end"
        )
    return checked


def _first_of(worker: JobState) -> JobState:
    return worker.conversation.members[0] if worker.conversation else worker


def _next_id(worker: JobState, run: RunState) -> str:
    """Name a follow-up after the first job of its conversation, and the number of its turn."""
    stem = _first_of(worker).id.encode()[:_STEM_BYTES].decode(errors="ignore")
    first = len(worker.conversation.members) + 1 if worker.conversation else 2
    taken = {name.casefold() for name in (*run.jobs, *run.groups)}
    return next(name for n in count(first) if (name := f"{stem}.{n}").casefold() not in taken)
