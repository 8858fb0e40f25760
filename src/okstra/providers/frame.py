"""The frame around a prompt's body: its headers, earlier turns, and the note on a retry."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MAX_PROMPT_CHARACTERS = 250_000
"""The limit on any prompt that okstra composes, not counting the user's own task text."""

_HISTORY_FRAME = 40_000
"""The room that a history leaves for its own words, and for the note on a retry."""
_TURN_FRAME, _TURN_ROOM = 250, 2000
"""What the tags of one turn take, and the least room in which a turn is worth telling."""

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


def continuation_note(reason: str | None, message: str | None, *, is_undone: bool) -> str:
    """Return the whole prompt of an attempt whose session already holds the task.

    With no `reason`, the last attempt was cut off, and did nothing wrong.
    """
    cause = f"failed ({reason}): {message}" if reason else "was cut off."
    files = " Your folder has since been put back as it was before the task." if is_undone else ""
    return (
        f"Your previous attempt {cause}\n"
        f"Go on with the task from where you stopped.{files} Only your last message is kept, so "
        "end with your complete answer, in the form that was asked for.\n"
    )


class EarlierTurn(NamedTuple):
    """A prompt from earlier in a conversation, and the answer to it."""

    prompt: str
    answer: str


def with_history(prompt: str, turns: Sequence[EarlierTurn]) -> str:
    """Put earlier turns before a prompt, shortened so that the whole stays within the limit.

    The longest texts lose their middles first. If that is not enough, turns are left out, but
    never the first, which has the task, or the last.
    """
    if not turns:
        return prompt
    room = max(MAX_PROMPT_CHARACTERS - len(prompt) - _HISTORY_FRAME, 2 * _TURN_ROOM)
    numbered = list(enumerate(turns, 1))
    left_out = max(0, len(turns) - room // _TURN_ROOM)
    del numbered[1 : 1 + left_out]
    lengths = [len(text) for _, turn in numbered for text in turn]
    most = _fair_share(lengths, room - len(numbered) * _TURN_FRAME)
    parts = ["This continues a conversation. These were its earlier prompts, and your answers."]
    for number, turn in numbered:
        parts += [
            f'<earlier-prompt turn="{number}">\n{_shortened(turn.prompt, most)}\n</earlier-prompt>',
            f'<earlier-answer turn="{number}">\n{_shortened(turn.answer, most)}\n</earlier-answer>',
        ]
        if number == 1 and left_out:
            parts.append(f"[Shortened: turns 2 to {left_out + 1} are left out.]")
    return "\n\n".join([*parts, "The new prompt follows.", prompt])


def _fair_share(lengths: list[int], room: int) -> int:
    """Return the greatest length to which texts can be cut so that together they fit `room`."""
    for position, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - position)):
            return share
        room -= length
    return max(lengths)


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text.strip()
    half = most // 2
    gap = f"[Shortened: {len(text) - 2 * half:,} characters are left out here.]"
    return f"{text[:half]}\n{gap}\n{text[-half:]}"
