"""Checks that a plan keeps every ticket of its task, and invents none."""

import re
from collections.abc import Iterable, Iterator, Sequence

from okstra.contracts.clarification import Clarification
from okstra.planning.rules.places import PLAN, fault_at, texts_within
from okstra.util.errors import Fault
from okstra.util.phrase_index import PhraseIndex
from okstra.util.text import quoted

_TICKET_TAG = re.compile(r"(?i)\[TICKETID:([^\[\]\n]{1,200})\]")


def ticket_faults(
    raw_plan: object, clarifications: Sequence[Clarification], task: str | None
) -> Iterator[Fault]:
    """Compare the tickets of a plan, given as JSON values, with those of the task and answers."""
    if task is None:
        return
    texts, answers = texts_within(raw_plan), [one.user_input or "" for one in clarifications]
    claimed: dict[str, str] = {}
    for place, text in texts:
        is_bare_id = ".ticketIds[" in place and not _TICKET_TAG.search(text)
        for ticket in [text.strip()] if is_bare_id else _tagged(text):
            claimed.setdefault(ticket, place)
    from_user = _index_of([task, *answers])
    for ticket, place in claimed.items():
        if ticket.casefold() not in from_user:
            yield fault_at(place, f"the task has no ticket {quoted(ticket)}; remove it")
    whole_plan = _index_of(text for _, text in texts)
    for ticket in dict.fromkeys(_tagged(task)):
        if ticket.casefold() not in whole_plan:
            advice = "add it to the ticketIds of the items that come from it"
            yield Fault(f"the task's ticket {quoted(ticket)} is in no item; {advice}", key=PLAN)


def _tagged(text: str) -> list[str]:
    """List the tickets in a text's tags. A tag that only shows the form, such as <id>, has none."""
    names = (name.strip() for tag in _TICKET_TAG.findall(text) for name in tag.split(","))
    return [name for name in names if re.search(r"\w", name) and not name.startswith("<")]


def _index_of(texts: Iterable[str]) -> PhraseIndex:
    return PhraseIndex("\n".join(texts).casefold(), before=r"(?<!\w)", after=r"(?!\w)")
