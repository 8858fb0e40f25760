"""The items that a job fans out over: the files that match a glob, or the lines of a text."""

import codecs
import os
import re
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from okstra.contracts.documents import MAX_BYTES
from okstra.contracts.jobs import MAX_JOBS
from okstra.git.untracked import unignored_files
from okstra.util import scopes
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.text import quoted

MAX_ITEM_BYTES = 64 * 1024
"""An item is also a variable, and Linux limits each of those to twice this."""

_CHUNK_BYTES = 64 * 1024
_LINE, _UP_TO_NUL = re.compile(r"[^\r\n]+"), re.compile(r"[^\0]+")


def too_many(what: str) -> BadInput:
    return BadInput(f"{what} gives more jobs than the limit of {MAX_JOBS:,} for a batch")


def files_matching(glob: str, folder: Path) -> list[str]:
    """Return the paths from `folder`, sorted, of the matching files that git does not ignore."""
    name = f"the glob {quoted(glob, 200)}"
    pattern = glob.removeprefix(f"{folder}/")
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise BadInput(f'{name} leads out of {folder}; list such files in "items" or "lines"')
    if problem := scopes.size_problem(pattern):
        raise BadInput(f"{name} {problem}")
    matches = scopes.glob_matcher(pattern)
    found = sorted(path for path in unignored_files(folder) if matches(path))
    found = [path for path in found if os.path.isfile(os.path.join(folder, path))]
    if not found:
        raise BadInput(
            f"{name} matches no file in {folder}; files that git ignores do not count, "
            'and only "**/" looks into subfolders'
        )
    if len(found) > MAX_JOBS:
        raise too_many(name)
    for path in found:
        if not path.isascii() and re.search("[\udc80-\udcff]", path):
            raise BadInput(f"{name} matches {path!a}, whose name is not UTF-8 text; rename it")
    return found


def lines_of_file(path: Path) -> list[str]:
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A batch may be checked twice.
            raise BadInput(f"{path} is not a file; to read items from a pipe, use `okstra map`")
        with path.open("rb") as file:
            return read_items(file, str(path))
    except OSError as error:
        raise BadInput(describe_os_error(error)) from None


def read_items(stream: BufferedIOBase, name: str, *, nul_separated: bool = False) -> list[str]:
    """Read an item from each line that is not blank. It stops at a limit, so input may be endless.

    White space at the end of a line is dropped, since nobody can see it. Items that are
    `nul_separated` are taken exactly.
    """
    piece, ends = (_UP_TO_NUL, "\0") if nul_separated else (_LINE, "\r\n")
    items: list[str] = []
    rest = ""
    for text in _decoded(stream, name, last=ends[-1]):
        text = rest + text
        cut = max(map(text.rfind, ends)) + 1
        whole, rest = piece.findall(text, 0, cut), text[cut:]
        # Lists that were joined with `cat` have a BOM at the start of each.
        lines = (line.removeprefix("\ufeff").rstrip() for line in whole)
        items += whole if nul_separated else filter(None, lines)
        if len(items) > MAX_JOBS:
            raise too_many(name)
        if len(rest) > MAX_ITEM_BYTES:
            raise BadInput(f"{name} has an item longer than the limit of {MAX_ITEM_BYTES:,} bytes")
    if not items:
        raise BadInput(f"{name} has no items")
    return items


def _decoded(stream: BufferedIOBase, name: str, *, last: str) -> Iterator[str]:
    """Yield the text as it arrives, and then `last`, which ends an unfinished line."""
    data, size, lines = stream.read(2), 0, 1
    is_utf16 = data in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")()
    try:
        while data:
            if (size := size + len(data)) > MAX_BYTES:
                raise BadInput(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB")
            yield decoder.decode(data)
            lines += data.count(b"\n")
            data = stream.read1(_CHUNK_BYTES)
        yield decoder.decode(b"", final=True) + last
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start)
        raise BadInput(f"{name}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
