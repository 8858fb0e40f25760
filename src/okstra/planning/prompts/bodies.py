"""Builds the prompts that draft, repair and verify a plan. None of them names a worker."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from okstra.contracts.clarification import Clarification
from okstra.contracts.plan_gate import PlanItem, PromptSection, VotedItem
from okstra.contracts.planning import Draft, Plan
from okstra.contracts.report import Finding
from okstra.contracts.workflow_spec import ReviewRule
from okstra.planning.prompts.sections import SectionedPrompt
from okstra.planning.rules.clarifications import next_question_id
from okstra.planning.rules.example import small_example_plan
from okstra.review.prompts.bodies import Brief, render


def plan(brief: Brief, findings: Sequence[Finding], rules: Sequence[ReviewRule]) -> SectionedPrompt:
    found = render("plan_findings", findings=findings)
    example = _without_questions(small_example_plan())
    return _for_the_planner("plan", brief, [], rules, {"findings": found}, example=example)


def repair(
    brief: Brief, draft: Draft, defects: Sequence[VotedItem], rules: Sequence[ReviewRule]
) -> SectionedPrompt:
    own: dict[PromptSection, str] = {
        "plan": _present(draft),
        "defects": render("plan_defects", defects=defects),
    }
    return _for_the_planner("plan_repair", brief, draft.clarification_items, rules, own)


def replan(brief: Brief, draft: Draft, rules: Sequence[ReviewRule]) -> SectionedPrompt:
    asked = draft.clarification_items
    return _for_the_planner("replan", brief, asked, rules, {"plan": _present(draft)})


def item_texts(items: Sequence[PlanItem]) -> dict[str, str]:
    """Render each item as a verifier reads it, by id."""
    return {
        item.id: render("plan_item", subject=item.subject, outline=_outline(item.payload))
        for item in items
    }


def verify(
    brief: Brief,
    ids: Sequence[str],
    texts: Mapping[str, str],
    asked: Sequence[Clarification],
    rules: Sequence[ReviewRule],
) -> SectionedPrompt:
    """Ask for a vote on the items with these `ids`. The other `texts` are shown as context."""
    items = {item_id: texts[item_id] for item_id in ids}
    rest = {item_id: text for item_id, text in texts.items() if item_id not in items}
    sections = _shared_sections(asked, rules)
    sections["plan"] = render("plan_rest", rest=rest)
    return SectionedPrompt("plan_verify", brief, sections, {"items": items})


def _for_the_planner(
    name: str,
    brief: Brief,
    asked: Sequence[Clarification],
    rules: Sequence[ReviewRule],
    own_sections: dict[PromptSection, str],
    **values: object,
) -> SectionedPrompt:
    values |= {"next_id": next_question_id(asked), "schema": _draft_schema()}
    return SectionedPrompt(name, brief, _shared_sections(asked, rules) | own_sections, values)


@cache
def _draft_schema() -> str:
    return json.dumps(_compact(Draft.model_json_schema()), separators=(",", ":"))


def _shared_sections(
    asked: Sequence[Clarification], rules: Sequence[ReviewRule]
) -> dict[PromptSection, str]:
    return {
        "rules": render("project_rules", rules=rules),
        "questions": render("plan_questions", asked=asked),
    }


def _present(draft: Draft) -> str:
    """Show the present plan as JSON, since the planner must return its unchanged parts exactly."""
    return render("plan_present", present=_without_questions(draft.implementation_planning))


def _without_questions(plan: Plan) -> dict[str, Any]:
    """Return a plan in the form of a planner's answer, with no questions and no votes."""
    written = plan.model_dump(include=set(Plan.model_fields), exclude_defaults=True)
    return {"implementationPlanning": written, "clarificationItems": []}


def _outline(value: object) -> str:
    """Format JSON values as an outline, in which code keeps its lines and has no escapes."""
    if isinstance(value, list):
        return "\n".join(f"- {_indented(_outline(member))[2:]}" for member in value)
    if not isinstance(value, dict):
        # Quoting would drop an escape sequence, and with it text that nobody then votes on.
        return str(value).replace("\x1b", r"\x1b")
    texts = ((key, _outline(member), isinstance(member, list)) for key, member in value.items())
    return "\n".join(
        f"{key}:\n{_indented(text)}" if is_list or "\n" in text else f"{key}: {text}"
        for key, text, is_list in texts
        if text
    )


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ", lambda _: True)


def _compact(schema: Any) -> Any:
    """Remove the titles from a JSON Schema, since they only repeat its keys."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _compact(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str))
    }
