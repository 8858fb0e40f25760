"""Reading what a worker tells a planner: facts, constraints, risks and options.

Each entry becomes a finding whose category is its kind, so that its citations are checked and it
is voted on like any other.
"""

import json
import re
from collections.abc import Iterator

from okstra.contracts.findings import Analysis
from okstra.review.answers.analysis import read_analysis
from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json
from okstra.workflow.answers import is_placeholder
from okstra.workflow.embedded_json import refuse_broken, whole_and_broken_objects

_KINDS = {"facts": "fact", "constraints": "constraint", "risks": "risk", "options": "option"}
_FILLED_LIST = re.compile(rf'"(?:{"|".join(_KINDS)})"\s*+:\s*+\[\s*+[{{"]')


def read_plan_analysis(text: str, *, has_shell: bool = False) -> Analysis:
    """Read the four lists as findings, or raise `InvalidAnswer`.

    A plain list of `findings` is accepted too, since a scripted provider may give that for any
    task.
    """
    objects, broken = whole_and_broken_objects(text)
    # A broken answer is refused even beside a whole one, because it may be the correction.
    refuse_broken(found for found in broken if _FILLED_LIST.search(found.source))
    shaped = [found for found in objects if _has_lists(found)]
    answers = [found for found in shaped if not _is_template(found)]
    if not answers:
        if any("findings" in found for found in objects):
            return read_analysis(text, has_shell=has_shell)
        refuse_broken(broken)
        raise InvalidAnswer(
            "the answer repeats the template, with its placeholders not filled in"
            if shaped
            else 'found no JSON object with "facts", "constraints", "risks" and "options" lists'
        )
    answer, *others = answers
    if any(other != answer for other in others):
        raise InvalidAnswer("found different JSON objects with an answer, expected exactly one")
    findings = [*_findings(answer), *_entries(answer, "findings")]
    return read_analysis(
        json.dumps({"summary": answer.get("summary"), "findings": findings}), has_shell=has_shell
    )


def _has_lists(found: Json) -> bool:
    # Quoted configuration often has "options", so that key alone makes no answer.
    keys = [key for key in _KINDS if isinstance(found.get(key), list)]
    return bool(keys) and (keys != ["options"] or "summary" in found)


def _is_template(answer: Json) -> bool:
    statements = [_statement(entry) for key in _KINDS for entry in _entries(answer, key)]
    return bool(statements) and all(map(is_placeholder, statements))


def _findings(answer: Json) -> Iterator[Json]:
    for key, kind in _KINDS.items():
        for index, entry in enumerate(_entries(answer, key)):
            statement = _statement(entry)
            if not statement.strip() or is_placeholder(statement):
                raise InvalidAnswer(f'{key}[{index}] has no "statement" that says something')
            fields = entry if isinstance(entry, dict) else {}
            # Only a risk is something that could go wrong, so only a risk may trip --fail-on.
            severity = fields.get("severity") or fields.get("impact") if kind == "risk" else "low"
            yield fields | {
                "summary": statement,
                "category": kind,
                "severity": severity,
                "evidence": [*_entries(fields, "evidence"), *_cost(fields)],
            }


def _cost(fields: Json) -> list[Json]:
    return [{"Cost": cost} for cost in _entries(fields, "cost")]


def _entries(fields: Json, key: str) -> list[object]:
    value = fields.get(key) or []
    return value if isinstance(value, list) else [value]


def _statement(entry: object) -> str:
    stated = entry.get("statement") or entry.get("summary") if isinstance(entry, dict) else entry
    return stated if isinstance(stated, str) else ""
