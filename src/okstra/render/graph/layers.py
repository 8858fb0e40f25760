"""The stages as a graph in layers. Edited data may hold a cycle, or name a stage that is not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from okstra.contracts.goal import StageGoal
from okstra.contracts.planning import Stage

Node = Stage | StageGoal


@dataclass(frozen=True)
class StageGraph:
    stages: dict[int, Node | None]
    """By number. None is a stage that is needed, and is not in the plan."""
    needs: dict[int, list[int]]
    layer: dict[int, int]

    def edges(self) -> list[tuple[int, int]]:
        """From the stage that is needed to the one that needs it."""
        return [(need, number) for number, needs in self.needs.items() for need in needs]

    def closes_cycle(self, source: int, target: int) -> bool:
        return self.layer[source] >= self.layer[target]


def stage_graph(plan_stages: Sequence[Node]) -> StageGraph:
    stages: dict[int, Node | None] = {}
    wanted: dict[int, set[int]] = defaultdict(set)
    for stage in plan_stages:
        stages.setdefault(stage.stage, stage)
        wanted[stage.stage].update(stage.depends_on)
    for number in sorted(set[int]().union(*wanted.values())):
        stages.setdefault(number, None)
    needs = {number: sorted(wanted[number]) for number in stages}
    return StageGraph(stages, needs, _layers(needs))


def _layers(needs: dict[int, list[int]]) -> dict[int, int]:
    """Each stage lies below all that it needs, but for one edge of each cycle."""
    layer: dict[int, int] = {}
    seen: set[int] = set()

    def place(number: int) -> None:  # No deeper than a plan has stages.
        if number not in seen:
            seen.add(number)
            for need in needs[number]:
                place(need)
            layer[number] = max((layer[n] + 1 for n in needs[number] if n in layer), default=0)

    for number in needs:
        place(number)
    return layer
