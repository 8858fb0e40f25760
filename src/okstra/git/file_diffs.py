"""The lines that each file gains and loses between two commits, for the risk rules."""

import difflib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from okstra.contracts.isolation import FileDiff
from okstra.git.command import git_bytes, git_to_file
from okstra.git.diffs import DiffEntry, patch_spans, read_entries, read_lines

MAX_PATCH_BYTES = 8 * 2**20
"""The limit on one file's patch. A bigger change is marked as unread, and is never truncated."""

DIFF = (
    *("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color"),
    *("--ignore-submodules=none", "--submodule=short"),
)
_BINARY = re.compile(r"[\0-\x08]")
_LFS_POINTER = re.compile(r"^[-+]oid sha256:[0-9a-f]{64}$", re.MULTILINE)


def file_diffs(
    top: Path, base: str, head: str, name_of: Callable[[bytes], str]
) -> Iterator[FileDiff]:
    """Yield each changed file with its lines. `name_of` makes a project's path of git's."""
    revisions = ("--end-of-options", base, head)
    entries = read_entries(git_bytes(top, *DIFF, "-z", "--raw", *revisions))
    with tempfile.TemporaryFile() as patches:
        # With --text, neither a `-diff` attribute nor a NUL elsewhere in the file hides a line.
        git_to_file(top, patches, *DIFF, "--text", "--unified=0", *revisions)
        patches.seek(0)
        for entry, (offset, size) in zip(entries, list(patch_spans(patches)), strict=True):
            old_path = name_of(entry.old_path) if entry.kind == "renamed" else None
            diff = FileDiff(path=name_of(entry.path), old_path=old_path, kind=entry.kind)
            patches.seek(offset)
            patch = _text(patches.read(size)) if size <= MAX_PATCH_BYTES else None
            if patch and _BINARY.search(patch):
                diff.is_binary, patch = True, _patch_after_filters(top, entry)
            if patch is None or _LFS_POINTER.search(patch):
                diff.is_unread = True
            else:
                diff.removed = [text for _, text in _lines(patch, "-")]
                for number, text in _lines(patch, "+"):
                    diff.added.append(text)
                    diff.added_before.append(number)
            yield diff


def _patch_after_filters(top: Path, entry: DiffEntry) -> str | None:
    """Diff a file that is stored encrypted, as by git-crypt. Return None if it is still binary."""
    answer = git_bytes(top, "check-attr", "-z", "filter", "--", os.fsdecode(entry.path))
    if answer.split(b"\0")[2] in (b"unspecified", b"unset"):
        return None
    old = _checked_out(top, entry.old_path, entry.old_object)
    new = _checked_out(top, entry.path, entry.object)
    if _BINARY.search(old) or _BINARY.search(new):
        return None
    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))


def _checked_out(top: Path, path: bytes, blob: str) -> str:
    if not blob.strip("0"):
        return ""
    return _text(git_bytes(top, "cat-file", "--filters", f"--path={os.fsdecode(path)}", blob))


def _lines(patch: str, sign: str) -> Iterator[tuple[int, str]]:
    """Yield a patch's added or removed lines, each with its place in the old file.

    They are split as an interpreter would split them: a lone CR ends a line too, and a byte order
    mark is not part of one.
    """
    for line in read_lines(patch, sign):
        for text in line.text.removeprefix("\ufeff").removesuffix("\r").split("\r"):
            yield line.old_number, text


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
