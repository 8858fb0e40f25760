"""Writes the notes on a plan's repairs that its data keeps, in the language of its report."""

from collections.abc import Sequence

from okstra.contracts.findings import Language
from okstra.contracts.plan_gate import RepairGroup, VotedItem
from okstra.planning.rules.lineage import moved_ids

_CHANGED: dict[Language, str] = {
    "en": "changed in repair {round}",
    "ko": "{round}차 수정에서 변경됨",
}
_LEFT: dict[Language, str] = {
    "en": "left as it was in repair {round}",
    "ko": "{round}차 수정에서 변경되지 않음",
}
_FAILED: dict[Language, str] = {
    "en": "the planner failed in repair {round}",
    "ko": "{round}차 수정에서 계획자가 실패함",
}
_OUTCOME: dict[Language, str] = {
    "en": "repair {round} resolved {resolved} of {sent} and broke {new}",
    "ko": "{round}차 수정에서 {sent}건 중 {resolved}건 해결, 새 결함 {new}건",
}


def with_notes(
    group: RepairGroup, before: Sequence[VotedItem], after: Sequence[VotedItem], language: Language
) -> list[VotedItem]:
    """Say on each item what that round of repair did to it."""
    moved = moved_ids(before, after)
    unchanged, sent = set(moved.values()), set(map(moved.get, group.item_ids))
    left = _FAILED if group.planner_failed else _LEFT
    notes = {item.id: _CHANGED for item in after if item.id not in unchanged}
    notes |= {item.id: left for item in after if item.id in sent}
    return [
        item.model_copy(update={"self_fix_note": note[language].format(round=group.round)})
        if (note := notes.get(item.id))
        else item
        for item in after
    ]


def summary(groups: Sequence[RepairGroup], language: Language) -> str | None:
    rounds = (
        (_FAILED if group.planner_failed else _OUTCOME)[language].format(
            round=group.round,
            sent=len(group.item_ids),
            resolved=group.resolved,
            new=group.new_defects,
        )
        for group in groups
    )
    return "; ".join(rounds) or None
