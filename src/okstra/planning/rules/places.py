"""Locates faults in a plan, by paths such as `stages[0].steps[1]`."""

from collections.abc import Iterable, Iterator

from okstra.util.errors import Fault
from okstra.util.text import quoted

PLAN = "implementationPlanning"


def fault_at(place: str, message: str, suggestion: str | None = None) -> Fault:
    return Fault(message, key=f"{PLAN}.{place}", suggestion=suggestion)


def repeats(place: str, values: Iterable[str]) -> Iterator[Fault]:
    """Yield a fault for each repeated value. `place` is a whole key, with {} for the index."""
    first: dict[str, int] = {}
    for index, value in enumerate(values):
        if (earlier := first.setdefault(value.strip().casefold(), index)) != index:
            message = f"{quoted(value)} is a duplicate of {place.format(earlier)}; make it unique"
            yield Fault(message, key=place.format(index))


def texts_within(raw_plan: object) -> list[tuple[str, str]]:
    """List the location and the text of every string in a plan, in order."""
    texts, pending = [], [("", raw_plan)]
    while pending:
        place, node = pending.pop()
        if isinstance(node, str):
            texts.append((place.removeprefix("."), node))
        elif isinstance(node, dict):
            pending += ((f"{place}.{key}", child) for key, child in node.items())
        elif isinstance(node, list):
            pending += ((f"{place}[{index}]", child) for index, child in enumerate(node))
    return texts[::-1]
