"""The `PROGRESS:` checkpoints of a review, and the check that they came in the right order."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from okstra.contracts import events as ev
from okstra.journal.checkpoints import CLEANUP, checkpoint
from okstra.journal.state import JobState

PLAN_VERIFY = "phase-5.5.9-plan-verify"
ORDER = (
    "phase-4-dispatch",
    "phase-5-collect",
    "phase-5.5-convergence",
    "phase-5.6-critic",
    "phase-6-synthesis",
    PLAN_VERIFY,
    "phase-7-persist",
    "complete",
)


def round_checkpoints(jobs: Sequence[JobState], *, has_ended: bool) -> list[ev.Progress]:
    """The checkpoint of each analysis among a round's jobs, at the round's start or at its end."""
    analyses = [job for job in jobs if job.plan.duty_id == "analysis"]
    if not has_ended:
        return [checkpoint("phase-4-dispatch", worker=job.id) for job in analyses]
    ended = (job for job in analyses if not job.is_open)
    return [checkpoint("phase-5-collect", worker=job.id, status=job.status) for job in ended]


def required_of(duties: Collection[str | None]) -> list[str]:
    """The checkpoints of a workflow whose jobs had those duties."""
    if "analysis" not in duties:
        return list(ORDER[-2:])
    only_with = {"phase-5.6-critic": "critic", PLAN_VERIFY: "plan-verify"}
    return [phase for phase in ORDER if phase not in only_with or only_with[phase] in duties]


def checkpoint_faults(
    events: Sequence[ev.Event], *, analysts: Iterable[str], required: Iterable[str]
) -> Iterator[str]:
    first: dict[tuple[str, str | None], int] = {}
    for event in events:
        if isinstance(event, ev.WorkflowReopened) and not event.keeps_steps:
            # It passes all but its jobs' checkpoints anew.
            first = {key: seq for key, seq in first.items() if key[0] in ORDER[:2]}
        elif isinstance(event, ev.Progress):
            if event.message.split()[:2] != ["PROGRESS:", event.phase]:
                yield f"line {event.seq} of the journal is not the checkpoint that it says it is"
            first.setdefault((event.phase, None), event.seq)
            first.setdefault((event.phase, event.worker_id), event.seq)
    yield from (f"{phase} is missing" for phase in required if (phase, None) not in first)
    for earlier, later in pairwise(phase for phase in ORDER if (phase, None) in first):
        if first[earlier, None] > first[later, None]:
            yield f"{later} comes before {earlier}"
    for worker in analysts:
        dispatched, collected = (first.get((phase, worker)) for phase in ORDER[:2])
        if not dispatched or not collected or collected < dispatched:
            yield f"{worker} lacks {ORDER[0]} followed by {ORDER[1]}"
    yield from _missing_cleanups(events)


def _missing_cleanups(events: Sequence[ev.Event]) -> Iterator[str]:
    started = {(e.batch, e.round) for e in events if isinstance(e, ev.RoundStarted)}
    cleaned = {
        (e.batch, e.round) for e in events if isinstance(e, ev.Progress) and e.phase == CLEANUP
    }
    for batch, number in sorted(started - cleaned):
        yield f"round {number} of batch {batch} has no {CLEANUP}"
