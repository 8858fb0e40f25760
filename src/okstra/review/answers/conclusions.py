"""Reads a report writer's answer. The answer is only prose, so it cannot change a vote or count."""

import re

from pydantic.alias_generators import to_camel

from okstra.contracts.base import Model
from okstra.contracts.findings import TaskKind
from okstra.contracts.report import ErrorAnalysis, ImprovementDiscovery
from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import object_at, text_at
from okstra.util.text import cut_at_word
from okstra.workflow.embedded_json import json_objects
from okstra.workflow.thinking import without_thinking

_Block = type[ErrorAnalysis | ImprovementDiscovery]

_BLOCKS: dict[TaskKind, _Block] = {
    "error-analysis": ErrorAnalysis,
    "improvement-discovery": ImprovementDiscovery,
}
_SENTENCE_BREAK = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?。] (?![a-z])")
_MAX_SENTENCES, _MAX_CHARACTERS = 3, 4000


class Conclusion(Model):
    """A report writer's conclusion, and the prose that it wrote for the task type's own section."""

    text: str
    blocks: dict[str, dict[str, str]]
    """The prose for a task type's own block, by that block's key."""


def task_block(task_type: TaskKind) -> tuple[str, _Block] | None:
    """The key of the task type's block of prose in the report data, and its model, if any."""
    block = _BLOCKS.get(task_type)
    return (to_camel(task_type.replace("-", "_")), block) if block else None


def read_conclusion(answer: str) -> Conclusion:
    """Read the JSON object that was asked for. An answer without one is taken as plain prose."""
    answer = without_thinking(answer)
    objects = [found for found in json_objects(answer) if "finalConclusion" in found]
    written = [found for found in objects if not text_at(found, "finalConclusion").startswith("<")]
    if objects and len({text_at(found, "finalConclusion") for found in written}) != 1:
        raise InvalidAnswer('give exactly one "finalConclusion", in your own words')
    if not objects and ("finalConclusion" in answer or answer.lstrip().startswith(("{", "```"))):
        raise InvalidAnswer('there is no whole JSON object with a "finalConclusion"')
    found = written[0] if written else {"finalConclusion": answer}
    text = cut_at_word(text_at(found, "finalConclusion"), _MAX_CHARACTERS)
    if not text or len(_SENTENCE_BREAK.findall(text)) >= _MAX_SENTENCES:
        raise InvalidAnswer(f"the conclusion must have one to {_MAX_SENTENCES} sentences")
    blocks = {}
    for key, block in filter(None, map(task_block, _BLOCKS)):
        names = (to_camel(name) for name in block.model_fields)
        prose = {name: text_at(object_at(found, key), name) for name in names}
        blocks[key] = {
            name: cut_at_word(text, _MAX_CHARACTERS) for name, text in prose.items() if text
        }
    return Conclusion(text=text, blocks=blocks)
