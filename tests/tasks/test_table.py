"""The table of task types, and the recipe and the examples in the docs."""

import re
import sys
import textwrap
import tomllib
from types import ModuleType

import pytest

import okstra
from okstra.tasks.table import TASK_TYPES, task_type_named
from okstra.testing import Exit, Script
from okstra.workflow.task_type import SimpleRequest, TaskType
from tests.support import REPOSITORY

SOURCES = REPOSITORY / "src/okstra"


def code_in(page, after):
    text = (REPOSITORY / "docs" / page).read_text().partition(after)[2]
    return textwrap.dedent(re.search(r"```python\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)[1])


def rows_of_packages():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    return [row.split(" | ") for row in layers]


def test_every_package_has_a_row_or_is_a_task_type_that_nothing_imports():
    in_rows = {name for row in rows_of_packages() for name in row}
    packages = {path.stem for path in SOURCES.glob("[!_]*") if path.name != "py.typed"}
    others = packages - in_rows - {"schemas"}

    assert others <= {place.split(".")[1] for place in TASK_TYPES.values()}
    for path in SOURCES.rglob("*.py"):
        imported = set(re.findall(r"(?m)^ *(?:from|import) okstra\.(\w+)", path.read_text()))
        assert imported & others <= {path.relative_to(SOURCES).parts[0]}, path


def test_the_kernel_and_the_core_name_no_task_type():
    rows = rows_of_packages()
    # `contracts` holds the stored formats, and the reports of these task types are among those.
    core = {name for row in rows[rows.index(["workflow"]) :] for name in row} - {"contracts"}
    # One of the kernel's own verbs is `ask`.
    name = re.compile("|".join(f'"{name}"' for name in TASK_TYPES if name != "ask"))

    naming = [
        str(path.relative_to(SOURCES))
        for package in core
        for path in (SOURCES / package).rglob("*.py")
        if name.search(path.read_text())
    ]

    assert naming == []


@pytest.mark.parametrize("name", TASK_TYPES)
def test_each_line_leads_to_a_task_type(name):
    assert callable(task_type_named(name).workflow)


async def test_the_recipe_for_a_task_type_works(monkeypatch):
    module = ModuleType("changelog_task")
    exec(code_in("architecture.md", "## Add a task type"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(TASK_TYPES, "changelog", "changelog_task:CHANGELOG")
    script = Script({"log": "abc Fix refunds", "draft": Exit(1)})
    request = SimpleRequest(task_type="changelog", task="Draft the notes", workers=["claude"])

    with pytest.raises(Exception, match="there is no draft"):
        await script.run_task(request)
    script.answers["draft"] = ["Refunds work."]

    assert (await script.resume(retry_failed=True)).result == ["Refunds work."]
    assert "Draft the notes\n\nabc Fix refunds" in script.prompts["draft"]


async def _ask_and_look_away(ctx):
    return (await ctx.ask("q", "Well?", provider="claude")).value


CARELESS = TaskType(_ask_and_look_away)


async def test_no_task_type_completes_with_a_value_that_its_budget_cut_short(monkeypatch):
    monkeypatch.setitem(TASK_TYPES, "careless", f"{__name__}:CARELESS")
    request = SimpleRequest(task_type="careless", task="?", workers=["claude"], budget_usd=0)

    with pytest.raises(okstra.RunFailed, match="q could not run: the budget is spent"):
        await Script().run_task(request)


async def test_the_manuals_test_of_its_first_workflow_passes(monkeypatch):
    module = ModuleType("triage")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for heading in ("# Your own workflows", "## Testing a workflow"):
        exec(code_in("reference/workflows.md", heading), vars(module))

    await module.test_triage()
