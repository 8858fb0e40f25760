"""The frame around a prompt's body: its generated headers, and the note on a retry."""

import re
from collections.abc import Mapping

MAX_PROMPT_CHARACTERS = 250_000
"""The limit on any prompt that okstra composes, not counting the user's own task text."""

_RETRY_MARK = "\n\n---\nYour previous attempt failed"
_HEADERS = re.compile(r"(?:\*\*[A-Za-z ]+:\*\* .*\n)+")


def with_headers(
    body: str, project_root: str, model: str | None, own_files: Mapping[str, str] | None = None
) -> str:
    """Put the headers before a prompt's body.

    `own_files` are paths by their labels, for a worker that writes its files by itself.
    """
    headers = {"Project Root": project_root, **(own_files or {}), "Model": model or "default"}
    return "".join([*(f"**{label}:** {value}\n" for label, value in headers.items()), "\n", body])


def without_headers(prompt: str) -> str:
    return prompt[headers.end() :] if (headers := _HEADERS.match(prompt)) else prompt


def without_retry_note(prompt: str) -> str:
    return prompt.rpartition(_RETRY_MARK)[0] or prompt


def retry_note(reason: str | None, message: str | None) -> str:
    return (
        f"{_RETRY_MARK} ({reason}): {message}\n"
        "Do the task again, and end with your complete answer.\n"
    )
