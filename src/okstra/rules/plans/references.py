"""Reading which options, stages and steps a `coveredBy` names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from okstra.contracts.planning import Plan

_THROUGH = r"(?:\s*[-\u2013]\s*|\s+(?:to|through)\s+(?:stage\s+)?)"
_AND = r"(?:\s*,\s*(?:and\s+|&\s*)?|\s*&\s*|\s+and\s+)"
_SPAN = rf"([0-9]+)(?:{_THROUGH}([0-9]+))?"
_SPANS = re.compile(rf"(?i){_SPAN}")
_STAGES = re.compile(rf"(?i)\bstages?\s*#?{_SPAN}(?:{_AND}{_SPAN})*")
_STEPS = re.compile(rf"(?i)\bsteps?[\s-]*[0-9]+\.[0-9]+(?:(?:{_AND}|{_THROUGH})[0-9]+\.[0-9]+)*")
_STEP = re.compile(r"([0-9]+)\.([0-9]+)")
_STEP_OF_STAGE = re.compile(r"(?i)\bstage\s*([0-9]+)[\s,:(]+step\s*([0-9]+)(?!\.?[0-9])")
_OPTION_NUMBER = re.compile(r"(?i)\b(?:option\s+|P-Opt-)([0-9]+)")
_THE_RECOMMENDED = re.compile(r"(?i)\brecommended\s+option\b")


class References(NamedTuple):
    stages: set[int]
    """Only those named with the word "stage"."""
    names_something: bool
    unknown: list[str]
    """What it names that the plan does not have."""


class ReferenceReader:
    def __init__(self, plan: Plan) -> None:
        self._steps_in = {stage.stage: len(stage.steps) for stage in plan.stages}
        self._option_count = len(plan.option_candidates)
        names = "|".join(_name_pattern(option.name.strip()) for option in plan.option_candidates)
        self._option_name = re.compile(rf"(?<!\w)(?:{names})(?!\w)")

    def read(self, text: str) -> References:
        stages: set[int] = set()
        is_real = dict(self._steps_and_options(text))
        for listing in _STAGES.finditer(text):
            for span in _SPANS.finditer(listing[0]):
                first, last = _number(span[1]), _number(span[2] or span[1])
                within = [number for number in self._steps_in if first <= number <= last]
                is_real[f"stage {span[0]}"] = len(within) == last - first + 1 > 0
                stages.update(within)
        names_something = any(is_real.values()) or bool(
            self._option_name.search(_THE_RECOMMENDED.sub("", text))
        )
        return References(stages, names_something, [n for n, real in is_real.items() if not real])

    def _steps_and_options(self, text: str) -> Iterator[tuple[str, bool]]:
        dotted = (step for listing in _STEPS.findall(text) for step in _STEP.findall(listing))
        for stage, step in (*dotted, *_STEP_OF_STAGE.findall(text)):
            count = self._steps_in.get(_number(stage), 0)
            yield f"step {stage}.{step}", 1 <= _number(step) <= count
        for option in _OPTION_NUMBER.finditer(text):
            if not self._option_name.match(text, option.start()):
                yield option[0], 1 <= _number(option[1]) <= self._option_count


def _name_pattern(name: str) -> str:
    # An option named "A" is not named by every "a".
    return f"(?i:{re.escape(name)})" if len(name) > 2 else re.escape(name)


def _number(digits: str) -> int:
    return int(digits[:20])  # int() refuses thousands of digits, and twenty name nothing either.
