"""Reads the votes on findings. It tolerates loose formatting, but never guesses a verdict."""

from collections.abc import Sequence

from okstra.contracts.convergence import DisagreeBasis, Vote
from okstra.util.errors import InvalidAnswer
from okstra.workflow.answers import MAX_TEXT
from okstra.workflow.vote_blocks import (
    Field,
    ParsedVotes,
    VoteFormat,
    prose_of,
    read_blocks,
    sole_choice,
    verdict_of,
    words,
)

_BASES: tuple[DisagreeBasis, ...] = ("counter-evidence", "burden-not-met")
_BALLOT = VoteFormat(id_shape=r"[a-z]++-\d.*", labels={"basis": "(?:disagree ?)?basis"})


def read_votes(text: str, item_ids: Sequence[str]) -> ParsedVotes[Vote]:
    return read_blocks(text, item_ids, _BALLOT, lambda _, fields: _vote(fields))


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
    return sole_choice([text.removeprefix("disagree-") for text in stated], _BASES)
