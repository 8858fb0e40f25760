import json

import pytest

from tests.implementation.fixes.reviewed import ADD, CALC, CHECK, OLD_TEST, results
from tests.shop import Shop, ending

pytestmark = pytest.mark.real_cli

TEST = OLD_TEST.replace("calc.add(0, 0), 0", "calc.add(2, 2), 4").replace("zero", "four")
EDIT = {"file_path": "calc.py", "old_string": "a - b", "new_string": "a + b"}
NAMED = {"implementation": {"tests": [{"finding": "F-001", "command": f"{CHECK} test_add"}]}}
TURNS = [
    {"read": "calc.py"},
    {"call": ["Edit", EDIT]},
    {"call": ["Write", {"file_path": "test_add.py", "content": TEST}]},
    {"answer": json.dumps(NAMED)},
]


def test_review_fix_and_apply(project, mock_model):
    shop = Shop(project)
    project.write("calc.py", CALC)
    project.write("test_old.py", OLD_TEST)
    mock_model(turns=[{"answer": json.dumps({"findings": [ADD]})}])
    assert project.okstra("review", "--workers", "claude,codex").code == 0
    (project.home / "port").unlink()
    mock_model(turns=TURNS)

    done = project.okstra("fix", "--json")

    assert (ending(done), results(done)) == ((0, "passed"), {"F-001": "proved"})
    assert project.read("calc.py") == CALC
    shop.assert_valid()
    assert project.okstra("apply").code == 0
    assert project.read("calc.py") == CALC.replace("a - b", "a + b")
    assert project.read("test_add.py") == TEST
