"""The body of each prompt that drafts, repairs or tests a plan. None names a worker."""

import json
from collections.abc import Sequence
from typing import Any

from okstra.contracts.clarification import Clarification
from okstra.contracts.inquiry import ReviewRule
from okstra.contracts.plan_gate import PlanItem, VotedItem
from okstra.contracts.planning import Draft, Plan
from okstra.contracts.report import Finding
from okstra.prompts.bodies import FINDINGS_FOR_CONTEXT, Brief, render
from okstra.rules.plans.clarifications import next_question_id
from okstra.rules.plans.example import example_plan


def plan(brief: Brief, findings: Sequence[Finding], rules: Sequence[ReviewRule]) -> str:
    example = _without_questions(example_plan())
    shown = findings[:FINDINGS_FOR_CONTEXT]
    return _for_the_planner("plan", brief, [], rules, findings=shown, example=example)


def repair(
    brief: Brief,
    draft: Draft,
    defects: Sequence[tuple[PlanItem, VotedItem]],
    rules: Sequence[ReviewRule],
) -> str:
    present, asked = _without_questions(draft.implementation_planning), draft.clarification_items
    return _for_the_planner("plan_repair", brief, asked, rules, present=present, defects=defects)


def replan(brief: Brief, draft: Draft, rules: Sequence[ReviewRule]) -> str:
    present = _without_questions(draft.implementation_planning)
    return _for_the_planner("replan", brief, draft.clarification_items, rules, present=present)


def verify(
    brief: Brief,
    items: Sequence[PlanItem],
    outline: Sequence[PlanItem],
    asked: Sequence[Clarification],
    rules: Sequence[ReviewRule],
) -> str:
    voted_on = {item.id for item in items}
    rest = [item for item in outline if item.id not in voted_on]
    return render("plan_verify", brief=brief, items=items, rest=rest, asked=asked, rules=rules)


def _for_the_planner(
    name: str,
    brief: Brief,
    asked: Sequence[Clarification],
    rules: Sequence[ReviewRule],
    **values: object,
) -> str:
    return render(
        name,
        brief=brief,
        asked=asked,
        next_id=next_question_id(asked),
        rules=rules,
        schema=json.dumps(_compact(Draft.model_json_schema()), separators=(",", ":")),
        **values,
    )


def _without_questions(plan: Plan) -> dict[str, Any]:
    """A plan in the form of an answer. One that was verified is shown without its votes."""
    written = plan.model_dump(include=set(Plan.model_fields), exclude_defaults=True)
    return {"implementationPlanning": written, "clarificationItems": []}


def _compact(schema: Any) -> Any:
    """Without the titles, which only repeat the keys."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _compact(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str))
    }
