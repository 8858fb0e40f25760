"""Throwaway copies of a project's frozen files, for workers to read and for commands to run in."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from okstra.contracts.batch import ThrowawayCopy
from okstra.contracts.conventions import NAMES
from okstra.contracts.isolation import FrozenTree
from okstra.git.command import git, git_bytes, git_or_none, nul_separated, raise_if_disk_full
from okstra.git.snapshots import git_path
from okstra.git.worktree_admin import delete
from okstra.journal.layout import RunLayout
from okstra.journal.project import okstra_home
from okstra.util import log
from okstra.util.text import digest_of


def check_out(root: Path, store: Path, frozen: FrozenTree, folder: Path) -> None:
    """Make `folder` a repository of its own, in which the change shows as staged."""
    _remove(folder)
    folder.mkdir(parents=True)
    object_format = git(root, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    alternates = (store / "objects", git_path(root, "objects"))
    (folder / ".git/objects/info/alternates").write_text(
        "".join(f"{path}\n" for path in alternates if path.is_dir())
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
    names = nul_separated(entry.partition(b"\t")[2] for entry in absent)
    git_bytes(folder, "update-index", "--skip-worktree", "-z", "--stdin", input=names)
    git(folder, "checkout-index", "--all", "--index")


def own_copies_folder(layout: RunLayout) -> Path:
    """Return where a run's workers have their own copies, far from the answers in its folder."""
    return okstra_home() / "copies" / digest_of(ascii(str(layout.journal)))[:16]


def own_copy(
    layout: RunLayout, job: str, tree: FrozenTree | None, *, without_instructions: bool
) -> ThrowawayCopy:
    """Describe a copy that one job has to itself, for as long as an attempt lasts."""
    return ThrowawayCopy(
        folder=str(own_copies_folder(layout) / job),
        tree=tree,
        lasts_one_attempt=True,
        without_instructions=without_instructions,
    )


def _remove_instructions(folder: Path) -> None:
    """Delete the instruction files, in such a way that git does not show them as deleted."""
    listing = git_bytes(folder, "ls-files", "-z", *(f":(glob,icase)**/{name}" for name in NAMES))
    git_bytes(folder, "update-index", "--skip-worktree", "-z", "--stdin", input=listing)
    for name in listing.split(b"\0")[:-1]:
        with suppress(FileNotFoundError, IsADirectoryError):
            (folder / os.fsdecode(name)).unlink()


def make_copies(layout: RunLayout, *copies: ThrowawayCopy) -> None:
    for copy in copies:
        folder = layout.folder(copy.folder)
        if copy.tree:
            check_out(layout.root, layout.frozen_store, copy.tree, folder)
            if copy.without_instructions:
                _remove_instructions(folder)
        else:
            _copy_plain_folder(layout.root, folder)


def _copy_plain_folder(root: Path, folder: Path) -> None:
    """Copy a project that is not in a git repository."""
    _remove(folder)
    unwanted = shutil.ignore_patterns(".okstra", ".git", ".venv", "node_modules", "__pycache__")
    try:
        shutil.copytree(root, folder, symlinks=True, ignore=unwanted)
    except shutil.Error as error:
        # copytree has copied what it could. A socket or a file that we may not read is no loss,
        # but after a full disk the workers would judge half a project.
        raise_if_disk_full(error, folder)
        log.swallowed(error)


def remove_copies(layout: RunLayout) -> None:
    # The marker goes first, or a kill could leave it vouching for half-deleted copies.
    layout.review_is_ready.unlink(missing_ok=True)
    _remove(layout.checkouts)
    _remove(own_copies_folder(layout))


def remove_copy(layout: RunLayout, copy: ThrowawayCopy) -> None:
    _remove(layout.folder(copy.folder))


def _remove(folder: Path) -> None:
    """Delete as much of a copy as can be deleted. What is left does not fail a run."""
    shutil.rmtree(folder, ignore_errors=True)
    # A command may have left read-only folders, as Go's module cache and some test suites do.
    with log.suppress(OSError):
        delete(folder)
