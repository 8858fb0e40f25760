"""Reading Claude Code's transcripts, which are `projects/<folder>/<session>.jsonl`."""

import os
import re
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from okstra.providers.claude import usage_of_reply
from okstra.upkeep.transcripts import TOOL_USE, Transcript, records, time_at, written_since
from okstra.util import log
from okstra.util.loose_json import Json, object_at, objects_at, parse_object, text_at

SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"
_LONGEST_FOLDER_NAME = 200
"""Claude Code cuts a longer name here, and adds a hash."""


def find(root: Path, sessions: Collection[str], since: datetime) -> Iterator[Transcript]:
    """Yield the transcripts of `sessions`, and of all other sessions that began in the project."""
    projects = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "projects"
    own_name = _folder_name(root)
    paths = (*projects.glob("*/*.jsonl"), *projects.glob("*/*/subagents/**/agent-*.jsonl"))
    for path in written_since(since, paths):
        folder, session, *_ = path.relative_to(projects).parts
        session = session.removesuffix(".jsonl")
        is_certain = session in sessions
        if is_certain or folder.startswith(own_name[:_LONGEST_FOLDER_NAME]):
            transcript = _read(path, session)
            # The folder's name is not enough: /a/b-c and /a/b/c share one.
            if is_certain or Path(transcript.cwd or root).is_relative_to(root):
                yield transcript


def _folder_name(root: Path) -> str:
    """Name a project's folder as Claude Code does. In JavaScript, U+10000 and up count as two."""
    return re.sub("[^A-Za-z0-9]", lambda odd: "--" if odd[0] > "\uffff" else "-", str(root))


def _read(path: Path, session: str) -> Transcript:
    transcript = Transcript("claude", session)
    if path.stem != session:
        meta = _meta_of(path)
        transcript.agent_id = path.stem.removeprefix("agent-")
        transcript.parent_id = text_at(meta, "parentAgentId") or None
        transcript.labels = [text_at(meta, key) for key in ("name", "description", "agentType")]
    for record in records(path):
        kind, message = text_at(record, "type"), object_at(record, "message")
        transcript.cwd = transcript.cwd or text_at(record, "cwd")
        if kind == "user" and transcript.started_at is None:
            transcript.started_at = time_at(record, "timestamp")
            transcript.is_headless = text_at(record, "entrypoint").startswith("sdk")
            transcript.prompt = _text_of(message)
        elif kind == "assistant":
            if usage := object_at(message, "usage"):
                reply_id = text_at(message, "id") or text_at(record, "uuid")
                transcript.add_usage(reply_id, record, usage_of_reply(usage))
            for block in objects_at(message, "content"):
                if text_at(block, "type") == "tool_use":
                    transcript.add_usage(text_at(block, "id"), record, TOOL_USE)
    return transcript


def _meta_of(subagent: Path) -> Json:
    with log.suppress(OSError):
        return parse_object(subagent.with_suffix(".meta.json").read_bytes()) or {}
    return {}


def _text_of(message: Json) -> str:
    blocks = (text_at(block, "text") for block in objects_at(message, "content"))
    return text_at(message, "content") or "\n".join(blocks)
