"""Throwaway copies of a project's frozen files, for workers to read and for commands to run in."""

import shutil
from contextlib import suppress
from pathlib import Path

from okstra.contracts.batch import ThrowawayCopy
from okstra.contracts.workflow_spec import FrozenTree
from okstra.git.command import git, git_bytes, git_or_none
from okstra.git.snapshots import git_path
from okstra.journal.layout import RunLayout


def check_out(root: Path, store: Path, frozen: FrozenTree, folder: Path) -> None:
    """Make `folder` a repository of its own, in which the change shows as staged."""
    _remove(folder)
    folder.mkdir(parents=True)
    object_format = git(root, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    alternates = (store / "objects", git_path(root, "objects"))
    (folder / ".git/objects/info/alternates").write_text(
        "".join(f"{path}\n" for path in alternates)
    )
    if frozen.base:
        git(folder, "update-ref", "--no-deref", "HEAD", frozen.base)
    if git_or_none(root, "config", "--get-regexp", r"^remote\..*\.promisor$"):
        _check_out_what_is_here(folder, frozen.tree)
    else:
        git(folder, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", frozen.tree)
    (folder / frozen.prefix).mkdir(parents=True, exist_ok=True)


def _check_out_what_is_here(folder: Path, tree: str) -> None:
    """Check out a tree of a partial clone, skipping the files that it has not fetched.

    The changed files are all present, because comparing them has fetched them.
    """
    git(folder, "read-tree", "--reset", tree)
    entries = git_bytes(folder, "ls-files", "-z", "--stage").split(b"\0")[:-1]
    objects = b"".join(entry.split()[1] + b"\n" for entry in entries)
    answers = git_bytes(folder, "cat-file", "--batch-check", input=objects).splitlines()
    absent = (e for e, said in zip(entries, answers, strict=True) if said.endswith(b" missing"))
    names = b"".join(entry.partition(b"\t")[2] + b"\0" for entry in absent)
    git_bytes(folder, "update-index", "--skip-worktree", "-z", "--stdin", input=names)
    git(folder, "checkout-index", "--all", "--index")


def make_copies(layout: RunLayout, *copies: ThrowawayCopy) -> None:
    for copy in copies:
        folder = layout.folder(copy.folder)
        if copy.tree:
            check_out(layout.root, layout.frozen_store, copy.tree, folder)
        else:
            _copy_out(layout.root, folder)


def _copy_out(root: Path, folder: Path) -> None:
    """Copy a project that is not in a git repository."""
    _remove(folder)
    unwanted = shutil.ignore_patterns(".okstra", ".git", ".venv", "node_modules", "__pycache__")
    # copytree copies what it can, and raises at the end for such things as sockets.
    with suppress(shutil.Error):
        shutil.copytree(root, folder, symlinks=True, ignore=unwanted)


def remove_copies(layout: RunLayout) -> None:
    # The marker goes first, or a kill could leave it vouching for half-deleted copies.
    layout.review_is_ready.unlink(missing_ok=True)
    _remove(layout.checkouts)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
