"""What the fork server would hide, since it has imported everything before a command starts."""

import ast
import graphlib
import json
import subprocess
import sys
from functools import cache
from importlib import import_module

import pytest

from tests.fork_server import SERVER_ENV, ForkedCommand, is_read_at_start_up
from tests.support import REPOSITORY, job

SOURCES = REPOSITORY / "src"


@cache
def imports_by_module():
    found = {}
    for path in SOURCES.glob("okstra/**/*.py"):
        name = ".".join(path.relative_to(SOURCES).with_suffix("").parts).removesuffix(".__init__")
        found[name] = list(imports_in(ast.parse(path.read_bytes()), is_lazy=False))
    return found


def imports_in(node, *, is_lazy):
    """Yield the module, the name taken from it, and whether a function does the importing."""
    match node:
        case ast.Import(names):
            yield from ((alias.name, None, is_lazy) for alias in names)
        case ast.ImportFrom(module, names):
            yield from ((module, alias.name, is_lazy) for alias in names)
        case ast.If(test=ast.Name("TYPE_CHECKING")) | ast.expr():
            pass
        case _:
            is_lazy = is_lazy or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            for child in ast.iter_child_nodes(node):
                yield from imports_in(child, is_lazy=is_lazy)


def test_any_module_can_be_imported_first_and_every_lazy_import_resolves():
    modules = imports_by_module()
    needs = {importer: set() for importer in modules}
    for importer, imports in modules.items():
        for module, name, is_lazy in imports:
            target = f"{module}.{name}" if f"{module}.{name}" in modules else module
            if not target.startswith("okstra"):
                continue
            assert target in modules, f"{importer} imports {target}"
            if not is_lazy:
                needs[importer].add(target)
            elif name and target == module:
                assert hasattr(import_module(module), name), f"{importer} imports {module}.{name}"
    graphlib.TopologicalSorter(needs).prepare()  # Raises an error that names a cycle.


SPY = """
import json, os, sys
from tests.fork_server import warm_up

read = set()

class Spy(type(os.environ)):
    def __getitem__(self, name):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc", "posixpath", "pathlib"):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith(("okstra", "tempfile")):
            read.add(name)
        return super().__getitem__(name)

os.environ.__class__ = Spy
warm_up()
print(json.dumps(sorted(read)))
"""


def test_the_fork_server_knows_every_variable_that_an_import_reads():
    output = subprocess.check_output([sys.executable, "-c", SPY], cwd=REPOSITORY, env=SERVER_ENV)
    read = json.loads(output)

    assert "OKSTRA_PORTABLE" in read
    assert [name for name in read if not is_read_at_start_up(name)] == []


@pytest.mark.parametrize("variables", [{}, {"PYTHONUNBUFFERED": "1"}])
def test_a_command_is_forked_unless_its_start_up_matters(project, variables):
    project.env |= variables | {"GREETING": "héllo"}
    command = project.start_dispatch([job("w", "echo $GREETING > seen; exit 3")])

    assert isinstance(command, ForkedCommand) is not bool(variables or project.real_exec)
    assert project.finish(command).code == 1
    assert project.read("seen") == "héllo\n"


LATE_MODELS = """
import sys
import okstra.cli.commands.worker_liveness
assert "okstra.contracts.workflow_spec" not in sys.modules
assert "okstra.contracts.pull_requests" not in sys.modules

from okstra.contracts.base import Model
Model.model_rebuild = None  # An import that built a model could deadlock with another thread.
import okstra.contracts.workflow_spec, okstra.contracts.pull_requests
"""


def test_the_models_of_workflows_are_imported_late_and_build_nothing_as_they_load():
    assert subprocess.run([sys.executable, "-c", LATE_MODELS], check=False).returncode == 0
