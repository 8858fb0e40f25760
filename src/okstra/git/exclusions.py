"""The rules for which changed files a review excludes on purpose, and which it cannot show.

A change cannot exclude itself: attributes come from the base, a renamed file is excluded only if
its old name was too, and source code with binary content is unexamined.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from okstra.contracts.coverage import ChangedFile
from okstra.util.scopes import covers

MAX_FILE_BYTES = 10 * 2**20
MAX_GROWTH_BYTES = 2**30
"""How much larger than its staged version a file may be, and still go into a snapshot."""
ATTRIBUTES = {"linguist-generated": "a generated file", "linguist-vendored": "a vendored file"}

_BY_NAME = {
    "okstra's list of dismissed findings": re.compile(r"(^|/)\.okstra/dismissed\.json\Z"),
    "a lock file": re.compile(
        r"(^|/)([^/]*\.lock(b|file)?|(package|pnpm|conda)-lock\.(json|ya?ml)|npm-shrinkwrap\.json"
        r"|packages\.lock\.json|\.terraform\.lock\.hcl|pylock\.([^/.]+\.)?toml|go\.(work\.)?sum"
        r"|Package\.resolved)\Z"
    ),
    "a vendored file": re.compile(
        r"(^|/)(_?vendor|vendored|third[-_]party|node_modules|bower_components|site-packages)/"
    ),
    "a minified file": re.compile(r"[.-]min\.([cm]?js|css)\Z|\.([cm]?js|css)\.map\Z"),
    "a generated file": re.compile(
        r"(_pb2(_grpc)?\.pyi?|\.pb\.(go|cc|h)|\.(g|freezed)\.dart|\.generated\.\w+)\Z"
    ),
}
_SOURCE = re.compile(
    r"\.(py[iw]?|[cm]?jsx?|tsx?|java|kts?|scala|go|rs|rb|php|cs|swift|c|cc|cpp|h|hpp|lua|pl|r|dart"
    r"|sh|bash|zsh|ps[dm]?1|bat|cmd|sql|vue|svelte|html?|s?css|json|ya?ml|toml|xml|ini|cfg|tf|md)\Z",
    re.IGNORECASE,
)
MEDIA = re.compile(
    r"\.(png|jpe?g|gif|webp|avif|ico|bmp|tiff?|pdf|woff2?|[ot]tf|eot|mp[34]|wav|ogg|webm)\Z",
    re.IGNORECASE,
)
LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Content(Enum):
    """The kind of content in a changed file. Each value says why its diff cannot be shown."""

    TEXT = ""
    BINARY = "a binary file"
    TOO_BIG = f"larger than {MAX_FILE_BYTES // 2**20} MiB"
    REPOSITORY = "a submodule or a nested repository; review it from inside"
    IN_LFS = "stored in Git LFS"
    DENIED = "an agent's settings forbid it to read this"
    DENIED_BY_THE_CHANGE = f"{DENIED}, but the change edits those settings or moves it"
    NOT_TEXT = "it should be text, but is binary or UTF-16"
    CROSSED_THE_LIMIT = f"it was or has become larger than {MAX_FILE_BYTES // 2**20} MiB"
    OUTGROWN = (
        f"it has grown by more than {MAX_GROWTH_BYTES // 2**30} GiB, which is too much to copy; "
        "restore it, or leave it out with --exclude"
    )
    ENCRYPTED = "git-crypt has encrypted it, so its diff says nothing"
    UNREADABLE = "permission to read it was denied; allow that, or leave it out with --exclude"


_NEVER_REVIEWED = (
    Content.BINARY,
    Content.TOO_BIG,
    Content.REPOSITORY,
    Content.IN_LFS,
    Content.DENIED,
)
EXCLUDED_FOR_THEIR_KIND = frozenset(
    {*_BY_NAME, *(content.value for content in _NEVER_REVIEWED if content is not Content.DENIED)}
)
"""The reasons for an exclusion that hold whatever the roster and the flags of a review are."""


class FileFacts(NamedTuple):
    """The facts about a changed file that decide whether it is reviewed."""

    path: str
    old_path: str
    content: Content


@dataclass(frozen=True, slots=True)
class PathFilter:
    """The globs of `--path` and of `--exclude`."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()


def matches(globs: Sequence[str], path: str) -> bool:
    """Return whether a glob matches `path`.

    As in .gitignore, a name with no slash matches at any depth, and a folder includes its files.
    """
    anywhere = (glob if "/" in glob.rstrip("/") else f"**/{glob}" for glob in globs)
    return covers([f"{glob}/" for glob in anywhere], path)


def select_files(
    files: Sequence[FileFacts], attributes: Mapping[str, Mapping[str, str]], paths: PathFilter
) -> list[ChangedFile]:
    """List each file, with the reason if it is left out. `attributes` are the base's, by path."""
    by_default = {file.path: _excluded_by_default(file, attributes) for file in files}
    named_back = {path for glob in paths.include for path in _named_back(glob, by_default)}
    selected = []
    for file in sorted(files, key=lambda file: file.path):
        names = {file.path, file.old_path}
        if paths.exclude and all(matches(paths.exclude, name) for name in names):
            excluded: str | None = "left out with --exclude"
        elif paths.include and not any(matches(paths.include, name) for name in names):
            excluded = "outside --path"
        else:
            excluded = None if file.path in named_back else by_default[file.path]
        unexamined = None if excluded else file.content.value or None
        selected.append(ChangedFile(path=file.path, excluded=excluded, unexamined=unexamined))
    return selected


def _named_back(glob: str, by_default: Mapping[str, str | None]) -> list[str]:
    """Return the files that are excluded by default but that a `--path` glob asks for.

    `--path src/` does not ask for a lock file in there, but `--path vendor/` means what it says.
    """
    matched = [path for path in by_default if matches([glob], path)]
    if not all(by_default[path] for path in matched):
        return []
    return [
        path
        for path in matched
        if by_default[path] in ATTRIBUTES.values()
        or not matches([glob], posixpath.join(posixpath.dirname(path), "any other name"))
    ]


def _excluded_by_default(
    file: FileFacts, attributes: Mapping[str, Mapping[str, str]]
) -> str | None:
    kind = _kind_of(file.path, attributes.get(file.path, {}))
    if kind and _kind_of(file.old_path, attributes.get(file.old_path, {})):
        return kind
    return file.content.value if file.content in _NEVER_REVIEWED else None


def _kind_of(path: str, attributes: Mapping[str, str]) -> str | None:
    """Say whether a file is generated, vendored or the like. An attribute overrules its name."""
    said = {ATTRIBUTES[name]: value not in ("unset", "false") for name, value in attributes.items()}
    kinds = (kind for kind, names in _BY_NAME.items() if said.get(kind, names.search(path)))
    return next(kinds, None)


def content_of(path: str, old: bytes | None, new: bytes | None) -> Content:
    """Classify a file by the two sides of its patch. A side with no lines is None."""
    data = new if new is not None else old or b""
    if data.startswith(b"\0GITCRYPT"):
        return Content.ENCRYPTED
    was_text = bool(old) and new is not None and not _is_opaque(old or b"")
    must_be_text = _SOURCE.search(path) or (was_text and not MEDIA.search(path))
    if not _is_opaque(data):
        return Content.TEXT
    if not must_be_text:
        return Content.IN_LFS if data.startswith(LFS_POINTER) else Content.BINARY
    # A few stray NULs make git call a file binary, but they do not keep it from running.
    is_readable = 0 < data.count(b"\0") < len(data) / 4
    return Content.TEXT if is_readable and _is_utf_8(data) else Content.NOT_TEXT


def _is_opaque(data: bytes) -> bool:
    return b"\0" in data or (data.startswith(LFS_POINTER) and data.count(b"\n") < 4)


def _is_utf_8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
