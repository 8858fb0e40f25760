"""The stages of a plan or of a goal, as a graph."""

from collections import defaultdict
from collections.abc import Sequence

from okstra.contracts.goal import StageGoal
from okstra.contracts.planning import Stage
from okstra.render.graph import Graph, Node
from okstra.render.i18n import Words


def stage_graph(stages: Sequence[Stage | StageGoal], words: Words) -> Graph:
    """Data that was edited may repeat a stage, or need one that it lacks. Both are drawn."""
    needs: dict[int, set[int]] = defaultdict(set)
    for stage in stages:
        needs[stage.stage].update(stage.depends_on)
    nodes: dict[int, Node] = {}
    for stage in stages:
        node = Node(
            words("plan.stage", stage=stage.stage),
            stage.title,
            sorted(needs[stage.stage]),
            note=words("plan.steps", count=len(stage.steps)),
            style="stage",
            anchor=f"stage-{stage.stage}",
        )
        nodes.setdefault(stage.stage, node)
    for number in sorted(set[int]().union(*needs.values()) - set(nodes)):
        name = words("plan.stage", stage=number)
        nodes[number] = Node(name, words("plan.no-such-stage"), [], style="unknown")
    return Graph(nodes, words("plan.graph"), words("plan.cycle"))
