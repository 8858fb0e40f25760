"""The audit of what a worktree shares with the user's checkout: refs, stash, config and hooks.

The user may be at work there too. A change is the job's if it bears the job's committer address,
and the user's if a checkout of theirs has logged it. Any other is reported as unattributed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypedDict

from okstra.git.command import GitError, git
from okstra.git.file_stats import Stamps, content_stamps, differing, files_under, stamp
from okstra.git.ref_guard import MARK_DOMAIN
from okstra.git.worktree_admin import Worktree, read_line
from okstra.util.files import stat_or_none

_WORKTREE_CONFIG = "config.worktree"
_WATCHED = ("hooks", "info/attributes", "info/exclude", _WORKTREE_CONFIG)
_ROUTINE_REFS = ("refs/heads/okstra/", "refs/remotes/", "refs/prefetch/")
"""The refs that other jobs and fetches move all the time, perhaps leaving no reflog."""
_MAY_BE_OURS = "refs/heads/okstra-"
"""The prefix of okstra's other branches. A user's may have it too, so a deletion is reported."""
_ROUTINE_KEYS = re.compile(r"(branch|lfs)\.|submodule\..*\.(url|active)$")
"""The config keys that a push or a checkout adds, and that deleting a branch removes."""
_REFS_PER_CALL = 500
_REFLOG_ENTRY = re.compile(r"^(\S+)@\{(\d+)\} (\w+) <([^>\n]*)> (.*)$", re.MULTILINE)
_STASH = "refs/stash"


class SharedGit(TypedDict):
    """A snapshot of the refs, stashes, config and hooks that a repository's worktrees share."""

    refs: dict[str, str]
    stashes: list[str]
    config: dict[str, str]
    """A digest for each key, since a value may be a secret."""
    files: Stamps


class SharedGitChanges(NamedTuple):
    """The changes to shared git state: refs that the job moved, and unexplained changes."""

    refs_of_job: list[str]
    unattributed: list[str]


class _Move(NamedTuple):
    """One entry of a reflog. `at` is its Unix time, and `to` the commit that the ref moved to."""

    at: str
    to: str
    email: str
    message: str


def read_state(common_dir: Path) -> SharedGit:
    listed = _git(common_dir, "for-each-ref", "--format=%(refname) %(objectname)")
    refs = dict(line.split(" ") for line in listed.split("\n") if line)
    stashes = _reflogs(common_dir, [_STASH] if _STASH in refs else [])[_STASH]
    watched = [path for start in _WATCHED for path in files_under(common_dir, start)]
    # Claude's sandbox leaves an empty one to mount on, which means as little to git as none.
    if (found := stat_or_none(common_dir / _WORKTREE_CONFIG)) and not found.st_size:
        watched = [path for path in watched if path != _WORKTREE_CONFIG]
    return SharedGit(
        refs=refs,
        stashes=[move.to for move in stashes],
        config=_config(common_dir),
        # They are hashed, because a move to another disk writes them all again.
        files=content_stamps(common_dir, watched),
    )


def compare(
    common_dir: Path, before: SharedGit, own_ref: str | None, mark: str
) -> SharedGitChanges:
    """Find what has changed since `before`. `mark` is the job's committer address."""
    after = read_state(common_dir)
    moved = [ref for ref in differing(before["refs"], after["refs"]) if ref != own_ref]
    logs = _reflogs(common_dir, [ref for ref in moved if ref in after["refs"]])
    of_job = [ref for ref in moved if any(move.email == mark for move in logs[ref])]
    others = [ref for ref in moved if ref not in of_job]
    unattributed = [
        *_changes_to_refs(common_dir, before, after, {ref: logs[ref] for ref in others}),
        *_changes_to_stash(before, after, logs[_STASH] if _STASH in others else [], own_ref),
        *_changes_to_config(before["config"], after["config"]),
        *_changes_to_files(common_dir, before["files"], after["files"]),
    ]
    return SharedGitChanges(of_job, unattributed)


def _changes_to_refs(
    common_dir: Path, before: SharedGit, after: SharedGit, logs: dict[str, list[_Move]]
) -> Iterator[str]:
    users_moves = cache(lambda: _moves_of_users_heads(common_dir))
    for ref, log in logs.items():
        was, tip = before["refs"].get(ref), after["refs"].get(ref)
        moves = _since(was, log)
        if ref == _STASH or ref.startswith(_ROUTINE_REFS) or (tip and ref.startswith(_MAY_BE_OURS)):
            # Porcelain commands leave a reflog message, and `git update-ref` leaves none.
            is_explained = all(move.message for move in moves)
        else:
            # The ref may have moved on since its tip was read.
            is_logged = any(move.to == tip for move in moves)
            is_explained = is_logged and all(
                _moved_with_a_head(ref, move, users_moves())
                or _opens_a_worktree(common_dir, ref, move, users_moves())
                for move in moves
            )
        if not is_explained:
            what = f"{'moved' if tip else 'deleted'}, was {was[:12]}" if was else "created"
            yield f"{ref}: {what}"


def _since(commit: str | None, log: list[_Move]) -> list[_Move]:
    return list(takewhile(lambda move: move.to != commit, log))


def _moved_with_a_head(ref: str, move: _Move, moves_of_heads: list[_Move]) -> bool:
    """Return whether a HEAD moved with a ref, as in a commit, pull, rebase or `git switch -c`.

    The address in the entry does not tell: a git whose environment is cleared signs as the user.
    """
    arrivals = (f" to {ref}", f" to {ref.removeprefix('refs/heads/')}")
    return bool(move.message) and any(
        (echo.at, echo.to) == (move.at, move.to)
        and (echo.message == move.message or echo.message.endswith(arrivals))
        for echo in moves_of_heads
    )


def _opens_a_worktree(common_dir: Path, ref: str, move: _Move, moves_of_heads: list[_Move]) -> bool:
    """Return whether `git worktree add -b` made a branch, before there was a HEAD to log it."""
    heads = (read_line(found.admin / "HEAD") for found in _users_worktrees(common_dir))
    leaving = f"checkout: moving from {ref.removeprefix('refs/heads/')} to "
    left_at = (int(echo.at) for echo in moves_of_heads if echo.message.startswith(leaving))
    return move.message.startswith("branch: Created from") and (
        f"ref: {ref}" in heads or any(at >= int(move.at) for at in left_at)
    )


def _users_worktrees(common_dir: Path) -> Iterator[Worktree]:
    return (found for found in Worktree.all_of(common_dir) if not found.records.exists())


def _moves_of_users_heads(common_dir: Path) -> list[_Move]:
    linked = _users_worktrees(common_dir)
    heads = ["HEAD", *(f"worktrees/{found.admin.name}/HEAD" for found in linked)]
    logs = _reflogs(common_dir, heads).values()
    return [move for log in logs for move in log if MARK_DOMAIN not in move.email]


def _changes_to_stash(
    before: SharedGit, after: SharedGit, log: list[_Move], own_ref: str | None
) -> Iterator[str]:
    for stash in before["stashes"]:
        if stash not in after["stashes"]:
            yield f"{_STASH}: {stash[:12]} was popped or dropped"
    branch = own_ref.removeprefix("refs/heads/") if own_ref else "(no branch)"
    made_here = (f"WIP on {branch}: ", f"On {branch}: ")
    for move in log:
        if move.to not in before["stashes"] and move.message.startswith(made_here):
            yield f"{_STASH}: {move.to[:12]} was stashed on {branch}"


def _changes_to_config(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for key in differing(before, after):
        if not _ROUTINE_KEYS.match(key) or (key in before and key in after):
            yield f".git/config: {key} changed"


def _changes_to_files(common_dir: Path, before: Stamps, after: Stamps) -> Iterator[str]:
    for path in differing(before, after):
        if before.get(path) != stamp(common_dir / path):  # okstra 0.1.0 stored such stamps.
            yield f".git/{path}: changed"


def _git(common_dir: Path, *arguments: str) -> str:
    return git(common_dir, *arguments, GIT_DIR=os.fspath(common_dir))


def _reflogs(common_dir: Path, refs: list[str]) -> defaultdict[str, list[_Move]]:
    """Read the reflog of each ref, newest entry first."""
    logs = defaultdict(list)
    for start in range(0, len(refs), _REFS_PER_CALL):
        some = refs[start : start + _REFS_PER_CALL]
        with suppress(GitError):  # If the reflogs cannot be read, the changes count as unexplained.
            options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature")
            form = ("--date=unix", "--format=%gD %H <%ge> %gs")
            listed = _git(common_dir, "log", *options, *form, *some, "--")
            for ref, *entry in _REFLOG_ENTRY.findall(listed):
                logs[ref].append(_Move(*entry))
    return logs


def _config(common_dir: Path) -> dict[str, str]:
    digests: dict[str, str] = {}
    for setting in _git(common_dir, "config", "--local", "--list", "-z").split("\0")[:-1]:
        key = re.sub(r"//[^/]*@", "//", setting.partition("\n")[0])  # A URL may hold a token.
        digests[key] = sha256((digests.get(key, "") + setting).encode()).hexdigest()
    return digests
