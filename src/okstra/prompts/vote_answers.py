"""Reading the votes on findings: lenient about form, and never guessing at a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from okstra.contracts.convergence import DisagreeBasis, Vote
from okstra.prompts.answers import MAX_TEXT, InvalidAnswer
from okstra.prompts.vote_blocks import Ballot, Field, prose_of, read_blocks, verdict_of, words

_BASES: tuple[DisagreeBasis, ...] = ("counter-evidence", "burden-not-met")
_BALLOT = Ballot(id_shape=r"[a-z]++-\d.*", labels={"basis": "(?:disagree ?)?basis"})


@dataclass(frozen=True, slots=True)
class VoteReading:
    votes: dict[str, Vote]
    """By item, for the items whose vote is beyond doubt."""
    faults: list[str]
    """One for each other item, worded for the model. With none, the answer is valid."""


def read_votes(text: str, item_ids: Sequence[str]) -> VoteReading:
    return VoteReading(*read_blocks(text, item_ids, _BALLOT, lambda _, fields: _vote(fields)))


def _vote(fields: list[Field]) -> Vote:
    verdict = verdict_of(fields)
    if not (explanations := prose_of(fields, "explanation")):
        raise InvalidAnswer("the Explanation is missing, empty or a placeholder")
    return Vote(
        verdict=verdict,
        disagree_basis=_basis(fields) if verdict == "disagree" else None,
        explanation=explanations[0][:MAX_TEXT],
    )


def _basis(fields: list[Field]) -> DisagreeBasis | None:
    stated = ["-".join(words(each.first_line)) for each in fields if each.label != "explanation"]
    # It must open the value: "no counter-evidence" is the opposite of that basis.
    opening = [text.removeprefix("disagree-") for text in stated]
    named = [basis for basis in _BASES if any(text.startswith(basis) for text in opening)]
    if len(named) != 1 or any(all(basis in text for basis in _BASES) for text in stated):
        return None
    return named[0]
