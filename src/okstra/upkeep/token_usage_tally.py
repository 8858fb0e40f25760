"""Which transcripts are the lead's, and whose each reply in them is. No file is read here."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from okstra.contracts.rows import Usage
from okstra.upkeep.transcripts import Charge, Transcript, Window

InLeadWorkers = Mapping[str, Sequence[str]]
"""The id of each worker inside the lead, with the names of its files."""


@dataclass(slots=True)
class Supervised:
    """The workers that okstra ran. They leave transcripts too, but their rows have their usage."""

    sessions: set[str] = field(default_factory=set)
    unnamed: list[tuple[str, Window]] = field(default_factory=list)
    """The provider and time of each attempt that has not told its session, as while it runs."""

    def may_have_written(self, transcript: Transcript) -> bool:
        began = transcript.started_at if transcript.is_headless else None
        return began is not None and any(
            provider == transcript.host and attempt.holds(began)
            for provider, attempt in self.unnamed
        )


class Tally(NamedTuple):
    lead: Usage | None
    """Without the workers inside it. None if nothing was found."""
    workers: dict[str, Usage]
    sessions: list[str]


def of_the_lead(
    found: Sequence[Transcript], recorded: Collection[str], supervised: Supervised
) -> list[Transcript]:
    """The recorded sessions and their continuations. With none, all that are no worker's."""
    suspects = {each.session_id for each in found if supervised.may_have_written(each)}
    excluded = supervised.sessions | suspects.difference(recorded)
    found = [each for each in found if each.session_id not in excluded]
    if not recorded:
        return found
    # A session under a new id names the old one, or begins with copies of its replies.
    sessions = set(recorded)
    while True:
        ours = [each for each in found if each.session_id in sessions]
        known = {charge_id for each in ours for charge_id in each.charges}
        kin = {each.session_id for each in found if not known.isdisjoint(each.charges)}
        kin |= {each.session_id for each in found if each.forked_from in sessions}
        kin |= {each.forked_from for each in ours if each.forked_from}
        if kin <= sessions:
            return ours
        sessions |= kin


def tally(transcripts: Sequence[Transcript], window: Window, workers: InLeadWorkers) -> Tally:
    subagents = {each.agent_id: each for each in transcripts if each.agent_id}
    charges: dict[str, Charge] = {}
    owners: dict[str, str | None] = {}
    # The lead's own first: a subagent may begin with a copy of its conversation.
    for transcript in sorted(transcripts, key=lambda each: each.agent_id is not None):
        owner = _worker_of(transcript, subagents, workers)
        for charge_id, charge in transcript.charges.items():
            charges[charge_id] = charge.merged(charges.get(charge_id))
            owners.setdefault(charge_id, owner)
    counted = {id_: charge for id_, charge in charges.items() if window.holds(charge.at)}
    parts: dict[str | None, list[Usage]] = defaultdict(lambda: [Usage(tool_uses=0)])
    for charge_id, charge in counted.items():
        parts[owners[charge_id]].append(charge.usage)
    return Tally(
        lead=Usage.total(parts[None]) if None in parts else None,
        workers={owner: Usage.total(usages) for owner, usages in parts.items() if owner},
        sessions=sorted({t.session_id for t in transcripts if counted.keys() & t.charges.keys()}),
    )


def _worker_of(
    transcript: Transcript, subagents: Mapping[str, Transcript], workers: InLeadWorkers
) -> str | None:
    """What a worker's own subagents use is the worker's."""
    unvisited, agent_id = dict(subagents), transcript.agent_id
    while agent := unvisited.pop(agent_id or "", None):
        if worker_id := _named_worker(agent, workers):
            return worker_id
        agent_id = agent.parent_id
    return None


def _named_worker(agent: Transcript, workers: InLeadWorkers) -> str | None:
    """By the first clue that points at one worker alone."""
    by_files = [id_ for id_, names in workers.items() if any(n in agent.prompt for n in names)]
    by_name = (
        [id_ for id_ in workers if _mentions(text, id_)] for text in (*agent.labels, agent.prompt)
    )
    return next((named[0] for named in (by_files, *by_name) if len(named) == 1), None)


def _mentions(text: str, worker_id: str) -> bool:
    """As a whole word. Codex allows no "-" in a subagent's name, so "_" may stand for it."""
    word = re.escape(worker_id.replace("_", "-"))
    return re.search(rf"(?<![\w-]){word}(?![\w-])", text.replace("_", "-")) is not None
