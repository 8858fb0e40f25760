"""Reading an executor's answer. Its work is in its files, so any answer will do."""

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.prompts.answers import MAX_PATH, is_placeholder, storable
from okstra.prompts.embedded_json import json_objects
from okstra.rules.loose_json import Json, object_at, objects_at, text_at
from okstra.rules.text import one_line, printable

MAX_SUMMARY, MAX_REMARK, MAX_EDITS = 4_000, 1_000, 1_000
_READ_CHARACTERS = 4 * 2**20
_KEYS = frozenset({"summary", "outOfPlanEdits", "knowledgeGap"})
_NOTHING = frozenset({"none", "null", "n/a", "no", "-"})


class Work(Model):
    summary: str = ""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    knowledge_gap: str | None = None


def read_work(answer: str) -> Work:
    """Never raises. Of several objects the last counts, since it may correct the others."""
    objects = json_objects(answer[-_READ_CHARACTERS:])
    wrapped = [object_at(found, "implementation") for found in objects]
    # A bare object may be a file that the executor quotes, so the wrapper outranks it.
    works = (_work(found) for found in reversed([*objects, *wrapped]) if _KEYS & found.keys())
    work = next((work for work in works if work != Work()), Work())
    work.summary = work.summary or _capped(answer)
    return work


def _work(found: Json) -> Work:
    edits = filter(None, map(_edit, objects_at(found, "outOfPlanEdits")[:MAX_EDITS]))
    summary = text_at(found, "summary")
    return Work(
        summary="" if is_placeholder(summary) else _capped(summary),
        out_of_plan_edits=list({edit.path: edit for edit in edits}.values()),
        knowledge_gap=_remark(found, "knowledgeGap"),
    )


def _edit(entry: Json) -> OutOfPlanEdit | None:
    path = storable(text_at(entry, "path") or text_at(entry, "file")).strip().removeprefix("./")
    reason = _remark(entry, "reason")
    is_a_path = 0 < len(path) <= MAX_PATH and not is_placeholder(path)
    return OutOfPlanEdit(path=path, reason=reason) if is_a_path and reason else None


def _remark(found: Json, key: str) -> str | None:
    text = one_line(text_at(found, key), MAX_REMARK)
    says_nothing = not text or is_placeholder(text) or text.lower().rstrip(".") in _NOTHING
    return None if says_nothing else text


def _capped(text: str) -> str:
    text = printable(text.strip()[: MAX_SUMMARY * 2])
    return text if len(text) <= MAX_SUMMARY else text[: MAX_SUMMARY - 1] + "…"
