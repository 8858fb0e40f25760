from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.goal import StageGoal
from okstra.implementation.rules.goals.ordering import order_stages


def unit(number, scope, *after):
    return StageGoal(stage=number, title="", write_paths=[scope], checks=[], depends_on=list(after))


def test_only_independent_stages_with_disjoint_scopes_run_at_once():
    units = [unit(1, "a"), unit(2, "a/b.py"), unit(3, "c"), unit(4, "a", 1, 2, 3)]

    planned = {turn.unit.stage: (turn.after, turn.choice.taken) for turn in order_stages(units)}

    assert planned == {1: ([], True), 2: ([1], False), 3: ([], True), 4: ([], False)}


@st.composite
def graphs(draw):
    order = draw(st.permutations(range(1, 7)))
    return [
        unit(number, draw(st.sampled_from("ab")), *(n for n in order[:at] if draw(st.booleans())))
        for at, number in enumerate(order)
    ]


@given(graphs())
def test_no_stage_waits_for_a_later_one(units):
    started = set()
    for turn in order_stages(sorted(units, key=lambda each: each.stage)):
        assert {*turn.unit.depends_on, *turn.after} <= started
        started.add(turn.unit.stage)
    assert len(started) == len(units)
