"""Starting a final verification or a release handoff."""

from dataclasses import replace
from pathlib import Path

from okstra.contracts.goal import Goal
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.implementation.sources import RunSelector, terms_to_hand_off, terms_to_verify
from okstra.review.changes import Scope
from okstra.review.request import ReviewRequest, ValidatedReview
from okstra.workflow.options import RunOptions


def verification_question(
    root: Path, wanted: RunSelector, question: ReviewRequest
) -> ReviewRequest:
    """The roster examines the whole diff, with the goal as its task."""
    source, terms = terms_to_verify(root, wanted)
    proven = terms.source
    return replace(
        question,
        task=_as_task(proven.goal),
        task_key=source.task_key,
        scope=Scope(base=proven.anchor_commit, commit=proven.head_commit),
        closing=terms,
    )


def prepare_handoff(root: Path, wanted: RunSelector, options: RunOptions) -> ValidatedReview:
    source, terms = terms_to_hand_off(root, wanted)
    spec = WorkflowSpec(
        task_type="release-handoff",
        task=terms.source.goal.objective,
        roster=[],
        closing=terms,
        project_name=root.name,
        **options.as_spec_fields(),
    )
    return ValidatedReview(root, source.task_key, spec, store=None)


def _as_task(goal: Goal) -> str:
    sections = {
        "Acceptance criteria": [f"{criterion.id}: {criterion.text}" for criterion in goal.criteria],
        "Write scope": goal.write_scope,
        "Checks, which okstra runs itself": goal.checks,
    }
    lists = (
        f"### {title}\n\n" + "\n".join(f"- {line}" for line in lines)
        for title, lines in sections.items()
    )
    return "\n\n".join([goal.objective, *lists])
