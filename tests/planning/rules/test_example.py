import pytest

from okstra.planning.rules.example import example_plan, example_report
from okstra.planning.rules.faults import plan_faults
from okstra.planning.rules.items import extract, kind_of
from okstra.planning.rules.verification import verify


def test_it_has_an_item_of_every_kind_in_order():
    kinds = dict.fromkeys(kind_of(item.id) for item in extract(example_plan()))
    assert list(kinds) == ["Opt", "Step", "Dep", "Val", "Rb", "Req", "Var", "Prep"]


@pytest.mark.parametrize("task", [None, "", "Why?", "# Goal\nShip it."])
def test_it_is_valid_for_any_task_without_tickets(task):
    assert plan_faults(example_plan(), [], task) == []


def test_its_report_passes():
    assert verify(example_report(), None) == (("passed", [], [], []), [])
