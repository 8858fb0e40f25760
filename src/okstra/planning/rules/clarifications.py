"""Raises, answers and resolves the questions that a plan puts to its user."""

from collections.abc import Mapping, Sequence

from okstra.contracts.clarification import Clarification
from okstra.contracts.findings import Language
from okstra.contracts.plan_gate import VotedItem
from okstra.contracts.planning import Plan
from okstra.planning.rules.gate import decide_gate, dissenters, is_unproven_replacement
from okstra.util.text import one_line

_ON_OBJECTION: dict[Language, str] = {
    "en": 'The verifiers object to "{subject}": {why} How should the plan settle this?',
    "ko": '검증자들이 "{subject}" 항목에 반대합니다: {why} 계획에서 어떻게 정할까요?',
}
_ON_GAP: dict[Language, str] = {
    "en": 'The plan does not cover "{why}". Should it, or may it leave that out?',
    "ko": '계획이 "{why}" 요구사항을 다루지 않습니다. 다뤄야 할까요, 제외해도 될까요?',
}


def with_answers(asked: Sequence[Clarification], answers: Mapping[str, str]) -> list[Clarification]:
    return [
        question.model_copy(update={"status": "answered", "user_input": answers[question.id]})
        if question.id in answers
        else question
        for question in asked
    ]


def replanned_with(asked: Sequence[Clarification]) -> list[Clarification]:
    return [
        _resolved(question) if question.status == "answered" else question for question in asked
    ]


def following_items(
    asked: Sequence[Clarification], moved: Mapping[str, str], plan: Plan
) -> list[Clarification]:
    """Give the questions the new ids of their items, and resolve those whose items are gone."""
    awaited = {row.blocked_by for row in plan.requirement_coverage}

    def follow(question: Clarification) -> Clarification:
        ids = [moved[item_id] for item_id in question.plan_item_ids if item_id in moved]
        is_moot = question.plan_item_ids and not ids and question.status == "open"
        followed = question.model_copy(update={"plan_item_ids": ids})
        return _resolved(followed) if is_moot and question.id not in awaited else followed

    return list(map(follow, asked))


def raised_by_gate(
    plan: Plan, items: Sequence[VotedItem], asked: Sequence[Clarification], language: Language
) -> list[Clarification]:
    """Return the questions `asked`, plus a new one for each blocking item that has none."""
    blocking = decide_gate(items, plan.requirement_coverage, asked).blocking_items
    objected_to = {*blocking, *(item.id for item in filter(is_unproven_replacement, items))}
    awaited = {row.blocked_by for row in plan.requirement_coverage}
    questions = [
        _resolved(question)
        if question.status == "open"
        and question.plan_item_ids
        and question.id not in awaited
        and objected_to.isdisjoint(question.plan_item_ids)
        else question
        for question in asked
    ]
    still_open = [question for question in questions if question.status == "open"]
    open_ids = {question.id for question in still_open}
    rows = {f"P-Req-{n}": row for n, row in enumerate(plan.requirement_coverage, 1)}
    covered = {item_id for question in still_open for item_id in question.plan_item_ids}
    covered |= {item_id for item_id, row in rows.items() if row.blocked_by in open_ids}
    unasked = set(blocking) - covered
    for item in (item for item in items if item.id in unasked):
        reasons = dict.fromkeys(vote.explanation or vote.note for vote in dissenters(item))
        why = " ".join(one_line(reason, 400) for reason in reasons)
        text = (
            _ON_OBJECTION[language].format(subject=item.subject, why=why)
            if reasons
            else _ON_GAP[language].format(why=one_line(rows[item.id].requirement))
        )
        questions.append(
            Clarification(id=next_question_id(questions), question=text, plan_item_ids=[item.id])
        )
    return questions


def _resolved(question: Clarification) -> Clarification:
    return question.model_copy(update={"status": "resolved"})


def next_question_id(asked: Sequence[Clarification]) -> str:
    highest = max((int(question.id.removeprefix("C-")) for question in asked), default=0)
    return f"C-{highest + 1:03d}"
