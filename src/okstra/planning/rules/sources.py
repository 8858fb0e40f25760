"""Checks where each requirement comes from: the task, another requirement, or a project rule."""

import re
import unicodedata
from collections.abc import Iterator

from okstra.contracts.planning import Plan, Requirement
from okstra.planning.rules.places import fault_at
from okstra.util.errors import Fault
from okstra.util.text import one_line, quoted

WHOLE_TASK = "Task"
"""The heading under which workers see the task, so it holds for a task that has none."""

_HEADINGS_SHOWN = 20
_FRONT_MATTER = re.compile(r"(?s)\A---\r?\n\w[\w-]*:.*?\n---[ \t]*(?:\r?\n|\Z)")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_ATX = re.compile(r" {0,3}#{1,6}[ \t]+(.*)")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-+)\s*")
_NOT_A_PARAGRAPH = re.compile(r"\s*$| {4}|\t|\s*(?:[-*+] |>|[0-9]+[.)] )")
_MARKS = " #:.\"'\u201c\u201d\u2018\u2019"
_EMPHASIS = str.maketrans("", "", "*_`")


def source_faults(plan: Plan, task: str | None) -> Iterator[Fault]:
    """Find the faults in the requirements' sources. Without `task`, any heading is accepted."""
    rows = plan.requirement_coverage
    headings = {_folded(text): text for text in [WHOLE_TASK, *_headings_of(task or "")]}
    choices = ", ".join(map(quoted, list(headings.values())[:_HEADINGS_SHOWN]))
    ids, parents = {row.id for row in rows}, {}
    for index, row in enumerate(rows):
        place = f"requirementCoverage[{index}].source"
        kind, _, name = (part.strip() for part in row.source.partition(":"))
        if not name or kind not in ("brief", "derived", "contract"):
            expected = Requirement.model_fields["source"].description
            yield fault_at(place, f"found {quoted(row.source)}, expected {expected}")
        elif kind == "brief" and task is not None and _folded(name) not in headings:
            yield fault_at(place, f"the task has no heading {quoted(name)}; use one of {choices}")
        elif kind == "derived" and name not in ids:
            yield fault_at(place, f"no requirement is {quoted(name)}; name the id of another row")
        elif kind == "derived":
            parents[row.id] = name
    positions = {row.id: index for index, row in enumerate(rows)}
    for cycle in _cycles(parents):
        yield fault_at(
            f"requirementCoverage[{positions[cycle[0]]}].source",
            f"the sources form a cycle, {one_line(' -> '.join(cycle))}; "
            'give one of them a "brief:" or "contract:" source',
        )


def _headings_of(markdown: str) -> Iterator[str]:
    """Yield the headings of a Markdown text, in both of their forms, outside code fences."""
    fence, paragraph = "", ""
    for line in _FRONT_MATTER.sub("", markdown.removeprefix("\ufeff")).splitlines():
        above, paragraph = paragraph, ""
        if fence:
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif heading := _ATX.match(line):
            yield heading[1].strip()
        elif _UNDERLINE.fullmatch(line):
            yield from filter(None, [above])
        elif not _NOT_A_PARAGRAPH.match(line):
            paragraph = line.strip()


def _folded(heading: str) -> str:
    words = unicodedata.normalize("NFKC", heading).casefold().translate(_EMPHASIS).split()
    return " ".join(words).strip(_MARKS)


def _cycles(parents: dict[str, str]) -> Iterator[list[str]]:
    unvisited = dict(parents)
    for name in parents:
        chain = [name]
        while chain[-1] in unvisited:
            chain.append(unvisited.pop(chain[-1]))
        if chain[-1] in chain[:-1]:
            yield chain[chain.index(chain[-1]) :]
