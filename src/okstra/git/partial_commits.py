"""Commits that hold only a part of a change, on which to try what the rest of it is good for.

They are made in an index of their own, so no checkout is touched.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from okstra.git.command import git, git_bytes
from okstra.git.repository import Repository

_PLAIN_FILE = b"100"


class Entry(NamedTuple):
    """One version of a file in git. A mode of zeros means that the file is absent."""

    mode: bytes
    blob: bytes


class Changed(NamedTuple):
    """A file that differs between two commits. `name` is its path as git spells it."""

    name: bytes
    old: Entry
    new: Entry


def changed_files(repo: Repository, base: str, head: str) -> dict[str, Changed]:
    """Return them by their path from the project root. A renamed file is there under both names."""
    listing = git_bytes(repo.top, "diff-tree", "-r", "-z", "--no-renames", "--raw", base, head)
    words, found = listing.split(b"\0")[:-1], {}
    for facts, name in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = facts.removeprefix(b":").split()
        old, new = Entry(old_mode, old_blob), Entry(new_mode, new_blob)
        found[repo.project_path(name)] = Changed(name, old, new)
    return found


def lines_of(repo: Repository, entry: Entry) -> list[bytes] | None:
    """Return a file's lines with their ends, or None if it is absent, a link or a submodule."""
    if not entry.mode.startswith(_PLAIN_FILE):
        return None
    return git_bytes(repo.top, "cat-file", "blob", entry.blob.decode()).splitlines(keepends=True)


def with_content(repo: Repository, like: Entry, content: bytes) -> Entry:
    blob = git_bytes(repo.top, "hash-object", "-w", "--no-filters", "--stdin", input=content)
    return like._replace(blob=blob.strip())


def commit_on(repo: Repository, parent: str, files: Mapping[bytes, Entry], message: str) -> str:
    """Commit `parent` with these files replaced. The same arguments give the same commit."""
    # Deletions go first, as a folder may take the place of a file.
    ordered = sorted(files.items(), key=lambda item: int(item[1].mode, 8) != 0)
    entries = b"".join(b"%s %s\t%s\0" % (*entry, name) for name, entry in ordered)
    with tempfile.TemporaryDirectory(prefix="okstra-") as folder:
        index = str(Path(folder, "index"))
        git(repo.top, "read-tree", parent, GIT_INDEX_FILE=index)
        update = ("update-index", "--add", "--replace", "-z", "--index-info")
        git_bytes(repo.top, *update, input=entries, GIT_INDEX_FILE=index)
        tree = git(repo.top, "write-tree", GIT_INDEX_FILE=index)
    date = git(repo.top, "log", "-1", "--format=%cI", parent, "--")
    variables = repo.identity() | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return git(repo.top, "commit-tree", tree, "-p", parent, "-m", message, **variables)
