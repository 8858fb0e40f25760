"""Collects what the verifiers said about a plan, for the agent that implements it."""

from typing import get_args

from okstra.contracts.goal import NoteKind, PlanNote
from okstra.contracts.plan_gate import PlanVote, VerifiedPlan
from okstra.planning.rules.bundles import stage_of
from okstra.planning.rules.items import kind_of


def notes_on(plan: VerifiedPlan) -> list[PlanNote]:
    """List each note once, the gravest first. No note names its verifier."""
    notes: dict[tuple[int | None, str], PlanNote] = {}
    for item in plan.plan_body_verification.plan_items:
        if kind_of(item.id) == "Rb":  # An executor never rolls back.
            continue
        for vote in item.verdicts:
            if text := _text(vote):
                stage = stage_of(item.id)
                note = PlanNote(stage=stage, subject=item.subject, kind=_kind(vote), text=text)
                notes.setdefault((stage, f"{note.kind} {text}"), note)
    return sorted(notes.values(), key=lambda note: get_args(NoteKind).index(note.kind))


def _text(vote: PlanVote) -> str:
    # The explanation of an error may be okstra's own word that a job failed.
    said = [vote.note] if vote.verdict == "verification-error" else [vote.note, vote.explanation]
    return "\n".join(dict.fromkeys(filter(None, said)))


def _kind(vote: PlanVote) -> NoteKind:
    match vote.verdict:
        case "AGREE":
            return "remark"
        case "SUPPLEMENT":
            return "addition"
        case "verification-error":
            return "doubt"
    return "objection"
