"""Reads which options, stages and steps the `coveredBy` text of a requirement names."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from okstra.contracts.planning import Plan

_THROUGH = r"(?:\s*[-\u2013]\s*|\s+(?:to|through)\s+(?:stage\s+)?)"
_AND = r"(?:\s*,\s*(?:and\s+|&\s*)?|\s*&\s*|\s+and\s+)"
_SPAN = rf"([0-9]+)(?:{_THROUGH}([0-9]+))?"
_SPANS = re.compile(rf"(?i){_SPAN}")
_LIST = rf"(?P<plural>s?)\s*#?(?P<list>{_SPAN}(?:{_AND}{_SPAN})*)"
_STAGES = re.compile(rf"(?i)\bstage{_LIST}")
_STAGE = r"\bstage\s*#?(?P<stage>[0-9]+)"
_STEPS_THEN_STAGE = re.compile(rf"(?i)\bstep{_LIST}\s+(?:of|in)\s+(?={_STAGE})")
_STAGE_THEN_STEPS = re.compile(rf"(?i){_STAGE}(?:'s)?[\s,:(/\u2013-]+step{_LIST}(?!\.?[0-9])")
_STEPS = re.compile(
    rf"(?i)\b(?:step|stage)s?[\s-]*[0-9]+\.[0-9]+(?:(?:{_AND}|{_THROUGH})[0-9]+\.[0-9]+)*"
)
_STEP = re.compile(r"([0-9]+)\.([0-9]+)")
_LOOSE_END = re.compile(r"(?:,\s*|\s[-\u2013]\s+)([0-9]+)(?:-[0-9]+)?$")
_NOUN = re.compile(
    r"(?i)(?:\.[0-9]+)?[ -]?(?!(?:and|or|step|stage)s?\b)(?:(?P<latin>[a-z%])|[^\W\d])"
)
_OPTION_NUMBER = re.compile(r"(?i)\b(?:option\s+|P-Opt-)([0-9]+)")
_THE_RECOMMENDED = re.compile(r"(?i)\brecommended\s+option\b")


class References(NamedTuple):
    """The parts of a plan that one `coveredBy` text names."""

    stages: set[int]
    """The stages that are named with the word "stage", and not only through one of their steps."""
    names_something: bool
    unknown: list[str]
    """What it names that the plan does not have."""


class ReferenceReader:
    """Reads free text such as "Stage 2, steps 1-3", and checks it against one plan."""

    def __init__(self, plan: Plan) -> None:
        self._steps_in = {stage.stage: len(stage.steps) for stage in plan.stages}
        self._option_count = len(plan.option_candidates)
        names = "|".join(_name_pattern(option.name.strip()) for option in plan.option_candidates)
        self._option_name = re.compile(rf"(?<!\w)(?:{names})(?!\w)")

    def read(self, text: str) -> References:
        stages: set[int] = set()
        is_real = dict(self._steps_and_options(text))
        for listing in _STAGES.finditer(text):
            for name, first, last in _spans(listing, self._steps_in):
                within = [number for number in self._steps_in if first <= number <= last]
                is_real[f"stage {name}"] = len(within) == last - first + 1 > 0
                stages.update(within)
        names_something = any(is_real.values()) or bool(
            self._option_name.search(_THE_RECOMMENDED.sub("", text))
        )
        return References(stages, names_something, [n for n, real in is_real.items() if not real])

    def _steps_and_options(self, text: str) -> Iterator[tuple[str, bool]]:
        for stage, step in (s for listing in _STEPS.findall(text) for s in _STEP.findall(listing)):
            yield f"step {stage}.{step}", _number(step) in self._steps_of(stage)
        rest = _STEPS_THEN_STAGE.sub("", text)  # "Stage 1, step 2 of Stage 3" is no step 1.2.
        for listing in (*_STEPS_THEN_STAGE.finditer(text), *_STAGE_THEN_STEPS.finditer(rest)):
            steps = self._steps_of(listing["stage"])
            for name, first, last in _spans(listing, steps):
                yield (
                    f"step {listing['stage']}.{name}",
                    first in steps and last in steps[first - 1 :],
                )
        for option in _OPTION_NUMBER.finditer(text):
            if not self._option_name.match(text, option.start()):
                yield option[0], 1 <= _number(option[1]) <= self._option_count

    def _steps_of(self, stage: str) -> range:
        return range(1, self._steps_in.get(_number(stage), 0) + 1)


def _spans(listing: re.Match[str], real: Container[int]) -> Iterator[tuple[str, int, int]]:
    """Yield each number or range as it was written, with its first and its last number."""
    for span in _SPANS.finditer(_without_a_quantity(listing, real)):
        yield span[0], _number(span[1]), _number(span[2] or span[1])


def _without_a_quantity(listing: re.Match[str], real: Container[int]) -> str:
    """Drop a last number that counts something else, as in "Stage 2 - 3 new tests"."""
    numbers = listing["list"]
    end, noun = _LOOSE_END.search(numbers), _NOUN.match(listing.string, listing.end("list"))
    if not (end and noun):
        return numbers
    rest = numbers[: end.start()]
    # Korean has no plural to go by, and puts a particle right after a stage's number.
    names_one = not listing["plural"] and rest.isdigit() and noun["latin"]
    return rest if names_one or _number(end[1]) not in real else numbers


def _name_pattern(name: str) -> str:
    # An option named "A" is not named by every "a".
    return f"(?i:{re.escape(name)})" if len(name) > 2 else re.escape(name)


def _number(digits: str) -> int:
    return int(digits[:20])  # int() refuses thousands of digits, and twenty name nothing either.
