"""The undoing of changes in a worktree, with a copy kept where they may be somebody's work."""

import shutil
from pathlib import Path

from okstra.git.changes import WorktreeChanges, classify_changes, index_of_submodule, is_within
from okstra.git.file_stats import Stamps
from okstra.git.own_index import OwnIndex
from okstra.util import files


def undo(index: OwnIndex, changes: WorktreeChanges) -> None:
    """Undo all changes, except to files that git ignores and to submodules."""
    index.remove([*changes.added, *changes.hidden, *changes.repositories, *changes.caches])
    index.restore([*changes.tracked, *changes.tracked_caches])


class Undoer:
    """An undo that keeps what it removes, in `<name>.patch` or else in `<name>.kept/`."""

    def __init__(self, index: OwnIndex, setup_files: Stamps, name: str) -> None:
        self._index, self._folder, self._setup_files = index, index.folder, setup_files
        self._patch_file, self._kept = Path(f"{name}.patch"), Path(f"{name}.kept")

    def undo_and_keep(self, changes: WorktreeChanges, base: str) -> Path:
        """Undo all changes, and return the patch file that keeps them."""
        self._unnest(changes)
        patch = _as_patch(self._index, changes, base) + self.undo_submodules(changes)
        files.write_atomically(self._patch_file, patch)
        undo(self._index, changes)
        return self._patch_file

    def undo_what_no_commit_holds(self, changes: WorktreeChanges) -> None:
        if patch := self.undo_submodules(changes):
            files.write_atomically(self._patch_file, patch)
        self._unnest(changes)

    def undo_submodules(self, changes: WorktreeChanges) -> bytes:
        """Put each changed submodule back at its commit. Return their changes as a patch."""
        if not changes.submodules:
            return b""
        _, pins = self._index.links_and_submodules()
        changed = dict.fromkeys(changes.submodules)
        return b"".join(self._undo_submodule(path, pins[path]) for path in changed)

    def _undo_submodule(self, path: str, pin: str) -> bytes:
        folder = self._folder / path
        if not (folder / ".git").exists():
            _move_aside(folder, self._kept / path)
            folder.mkdir()
            return b""
        index = index_of_submodule(folder)
        patch = _as_patch(index, classify_changes(index.scan(), folder, {}), pin, f"{path}/")
        index.git("checkout", "--quiet", "--force", "--recurse-submodules", "--detach", pin)
        index.git("clean", "--quiet", "-ffd")
        return patch

    def _unnest(self, changes: WorktreeChanges) -> None:
        """Make each nested repository a plain folder, whose files then count as added."""
        while nested := changes.repositories:
            for path in nested:
                _move_aside(self._folder / path / ".git", self._kept / path / "git-dir")
            found = classify_changes(self._index.scan(), self._folder, self._setup_files)
            changes.added += [path for path in found.added if is_within(path, nested)]
            changes.repositories = found.repositories


def _as_patch(index: OwnIndex, changes: WorktreeChanges, base: str, prefix: str = "") -> bytes:
    draft = OwnIndex(index.folder, index.git_dir, index.file.with_name("draft-index"))
    Path(f"{draft.file}.lock").unlink(missing_ok=True)
    shutil.copy2(index.file, draft.file)
    try:
        draft.stage(changes.writes)
        return draft.patch(base, prefix)
    finally:
        draft.file.unlink()


def _move_aside(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
