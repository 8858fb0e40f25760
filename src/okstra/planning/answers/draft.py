"""Reads a planner's answer. It tolerates loose formatting, and names every fault of the content."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from okstra.contracts.clarification import Clarification
from okstra.contracts.planning import Draft, Plan
from okstra.contracts.validation import Faults
from okstra.planning.rules.clarifications import next_question_id
from okstra.planning.rules.coverage import dropped_requirements
from okstra.planning.rules.example import example_plan, small_example_plan
from okstra.planning.rules.faults import plan_faults
from okstra.planning.rules.salvage import UnreadableField, salvage, while_readable
from okstra.util.errors import Fault, InvalidAnswer
from okstra.util.loose_json import Json
from okstra.util.text import pluralize
from okstra.workflow.answers import storable
from okstra.workflow.embedded_json import refuse_broken, whole_and_broken_objects

MAX_VALUES, MAX_DEPTH = 50_000, 16
MAX_CHARACTERS, MAX_KEY = 1_000_000, 100
MAX_FAULTS = 300
"""How many faults are listed: more than a real attempt has, and few enough for a retry's prompt."""

_PLAN, _QUESTIONS = "implementationPlanning", "clarificationItems"
_PLAN_KEY = re.compile(r'"(?:optionCandidates|option_candidates|stages)"\s*+:\s*+\[\s*+\{')
_SIGNS_OF_A_PLAN = {"optionCandidates", "option_candidates", "recommendedOption", "stages"}
_MEANT_FOR_QUESTIONS = re.compile("clarif|question", re.IGNORECASE)
# Only the verifiers, the user and okstra itself may set these keys.
_RESERVED_KEYS = {"planBodyVerification", "approved", "status", "userInput", "planItemIds"}


def read_draft(
    answer: str, task: str | None, asked: Sequence[Clarification], binding: Sequence[str] = ()
) -> Draft:
    """Read the plan and its questions, or raise `InvalidAnswer` with all of its faults.

    The questions are those `asked` so far, followed by the planner's new ones. The plan must still
    have each requirement whose id is in `binding`.
    """
    raw, faults = _find_draft(answer), Faults()
    faults.validate(Draft, raw)
    if faults.is_cut_short:
        raise _invalid_answer(faults)
    plan = salvage(Plan, raw[_PLAN])
    questions = _questions(asked, raw[_QUESTIONS], faults)
    faults += plan_faults(plan, questions, task, raw=raw[_PLAN])
    faults += while_readable(dropped_requirements(plan, binding))
    if faults:
        raise _invalid_answer(faults)
    return Draft(implementation_planning=plan, clarification_items=questions)


def _invalid_answer(faults: Sequence[Fault]) -> InvalidAnswer:
    lines = [f"the plan has {pluralize(len(faults), 'fault')}:", *map(str, faults[:MAX_FAULTS])]
    if len(faults) > MAX_FAULTS:
        lines.append(f"and {len(faults) - MAX_FAULTS:,} more")
    return InvalidAnswer("\n- ".join(lines))


# Choosing the answer


def _find_draft(answer: str) -> Json:
    objects, broken = whole_and_broken_objects(answer)
    # A broken plan is refused even beside a whole one, because it may be the correction.
    refuse_broken(found for found in broken if _PLAN_KEY.search(found.source))
    drafts = [draft for draft in map(_as_draft, objects) if draft]
    if not drafts:
        refuse_broken(broken)
        raise InvalidAnswer(f'found no JSON object with an "{_PLAN}" object')
    first, *others = _without_examples(_storable(drafts))
    if any(other != first for other in others):
        raise InvalidAnswer("found different plans, expected exactly one")
    return first


def _as_draft(found: Json) -> Json | None:
    """Convert a draft, a report's data or a bare plan to a draft. Anything else gives None."""
    plan = found.get(_PLAN) or found.get("implementation_planning")
    if not isinstance(plan, dict):
        if _SIGNS_OF_A_PLAN.isdisjoint(found):
            return None
        plan, found = found, {}
    draft = {key: value for key, value in found.items() if _MEANT_FOR_QUESTIONS.search(key)}
    draft[_PLAN] = plan = _without_reserved_keys(plan)
    if not draft.get(_QUESTIONS):
        draft[_QUESTIONS] = plan.pop(_QUESTIONS, None) or []
    if isinstance(questions := draft[_QUESTIONS], list):
        draft[_QUESTIONS] = [
            _without_reserved_keys(q) if isinstance(q, dict) else q for q in questions
        ]
    return draft


def _without_reserved_keys(raw: Json) -> Json:
    return {key: value for key, value in raw.items() if key not in _RESERVED_KEYS}


def _without_examples(drafts: list[Json]) -> list[Json]:
    if len(drafts) == 1:
        return drafts
    examples = [example_plan(), small_example_plan()]
    return [draft for draft in drafts if _plan_of(draft) not in examples] or drafts[-1:]


def _plan_of(draft: Json) -> Plan | None:
    try:
        return Plan.model_validate(draft[_PLAN])
    except ValidationError:
        return None


def _storable(drafts: list[Json]) -> list[Json]:
    """Remove what cannot be stored, and refuse drafts that are too large to be checked quickly."""
    values = characters = 0

    def clean(value: Any, depth: int) -> Any:
        nonlocal values, characters
        values += 1
        characters += len(value) if isinstance(value, str) else 0
        if values > MAX_VALUES:
            raise InvalidAnswer(f"the plan has more than {MAX_VALUES:,} values")
        if characters > MAX_CHARACTERS:
            raise InvalidAnswer(f"the plan's texts have more than {MAX_CHARACTERS:,} characters")
        if depth > MAX_DEPTH:
            raise InvalidAnswer(f"the plan is nested deeper than {MAX_DEPTH} levels")
        if isinstance(value, dict):
            # A key is cut, because it is repeated in the location of every fault below it.
            return {storable(key[:MAX_KEY]): clean(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [clean(member, depth + 1) for member in value]
        return storable(value) if isinstance(value, str) else value

    return [clean(draft, 0) for draft in drafts]


# Reading the questions


def _questions(asked: Sequence[Clarification], raw: object, faults: Faults) -> list[Clarification]:
    raised = [salvage(Clarification, each) for each in (raw if isinstance(raw, list) else [None])]
    by_id = {question.id: question for question in asked}
    try:
        free = next_question_id([*asked, *raised])
        for index, question in enumerate(raised):
            if _wording(by_id.setdefault(question.id, question)) != _wording(question):
                message = f"{question.id} is another question's id; a new one starts at {free}"
                faults.append(Fault(message, key=f"{_QUESTIONS}[{index}].id"))
    except UnreadableField:
        return [salvage(Clarification, None)]  # No rule may conclude that a question is missing.
    return list(by_id.values())


def _wording(question: Clarification) -> list[str]:
    return question.question.casefold().split()
