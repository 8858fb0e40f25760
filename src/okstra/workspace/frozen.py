"""Freezing a project's files, and making throwaway copies of them.

New git objects go to a store of the run's own, so the user's repository gains nothing.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from okstra.contracts.inquiry import Change, FrozenTree
from okstra.contracts.plan import ThrowawayCopy
from okstra.errors import BadInput
from okstra.rules.text import quoted
from okstra.store.files import real_path
from okstra.store.layout import RunLayout
from okstra.workspace.git import GitError, git, sparing_empty_repositories

_MAX_DIFF_CHARACTERS = 200_000
_DIFF = ("diff-tree", "-r", "--relative", "--find-renames", "--no-ext-diff", "--no-textconv")
_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def is_repository(root: Path) -> bool:
    """Raises if git cannot tell, or refuses the one that is there."""
    try:
        return git(root, "rev-parse", "--is-inside-work-tree", LC_ALL="C") == "true"
    except GitError as error:
        if not error.is_outside_a_repository:
            raise
        return False


def freeze(root: Path, store: Path, *, staged: bool = False, base: str | None = None) -> FrozenTree:
    """The staged files, or else all that git does not ignore, as they are now."""
    (store / "objects").mkdir(parents=True, exist_ok=True)
    variables = _using(store, root) | {"GIT_INDEX_FILE": str(store / "index")}
    # In a pre-commit hook, this variable names the index that is about to be committed.
    index = (staged and os.environ.get("GIT_INDEX_FILE")) or _git_path(root, "index")
    with suppress(FileNotFoundError):
        shutil.copy2(index, store / "index")  # With its time, by which git spots recent edits.
    if not staged:
        with sparing_empty_repositories():
            git(root, "add", "--all", "--ignore-errors", "--", ".", **variables, LC_ALL="C")
    tree = git(root, "write-tree", **variables)
    (store / "index").unlink(missing_ok=True)
    prefix = git(root, "rev-parse", "--show-prefix")
    return FrozenTree(base=_base_commit(root, base), tree=tree, prefix=prefix)


def of_commit(root: Path, commit: str, base: str | None) -> FrozenTree:
    tree = git(root, "rev-parse", f"{commit}^{{tree}}")
    return FrozenTree(base=base, tree=tree, prefix=git(root, "rev-parse", "--show-prefix"))


def describe_change(root: Path, store: Path, frozen: FrozenTree, label: str) -> Change:
    variables = _using(store, root)
    before = frozen.base or git(root, "mktree", **variables)
    scope = (before, frozen.tree, "--", ".", ":(exclude).okstra")
    paths = git(root, *_DIFF, "-z", "--name-only", *scope, **variables).split("\0")[:-1]
    diff = git(root, *_DIFF, "--patch", *scope, **variables)
    # A file that changes its type has two sections with one header.
    sections: dict[str, str] = {}
    bare = git(root, *_DIFF, "--unified=0", *scope, **variables)
    for section in re.split(r"^diff --git ", bare, flags=re.MULTILINE)[1:]:
        sections[section.partition("\n")[0]] = section
    lines = dict(zip(paths, map(_changed_lines, sections.values()), strict=True))
    is_cut = len(diff) > _MAX_DIFF_CHARACTERS
    return Change(
        label=label,
        frozen=frozen,
        diff=diff[:_MAX_DIFF_CHARACTERS],
        diff_is_cut=is_cut,
        lines=lines,
    )


def _changed_lines(section: str) -> list[tuple[int, int]]:
    """A deletion has no lines of its own, so it stands for the two that it lay between."""
    hunks = ((int(first), int(count or 1)) for first, count in _HUNK.findall(section))
    return [(first, first + (count or 2) - 1) for first, count in hunks]


def check_out(root: Path, store: Path, frozen: FrozenTree, folder: Path) -> None:
    """Make `folder` a repository of its own, in which the change shows as staged."""
    _remove(folder)
    folder.mkdir(parents=True)
    object_format = git(root, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    lenders = (store / "objects", _git_path(root, "objects"))
    (folder / ".git/objects/info/alternates").write_text("".join(f"{path}\n" for path in lenders))
    if frozen.base:
        git(folder, "update-ref", "--no-deref", "HEAD", frozen.base)
    git(folder, "read-tree", "--reset", "-u", frozen.tree)
    (folder / frozen.prefix).mkdir(parents=True, exist_ok=True)


def make_copies(layout: RunLayout, *copies: ThrowawayCopy) -> None:
    for copy in copies:
        folder = layout.folder(copy.folder)
        if copy.tree:
            check_out(layout.root, layout.frozen_store, copy.tree, folder)
        else:
            _copy_out(layout.root, folder)


def _copy_out(root: Path, folder: Path) -> None:
    """A throwaway copy of a project that git does not hold."""
    _remove(folder)
    unwanted = shutil.ignore_patterns(".okstra", ".git", ".venv", "node_modules", "__pycache__")
    with suppress(shutil.Error):  # Raised at the end, for such things as sockets.
        shutil.copytree(root, folder, symlinks=True, ignore=unwanted)


def remove_copies(layout: RunLayout) -> None:
    layout.review_is_ready.unlink(missing_ok=True)  # First, or a kill could leave it a lie.
    _remove(layout.checkouts)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _git_path(root: Path, name: str) -> Path:
    return real_path(root / git(root, "rev-parse", "--git-path", name))


def _using(store: Path, root: Path) -> dict[str, str]:
    """Read objects from the repository and the store, and write them to the store alone."""
    (store / "objects/info").mkdir(parents=True, exist_ok=True)
    (store / "objects/info/alternates").write_text(f"{_git_path(root, 'objects')}\n")
    return {"GIT_OBJECT_DIRECTORY": str(store / "objects")}


def _base_commit(root: Path, base: str | None) -> str | None:
    if base is None:
        with suppress(GitError):
            return git(root, "rev-parse", "--verify", "HEAD^{commit}")
        return None
    try:
        return git(root, "merge-base", "--end-of-options", base, "HEAD")
    except GitError:
        raise BadInput(
            f"--base: {quoted(base)} is no commit that shares history with HEAD"
        ) from None
