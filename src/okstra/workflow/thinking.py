"""Removing the thinking that some models print with their answer, as in `<think>…</think>`.

Thinking often holds a draft, which must not be taken for the answer. But an answer may also be
about such tags, so one that is quoted or stands in a sentence is left alone.
"""

import re
from collections.abc import Iterator

_NAME = r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|scratchpad)"
_TAG = rf"[<\[◁](?P<closes>/)?(?P<name>{_NAME})(?: \w++=[^<>\n]{{1,200}}+)? ?[>\]▷]"
_ANY_TAG = re.compile(_TAG, re.IGNORECASE)
# Repeats are possessive (`*+`), so that no answer can make the pattern backtrack.
_TOKEN = re.compile(
    "|".join(
        [
            _TAG,
            r"(?P<fence>`{3,}+)",
            r"`[^`\n]++`(?!``)",  # A code span.
            r"""['"]<[^<>\n]{1,30}+>['"]""",  # A tag in quotes.
            r'[:,\[]\s*+"(?:[^"\\]++|\\.)*+"(?=\s*+[,}\]])',  # A string in JSON.
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)
_CONTEXT = 200
_AFTER_A_BREAK = re.compile(r"(?:\A|[\n}]|```)[ \t\ufeff]*+\Z")
_AFTER_A_SENTENCE = re.compile(r"(?:\A|\n)[^<\n]*[.!?。] ?\Z")
_OPENED_IN_A_SENTENCE = re.compile(rf"[\w,] <{_NAME}>[^\n]*+\Z", re.IGNORECASE)
_BEFORE_AN_ANSWER = re.compile(r"[ \t]*+(?:\{|```|#)|\s*+(?:```json\s*+)?\{\s*+\"")


def without_thinking(answer: str) -> str:
    """Return the answer without its thinking. Text that only mentions such tags is kept."""
    if not _ANY_TAG.search(answer):
        return answer
    kept: list[str] = []
    position = 0
    for start, end in _thoughts(answer):
        if start < position:
            kept.clear()
        kept.append(answer[position:start])
        position = end
    return "\n".join(filter(None, [*kept, answer[position:]]))


def _thoughts(answer: str) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch of thinking. One that was never opened starts at 0."""
    opening: re.Match[str] | None = None
    in_fence, last_end = False, 0
    for token in _TOKEN.finditer(answer):
        if opening:
            if token["closes"] and token["name"].lower() == opening["name"].lower():
                yield opening.start(), token.end()
                opening, last_end = None, token.end()
        elif token["fence"]:
            in_fence = not in_fence
        elif token["name"] and not in_fence:
            before = answer[max(last_end, token.start() - _CONTEXT) : token.start()]
            if not token["closes"]:
                opening = token if _AFTER_A_BREAK.search(before) else None
            elif _ends_thinking(before, token):
                # A chat template may put the opening tag in the prompt, where we do not see it.
                yield 0, token.end()
                last_end = token.end()
    if opening and not answer[last_end : opening.start()].strip("\ufeff \t\r\n"):
        yield opening.start(), len(answer)  # The model was cut off before it answered.


def _ends_thinking(before: str, tag: re.Match[str]) -> bool:
    return not _OPENED_IN_A_SENTENCE.search(before) and bool(
        _AFTER_A_BREAK.search(before)
        or _AFTER_A_SENTENCE.search(before)
        or _BEFORE_AN_ANSWER.match(tag.string, tag.end())
    )
