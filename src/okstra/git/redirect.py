"""The redirect, which points a job's search paths at its worktree, not the user's checkout."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from okstra.git import bypass
from okstra.git.command import nul_separated
from okstra.git.repository import Repository
from okstra.git.untracked import ignored_in, untracked_in
from okstra.git.worktree_admin import Worktree, delete
from okstra.util.files import real_path
from okstra.util.text import join_limited

_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "PERL5LIB", "RUBYLIB")
_STARTUP_FILE = Path(__file__).with_name("python_startup.py")
_STARTUP_VARIABLE = "OKSTRA_PYTHON_STARTUP"
_SHEBANG_BYTES = 1024


def keeping_redirect(command: str) -> str:
    """Rewrite a shell command so that its `PYTHONPATH=` assignments keep our startup folder."""
    ours = f'"${{{_STARTUP_VARIABLE}:+${_STARTUP_VARIABLE}:}}"'
    return bypass.replace_assignments(command, f"PYTHONPATH={ours}")


class Redirect:
    """The environment that makes a job run its worktree's code instead of the user's checkout.

    Without it, a check would not test the commit. The constructor blocks.
    """

    def __init__(self, repo: Repository, folder: Path) -> None:
        worktree = Worktree.of(repo, folder)
        self._repo, self._worktree = repo, worktree.folder
        self._checkouts = bypass.checkouts_of(repo)
        self._overlays: dict[Path, str] = {}
        self._ignored, self._untracked = self._listed_by(ignored_in), self._listed_by(untracked_in)
        self._startup = worktree.records / "python"
        self._has_python = bool(worktree.names("ls-files", "-z", "*.py"))
        delete(self._startup)
        if self._has_python:
            self._write_startup()

    def add_overlays(self, command: str, env: Mapping[str, str]) -> None:
        """Make overlays of the user's virtual environments, if `command` may drop `PYTHONPATH`.

        They are not made otherwise, since an overlay changes `sys.prefix`.
        """
        venvs = list(filter(bypass.is_venv, bypass.editable_on(self._repo, self._path(env))))
        if venvs and self._has_python and bypass.may_drop_redirect(command, self._worktree):
            for number, environment in enumerate(venvs):
                overlay = self._startup / f"venv-{number}"
                _make_overlay(environment, overlay, self._startup)
                self._overlays[environment / "bin"] = str(overlay / "bin")

    def variables(self, env: Mapping[str, str], *, is_agent: bool) -> dict[str, str]:
        paths = {
            name: [self._moved(entry) for entry in env[name].split(os.pathsep)]
            for name in _SEARCH_PATHS
            if env.get(name)
        }
        if self._has_python:
            paths[_STARTUP_VARIABLE] = [str(self._startup)]
            paths["PYTHONPATH"] = [str(self._startup), *paths.get("PYTHONPATH", [])]
        if env.get("PATH") and not is_agent:  # The work must not be able to replace an agent's CLI.
            paths["PATH"] = [self._overlays.get(Path(entry), entry) for entry in self._path(env)]
        return {name: os.pathsep.join(entries) for name, entries in paths.items()}

    def notes(self) -> list[str]:
        """Return a note on the generated modules that the job's Python took from the checkout."""
        with suppress(OSError):
            paths = os.fsdecode((self._startup / "borrowed").read_bytes()).split("\0")[:-1]
            names = sorted({os.path.relpath(path, self._repo.root) for path in paths})
            return [
                f"Python took these from your checkout, as git ignores them: {join_limited(names)}"
            ]
        return []

    def _path(self, env: Mapping[str, str]) -> list[str]:
        """Return `PATH` with each folder of the checkout preceded by its place in the worktree.

        The checkout's folder stays, for the tools that were installed there.
        """
        pairs = ((self._moved(entry), entry) for entry in os.get_exec_path(env))
        return [entry for pair in pairs for entry in dict.fromkeys(pair)]

    def _listed_by(self, list_in: Callable[[Path], list[str]]) -> set[Path]:
        """List paths of every checkout, except a folder such as `.worktrees` that holds one."""
        paths = (top / path for top in self._checkouts for path in list_in(top))
        return set(paths) - {self._repo.top, *self._repo.top.parents}

    def _moved(self, entry: str) -> str:
        """Map a search path's entry to the worktree.

        What git does not track, such as `node_modules`, stays unless the worktree has it too.
        """
        if not os.path.isabs(entry):
            return entry
        path = real_path(Path(entry))
        places = {self._worktree, *self._checkouts}
        if (top := next((p for p in (path, *path.parents) if p in places), None)) is None:
            return entry
        in_worktree, lineage = self._worktree / path.relative_to(top), {path, *path.parents}
        is_tracked = lineage.isdisjoint(self._ignored) and lineage.isdisjoint(self._untracked)
        return str(in_worktree) if is_tracked or os.path.exists(in_worktree) else entry

    def _write_startup(self) -> None:
        self._startup.mkdir(parents=True)
        shutil.copyfile(_STARTUP_FILE, self._startup / "sitecustomize.py")
        self._write_list("places", [self._worktree, *self._checkouts])
        self._write_list("ignored", self._ignored)
        self._write_list("untracked", self._untracked)

    def _write_list(self, name: str, paths: Iterable[Path]) -> None:
        (self._startup / name).write_bytes(nul_separated(paths))


def _make_overlay(environment: Path, overlay: Path, startup: Path) -> None:
    """Make a virtual environment that is the user's `environment` with the redirect built in.

    Python reads a `.pth` file even under `-I`, or with another `PYTHONPATH`. okstra may not put one
    in the user's environment, so it makes one of its own, which takes every package from theirs.
    `startup` is the folder of the `sitecustomize` module.
    """
    (overlay / "bin").mkdir(parents=True)
    shutil.copyfile(environment / "pyvenv.cfg", overlay / "pyvenv.cfg")
    for packages in environment.glob("lib/*/site-packages"):
        own = overlay / packages.relative_to(environment)
        own.mkdir(parents=True)
        (own / "okstra.pth").write_text(
            f"import site, sys; site.addsitedir({str(packages)!a}); "
            f"{str(startup)!a} in sys.path or sys.path.insert(0, {str(startup)!a})\n"
        )
    for entry in environment.iterdir():
        if entry.name not in ("bin", "lib", "lib64", "pyvenv.cfg"):
            (overlay / entry.name).symlink_to(entry)
    (overlay / "lib64").symlink_to("lib")
    for program in (environment / "bin").iterdir():
        if _is_script_of(environment, program):
            _copy_script(program, overlay / "bin")
        else:
            (overlay / "bin" / program.name).symlink_to(program)


def _is_script_of(environment: Path, program: Path) -> bool:
    if not os.path.isfile(program):
        return False
    with program.open("rb") as file:
        start = file.read(_SHEBANG_BYTES)
    return start.startswith(b"#!") and os.fsencode(f"{environment.name}/bin/python") in start


def _copy_script(script: Path, folder: Path) -> None:
    """Copy a script so that it runs the overlay's Python.

    A shebang cannot hold a space, so the header is written for both the shell and Python to read.
    """
    python = shlex.quote(str(folder / "python"))
    header = f"#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n"
    (copy := folder / script.name).write_bytes(os.fsencode(header) + script.read_bytes())
    shutil.copymode(script, copy)
