"""The blocks that plans and receipts share: entries with labelled fields, and the stage graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from okstra.contracts.goal import StageGoal
from okstra.contracts.planning import Stage
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Fields,
    FieldValue,
    Inline,
    Paragraph,
    Prose,
    bold,
    chips,
    spaced,
)
from okstra.render.graph import Graph, Node
from okstra.render.i18n import Words

Facts = Sequence[tuple[str, FieldValue | None]]
"""Values, each with the name of its label in the catalogue."""


def headline(title: Inline, *tags: Inline, item_id: str | None = None) -> Inline:
    return chips(spaced(bold(item_id, "id") if item_id else None, title), *tags)


def entry(line: Inline, body: str = "", *details: Block, style: str = "") -> Box:
    """Make an entry of a title, some prose and any further blocks."""
    return Box([Paragraph(line, "title"), Prose(body), *details], style)


def entry_list(entries: Iterable[Block]) -> Bullets:
    return Bullets([*entries], "card rows entries")


def labelled(table: str, facts: Facts, words: Words) -> Fields:
    """The facts that have a value, with labels from that table of the catalogue."""
    return Fields([(words(f"{table}.{name}"), value) for name, value in facts if value])


def literal(text: str | None) -> Code:
    return Code([text] if text else [])


def stage_graph(stages: Sequence[Stage | StageGoal], words: Words) -> Graph:
    """Draw the stages. If edited data repeats a stage or needs an unknown one, that shows too."""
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
