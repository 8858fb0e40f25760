"""A voter's prompt. Its claims are written out one by one, so that they can be split over jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from okstra.review.prompts.bodies import Brief, Item, render

CLAIMS_CHARACTERS = 170_000
MAX_WHOLE_DIFF_CHARACTERS = 40_000


@dataclass(frozen=True, slots=True)
class VoteOptions:
    """What a voter's prompt has beside its claims."""

    adversarial: bool = False
    is_second_look: bool = False
    """The claims come with earlier votes, and may be the voter's own."""
    may_regroup: bool = False
    other_claims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By id: the wordings of claims that need no vote, and that the voter may still regroup."""


def claim(item: Item, wordings: Sequence[str] = (), hunks: str = "") -> str:
    """`wordings` are those of the findings merged into it, and `hunks` is the diff it cites."""
    return render("claim", item=item, wordings=wordings, hunks=hunks)


def in_batches(claims: Mapping[str, str]) -> list[list[str]]:
    """The claims' ids in their order, with as many in each batch as fit in one prompt."""
    batches: list[list[str]] = []
    room = 0
    for claim_id, text in claims.items():
        if len(text) > room:
            batches.append([])
            room = CLAIMS_CHARACTERS
        batches[-1].append(claim_id)
        room -= len(text)
    return batches


def reverify(brief: Brief, claims: Sequence[str], options: VoteOptions) -> str:
    adversarial = options.adversarial
    return render("reverify", brief=brief, claims=claims, options=options, adversarial=adversarial)
