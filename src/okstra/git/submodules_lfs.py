"""Submodules and LFS files in a worktree, filled in from local copies alone."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from okstra.git.command import GitError, git, git_bytes, git_or_none
from okstra.git.exclusions import LFS_POINTER
from okstra.git.repository import Repository
from okstra.git.untouched import read_status
from okstra.git.worktree_admin import Worktree, delete
from okstra.util.files import real_path
from okstra.util.text import join_limited


def fill(repo: Repository, worktree: Worktree) -> bool:
    """Fill in a worktree's submodules and LFS files from the user's checkout. False if it has none.

    `git submodule update` is not used: it would use the network and write to the user's config.
    """
    draft = worktree.folder.with_name(f".{worktree.folder.name}.submodule")
    has_submodules = _fill_submodules(worktree.folder, repo.top, repo.common_dir, draft)
    if pointers := _pointers(worktree):
        # This fails if git-lfs is not installed. The pointers that remain get a note.
        with suppress(GitError):
            # `git lfs checkout` never downloads.
            worktree.git("lfs", "checkout", GIT_LFS_SKIP_SMUDGE="0")
    return has_submodules or bool(pointers)


def share_filter_state(repo: Repository, worktree: Worktree) -> None:
    """Link what filters keep in the user's git dir, such as git-crypt's keys, to the worktree's.

    Such a filter looks only in the git dir of the checkout that it runs in, in a folder that has
    its name. Call this before any file is checked out.
    """
    listing = ("config", "--name-only", "--get-regexp", r"^filter\.")
    filters = {key.split(".")[1] for key in (git_or_none(repo.top, *listing) or "").splitlines()}
    if not (filters := filters - {"lfs"}):  # git-lfs looks in the common dir.
        return
    users_git_dir = real_path(repo.git_dir())
    for folder in filter(Path.is_dir, (*users_git_dir.iterdir(), *repo.common_dir.iterdir())):
        link = worktree.admin / folder.name
        # With a named key, git-crypt's filter is `git-crypt-NAME`.
        if any(f"{name}-".startswith(f"{folder.name}-") for name in filters) and not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(folder, worktree.admin))


def unfilled_notes(repo: Repository, worktree: Worktree) -> list[str]:
    notes = []
    empty = [
        repo.project_path(bytes(path.relative_to(worktree.folder)))
        for path in _all_submodules(worktree.folder)
        if not _is_filled(path)
    ]
    if empty:
        notes.append(
            f"Submodules that are empty in the worktree: {join_limited(empty)}. Your checkout "
            "lacks their commits; run `git submodule update --init --recursive` in it."
        )
    if pointers := [repo.project_path(name) for name in _pointers(worktree)]:
        notes.append(
            f"Files that are only LFS pointers in the worktree: {join_limited(pointers)}. "
            "Install git-lfs, and run `git lfs fetch` in your checkout."
        )
    return notes


def submodules_with_work(worktree: Worktree) -> list[Path]:
    submodules = _all_submodules(worktree.folder, **worktree.location)
    return [path for path in submodules if _holds_work(path)]


def _fill_submodules(folder: Path, users: Path, users_git_dir: Path, draft: Path) -> bool:
    submodules = list(_submodules(folder))
    for path, commit in submodules:
        target = folder / path
        # The second is where git keeps a submodule that is not checked out, unless it has moved.
        sources = (users / path / ".git", users_git_dir / "modules" / path)
        is_right = _is_filled(target) and git(target, "rev-parse", "HEAD") == commit
        if not is_right and not any(map(_holds_work, [target, *_all_submodules(target)])):
            for source in filter(Path.exists, sources):
                if _clone(source, commit, target, draft):
                    break
        if _is_filled(target):
            _fill_submodules(target, users / path, sources[1], draft)
    return bool(submodules)


def _clone(source: Path, commit: str, target: Path, draft: Path) -> bool:
    """Clone a submodule by way of `draft`, so that a kill leaves no partial one in the worktree."""
    delete(draft)
    try:
        clone = ("clone", "--quiet", "--no-checkout", "--template=", str(source), str(draft))
        git(draft.parent, *clone, GIT_ALLOW_PROTOCOL="file")
        git(draft, "checkout", "--quiet", "--detach", commit, GIT_ALLOW_PROTOCOL="file")
        # The user's copy has this commit, though perhaps on no branch.
        git(draft, "update-ref", "refs/remotes/okstra/filled", commit)
    except GitError:
        delete(draft)
        return False
    delete(target)
    draft.rename(target)
    return True


def _holds_work(submodule: Path) -> bool:
    if not _is_filled(submodule):
        return any(submodule.iterdir())  # Files there are hidden from `git status`.
    own = ("--ignore-missing", "HEAD", "refs/stash", "--branches", "--not", "--remotes", "--")
    options = ("--untracked-files=normal", "--ignore-submodules=none")
    try:
        return bool(git(submodule, "rev-list", "-1", *own) or read_status(submodule, *options)[0])
    except GitError:
        return True


def _all_submodules(folder: Path, **location: str) -> Iterator[Path]:
    for path, _ in _submodules(folder, **location):
        yield folder / path
        yield from _all_submodules(folder / path)


def _submodules(folder: Path, **location: str) -> Iterator[tuple[str, str]]:
    """Yield the path and commit of each submodule whose folder exists."""
    if not (location or _is_filled(folder)):
        return
    for entry in git_bytes(folder, "ls-files", "-z", "--stage", input=b"", **location).split(b"\0"):
        if entry.startswith(b"160000 "):
            facts, _, path = os.fsdecode(entry).partition("\t")
            if (folder / path).is_dir() and real_path(folder / path) == folder / path:
                yield path, facts.split()[1]


def _is_filled(submodule: Path) -> bool:
    return os.path.exists(submodule / ".git")


def _pointers(worktree: Worktree) -> list[bytes]:
    tracked = worktree.names("ls-files", "-z", ":(attr:filter=lfs)")
    return [name for name in tracked if _is_pointer(worktree.folder / os.fsdecode(name))]


def _is_pointer(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER
    return False
