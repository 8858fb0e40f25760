"""`okstra token-usage`: recording the tokens that the lead and the workers inside it used.

okstra does not run those itself, so the figures come from the host's transcripts.
"""

import json
import os
import stat
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts import events as ev
from okstra.contracts.base import LivenessMode, RunStatus
from okstra.contracts.rows import Usage
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs
from okstra.journal.projection import publish, snapshot
from okstra.journal.state import RunState
from okstra.supervisor.recorder import save_costs_if_possible
from okstra.upkeep import transcripts_claude, transcripts_codex
from okstra.upkeep.transcripts import TimeWindow, time_at, written_since
from okstra.upkeep.usage_attribution import (
    InLeadWorkers,
    LeadUsage,
    SupervisedSessions,
    attribute_usage,
    lead_transcripts,
)
from okstra.util import files, locks, log
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json, object_at, objects_at, text_at

_HOSTS = (transcripts_claude, transcripts_codex)
_FILE_KEYS = ("resultPath", "auditSidecarPath", "promptPath")


def fill_run(layout: RunLayout, root: Path, *, record_session: bool) -> LeadUsage:
    """Count the usage during a run, and record it in the run's journal."""
    with Journal(layout) as journal:
        events, owned = journal.observe()
        seen = snapshot(layout, journal.state, owned=owned)
        # Our own events are left out, or each count would widen the window of the next.
        ended = max(
            e.ts for e in events if not isinstance(e, ev.SessionObserved | ev.UsageObserved)
        )
        window = TimeWindow(
            seen.created_at, None if seen.status is RunStatus.IN_PROGRESS else ended
        )
        rows = [row.model_dump(mode="json") for row in seen.workers]
        found, sessions = _count(root, window, rows, journal.state.lead_sessions, record_session)
        with journal.locked() as state:
            journal.append(_new_events(state, found, sessions))
            journal.sync()
            publish(layout, state, owned=locks.is_held(layout.owner_lock))
        save_costs_if_possible(layout, journal.state)
    return found


def _new_events(state: RunState, found: LeadUsage, sessions: list[str]) -> list[ev.Event]:
    news: list[ev.Event] = [
        ev.SessionObserved(session_id=id_) for id_ in sessions if id_ not in state.lead_sessions
    ]
    if found.lead and found.lead != state.lead_usage:
        news.append(ev.UsageObserved(usage=found.lead))
    return news + [
        ev.UsageObserved(worker_id=worker_id, usage=usage)
        for worker_id, usage in found.workers.items()
        if usage != state.jobs[worker_id].usage
    ]


def fill_hand_written(path: Path, root: Path, *, record_session: bool) -> LeadUsage:
    """Count the usage for a team-state with no journal. Only `leadUsage` and `usage` change."""
    team = _read_team_state(path)
    rows, listed = objects_at(team, "workers"), object_at(team, "leadUsage").get("sessionIds")
    recorded = list(map(str, listed)) if isinstance(listed, list) else []
    found, sessions = _count(root, _window_of_rows(path, rows), rows, recorded, record_session)

    team = _read_team_state(path)  # Its author may have changed it while we counted.
    _update(team, "leadUsage", found.lead or Usage())
    if sessions:
        team["leadUsage"]["sessionIds"] = sessions
    for row in filter(_is_in_lead, objects_at(team, "workers")):
        if usage := found.workers.get(text_at(row, "workerId")):
            _update(row, "usage", usage)
    text = json.dumps(team, indent=2, ensure_ascii=False) + "\n"
    mode = stat.S_IMODE(path.stat().st_mode)
    files.write_atomically(path, text.encode(errors="backslashreplace"), durable=True, mode=mode)
    return found


def _read_team_state(path: Path) -> Json:
    """Read the file exactly. `documents.parse` would repair it, and it is to be written back."""
    try:
        team = json.loads(documents.read_file(path, regular_only=True))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}") from None
    if not isinstance(team, dict):
        raise BadInput(f"{path}: expected one JSON object")
    return team


def _window_of_rows(path: Path, rows: list[Json]) -> TimeWindow:
    spans = [(at, time_at(row, "endedAt")) for row in rows if (at := time_at(row, "startedAt"))]
    if not spans:
        raise BadInput(
            f"{path}: no row of `workers` has a `startedAt` time, so the run has no start"
        )
    ends = [end for _, end in spans if end]
    return TimeWindow(
        min(start for start, _ in spans), max(ends) if len(ends) == len(spans) else None
    )


def _update(parent: Json, key: str, usage: Usage) -> None:
    unknown = Usage().model_dump()
    parent[key] = unknown | object_at(parent, key) | usage.model_dump(exclude_none=True)


def _count(
    root: Path, window: TimeWindow, rows: list[Json], recorded: Sequence[str], record_session: bool
) -> tuple[LeadUsage, list[str]]:
    """Return the usage, and the ids of the sessions to record as the lead's."""
    supervised = _supervised_since(root, window.start)
    supervised.sessions.update(text_at(row, "sessionId") for row in rows)
    current = [os.environ.get(host.SESSION_VARIABLE, "") for host in _HOSTS if record_session]
    sessions = list(dict.fromkeys(filter(None, [*recorded, *current])))
    transcripts = [each for host in _HOSTS for each in host.find(root, sessions, window.start)]
    found = attribute_usage(
        lead_transcripts(transcripts, sessions, supervised), window, _in_lead_workers(rows)
    )
    return found, sessions or (found.sessions if record_session else [])


def _is_in_lead(row: Json) -> bool:
    is_supervised = text_at(row, "livenessMode") == LivenessMode.WRAPPER_STATUS
    return bool(text_at(row, "workerId")) and not (is_supervised or text_at(row, "sessionId"))


def _in_lead_workers(rows: Iterable[Json]) -> InLeadWorkers:
    return {
        row["workerId"]: [path for key in _FILE_KEYS if (path := _path_end(text_at(row, key)))]
        for row in filter(_is_in_lead, rows)
    }


def _path_end(path: str) -> str:
    """Return a path's last folder and name, which a prompt has whether or not it is absolute."""
    return "/".join(Path(path).parts[-2:])


def _supervised_since(root: Path, start: datetime) -> SupervisedSessions:
    """Collect the sessions of every attempt of every run, since all share the project's folder."""
    supervised = SupervisedSessions()
    for layout in list_runs(root):
        if written_since(start, [layout.journal]) or locks.is_held(layout.owner_lock):
            with log.suppress(BadInput), JournalReader(layout) as journal:
                _note_attempts(supervised, journal.read())
    return supervised


def _note_attempts(supervised: SupervisedSessions, events: Iterable[ev.Event]) -> None:
    running: dict[str, tuple[str, datetime]] = {}
    for event in events:
        if isinstance(event, ev.AttemptStarted) and event.provider:
            running[event.worker_id] = (event.provider, event.ts)
        elif isinstance(event, ev.AttemptEnded | ev.JobClosed) and event.worker_id in running:
            provider, began = running.pop(event.worker_id)
            if isinstance(event, ev.AttemptEnded) and event.session_id:
                supervised.sessions.add(event.session_id)
            else:
                supervised.unnamed.append((provider, TimeWindow(began, event.ts)))
    supervised.unnamed += [
        (provider, TimeWindow(began, None)) for provider, began in running.values()
    ]
