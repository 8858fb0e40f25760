"""The search for files that a failed check needs, and that only the user's checkout has."""

import os
from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.base import Model
from okstra.git.missing_names import MissingNames
from okstra.git.repository import Repository
from okstra.git.untracked import ignored_in, untracked_in
from okstra.util.files import real_path

_BUILD_OUTPUTS = frozenset({"build", "_build", "dist", "out", "output", "target", "coverage"})


class Missing(Model):
    """A file or a folder that set-up would have to bring into a worktree."""

    path: str
    """The path, relative to the project root."""
    source: str
    """The absolute path in the user's checkout."""
    is_ignored: bool
    program: str | None = None
    """The program in this virtual environment that the check calls by its bare name, if any."""


def find_missing(repo: Repository, worktree: Path, missing_names: MissingNames) -> list[Missing]:
    ignored = {Path(entry) for entry in ignored_in(repo.top)}
    others = sorted({*ignored, *map(Path, untracked_in(repo.top))})
    environments = [path for path in others if _is_environment(repo.top / path)]
    worktree, found = real_path(worktree), dict[Path, Missing]()
    for path, program in _candidates(repo, worktree, missing_names, environments):
        if not os.path.lexists(repo.top / path) or os.path.lexists(worktree / path):
            continue
        # All of an environment or an ignored folder is needed, and not just this file of it.
        whole = next((p for p in reversed(path.parents) if p in {*environments, *ignored}), path)
        if whole.name in _BUILD_OUTPUTS and whole in ignored - {*environments}:
            continue  # The task may be to fix the build, and an old build would hide the fault.
        if os.path.lexists(worktree / whole):
            whole = path
        found.setdefault(
            whole,
            Missing(
                path=repo.project_path(bytes(whole)),
                source=str(repo.top / whole),
                is_ignored=whole in environments or bool({whole, *whole.parents} & ignored),
                program=program,
            ),
        )
    return list(found.values())


def _candidates(
    repo: Repository, worktree: Path, missing_names: MissingNames, environments: list[Path]
) -> Iterator[tuple[Path, str | None]]:
    """Yield the paths that might be missing, relative to the repository's top folder."""

    def resolved(names: list[str], start: Path) -> list[Path]:
        paths = (Path(os.path.normpath(worktree / start / name)) for name in names)
        return [path.relative_to(worktree) for path in paths if path.is_relative_to(worktree)]

    for environment in environments:
        # The check may have gone into the environment's folder, as with `cd` or `make -C`.
        for start in (Path(repo.prefix), environment.parent):
            named = resolved([*missing_names.paths, *missing_names.earlier_paths], start)
            yield from ((path, None) for path in named if path.is_relative_to(environment))
        if environment.name == "node_modules":
            yield from ((environment / ".bin" / name, None) for name in missing_names.programs)
            yield from ((environment / name, None) for name in missing_names.node_packages)
        else:
            yield from ((environment / "bin" / name, name) for name in missing_names.programs)
    yield from ((path, None) for path in resolved(missing_names.paths, Path(repo.prefix)))


def _is_environment(folder: Path) -> bool:
    return folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg")
