"""A report as its reader sees it: with the stored translation in place of each passage of prose."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, TypeVar, get_args, get_origin

from okstra.contracts.base import Model
from okstra.contracts.report import Report

M = TypeVar("M", bound=Model)

_PROSE = {
    # Of findings, votes and answers.
    *("final_conclusion", "root_cause", "where_to_start", "title", "summary", "text"),
    *("evidence", "origin_evidence", "explanation", "reason", "excluded", "unexamined"),
    # Of a plan.
    *("gains", "costs", "rationale", "action", "outcome", "exemption", "item", "risk"),
    *("mitigation", "check", "expected", "trigger", "requirement", "behavior", "variants"),
    *("decision", "topic", "need", "hard_to_reverse", "alternatives", "question", "note"),
    *("subject", "subjects", "removed", "self_fix_note"),
    # Of a receipt.
    *("message", "blocked", "failures", "conditions", "notes", "open_risks", "headline"),
}
"""The fields that hold prose. Any other, such as a command or an option's name, stays as it is."""
_VERBATIM = {
    *("meta", "execution_status", "debrief", "translation"),
    *("citations", "suggestion", "commits", "files", "pull_request"),
}
"""The parts that hold no prose, or only text that must be shown as it was written."""


def translated(report: Report) -> Report:
    """A copy to lay out, or the report itself if it has no translation. Never store it."""
    return _with_passages(report, report.translation.passages) if report.translation else report


def _with_passages(model: M, passages: Mapping[str, str]) -> M:
    def replaced(value: object, *, is_prose: bool) -> object:
        if isinstance(value, Model):
            return _with_passages(value, passages)
        if isinstance(value, list):
            return [replaced(each, is_prose=is_prose) for each in value]
        return passages.get(value, value) if is_prose and isinstance(value, str) else value

    prose = _prose_fields(type(model))
    own = ((name, value) for name, value in model if name not in _VERBATIM)
    return model.model_copy(update={n: replaced(value, is_prose=n in prose) for n, value in own})


@cache
def _prose_fields(model: type[Model]) -> set[str]:
    fields = model.model_fields.items()
    return {name for name, field in fields if name in _PROSE and _is_free_text(field.annotation)}


def _is_free_text(annotation: object) -> bool:
    """Whether a field's type is any string. A step's `outcome` is, and a receipt's is not."""
    arguments = get_args(annotation)
    inner = arguments[:1] if get_origin(annotation) is Annotated else arguments
    return annotation is str or any(map(_is_free_text, inner))
