"""Deciding which transcripts are the lead's, and which worker each reply in them belongs to."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from okstra.contracts.rows import Usage
from okstra.upkeep.transcripts import TimeWindow, Transcript, UsageRecord

InLeadWorkers = Mapping[str, Sequence[str]]
"""The id of each worker inside the lead, with the names of its files."""


@dataclass(slots=True)
class SupervisedSessions:
    """The sessions of the workers that okstra ran itself.

    They leave transcripts too, which must not be counted because their rows already have their
    usage.
    """

    sessions: set[str] = field(default_factory=set)
    unnamed: list[tuple[str, TimeWindow]] = field(default_factory=list)
    """The provider and time of each attempt whose session id is unknown, as while it runs."""

    def may_have_written(self, transcript: Transcript) -> bool:
        began = transcript.started_at if transcript.is_headless else None
        return began is not None and any(
            provider == transcript.host and attempt.holds(began)
            for provider, attempt in self.unnamed
        )


class LeadUsage(NamedTuple):
    """The usage of the lead and of each worker inside it, with the sessions it was found in."""

    lead: Usage | None
    """The lead's own usage, without its workers'. It is None if nothing was found."""
    workers: dict[str, Usage]
    sessions: list[str]


def lead_transcripts(
    found: Sequence[Transcript], recorded: Collection[str], supervised: SupervisedSessions
) -> list[Transcript]:
    """Select the transcripts of the recorded sessions and their continuations.

    If no session is recorded, every transcript that is not a supervised worker's is selected.
    """
    suspects = {each.session_id for each in found if supervised.may_have_written(each)}
    excluded = supervised.sessions | suspects.difference(recorded)
    found = [each for each in found if each.session_id not in excluded]
    if not recorded:
        return found
    # A session under a new id names the old one, or begins with copies of its replies.
    sessions = set(recorded)
    while True:
        ours = [each for each in found if each.session_id in sessions]
        known = {record_id for each in ours for record_id in each.usage_records}
        related = {each.session_id for each in found if not known.isdisjoint(each.usage_records)}
        related |= {each.session_id for each in found if each.forked_from in sessions}
        related |= {each.forked_from for each in ours if each.forked_from}
        if related <= sessions:
            return ours
        sessions |= related


def attribute_usage(
    transcripts: Sequence[Transcript], window: TimeWindow, workers: InLeadWorkers
) -> LeadUsage:
    subagents = {each.agent_id: each for each in transcripts if each.agent_id}
    usage_records: dict[str, UsageRecord] = {}
    owners: dict[str, str | None] = {}
    # The lead's own transcripts go first, since a subagent's may begin with a copy of them.
    for transcript in sorted(transcripts, key=lambda each: each.agent_id is not None):
        owner = _worker_of(transcript, subagents, workers)
        for record_id, record in transcript.usage_records.items():
            usage_records[record_id] = record.merged(usage_records.get(record_id))
            owners.setdefault(record_id, owner)
    counted = {id_: record for id_, record in usage_records.items() if window.holds(record.at)}
    parts: dict[str | None, list[Usage]] = defaultdict(lambda: [Usage(tool_uses=0)])
    for record_id, record in counted.items():
        parts[owners[record_id]].append(record.usage)
    return LeadUsage(
        lead=Usage.total(parts[None]) if None in parts else None,
        workers={owner: Usage.total(usages) for owner, usages in parts.items() if owner},
        sessions=sorted(
            {t.session_id for t in transcripts if counted.keys() & t.usage_records.keys()}
        ),
    )


def _worker_of(
    transcript: Transcript, subagents: Mapping[str, Transcript], workers: InLeadWorkers
) -> str | None:
    """Return the worker that a transcript belongs to. A worker's own subagents count as it."""
    unvisited, agent_id = dict(subagents), transcript.agent_id
    while agent := unvisited.pop(agent_id or "", None):
        if worker_id := _named_worker(agent, workers):
            return worker_id
        agent_id = agent.parent_id
    return None


def _named_worker(agent: Transcript, workers: InLeadWorkers) -> str | None:
    """Identify a subagent by the first clue that points at exactly one worker."""
    by_files = [id_ for id_, names in workers.items() if any(n in agent.prompt for n in names)]
    by_name = (
        [id_ for id_ in workers if _mentions(text, id_)] for text in (*agent.labels, agent.prompt)
    )
    return next((named[0] for named in (by_files, *by_name) if len(named) == 1), None)


def _mentions(text: str, worker_id: str) -> bool:
    """Whether the text has the id as a whole word. Codex spells "-" as "_" in a subagent's name."""
    word = re.escape(worker_id.replace("_", "-"))
    return re.search(rf"(?<![\w-]){word}(?![\w-])", text.replace("_", "-")) is not None
