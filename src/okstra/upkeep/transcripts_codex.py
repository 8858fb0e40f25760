"""Reading Codex's transcripts, which are `sessions/YYYY/MM/DD/rollout-<time>-<thread>.jsonl`."""

import os
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from okstra.providers.codex import usage_of_reply
from okstra.upkeep.transcripts import TOOL_USE, Transcript, records, time_at, written_since
from okstra.util.loose_json import Json, object_at, text_at

SESSION_VARIABLE = "CODEX_THREAD_ID"
_TOOL_CALLS = ("function_call", "custom_tool_call")


def find(root: Path, sessions: Collection[str], since: datetime) -> Iterator[Transcript]:
    """Yield the transcripts of `sessions`, and of all other sessions that began in the project."""
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    # Every day is searched, as a resumed thread goes on in the file of the day that it began.
    paths = (*home.glob("sessions/**/rollout-*.jsonl"), *home.glob("archived_sessions/*.jsonl"))
    for path in written_since(since, paths):
        lines = records(path)
        transcript = _read_header(next(lines, {}))
        if transcript.session_id in sessions or Path(transcript.cwd).is_relative_to(root):
            for record in lines:
                _read_usage(transcript, record)
            yield transcript


def _read_header(record: Json) -> Transcript:
    """Start a transcript from its first line, which says whose thread it is."""
    meta = object_at(record, "payload")
    thread = text_at(meta, "id")
    spawn = object_at(object_at(object_at(meta, "source"), "subagent"), "thread_spawn")
    parent = text_at(spawn, "parent_thread_id") or None
    session = text_at(meta, "session_id") or parent or thread
    return Transcript(
        "codex",
        session,
        forked_from=text_at(meta, "forked_from_id") or None,
        agent_id=thread if thread != session else None,
        parent_id=parent,
        labels=[text_at(spawn, key) for key in ("agent_path", "agent_role")],
        cwd=text_at(meta, "cwd"),
        started_at=time_at(record, "timestamp"),
        is_headless=text_at(meta, "source") == "exec",
    )


def _read_usage(transcript: Transcript, record: Json) -> None:
    payload = object_at(record, "payload")
    # The `token_count` events are ignored, since they repeat these as running totals.
    if text_at(record, "type") == "token_usage_record" and (usage := object_at(payload, "usage")):
        transcript.add_usage(text_at(payload, "response_id"), record, usage_of_reply(usage))
    elif text_at(payload, "type") in _TOOL_CALLS:
        transcript.add_usage(text_at(payload, "call_id"), record, TOOL_USE)
