"""File stamps: cheap fingerprints that tell which files have been written."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from okstra.git.command import as_text

Stamps = dict[str, str]
"""A stamp for each path. It changes when the file is written, even if its mtime is put back."""

_MAX_BYTES_TO_READ = 256 * 1024
_CACHES = frozenset(
    {
        ".DS_Store",
        ".coverage",
        ".dmypy.json",
        ".eslintcache",
        ".hypothesis",
        ".import_linter_cache",
        ".mypy_cache",
        ".nox",
        ".nyc_output",
        ".parcel-cache",
        ".pytest_cache",
        ".pytype",
        ".ruff_cache",
        ".stylelintcache",
        ".tox",
        "__pycache__",
    }
)
_PARALLEL_COVERAGE = re.compile(r"(?:^|/)\.coverage\.[^/]+\.(?:pid)?\d+\.\w+$")
_NOT_WORK = _CACHES | {".git", ".okstra"}
_CACHES_OF_PACKAGES = {".cache", ".vite", ".vite-temp"}


def is_cache(path: str) -> bool:
    """Return whether a path is a cache that a tool leaves behind merely by running."""
    return (
        path.endswith(".pyc")
        or _PARALLEL_COVERAGE.search(path) is not None
        or ".egg-info/" in f"{path}/"
        or not _CACHES.isdisjoint(path.split("/"))
    )


def stamp(path: Path | str) -> str:
    """Return a text that changes whenever the file is written, or "" if there is no file."""
    try:
        found = os.lstat(path)
    except OSError:
        return ""
    # A package manager that links a file from its store changes the ctime of every copy.
    ctime = found.st_ctime_ns if found.st_nlink == 1 else 0
    return f"{found.st_ino}:{found.st_mode}:{found.st_size}:{found.st_mtime_ns}:{ctime}"


def files_under(folder: Path, start: str, skipped: Collection[str] = _NOT_WORK) -> Iterator[str]:
    """Yield every file and link at or under `start`, relative to `folder`. No link is followed."""
    if os.path.islink(folder / start) or os.path.isfile(folder / start):
        yield start
        return
    waiting = [os.path.join(start, "")]
    while waiting:
        parent = waiting.pop()
        with suppress(OSError), os.scandir(folder / parent) as entries:
            for entry in (entry for entry in entries if entry.name not in skipped):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{parent}{entry.name}/")
                elif entry.is_symlink() or entry.is_file():
                    yield parent + entry.name


def stamps_of(folder: Path, paths: Iterable[str]) -> Stamps:
    return {path: stamp(os.path.join(folder, path)) for path in paths}


def content_stamps(top: Path, paths: Iterable[str]) -> Stamps:
    """Stamp files, hashing the small ones so that a rewrite with the same bytes is no change."""
    stamps = stamps_of(top, paths)
    for path in stamps:
        with suppress(OSError):
            found = os.lstat(top / path)
            if stat.S_ISREG(found.st_mode) and found.st_size <= _MAX_BYTES_TO_READ:
                stamps[path] = f"{found.st_mode}:{sha256((top / path).read_bytes()).hexdigest()}"
    return stamps


def stamps_under(folder: Path, start: str, limit: int) -> Stamps | None:
    """Stamp every file under `start`, or return None if there are more than `limit`."""
    paths = list(islice(files_under(folder, start), limit + 1))
    return stamps_of(folder, paths) if len(paths) <= limit else None


def was_written_since(folder: Path, start: str, moment_ns: int) -> bool:
    """Return whether any file at or under `start`, caches apart, was written after `moment_ns`."""
    for path in files_under(folder, start, _NOT_WORK | _CACHES_OF_PACKAGES):
        found = os.lstat(os.path.join(folder, path))
        if (found.st_ctime_ns if found.st_nlink == 1 else found.st_mtime_ns) > moment_ns:
            return True
    return False


def differing(before: Stamps, after: Stamps) -> list[str]:
    """List the keys that were added, removed or changed."""
    return sorted({path for path, _ in before.items() ^ after.items()})


def printable_path(path: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, since the journal cannot hold them."""
    return as_text(os.fsencode(path))
