"""Reads a worker's answer to a question: its text, and the claims that the text rests on.

Each becomes a finding, so that its citations are checked and it is voted on like any other. The
text is the first of them, because a vote on the claims alone would let a wrong conclusion pass.
"""

import json
import re

from okstra.ask.rules import ANSWER, CLAIM
from okstra.contracts.findings import Analysis
from okstra.review.answers.analysis import read_analysis
from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json, as_list
from okstra.util.text import one_line, quoted
from okstra.workflow.answers import is_placeholder
from okstra.workflow.embedded_json import refuse_broken, whole_and_broken_objects
from okstra.workflow.thinking import without_thinking

MAX_CLAIMS = 200

_TEXT_KEYS = ("answer", "summary", "conclusion", "response")
_LIST_KEYS = ("claims", "findings")
_STATEMENT_KEYS = ("statement", "claim", "summary", "text", "title")
_OPENS_AN_ANSWER = re.compile(r'\{\s*+"(?:answer|summary)"\s*+:|"(?:claims|findings)"\s*+:\s*+\[')
_OPENS_AN_OBJECT = re.compile(r'(?:```\w*+\s*+)?\{\s*+["}]')
_FENCE = re.compile(r"\A```\w*+\s*+|```\Z")
_PLACE = re.compile(r"(?<![\w./:@-])[\w./-]{1,300}\.[A-Za-z]\w{0,9}:\d{1,9}", re.ASCII)
_NUMBERING = re.compile(r"\n\nokstra numbered these findings: .*\n?\Z")


def read_answer(text: str) -> Analysis:
    """Read the JSON that was asked for, that of a review, or prose. Or raise `InvalidAnswer`."""
    text = _NUMBERING.sub("", text)
    found = _answer_object(text) or {"answer": without_thinking(text)}
    claims = [entry for key in _LIST_KEYS for entry in as_list(found.get(key))]
    if len(claims) > MAX_CLAIMS:
        raise InvalidAnswer(f"found {len(claims):,} claims, expected at most {MAX_CLAIMS}")
    findings = [_claim(entry, position) for position, entry in enumerate(claims)]
    prose = _prose(found) or ("" if findings else _before_the_json(text))
    if prose:
        places = [*as_list(found.get("citations")), *dict.fromkeys(_PLACE.findall(prose))]
        findings.insert(0, _finding({"id": "A", "citations": places}, ANSWER, ANSWER))
    if not findings:
        raise InvalidAnswer('the answer is empty; give its text as "answer", and its "claims"')
    analysis = read_analysis(json.dumps({"summary": prose, "findings": findings}))
    if prose:
        # A voter sees a summary as one short line, and evidence in full.
        whole = analysis.findings[0]
        whole.summary = analysis.summary
        whole.evidence = "" if one_line(whole.summary, 1000) == whole.summary else whole.summary
    return analysis


def _answer_object(text: str) -> Json | None:
    """Find the JSON object that holds the answer.

    Returns None if the answer is prose, even prose that quotes JSON from the project.
    """
    objects, broken = whole_and_broken_objects(text)
    # A broken answer is refused even beside a whole one, because it may be the correction.
    refuse_broken(found for found in broken if _OPENS_AN_ANSWER.search(found.source))
    is_only_json = _is_an_object(_FENCE.sub("", without_thinking(text).strip()))
    shaped = [found for found in objects if is_only_json or _has_answer_keys(found)]
    answers = [found for found in shaped if not _is_template(found)]
    if shaped and not answers:
        raise InvalidAnswer("the answer repeats the template, with its placeholders not filled in")
    if any(other != answers[0] for other in answers[1:]):
        raise InvalidAnswer("found different JSON objects with an answer, expected exactly one")
    if not answers:
        return {"answer": ""} if is_only_json else None
    if (error := answers[0].get("error")) and not _prose(answers[0]):
        raise InvalidAnswer(f"the worker could not answer: {quoted(error, 200)}")
    return answers[0]


def _is_an_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _has_answer_keys(found: Json) -> bool:
    return "answer" in found or any(isinstance(found.get(key), list) for key in _LIST_KEYS)


def _is_template(found: Json) -> bool:
    claims = [_statement(entry) for key in _LIST_KEYS for entry in as_list(found.get(key))]
    texts = [str(found[key]) for key in _TEXT_KEYS if found.get(key)] + claims
    return bool(texts) and all(map(is_placeholder, texts))


def _prose(found: Json) -> str:
    """Read the answer's text, which may be a number, a list of paragraphs, or an object."""
    value = next((found[key] for key in _TEXT_KEYS if found.get(key) not in (None, "")), None)
    text = "\n\n".join(filter(None, map(_statement, as_list(value)))).strip()
    return "" if is_placeholder(text) else text


def _before_the_json(text: str) -> str:
    """Return the prose of a worker that answered in prose, and then added an empty object."""
    text = without_thinking(text)
    start = _OPENS_AN_OBJECT.search(text)
    return text[: start.start()].strip() if start else ""


def _claim(entry: object, position: int) -> Json:
    if not (statement := _statement(entry).strip()) or is_placeholder(statement):
        raise InvalidAnswer(f'claims[{position}] has no "statement" that says something')
    fields = entry if isinstance(entry, dict) else {"citations": _PLACE.findall(statement)}
    return _finding(fields, statement, CLAIM)


def _finding(fields: Json, summary: str, category: str) -> Json:
    return fields | {"summary": summary, "category": category, "severity": "low"}


def _statement(entry: object) -> str:
    if isinstance(entry, dict):
        entry = next((entry[key] for key in _STATEMENT_KEYS if entry.get(key)), None)
    if isinstance(entry, bool | int | float):
        return json.dumps(entry)
    return entry if isinstance(entry, str) else ""
