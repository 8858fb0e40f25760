"""Reads an executor's answer. The work is in the files, so no answer is refused."""

import re

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.contracts.receipt import NamedTest
from okstra.util.loose_json import Json, object_at, objects_at, text_at
from okstra.util.text import one_line, printable, shortened
from okstra.workflow.answers import MAX_PATH, is_placeholder, storable
from okstra.workflow.embedded_json import json_objects
from okstra.workflow.thinking import without_thinking

MAX_SUMMARY, MAX_REMARK, MAX_EDITS = 4_000, 1_000, 1_000
MAX_TESTS, MAX_COMMAND = 100, 2_000
_READ_CHARACTERS = 4 * 2**20
_KEYS = frozenset({"summary", "outOfPlanEdits", "knowledgeGap", "tests"})
_BLOCK_KEYS = frozenset({"blocked", "blockedReason", "status", "reason"})
_NOTHING = re.compile(
    r"(?:none|nothing|null|n/a|no|false|not (?:blocked|applicable)|-)\.?"
    r"|(?:no, )?(?:I am )?not blocked\b.*",
    re.IGNORECASE,
)
_NO_REASON = "it gave no reason"
# A pass must not hang on a slip in the JSON, so these count where no object can be read.
_BLOCKED_IN_TEXT = re.compile(
    r"^[#* ]*(?:Status[*: ]+(?i:blocked)\b[*:.]*|B(?:LOCKED|locked)\**(?::|$| [-\u2014]))\**\s*(.*)"
    r"|(?:^|(?<=[.!] ))\**(I(?: am|['\u2019]m) blocked\b.*)"
    r'|"implementation"\s*:\s*\{[^{}]{0,8000}?"blocked"\s*:\s*"([^\n]+)',
    re.MULTILINE,
)


class Work(Model):
    """What an executor or a fix run says of its work."""

    summary: str = ""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    knowledge_gap: str | None = None
    blocked: str | None = None
    """Why it cannot go on."""
    tests: list[NamedTest] = Field(default_factory=list, exclude_if=lambda given: not given)


def read_work(answer: str) -> Work:
    """Read an answer, and never raise. Of several objects the last counts, as a correction."""
    answer = without_thinking(answer)
    text = answer[-_READ_CHARACTERS:]
    objects = json_objects(text)
    wrapped = [object_at(found, "implementation") for found in objects]
    # A bare object may be a file that the executor quotes, so the wrapper outranks it.
    works = map(_work, reversed([*filter(_is_an_answer, objects), *wrapped]))
    work = next((work for work in works if work != Work()), Work())
    if not any(wrapped) and (said := _BLOCKED_IN_TEXT.search(text)):
        reason = "".join(said.groups("")).rstrip('"},`* ') or _NO_REASON
        work.blocked = work.blocked or _remark(reason)
    work.summary = work.summary or _capped(answer)
    return work


def _is_an_answer(bare: Json) -> bool:
    is_a_block = bare.keys() <= _BLOCK_KEYS and any(text_at(bare, key) for key in bare)
    return is_a_block or bool(_KEYS & bare.keys())


def _work(found: Json) -> Work:
    edits = filter(None, map(_edit, objects_at(found, "outOfPlanEdits")[:MAX_EDITS]))
    summary = text_at(found, "summary")
    return Work(
        summary="" if is_placeholder(summary) else _capped(summary),
        out_of_plan_edits=list({edit.path: edit for edit in edits}.values()),
        knowledge_gap=_remark(text_at(found, "knowledgeGap")),
        blocked=_why_blocked(found),
        tests=list(filter(None, map(_test, objects_at(found, "tests")[:MAX_TESTS]))),
    )


def _why_blocked(found: Json) -> str | None:
    """Return why the agent is blocked, if it is. Some models write a flag beside the reason."""
    said = found.get("blocked") or found.get("blockedReason") or found.get("blocked_reason")
    said = "; ".join(map(str, said)) if isinstance(said, list) else said
    is_flagged = str(said).lower() in ("true", "yes")
    if isinstance(said, str) and not is_flagged and (reason := _remark(storable(said))):
        return reason
    details = object_at(found, "blocked")
    if details or is_flagged or text_at(found, "status").lower() == "blocked":
        reasons = (text_at(details or found, key) for key in ("reason", "blockedReason"))
        return _remark(next(filter(None, reasons), text_at(found, "summary"))) or _NO_REASON
    return None


def _edit(entry: Json) -> OutOfPlanEdit | None:
    path = storable(text_at(entry, "path") or text_at(entry, "file")).strip().removeprefix("./")
    reason = _remark(text_at(entry, "reason"))
    is_a_path = 0 < len(path) <= MAX_PATH and not is_placeholder(path)
    return OutOfPlanEdit(path=path, reason=reason) if is_a_path and reason else None


def _test(entry: Json) -> NamedTest | None:
    command = storable(text_at(entry, "command")).strip()
    is_a_command = _remark(command) and len(command) <= MAX_COMMAND and "\0" not in command
    test = NamedTest(
        finding=one_line(text_at(entry, "finding") or text_at(entry, "findingId"), 200),
        command=command if is_a_command else None,
        why_none=_remark(text_at(entry, "whyNone")),
    )
    return test if test.command or test.why_none else None


def _remark(said: str) -> str | None:
    """Put a remark on one line, or return None if it says nothing, as "n/a" does."""
    text = one_line(said, MAX_REMARK)
    says_nothing = not text or is_placeholder(text) or _NOTHING.fullmatch(text)
    return None if says_nothing else text


def _capped(text: str) -> str:
    return shortened(printable(text.strip()[: MAX_SUMMARY * 2]), MAX_SUMMARY)
