"""Reading a project's small text files, from a commit or from the disk, without leaving it.

The files are not trusted: a link may lead anywhere, and a file may be huge or no text at all.
"""

import codecs
import json
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from okstra.git.command import GitError, git_bytes, git_or_none, git_paths
from okstra.git.exclusions import LFS_POINTER
from okstra.util import log
from okstra.util.files import real_path

MAX_FILE_BYTES = 8 * 2**20
_MAX_LINKS = 40
_MAX_WALKED_FOLDERS = 5000
_LINK = "120000"
_OUTSIDE = "it leads outside the project"
_LOOP = "it leads through too many symbolic links"
_NO_FILE = "it is not a regular file"
_DANGLING = "it is a link to nothing"
_TOO_BIG = f"it is larger than {MAX_FILE_BYTES // 2**20} MiB"


class Unreadable(Exception):
    """Raised for a file that is there but cannot be used. Its message says why."""


class TextFile(NamedTuple):
    """A file's text, with plain line ends and no byte order mark."""

    target: str
    """Its path once links are followed."""
    text: str


class TextFiles(ABC):
    """The files below the folder `top`, at which all paths start."""

    def __init__(self, top: Path) -> None:
        self.top = top

    @abstractmethod
    def named(self, names: Collection[str]) -> list[str]:
        """List the files with one of these names, in any folder."""

    @abstractmethod
    def _load(self, path: str) -> tuple[str, bytes] | None:
        """Return the target and the bytes of a file, or None if there is none."""

    def is_private(self, path: str) -> bool:
        """Return whether git ignores the file, as it does those that hold secrets."""
        return False

    def read(self, path: str) -> TextFile | None:
        """Read a file, or return None if there is none. Raises `Unreadable`."""
        if (found := self._load(path)) is None:
            return None
        return TextFile(found[0], _decode(found[1]))


def _decode(data: bytes) -> str:
    if data.startswith(LFS_POINTER):
        raise Unreadable("it is kept in Git LFS")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    if "\0" in text:
        raise Unreadable("it is not text")
    text = text.removeprefix(codecs.BOM_UTF8.decode())
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _refuse_if_outside(target: str) -> None:
    if target.startswith("/") or target.split("/")[0] == "..":
        raise Unreadable(_OUTSIDE)
    if ".git" in target.casefold().split("/"):
        raise Unreadable("it lies in .git, which may hold credentials")


class FilesOnDisk(TextFiles):
    """The files as they are now, in a git checkout or not."""

    def named(self, names: Collection[str]) -> list[str]:
        with log.suppress(GitError):  # It is no repository.
            listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--")
            return git_paths(self.top, *listing, *(f":(glob)**/{name}" for name in names))
        paths = []
        for folder, below, files in islice(os.walk(self.top), _MAX_WALKED_FOLDERS):
            below[:] = sorted(n for n in below if n[0] != "." and n != "node_modules")
            paths += [os.path.relpath(f"{folder}/{n}", self.top) for n in names if n in files]
        return paths

    def is_private(self, path: str) -> bool:
        with log.suppress(GitError):  # It is no repository, so go by the name, as of `.env`.
            return git_or_none(self.top, "check-ignore", "--quiet", "--", f"./{path}") is not None
        return posixpath.basename(path).startswith(".")

    def _load(self, path: str) -> tuple[str, bytes] | None:
        target = os.path.relpath(real_path(self.top / path), self.top)
        _refuse_if_outside(target)
        try:
            found = os.stat(self.top / target)
            if not stat.S_ISREG(found.st_mode):
                raise Unreadable(_NO_FILE)
            if found.st_size > MAX_FILE_BYTES:
                raise Unreadable(_TOO_BIG)
            return target, (self.top / target).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(self.top / path):
                raise Unreadable(_DANGLING) from None
            return None
        except OSError as error:
            raise Unreadable(error.strerror or str(error)) from None


class FilesInCommit(TextFiles):
    """The files of a commit. Before the first commit, which is None here, there are none."""

    def __init__(self, top: Path, commit: str | None) -> None:
        super().__init__(top)
        self._commit = commit

    @cached_property
    def _entries(self) -> dict[str, str]:
        """Each file's mode, type and object. Sizes would make a partial clone fetch every file."""
        if self._commit is None:
            return {}
        listing = git_paths(self.top, "ls-tree", "-r", "-z", "--full-tree", self._commit)
        rows = (row.partition("\t") for row in listing)
        return {path: facts for facts, _, path in rows}

    def named(self, names: Collection[str]) -> list[str]:
        return [path for path in self._entries if path.rpartition("/")[2] in names]

    def _load(self, path: str) -> tuple[str, bytes] | None:
        target = self._follow(path)
        if target in self._entries:
            return target, self._blob(target)
        if any(other.startswith(f"{target}/") for other in self._entries):
            raise Unreadable(_NO_FILE)
        if path in self._entries:
            raise Unreadable(_DANGLING)
        return None

    def _follow(self, path: str) -> str:
        for _ in range(_MAX_LINKS):
            _refuse_if_outside(path := posixpath.normpath(path))
            parts = path.split("/")
            starts = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
            link = next((s for s in starts if self._entries.get(s, "").startswith(_LINK)), None)
            if link is None:
                return path
            target = posixpath.join(posixpath.dirname(link), os.fsdecode(self._blob(link)))
            path = target.removeprefix(f"{self.top}/") + path.removeprefix(link)
        raise Unreadable(_LOOP)

    def _blob(self, path: str) -> bytes:
        _, kind, name = self._entries[path].split()
        if kind != "blob":
            raise Unreadable(_NO_FILE)
        try:
            if int(git_bytes(self.top, "cat-file", "-s", name)) > MAX_FILE_BYTES:
                raise Unreadable(_TOO_BIG)
            return git_bytes(self.top, "cat-file", "blob", name)
        except GitError as error:
            raise Unreadable(str(error)) from None
