"""What goes around a prompt's body: its generated headers, and a note on a retry."""

import re
from typing import NamedTuple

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


def body_of(prompt: str) -> str:
    """A prompt as sent, less everything that may differ between the workers of one duty."""
    headers = _HEADERS.match(prompt)
    return prompt[headers.end() if headers else 0 :].partition(_RETRY_MARK)[0]


def retry_note(reason: str | None, message: str | None) -> str:
    return (
        f"{_RETRY_MARK} ({reason}): {message}\n"
        "Do the task again, and end with your complete answer.\n"
    )
