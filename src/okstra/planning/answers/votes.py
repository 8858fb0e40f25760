"""Reads the votes on a plan's items. It tolerates loose formatting, but never guesses a kind."""

import re
from collections.abc import Sequence
from functools import partial

from okstra.contracts.convergence import Verdict
from okstra.contracts.plan_gate import Fixability, PlanVerdict, PlanVote
from okstra.planning.rules.gate import is_advisory
from okstra.planning.rules.items import kind_of
from okstra.util.errors import InvalidAnswer
from okstra.util.text import quoted, shortened
from okstra.workflow.vote_blocks import (
    Field,
    ParsedVotes,
    VoteFormat,
    is_bare_verdict,
    prose_of,
    read_blocks,
    sole_choice,
    verdict_of,
    words,
)

MAX_NOTE = 2_000

_FORMAT = VoteFormat(
    id_shape=r"p-[a-z]++-.*",
    labels={"kind": "kind", "fixability": "fixability", "note": "notes?|counterexample"},
)
_WITHOUT_KIND: dict[Verdict, PlanVerdict] = {
    "agree": "AGREE",
    "supplement": "SUPPLEMENT",
    "unverifiable": "verification-error",
}
_BY_KIND: dict[str, PlanVerdict] = {
    "a": "DISAGREE(a)",
    "b": "DISAGREE(b)",
    "c": "DISAGREE(c)",
    "d": "DISAGREE(d)",
    "e": "DISAGREE(e)",
    "f": "DISAGREE(f)",
    "g": "DISAGREE(g)",
}
_FIXABILITIES: tuple[Fixability, ...] = ("planner-fixable", "needs-user-input")
# The letters must stand alone: "DISAGREE: a path is wrong" names no kind.
_KINDS = re.compile(
    r"disagreed?\W*+(?:kinds?\W*+)?"
    r"(\w(?:[ )\]]*+(?:[,/+&|]|and|or)[ (\[]*+\w\b(?! \w))*+) *+(?:[)\]>:,;.|\u2013—]|- |\(|$)"
)
_EMPHASIS = str.maketrans("", "", "*_`")


def read_plan_votes(answer: str, ids: Sequence[str], worker: str = "") -> ParsedVotes[PlanVote]:
    return read_blocks(answer, ids, _FORMAT, partial(_vote, worker))


def read_votes_and_objections(
    answer: str, ids: Sequence[str], worker: str
) -> ParsedVotes[PlanVote]:
    """Read the votes, and keep each objection that cannot be read as a vote.

    Without that, the other workers' votes would pass an item that somebody objected to.
    """
    sound = read_plan_votes(answer, ids, worker)
    unread = [item_id for item_id in ids if item_id not in sound.votes and kind_of(item_id) != "Rb"]
    objections = read_blocks(answer, unread, _FORMAT, partial(_unread_objection, worker))
    return ParsedVotes(sound.votes | objections.votes, sound.faults)


def _unread_objection(worker: str, _item_id: str, fields: list[Field]) -> PlanVote:
    stated = [each.first_line for each in fields if each.label == "verdict"]
    objections = [line for line in stated if words(line)[:1] in (["disagree"], ["disagreed"])]
    if not objections:
        raise InvalidAnswer("the block does not disagree")
    said = filter(None, [objections[0], _prose(fields, "note"), _prose(fields, "explanation")])
    note = shortened("\n".join(said), MAX_NOTE)
    return PlanVote(
        worker=worker, verdict="verification-error", note=note, is_unread_objection=True
    )


def _vote(worker: str, item_id: str, fields: list[Field]) -> PlanVote:
    verdict = verdict_of(fields)
    vote = PlanVote(
        worker=worker,
        verdict=_WITHOUT_KIND.get(verdict) or _disagreement(fields),
        fixability=_fixability(fields) if verdict == "disagree" else None,
        note=_prose(fields, "note"),
        explanation=_prose(fields, "explanation"),
    )
    if verdict == "disagree" and not (vote.fixability or is_advisory(item_id, vote)):
        raise InvalidAnswer(
            f"a DISAGREE needs a Fixability: exactly one of {' or '.join(_FIXABILITIES)}"
        )
    return vote


def _disagreement(fields: list[Field]) -> PlanVerdict:
    stated = [
        *(each.first_line for each in fields if each.label == "verdict"),
        *(f"disagree {each.first_line}" for each in fields if each.label == "kind"),
        *(
            line
            for each in fields
            if each.label == "verdict"
            for line in filter(is_bare_verdict, each.lines)
        ),
    ]
    listed = _KINDS.findall(
        " | ".join(line[:200].casefold() for line in stated).translate(_EMPHASIS)
    )
    kinds = set(words(" ".join(listed))) - {"and", "or"}
    if len(kinds) != 1 or not kinds <= _BY_KIND.keys():
        found = quoted(" and ".join(dict.fromkeys(line[:100] for line in stated)))
        raise InvalidAnswer(
            f"found the Verdict {found}, expected one kind, from DISAGREE(a) to DISAGREE(g)"
        )
    return _BY_KIND[kinds.pop()]


def _fixability(fields: list[Field]) -> Fixability | None:
    stated = [
        # It may follow the verdict and its kind, on their line.
        "-".join(words(each.first_line)[2 if each.label == "verdict" else 0 :])
        for each in fields
        if each.label in ("verdict", "fixability")
    ]
    return sole_choice(stated, _FIXABILITIES)


def _prose(fields: list[Field], label: str) -> str:
    return shortened("\n".join(dict.fromkeys(prose_of(fields, label))), MAX_NOTE)
