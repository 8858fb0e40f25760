"""Decides after each pass of `fix --until-clean` whether to go on, and sums the passes up."""

from collections.abc import Collection, Sequence

from okstra.contracts.receipt import Ending, FindingProof, Receipt
from okstra.contracts.report import Finding, Report


def next_findings(
    review: Report, severe: Sequence[Finding], tried: Collection[str]
) -> list[Finding]:
    """Choose what the next pass fixes, of the findings that keep the code from being clean.

    A lone worker confirms nothing, so its findings are taken as they are.
    """
    has_votes = len(review.roster) > 1 and review.cross_verification.max_rounds
    standings = ("confirmed",) if has_votes else ("confirmed", "unverified")
    return [one for one in severe if one.standing in standings or one.finding_id in tried]


def ending_after(
    *,
    is_clean: bool,
    is_unpaid: bool,
    is_answered: bool,
    has_progressed: bool,
    is_last: bool,
    severe: int,
    due: int,
) -> Ending | None:
    """Say why the passes end after this review, or None if they go on.

    `severe` findings are open at or above `--fail-on`, and a next pass would take `due` of them.
    """
    reasons: dict[Ending, bool] = {
        "budget": is_unpaid,  # Some worker has not had its say, so nothing is called clean.
        "clean": is_clean,
        "unexamined": not (severe and is_answered),
        "no-progress": not has_progressed,
        "unconfirmed": not due,
        "max-passes": is_last,
    }
    return next((ending for ending, holds in reasons.items() if holds), None)


def joined(whole: Receipt, later: Receipt) -> Receipt:
    """Add a later pass to the receipt so far. One that has added no commit changes no verdict."""
    assert whole.fix is not None, "each pass has its proofs by now"
    assert later.fix is not None
    update: dict[str, object] = {
        "stages": [*whole.stages, *later.stages],
        "choices": [*whole.choices, *(one for one in later.choices if one.stage)],
    }
    proofs: dict[str, FindingProof] = {one.finding_id: one for one in whole.fix.proofs}
    if later.head_commit == later.anchor_commit:
        proofs |= {one.finding_id: one for one in later.fix.proofs if one.finding_id not in proofs}
        update["conditions"] = [*whole.conditions, *later.failures]
    else:
        proofs |= {one.finding_id: one for one in later.fix.proofs}
        outdated = tuple(unproved_start(one.finding_id) for one in later.fix.proofs)
        conditions = [text for text in whole.conditions if not text.startswith(outdated)]
        newest = ("branch", "head_commit", "criteria", "unmet_criteria", "evidence", "failures")
        update |= {name: getattr(later, name) for name in newest}
        update |= {
            "commits": [*whole.commits, *later.commits],
            "conditions": list(dict.fromkeys([*conditions, *later.conditions])),
            "notes": list(dict.fromkeys([*whole.notes, *later.notes])),
            "out_of_plan_edits": [*whole.out_of_plan_edits, *later.out_of_plan_edits],
        }
    fix = whole.fix.model_copy(update={"proofs": list(proofs.values())})
    return whole.model_copy(update=update | {"fix": fix})


def unproved_start(finding_id: str) -> str:
    """How the condition about a finding's missing proof begins."""
    return f"{finding_id} is not proved: "
