"""The picture of the stage graph."""

import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.planning import Stage
from okstra.planning.report.entries import stage_graph
from okstra.render.graph import BOX_HEIGHT, BOX_WIDTH, Drawing
from okstra.render.i18n import Words
from okstra.render.markdown import fragment
from tests.planning.report.samples import diamond, planned, stage
from tests.review.report.samples import RENDERERS


def graph_of(stages):
    return stage_graph([Stage.model_validate(data) for data in stages], Words("en"))


def test_a_diamond_has_three_layers():
    assert graph_of(diamond()).layer == {1: 0, 2: 1, 3: 1, 4: 2}


def test_one_edge_of_a_cycle_is_marked():
    graph = graph_of([stage(1, 3), stage(2, 1), stage(3, 2), stage(4, 3)])

    assert sum(graph.closes_cycle(*edge) for edge in graph.edges()) == 1


def test_an_arrow_passes_beside_a_stage_that_it_skips():
    drawing = Drawing(graph_of([stage(1), stage(2, 1), stage(3, 1, 2)]))

    (lane,) = drawing.lanes()
    across = int(re.search(r"(\d+) \d+v", lane)[1])
    skipped = drawing.boxes()[1]
    assert not skipped.x <= across <= skipped.x + BOX_WIDTH


numbers = st.integers(1, 9)


@given(st.lists(st.tuples(numbers, st.lists(numbers, max_size=4)), min_size=1, max_size=8))
def test_any_graph_is_drawn_whole_with_no_box_on_another(rows):
    drawing = Drawing(graph_of([stage(number, *needs) for number, needs in rows]))

    boxes = drawing.boxes()
    assert {box.number for box in boxes} == {n for one, needs in rows for n in (one, *needs)}
    assert len(drawing.arrows()) == len({(n, one) for one, needs in rows for n in needs})
    for box in boxes:
        assert 0 < box.x < drawing.width - BOX_WIDTH
        assert 0 < box.y < drawing.height - BOX_HEIGHT
    for one, other in combinations(boxes, 2):
        assert abs(one.x - other.x) > BOX_WIDTH or abs(one.y - other.y) > BOX_HEIGHT


@pytest.mark.parametrize(
    ("stages", "boxes", "arrows"),
    [
        pytest.param([stage(1)], 1, 0, id="one"),
        pytest.param([stage(1, 1, 7)], 2, 2, id="itself-and-an-unknown"),
        pytest.param([stage(n, n % 200 + 1) for n in range(1, 201)], 200, 200, id="ring"),
        pytest.param([stage(n) for n in range(1, 201)], 200, 0, id="side-by-side"),
    ],
)
def test_both_formats_draw_every_stage_and_edge(stages, boxes, arrows):
    text, page = (RENDERERS[name](planned(stages=stages)) for name in ("md", "html"))

    assert len(re.findall(r'(?m)^  S\d+\["', text)) == page.count("<g class=") == boxes
    assert len(re.findall(r"(?m)^  S\d+ -", text)) == page.count("marker-end=") == arrows


@pytest.mark.parametrize(
    "title", ['"] --> X["', "a\n```\nb", "<script>", "%%{init: {}}%%", "`#35;`", "direction LR"]
)
def test_a_title_cannot_leave_its_label(title):
    _, _, node, _ = fragment([graph_of([stage(1, title=title)])]).split("\n")

    label = re.fullmatch(r'  S1\["Stage 1 · ((?:[\w -]|#\d+;)+)"\]', node)[1]
    assert "direction " not in label
    assert re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) == " ".join(title.split())
