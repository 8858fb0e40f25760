"""The provider for the Antigravity CLI, `agy`.

It was written from the release notes and users' reports, and has never been run.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime

from okstra.contracts.base import Reason
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import streams
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    Finished,
    Invocation,
    Notice,
    ProgressNotice,
    Provider,
)
from okstra.providers.failures import cause_named_in, provider_failure
from okstra.util.loose_json import Json, count_at, object_at, text_at

_STREAM = ["--input-format", "stream-json", "--output-format", "stream-json"]
_TIMED_OUT = re.compile(r"print[ _]timeout", re.IGNORECASE)


class Antigravity(Provider):
    """The provider that runs `agy` with a JSON stream on stdin and stdout."""

    family = "google"
    idle_timeout_seconds = 1800  # It is not known to print anything while it thinks.
    streams_events = True

    def invocation(self, job: AgentOptions) -> Invocation:
        """Build the command line. `agy` has no read-only flag, so its own permissions decide."""
        argv = ["agy", *_STREAM, "--sandbox", "--disable-slash-commands", "--add-dir", job.cwd]
        argv += ["--print-timeout", "24h"]  # Some versions would give up after five minutes.
        argv += ["--model", job.model] if job.model else []
        return Invocation([*argv, *job.args])

    def frame_prompt(self, prompt: str) -> str:
        message = {"event": "user", "message": {"content": prompt}}
        return json.dumps(message, ensure_ascii=False) + "\n"

    def decoder(self, model: str | None) -> "AntigravityDecoder":
        return AntigravityDecoder()


class AntigravityDecoder(streams.EventDecoder):
    """The decoder of `agy`'s event stream, whose `result` event holds the whole answer."""

    def __init__(self) -> None:
        super().__init__()
        self._conversation_id: str | None = None
        self._result: Json | None = None

    def _decode(self, event: Json) -> Iterator[Notice]:
        kind = text_at(event, "event")
        body = object_at(event, kind)
        self._conversation_id = (
            streams.session_id_at(event, "conversation_id")
            or streams.session_id_at(body, "conversation_id")
            or self._conversation_id
        )
        if kind == "step_update":
            yield ProgressNotice()
        elif kind == "result" and self._result is None:
            self._result, response = body, text_at(body, "response")
            yield DisplayText(response)
            if body.get("status") == "SUCCESS":
                yield streams.answer(response)
            yield Finished()

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        usage = _tokens(object_at(self._result or {}, "usage"))
        return DecodedOutcome(self._failure(exit_code, now), usage, self._conversation_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        result, stderr = self._result, str(self._stderr)
        # After a timeout it still reports success, with part of the answer.
        if _TIMED_OUT.search(stderr):
            return Failure(Reason.PROVIDER_ERROR, "agy reached its print timeout")
        if result is None:
            return self._unfinished(exit_code, now)
        if result.get("status") != "SUCCESS":
            error = text_at(result, "error") or text_at(object_at(result, "error"), "message")
            text = error or stderr.strip().rpartition("\n")[2] or "agy failed"
            return provider_failure(cause_named_in(text) or Reason.PROVIDER_ERROR, text, now)
        if not text_at(result, "response").strip():
            return Failure(Reason.RESULT_MISSING, "its answer was empty, as after a denied tool")
        return None


def _tokens(usage: Json) -> Usage:
    """Read the token counts. Whether they overlap is not documented, so `total_tokens` decides."""
    if not (total := count_at(usage, "total_tokens")):
        return Usage()
    prompt, cached = count_at(usage, "input_tokens"), count_at(usage, "cache_read_tokens")
    output, thinking = count_at(usage, "output_tokens"), count_at(usage, "thinking_tokens")
    if total - prompt - output in (thinking, thinking + cached):
        output += thinking
    cached_is_in_prompt = cached <= prompt and total == prompt + output
    uncached = prompt - cached if cached_is_in_prompt else prompt
    return Usage.of_tokens(uncached=uncached, cache_read=cached, cache_write=0, output=output)
