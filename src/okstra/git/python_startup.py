"""An import hook that makes Python load the worktree's code instead of the user's checkout.

okstra never imports this file. `redirect.py` copies it to a folder on a job's `PYTHONPATH` as
`sitecustomize.py`, so that every Python of the job runs it on starting, after the `.pth` files of
its editable installs. That Python is the project's, so this keeps to the standard library of 3.7.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import machinery, util

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

HERE = os.path.dirname(__file__)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def _containing_entry(path: str, entries: set[str]) -> str | None:
    """Return the one of `entries` that is `path` or a folder above it."""
    while path not in entries and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path if path in entries else None


def _listed(name: str) -> list[str]:
    with open(os.path.join(HERE, name), "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


class PathMap:
    """The mapping of paths between the user's checkouts and the worktree that replaces them."""

    def __init__(self) -> None:
        self.worktree, *self.checkouts = _listed("places")
        self._ignored = set(_listed("ignored"))
        # A folder on the path that git knows nothing of is a library, and no part of the project.
        untracked = set(_listed("untracked"))
        holders = {_containing_entry(os.path.realpath(entry), untracked) for entry in sys.path}
        self._libraries = {
            folder for folder in holders if folder and not os.path.exists(self._in_worktree(folder))
        }
        prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
        self._libraries |= {HERE, *filter(self.is_ignored, prefixes)}

    def is_in_checkout(self, path: str) -> bool:
        """Return whether a path is in a user's checkout, and not in an environment there."""
        path = os.path.realpath(path)
        is_installed = "site-packages" in path.split(os.sep) or _containing_entry(
            path, self._libraries
        )
        return not is_installed and self._in_worktree(path) != path

    def moved(self, path: str) -> str | None:
        """Return a path's place in the worktree, existing or not, or None if it is not moved."""
        path = os.path.realpath(path)
        is_source = self.is_in_checkout(path) and not self.is_ignored(path)
        return self._in_worktree(path) if is_source else None

    def is_ignored(self, path: str) -> bool:
        return _containing_entry(path, self._ignored) is not None

    def original(self, path: str) -> str | None:
        """Map a path in the worktree back to the user's checkout."""
        path = os.path.realpath(path)
        is_ours = _is_within(path, self.worktree)
        return self.checkouts[0] + path[len(self.worktree) :] if is_ours else None

    def _in_worktree(self, path: str) -> str:
        checkout = _containing_entry(path, {self.worktree, *self.checkouts})
        return self.worktree + path[len(checkout) :] if checkout else path


class ReadOnlyLoader(machinery.SourceFileLoader):
    """A source loader that leaves no `__pycache__` in the user's checkout."""

    def set_data(self, *arguments: Any, **options: Any) -> None:
        pass


class CheckoutFinder:
    """The finder for a folder of the checkout that is on `sys.path` or a package's `__path__`."""

    def __init__(self, places: PathMap, folder: str) -> None:
        if not (places.is_in_checkout(folder) and os.path.isdir(folder)):
            raise ImportError  # This is how a path hook declines.
        self._places, moved = places, places.moved(folder)
        self._finder = _file_finder(moved or folder, is_writable=moved is not None)

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        # An ignored folder may hold links to the sources, as setuptools' strict mode makes.
        return _redirected(self._places, self._finder.find_spec(name))

    def invalidate_caches(self) -> None:
        self._finder.invalidate_caches()

    def iter_modules(self, prefix: str = "") -> Any:
        """List the folder's modules. Only `pkgutil` calls this, so it is already imported."""
        return sys.modules["pkgutil"].iter_importer_modules(self._finder, prefix)


class GeneratedFinder:
    """The last finder, for a module that a build left in the checkout, such as `_version.py`."""

    def __init__(self, places: PathMap) -> None:
        self._places = places

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        for folder in filter(None, map(self._places.original, path or sys.path)):
            spec = _file_finder(folder, is_writable=False).find_spec(name)
            if spec and spec.origin and self._places.is_ignored(spec.origin):
                with suppress(OSError), open(os.path.join(HERE, "borrowed"), "ab") as record:
                    record.write(os.fsencode(spec.origin) + b"\0")
                return spec
        return None


def _file_finder(folder: str, *, is_writable: bool) -> machinery.FileFinder:
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader if is_writable else ReadOnlyLoader, machinery.SOURCE_SUFFIXES),
    )


def _redirected(places: PathMap, spec: ModuleSpec | None) -> ModuleSpec | None:
    """Return the spec of the same module in the worktree, or None if the branch lacks it."""
    moved = places.moved(spec.origin) if spec and spec.origin and spec.has_location else None
    if spec is None or moved is None:
        return spec
    # The branch may have made a package of a module, or the reverse.
    stem = os.path.splitext(moved)[0]
    stem = os.path.dirname(stem) if os.path.basename(stem) == "__init__" else stem
    for file in (os.path.join(stem, "__init__.py"), stem + ".py", moved):
        if os.path.isfile(file):
            return util.spec_from_file_location(spec.name, file)
    return None


def _redirecting(places: PathMap, find_spec: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: _redirected(places, find_spec(*arguments, **options))


def _search_path(places: PathMap) -> Iterator[str]:
    for entry in sys.path:
        moved = places.moved(entry) if os.path.isabs(entry) and os.path.exists(entry) else None
        yield moved or entry
        # A legacy editable install keeps its metadata and entry points beside the sources.
        names = os.listdir(entry) if moved and os.path.isdir(entry) else []
        if any(name.endswith((".egg-info", ".dist-info")) for name in names):
            yield entry


def _install() -> None:
    places = PathMap()
    sys.path[:] = _search_path(places)
    sys.path_hooks.insert(0, lambda folder: CheckoutFinder(places, folder))
    sys.path_importer_cache.clear()
    built_in = (machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder)
    finder: Any
    for finder in sys.meta_path:
        if finder not in built_in:
            # Patched in place, since a finder's owner may look for it in the list.
            with suppress(AttributeError):
                finder.find_spec = _redirecting(places, finder.find_spec)
    sys.meta_path.append(GeneratedFinder(places))


def _run_hidden_sitecustomize() -> None:
    """Run the environment's own `sitecustomize`, which this file shadows."""
    spec = machinery.PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(HERE) + 1 :])
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _install()
    _run_hidden_sitecustomize()
