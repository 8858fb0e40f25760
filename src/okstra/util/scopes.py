"""Matching paths against write scopes: lists of files, folders and globs from the project root."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

MAX_EXPANSIONS = 1_000
"""The limit on the brace expansions of one entry. Those past it match nothing."""
MAX_ENTRY_CHARACTERS = 4_096

_ANY_DEPTH = "**"
_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z]:[/\\]")
_WILDCARD = re.compile(r"[*?]|\[.+\]", re.DOTALL)
_CHOICE = re.compile(r"\{([^{},]*+,[^{}]*+)\}")

_Parts = tuple[str, ...]


def covers(scope: Sequence[str], path: str) -> bool:
    """Whether `path` is inside the scope."""
    names = tuple(posixpath.normpath(path).split("/"))
    return any(_matches(pattern, names) for entry in scope for pattern in _patterns(entry))


def overlap(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether some path may be in both scopes. Case is ignored, as on some file systems."""
    ours, theirs = ([p for entry in scope for p in _patterns(entry)] for scope in (a, b))
    return any(_may_overlap(one, other) for one in ours for other in theirs)


def entry_problem(entry: str) -> str | None:
    """Say why an entry is not allowed in a write scope, as a phrase to follow the entry."""
    parts = set(entry.strip().casefold().replace("\\", "/").split("/"))
    if _ABSOLUTE.match(entry.strip()):
        return "is absolute; write it from the project's root"
    if ".." in parts:
        return 'climbs with ".."; write it from the project\'s root, and stay inside'
    if reserved := parts & {".git", ".okstra"}:
        return f"lies in {min(reserved)}, where no stage may write; remove it"
    return size_problem(entry)


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Return a test for paths that reads `glob` as a shell does: only `**` crosses folders."""
    whole = f"{glob}{_ANY_DEPTH}" if glob.endswith("/") else glob
    patterns = {tuple(posixpath.normpath(each).split("/")) for each in _expansions(whole)}
    return lambda path: any(_matches(pattern, tuple(path.split("/"))) for pattern in patterns)


def size_problem(entry: str) -> str | None:
    """Say which limit a glob is past, as a phrase to follow it."""
    if len(entry) > MAX_ENTRY_CHARACTERS:
        return f"is longer than the limit of {MAX_ENTRY_CHARACTERS:,} characters"
    if len(list(islice(_expansions(entry), MAX_EXPANSIONS + 1))) > MAX_EXPANSIONS:
        return f"has braces for more than the limit of {MAX_EXPANSIONS:,} choices; use a *"
    return None


@lru_cache(maxsize=4096)
def _patterns(entry: str) -> tuple[_Parts, ...]:
    return tuple(_parts(each) for each in islice(_expansions(entry), MAX_EXPANSIONS) if each)


def _expansions(entry: str) -> Iterator[str]:
    """Yield the entry itself, since a name may contain braces, and then its brace expansions."""
    yield entry
    pending = deque([entry])
    while pending:
        if choice := _CHOICE.search(text := pending.popleft()):
            for word in choice[1].split(","):
                pending.append(text[: choice.start()] + word + text[choice.end() :])
                yield pending[-1]


def _parts(entry: str) -> _Parts:
    # As in .gitignore, a leading slash is the root.
    parts = [part for part in posixpath.normpath(entry.lstrip("/")).split("/") if part != "."]
    is_glob = bool(parts) and any(sign in parts[-1] for sign in "*?")
    if is_glob and "/" not in entry.rstrip("/"):
        parts.insert(0, _ANY_DEPTH)
    if not is_glob or entry.endswith("/"):
        parts.append(_ANY_DEPTH)  # It may be a folder.
    return tuple(parts)


def _matches(pattern: _Parts, names: _Parts) -> bool:
    reached = {0}
    for part in pattern:
        if part == _ANY_DEPTH:
            starts = (at for at in reached if names[at : at + 1] not in (("..",), ("",)))
            reached = set(range(min(starts, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(part, names[at])}
    return len(names) in reached


def _fits(part: str, name: str) -> bool:
    return part == name or (name not in ("..", "") and fnmatchcase(name, part))


def _may_overlap(one: _Parts, other: _Parts) -> bool:
    pending, seen = [(0, 0)], set()
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        if i == len(one) or j == len(other):
            if set(one[i:] + other[j:]) <= {_ANY_DEPTH}:
                return True
        elif _ANY_DEPTH in (one[i], other[j]):
            pending += [(i + 1, j), (i, j + 1)]
        elif _may_share_a_name(one[i], other[j]):
            pending.append((i + 1, j + 1))
    return False


def _may_share_a_name(one: str, other: str) -> bool:
    # Compare them as written first, since with its case folded "[!a]" would not match "A".
    if _fits(one, other) or _fits(other, one):
        return True
    one, other = one.casefold(), other.casefold()
    ours, theirs = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(ours) == 1 or len(theirs) == 1:
        return _fits(one, other) or _fits(other, one)
    start, longer_start = sorted((ours[0], theirs[0]), key=len)
    end, longer_end = sorted((ours[-1], theirs[-1]), key=len)
    return longer_start.startswith(start) and longer_end.endswith(end)
