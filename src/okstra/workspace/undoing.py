"""Taking changes out of a worktree, and keeping a copy where they may be somebody's work."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from okstra.workspace.changes import Changes, index_of_submodule, sort_out
from okstra.workspace.own_index import OwnIndex


def undo(index: OwnIndex, changes: Changes) -> None:
    """All but what git ignores, and what is in submodules."""
    index.remove([*changes.added, *changes.hidden, *changes.repositories, *changes.caches])
    index.restore([*changes.tracked, *changes.tracked_caches])


def as_patch(index: OwnIndex, changes: Changes, base: str, prefix: str = "") -> bytes:
    draft = OwnIndex(index.folder, index.git_dir, index.file.with_name("draft-index"))
    Path(f"{draft.file}.lock").unlink(missing_ok=True)
    shutil.copy2(index.file, draft.file)
    try:
        draft.stage(changes.writes)
        return draft.patch(base, prefix)
    finally:
        draft.file.unlink()


def undo_submodules(folder: Path, pins: Mapping[str, str], keep_in: Path) -> bytes:
    """Put each back at its commit. Return their changes as a patch."""
    patch = b""
    for path, pin in pins.items():
        if not (folder / path / ".git").exists():
            _move_aside(folder / path, keep_in / path)
            (folder / path).mkdir()
            continue
        index = index_of_submodule(folder / path)
        patch += as_patch(index, sort_out(index.scan(), index.folder, {}), pin, f"{path}/")
        index.git("checkout", "--quiet", "--force", "--recurse-submodules", "--detach", pin)
        index.git("clean", "--quiet", "-ffd")
    return patch


def unnest(folder: Path, repositories: list[str], keep_in: Path) -> None:
    """Make each a plain folder, since a commit cannot hold a repository's files."""
    for path in repositories:
        _move_aside(folder / path / ".git", keep_in / path / "git-dir")


def _move_aside(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
