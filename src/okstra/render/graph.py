"""A directed graph in layers, and where its boxes and arrows go when it is drawn."""

import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from okstra.util.text import one_line

BOX_WIDTH, BOX_HEIGHT = 200, 68
GAP_ACROSS, GAP_DOWN = 20, 44
MARGIN = 28
FIRST_SCREEN = 920
"""A narrow row is centred within this, so that it is in view however wide the others are."""
TITLE_COLUMNS = 26

Slot = tuple[int, int]
"""A node and a layer: its box, or in a lower layer the lane in which its arrows pass through."""


class Node(NamedTuple):
    """A box of a graph, with the numbers of the nodes that it needs."""

    name: str
    title: str
    needs: Sequence[int]
    status: str = ""
    note: str = ""
    """The page shows it where there is no status."""
    style: str = ""
    anchor: str | None = None
    """Where a click on the box leads."""


@dataclass(frozen=True)
class Graph:
    """A block that shows numbered nodes, each below those that it needs. It may have cycles."""

    nodes: Mapping[int, Node]
    label: str
    """What a screen reader calls the picture."""
    cycle_hint: str

    @cached_property
    def layer(self) -> dict[int, int]:
        """Each node's layer, which lies below all that it needs, but for one edge per cycle."""
        layer: dict[int, int] = {}
        seen: set[int] = set()

        def place(number: int) -> None:  # It recurses no deeper than there are nodes.
            if number not in seen:
                seen.add(number)
                needs = self.nodes[number].needs
                for need in needs:
                    place(need)
                layer[number] = max((layer[n] + 1 for n in needs if n in layer), default=0)

        for number in self.nodes:
            place(number)
        return layer

    def edges(self) -> list[tuple[int, int]]:
        """Each edge, from the node that is needed to the one that needs it."""
        return [(need, number) for number, node in self.nodes.items() for need in node.needs]

    def closes_cycle(self, source: int, target: int) -> bool:
        return self.layer[source] >= self.layer[target]


class PlacedNode(NamedTuple):
    """A node with the top left corner of its box, and its title wrapped to fit."""

    number: int
    node: Node
    x: int
    y: int
    title_lines: list[str]


class Arrow(NamedTuple):
    """An edge, as the data of an SVG path."""

    path: str
    closes_cycle: bool = False


class Drawing:
    """The positions of a graph's boxes and arrows, in pixels."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._centres: dict[Slot, int] = {}
        rows = self._rows()
        inner = max(map(self._row_width, rows))
        for row in rows:
            self._place(row, within=min(inner, FIRST_SCREEN))
        self.width = inner + 2 * MARGIN
        self.height = _top(len(rows) - 1) + BOX_HEIGHT + MARGIN

    def boxes(self) -> list[PlacedNode]:
        boxes = []
        for number, node in self._graph.nodes.items():
            layer = self._graph.layer[number]
            left = self._centres[number, layer] - BOX_WIDTH // 2
            boxes.append(PlacedNode(number, node, left, _top(layer), _wrapped(node.title)))
        return boxes

    def lanes(self) -> list[str]:
        """Return the lanes' paths. A node's long arrows share one, to keep a dense graph small."""
        return [
            f"{self._path_down(number, (number, layer))}v{BOX_HEIGHT}"
            for number, layer in self._centres
            if layer != self._graph.layer[number]
        ]

    def arrows(self) -> list[Arrow]:
        graph = self._graph
        return [
            Arrow(self._path_up(source, target), closes_cycle=True)
            if graph.closes_cycle(source, target)
            else Arrow(self._path_down(source, (target, graph.layer[target])))
            for source, target in graph.edges()
        ]

    def _rows(self) -> list[list[Slot]]:
        layer = self._graph.layer
        last = dict(layer)
        for source, target in self._graph.edges():
            last[source] = max(last[source], layer[target] - 1)
        rows: dict[int, list[Slot]] = defaultdict(list)
        for number in sorted(layer):
            for depth in range(layer[number], last[number] + 1):
                rows[depth].append((number, depth))
        return [rows[depth] for depth in range(len(rows))]

    def _is_box(self, slot: Slot) -> bool:
        return self._graph.layer[slot[0]] == slot[1]

    def _row_width(self, row: list[Slot]) -> int:
        return BOX_WIDTH * sum(map(self._is_box, row)) + GAP_ACROSS * (len(row) - 1)

    def _place(self, row: list[Slot], within: int) -> None:
        left = MARGIN + max(0, within - self._row_width(row)) // 2
        for slot in sorted(row, key=self._mean_source_x):
            width = BOX_WIDTH if self._is_box(slot) else 0
            self._centres[slot] = left + width // 2
            left += width + GAP_ACROSS

    def _mean_source_x(self, slot: Slot) -> float:
        """Where a slot's arrows come from. Sorting a row by this leaves few crossings."""
        number, layer = slot
        sources = self._graph.nodes[number].needs if self._is_box(slot) else [number]
        above = [self._centres.get((source, layer - 1)) for source in sources]
        return fmean([x for x in above if x is not None] or [0])

    def _path_down(self, source: int, slot: Slot) -> str:
        """The path from the source's box or lane in the layer above to the top of `slot`."""
        start, end = self._centres[source, slot[1] - 1], self._centres[slot]
        bottom = _top(slot[1])
        top, middle = bottom - GAP_DOWN, bottom - GAP_DOWN // 2 - 4
        return f"M{start} {top}C{start} {middle} {end} {middle - 6} {end} {bottom - 8}v8"

    def _path_up(self, source: int, target: int) -> str:
        """The path of an arrow that closes a cycle, which runs up the right-hand side."""
        (x1, y1), (x2, y2) = self._right_side(source), self._right_side(target)
        bend = max(x1, x2) + MARGIN
        return f"M{x1} {y1 + 14}C{bend} {y1 + 14} {bend} {y2 - 14} {x2} {y2 - 14}"

    def _right_side(self, number: int) -> tuple[int, int]:
        layer = self._graph.layer[number]
        return self._centres[number, layer] + BOX_WIDTH // 2, _top(layer) + BOX_HEIGHT // 2


def _top(layer: int) -> int:
    return MARGIN + layer * (BOX_HEIGHT + GAP_DOWN)


def _wrapped(title: str) -> list[str]:
    """Wrap a title to two lines, since SVG cannot. A Korean letter takes about two columns."""
    title = one_line(title)
    is_wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in title)
    lines = textwrap.wrap(title, TITLE_COLUMNS // 2 + 1 if is_wide else TITLE_COLUMNS)
    return lines if len(lines) <= 2 else [lines[0], f"{lines[1][:-1]}…"]
