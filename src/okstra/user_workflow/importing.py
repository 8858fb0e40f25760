"""From an import path such as `triage.py:triage` to the function, and back."""

import importlib
import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from okstra.user_workflow.tracebacks import describe_exception
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.text import digest_of, join_limited, nearest, quoted

Workflow = Callable[..., Awaitable[Any]]

being_imported: ContextVar[str | None] = ContextVar("being_imported", default=None)
"""The file or module whose top level is running now, because okstra imports it."""


def import_workflow(import_path: str, folder: Path) -> Workflow:
    """The function that `FILE.py:name` or `package.module:name` means, as seen from `folder`."""
    source, _, name = import_path.rpartition(":")
    if not (source and name):
        raise BadInput(
            f"found {quoted(import_path, 200)}, expected FILE.py:FUNCTION or MODULE:FUNCTION"
        )
    is_file = source.endswith(".py") or "/" in source
    if is_file and not (folder / source).is_file():
        raise BadInput(f"{import_path}: there is no file {folder / source}")
    importing = being_imported.set(source)
    try:
        module = _import_file(folder / source) if is_file else _import_module(source, folder)
    except (Exception, SystemExit) as error:
        cause = describe_exception(error)
        if is_file and "attempted relative import" in cause:
            cause += f"; name a part of a package as PACKAGE.MODULE:{name}"
        raise BadInput(f"{source} cannot be imported: {cause}") from None
    finally:
        being_imported.reset(importing)
    function: Workflow = _find(module, name, source)
    check_workflow(function, import_path)
    return function


def check_workflow(function: Any, label: str) -> None:
    """Refuse what is no async function, or has no parameter for the context."""
    if not _is_async(function):
        found = "a plain function" if inspect.isroutine(function) else "no function"
        if inspect.isasyncgenfunction(function):
            found = "a generator, since it has a `yield`"
        raise BadInput(f"{label} is {found}; a workflow is `async def name(ctx, ...)`")
    try:
        inspect.signature(function).bind_partial(None)
    except TypeError:
        raise BadInput(f"{label} must take the okstra.Context as its first parameter") from None


def _is_async(function: object) -> bool:
    """Many decorators wrap an async function in a plain one, which returns its coroutine."""
    if inspect.isfunction(function):
        function = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    return inspect.iscoroutinefunction(function)


def import_path_of(function: Workflow) -> str:
    """How another process would import the function. Not every function can be imported."""
    name = getattr(function, "__qualname__", "<partial>")
    module = sys.modules.get(getattr(function, "__module__", ""))
    if module and module.__package__ and module.__spec__:
        return f"{module.__spec__.name}:{name}"
    file = getattr(module, "__file__", None)
    return f"{os.path.relpath(file) if file else '<no file>'}:{name}"


def is_importable(function: Workflow) -> bool:
    """Whether `import_path_of` leads to this very function."""
    found: object = sys.modules.get(getattr(function, "__module__", ""))
    if not getattr(found, "__file__", None):
        return False
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found == function


def version_of(function: Workflow) -> str | None:
    """A digest of the file that defines the function, if it has one."""
    with suppress(OSError, TypeError):
        if file := inspect.getsourcefile(inspect.unwrap(function)):
            return digest_of(Path(file).read_text(errors="replace"))
    return None


def _import_file(path: Path) -> ModuleType:
    """Run a file as a module under its own name, so that its `__main__` block is skipped."""
    path = real_path(path)
    _search_first(path.parent)
    name = path.stem
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"okstra_workflow_{digest_of(str(path))[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Compiled here, because Python's cache misses an edit made in the same second as the last one.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _import_module(name: str, folder: Path) -> ModuleType:
    _search_first(folder)
    return importlib.import_module(name)


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _find(module: ModuleType, name: str, source: str) -> Any:
    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        known = [key for key, value in vars(module).items() if _is_async(value)]
        advice = f"its async functions are {join_limited(known)}" if known else "it has no workflow"
        if guess := nearest(name, known):
            advice = f'did you mean "{guess}"?'
        raise BadInput(f"{source} has no function {quoted(name)}; {advice}") from None
    return found
