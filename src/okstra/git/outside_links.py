"""Symlinks that lead out of a worktree, and the writes that a job has made through them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from okstra.git.file_stats import (
    Stamps,
    differing,
    stamps_under,
)
from okstra.util.files import real_path
from okstra.util.text import join_limited

_MAX_WATCHED_FILES = 5000


def target_outside(folder: Path, path: str) -> str | None:
    """Return a symlink's target if it lies outside the worktree's files, or else None."""
    if not os.path.islink(folder / path):
        return None
    target = real_path(folder / path)
    is_inside = target.is_relative_to(folder) and not target.is_relative_to(folder / ".git")
    return None if is_inside else str(target)


def watch_targets(folder: Path, links: Iterable[str]) -> tuple[dict[str, Stamps], list[str]]:
    """Stamp the files behind each link that leads out. Also list the links with too many files."""
    watched, unwatched, allowance = {}, [], _MAX_WATCHED_FILES
    for link in links:
        if (target := target_outside(folder, link)) is None:
            continue
        # Sibling worktrees lie beside this one, and other jobs write there.
        found = None if folder.is_relative_to(target) else stamps_under(folder, target, allowance)
        if found is None:
            unwatched.append(link)
        else:
            watched[link] = found
            allowance -= len(found)
    return watched, unwatched


def writes_through(folder: Path, watched: dict[str, Stamps]) -> Iterator[tuple[str, str]]:
    """Yield each link whose target files have changed, with the names of those files."""
    for link, before in watched.items():
        if target := target_outside(folder, link):
            after = stamps_under(folder, target, 2 * _MAX_WATCHED_FILES)
            if written := [target] if after is None else differing(before, after):
                yield link, join_limited(written, 3)
