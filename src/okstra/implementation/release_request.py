"""Starting a final verification or a release handoff."""

from dataclasses import replace
from pathlib import Path

from okstra.contracts.goal import Goal
from okstra.contracts.workflow_spec import Inquiry
from okstra.implementation.sources import Wanted, terms_to_hand_off, terms_to_verify
from okstra.review.changes import Scope
from okstra.review.request import Prepared, Question
from okstra.workflow.options import Manner


def verification_question(root: Path, wanted: Wanted, question: Question) -> Question:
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


def prepare_handoff(root: Path, wanted: Wanted, manner: Manner) -> Prepared:
    source, terms = terms_to_hand_off(root, wanted)
    inquiry = Inquiry(
        task_type="release-handoff",
        task=terms.source.goal.objective,
        roster=[],
        closing=terms,
        project_name=root.name,
        **manner.as_terms(),
    )
    return Prepared(root, source.task_key, inquiry, store=None)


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
