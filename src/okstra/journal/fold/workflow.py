"""How events change the state of a run's workflow: its steps, its goal and its outcome."""

from collections.abc import Callable
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.rows import WorkflowResult
from okstra.journal.state import (
    RecordedStep,
    WorkflowState,
)


def _step_recorded(workflow: WorkflowState, event: ev.StepRecorded | ev.EffectEnded) -> None:
    workflow.facts[event.step.id] = RecordedStep(event.step, event.value, workflow.generation)
    workflow.unfinished_effects.pop(event.step.id, None)


def _effect_started(workflow: WorkflowState, event: ev.EffectStarted) -> None:
    intent = RecordedStep(event.step, event.key, workflow.generation)
    workflow.unfinished_effects[event.step.id] = intent


def _workflow_ended(workflow: WorkflowState, event: ev.WorkflowEnded) -> None:
    workflow.outcome, workflow.message = event.status, event.message
    workflow.upshot, workflow.report_digest = event.upshot, event.report_digest


def _reset_workflow(workflow: WorkflowState, event: ev.WorkflowReopened) -> None:
    workflow.outcome = workflow.message = None
    workflow.upshot = WorkflowResult()
    if event.keeps_steps:
        return
    workflow.generation += 1
    workflow.retry_failed = event.retry_failed
    workflow.retries += event.retry_failed
    workflow.checkpoints.clear()
    if workflow.revised_goal:
        _goal_accepted(workflow, workflow.revised_goal)


def _goal_accepted(workflow: WorkflowState, event: ev.GoalAccepted | ev.GoalRevised) -> None:
    workflow.goal, workflow.goal_fingerprint = event.goal, event.fingerprint
    workflow.revised_goal = None


def _goal_revised(workflow: WorkflowState, event: ev.GoalRevised) -> None:
    workflow.revised_goal = event


def _goal_revision_refused(workflow: WorkflowState, event: ev.GoalRevisionRefused) -> None:
    workflow.refused_goal_editors.append(event.worker_id or "")


def _clarification_answered(workflow: WorkflowState, event: ev.ClarificationAnswered) -> None:
    workflow.answers.setdefault(workflow.generation, {})[event.clarification_id] = event.text
    asked = workflow.upshot.open_questions or []
    still_open = [question for question in asked if question != event.clarification_id]
    workflow.upshot = workflow.upshot.model_copy(update={"open_questions": still_open})


HANDLERS: dict[type[ev.Event], Callable[[WorkflowState, Any], None]] = {
    ev.StepRecorded: _step_recorded,
    ev.EffectStarted: _effect_started,
    ev.EffectEnded: _step_recorded,
    ev.WorkflowEnded: _workflow_ended,
    ev.WorkflowReopened: _reset_workflow,
    ev.GoalAccepted: _goal_accepted,
    ev.GoalRevised: _goal_revised,
    ev.GoalRevisionRefused: _goal_revision_refused,
    ev.ClarificationAnswered: _clarification_answered,
}
