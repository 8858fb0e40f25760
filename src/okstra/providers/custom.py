"""Providers that the user defines: a command that takes a prompt and prints the answer."""

import json
import shlex
from dataclasses import replace
from datetime import datetime

from okstra.contracts.base import Reason
from okstra.contracts.config import ProviderDefinition
from okstra.journal.retry import Failure
from okstra.providers import placeholders
from okstra.providers.base import (
    AgentOptions,
    AnswerPart,
    DecodedOutcome,
    Decoder,
    DisplayText,
    Invocation,
    Notice,
    ProgressNotice,
    Provider,
)
from okstra.providers.failures import REFUSAL_BYTES, failure_from_output
from okstra.providers.streams import StderrTail
from okstra.util.document_size import MAX_SARIF_BYTES, check_analyser_output
from okstra.util.errors import BadInput

_SHOWN_BYTES = 4096


class CustomProvider(Provider):
    """A provider made from a command in the user's or the project's configuration."""

    def __init__(self, definition: ProviderDefinition) -> None:
        self._definition = definition
        self._command = command = definition.command or ()
        self.family = definition.family
        self.takes_variant = "{variant}" in str(command)
        self.reads_stdin = not placeholders.takes_prompt(command)
        self.needs_prompt_text = placeholders.takes_prompt_text(command)
        self.is_analyser = definition.output == "sarif"
        if self.is_analyser:
            self.idle_timeout_seconds = 0  # An analyser prints nothing until it is done.

    def invocation(self, job: AgentOptions) -> Invocation:
        job = replace(job, model=job.model or self._definition.model)
        invocation = placeholders.fill(self._command, job)
        argv, args = invocation.argv, [*self._definition.args, *job.args]
        if args and isinstance(self._command, str):
            return replace(invocation, argv=[*argv[:-1], f"{argv[-1].rstrip()} {shlex.join(args)}"])
        return replace(invocation, argv=[*argv, *args])

    def decoder(self, model: str | None) -> Decoder:
        return SarifDecoder() if self.is_analyser else TextDecoder()


class TextDecoder:
    """The decoder of a CLI that prints plain text: all of stdout is the answer."""

    def __init__(self) -> None:
        self._stderr = StderrTail()
        self._opening = b""

    def feed_stdout(self, data: bytes) -> list[Notice]:
        self._opening += data[: REFUSAL_BYTES + 1 - len(self._opening)]
        return [ProgressNotice(), AnswerPart(data), _shown(data)] if data else []

    def feed_stderr(self, data: bytes) -> list[Notice]:
        self._stderr.add(data)
        return [ProgressNotice(), _shown(data)]

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        return DecodedOutcome(failure_from_output(exit_code, self._opening, str(self._stderr), now))


def _shown(data: bytes) -> DisplayText:
    return DisplayText(data[-_SHOWN_BYTES:].decode(errors="replace").rstrip("\n"))


class SarifDecoder(TextDecoder):
    """The decoder of an analyser's SARIF. Exit code 1 with a valid report means findings."""

    def __init__(self) -> None:
        super().__init__()
        self._report = bytearray()

    def feed_stdout(self, data: bytes) -> list[Notice]:
        if len(self._report) <= MAX_SARIF_BYTES:
            self._report += data
        return super().feed_stdout(data)

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        fault, as_text = self._fault(), super().reading(exit_code, now)
        if fault is None:
            return DecodedOutcome() if exit_code in (0, 1) else as_text
        return DecodedOutcome(as_text.failure or Failure(Reason.RESULT_INVALID, fault))

    def _fault(self) -> str | None:
        try:
            check_analyser_output(self._report)
            report = json.loads(self._report)
        except BadInput as excess:
            return str(excess)
        except (ValueError, RecursionError):
            return "its output is not JSON, so not SARIF"
        is_sarif = isinstance(report, dict) and isinstance(report.get("runs"), list)
        return None if is_sarif else 'its output is not SARIF: it has no "runs"'
