"""Builds a voter's prompt. Each claim is rendered alone, so the claims can be split over jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from okstra.review.prompts.bodies import Brief, Item, render

CLAIMS_CHARACTERS = 170_000
MAX_WHOLE_DIFF_CHARACTERS = 40_000


@dataclass(frozen=True, slots=True)
class VotePromptOptions:
    """The settings of a voter's prompt, apart from the claims that it votes on."""

    adversarial: bool = False
    is_second_look: bool = False
    """The claims come with earlier votes, and may be the voter's own."""
    may_regroup: bool = False
    other_claims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The wordings of the claims that need no vote but may still be regrouped, by claim id."""


def claim(item: Item, wordings: Sequence[str] = (), hunks: str = "") -> str:
    """Render one claim, with the wordings that were merged into it and the hunks that it cites."""
    return render("claim", item=item, wordings=wordings, hunks=hunks)


def in_batches(claims: Mapping[str, str], reserved: int = 0) -> list[list[str]]:
    """Split the claims' ids, in order, into batches that each fit in one prompt."""
    batches: list[list[str]] = []
    room = 0
    for claim_id, text in claims.items():
        if len(text) > room:
            batches.append([])
            room = CLAIMS_CHARACTERS - reserved
        batches[-1].append(claim_id)
        room -= len(text)
    return batches


def reverify(brief: Brief, claims: Sequence[str], options: VotePromptOptions) -> str:
    adversarial = options.adversarial
    return render("reverify", brief=brief, claims=claims, options=options, adversarial=adversarial)
