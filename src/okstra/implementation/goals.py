"""`okstra goal`: shows a run's goal with its evidence, and is the only way to change it."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.goal import Goal
from okstra.contracts.receipt import CriterionResult
from okstra.git.repository import Repository
from okstra.implementation.checking import recorded_evidence
from okstra.implementation.prompts.bodies import refuse_long_goal
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.implementation.rules.goals.judging import judge_criteria
from okstra.implementation.rules.goals.revising import Revision, revised
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import runs_in
from okstra.journal.state import RunState, WorkflowState
from okstra.util import locks
from okstra.util.errors import BadInput


@dataclass(frozen=True, slots=True)
class GoalStatus:
    """A run's goal, and which of its criteria the task branch meets now."""

    goal: Goal
    head_commit: str
    """The task branch's, now. Evidence for any other commit is stale."""
    criteria: list[CriterionResult]
    is_pending: bool
    """It was revised, and the run has not been resumed since."""


def goal_status(layout: RunLayout) -> GoalStatus:
    with JournalReader(layout) as journal:
        journal.refresh()
    workflow, goal = _goal_in(layout, journal.state)
    place = workflow.spec.implementation.place if workflow.spec.implementation else None
    head = (place and Repository.of(layout.root).tip(place.branch)) or ""
    done = [] if workflow.revised_goal else workflow.upshot.stages_done or []
    criteria = judge_criteria(goal, done, head, recorded_evidence(workflow))
    return GoalStatus(goal, head, criteria, is_pending=workflow.revised_goal is not None)


def revise(layout: RunLayout, revision: Revision, reason: str | None) -> Goal:
    with Journal(layout) as journal, journal.locked() as state:
        _, goal = _goal_in(layout, state)
        run = shlex.quote(layout.run_id)
        if locks.is_held(layout.owner_lock):
            raise BadInput(
                f"{run} is at work on its goal; `okstra wait {run}` or `okstra cancel {run}` first"
            )
        new = revised(goal, revision)
        refuse_long_goal(new, new.objective)
        events: list[ev.Event] = []
        if state.supervisor_pid:  # It was killed before it could say that it had ended.
            events.append(ev.SupervisorEnded(status=state.status(owned=False)))
        events.append(ev.GoalRevised(goal=new, fingerprint=fingerprint(new), reason=reason))
        journal.append(events)
        journal.sync()
    return new


def refuse_a_worker() -> None:
    """Raise `BadInput` if a worker is calling, and note the try in that worker's own run."""
    if not (worker_id := os.environ.get("OKSTRA_WORKER_ID")):
        return
    run_id, run_dir = os.environ.get("OKSTRA_RUN_ID"), Path(os.environ.get("OKSTRA_RUN_DIR", ""))
    for layout in runs_in(run_dir):
        if layout.run_id == run_id:
            with Journal(layout) as journal:
                journal.append([ev.GoalRevisionRefused(worker_id=worker_id)])
    raise BadInput("a worker cannot revise a goal; only the user can")


def _goal_in(layout: RunLayout, state: RunState) -> tuple[WorkflowState, Goal]:
    workflow = state.workflow
    if workflow is None or workflow.goal is None:
        raise BadInput(
            f"{layout.run_id} has no goal; name the run of an implementation that has begun"
        )
    return workflow, workflow.revised_goal.goal if workflow.revised_goal else workflow.goal
