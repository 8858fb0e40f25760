"""Decides which stages may run at the same time."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from okstra.contracts.goal import Choice, StageGoal
from okstra.util.scopes import overlap
from okstra.util.text import join_limited

MERGED_STAGE = 0
"""The number of the extra stage that fixes what fails only once the others are merged."""


class StageOrder(NamedTuple):
    """One stage's place in the schedule: which stages it waits for, and which may run beside it."""

    unit: StageGoal
    after: list[int]
    """Stages that it does not depend on, and waits for because they may write the same files."""
    beside: list[int]

    @property
    def choice(self) -> Choice:
        if self.after:
            reason = f"its write scope overlaps that of {name_stages(self.after)}, so it waits"
        elif self.beside:
            reason = (
                f"it is independent of {name_stages(self.beside)}, and their scopes are disjoint"
            )
        else:
            reason = "no other stage can run beside it"
        is_parallel = bool(self.beside) and not self.after
        return Choice(choice="parallel", taken=is_parallel, reason=reason, stage=self.unit.stage)


def order_stages(units: Sequence[StageGoal]) -> list[StageOrder]:
    """Order the stages. Each waits only for earlier ones, so they cannot deadlock."""
    by_number = {unit.stage: unit for unit in units}
    graph = {unit.stage: [n for n in unit.depends_on if n in by_number] for unit in units}
    order = list(TopologicalSorter(graph).static_order())
    needs: dict[int, set[int]] = {}
    for number in order:
        needs[number] = set(graph[number]).union(*(needs[other] for other in graph[number]))

    def place(position: int, number: int) -> StageOrder:
        unit = by_number[number]
        free = [
            n for n in order if n != number and n not in needs[number] and number not in needs[n]
        ]
        overlapping = {n for n in free if overlap(unit.write_paths, by_number[n].write_paths)}
        return StageOrder(
            unit, [n for n in order[:position] if n in overlapping], sorted(set(free) - overlapping)
        )

    return [place(position, number) for position, number in enumerate(order)]


def name_stages(numbers: Sequence[int]) -> str:
    """Name stages in a sentence, as in "stage 2" or "stages 1, 3"."""
    noun = "stages" if len(numbers) > 1 else "stage"
    return f"{noun} {join_limited(list(map(str, numbers)))}"
