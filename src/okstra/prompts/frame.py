"""What goes around a prompt's body: its generated headers, and a note on a retry."""

import re
from typing import NamedTuple

MAX_PROMPT_CHARACTERS = 250_000
"""Of any prompt that okstra composes, not counting the user's own task text."""

_RETRY_MARK = "\n\n---\nYour previous attempt failed"
_HEADERS = re.compile(r"(?:\*\*[A-Za-z ]+:\*\* .*\n)+")


class Headers(NamedTuple):
    project_root: str
    prompt: str
    result: str
    audit: str
    errors_log: str
    errors_sidecar: str
    model: str | None


def with_headers(headers: Headers, body: str) -> str:
    labels = (
        "Project Root",
        "Prompt History Path",
        "Result Path",
        "Audit sidecar path",
        "Errors log path",
        "Errors sidecar path",
        "Model",
    )
    lines = (
        f"**{label}:** {value or 'default'}\n" for label, value in zip(labels, headers, strict=True)
    )
    return "".join([*lines, "\n", body])


def without_headers(prompt: str) -> str:
    return prompt[headers.end() :] if (headers := _HEADERS.match(prompt)) else prompt


def without_retry_note(prompt: str) -> str:
    return prompt.rpartition(_RETRY_MARK)[0] or prompt


def retry_note(reason: str | None, message: str | None) -> str:
    return (
        f"{_RETRY_MARK} ({reason}): {message}\n"
        "Do the task again, and end with your complete answer.\n"
    )
