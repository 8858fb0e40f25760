"""What a worktree shares with the user's checkout: refs, the stash, config and hooks.

The user may be at work there too, so a change is a job's only if it bears the job's mark.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypedDict

from okstra.workspace.git import GitError, git
from okstra.workspace.ref_guard import MARK_DOMAIN
from okstra.workspace.stamps import Stamps, differing, files_under, stamps_of

_WATCHED = ("hooks", "info/attributes", "info/exclude", "config.worktree")
_ROUTINE_REFS = ("refs/heads/okstra/", "refs/remotes/", "refs/prefetch/")
"""Siblings and fetches move these all the time, and may leave no reflog."""
_ROUTINE_KEYS = re.compile(r"(branch|lfs)\.|submodule\..*\.(url|active)$")
"""A push or a checkout adds these, and deleting a branch removes them."""
_REFS_PER_CALL = 500


class SharedGit(TypedDict):
    refs: dict[str, str]
    stashes: list[str]
    config: dict[str, str]
    """A digest for each key, since a value may be a secret."""
    files: Stamps


class Findings(NamedTuple):
    refs_of_job: list[str]
    unattributed: list[str]


class _Move(NamedTuple):
    to: str
    email: str


def survey(common_dir: Path) -> SharedGit:
    listed = _git(common_dir, "for-each-ref", "--format=%(refname) %(objectname)")
    refs = dict(line.split(" ") for line in listed.split("\n") if line)
    stashes = _reflogs(common_dir, ["refs/stash"] if "refs/stash" in refs else [])["refs/stash"]
    watched = (path for start in _WATCHED for path in files_under(common_dir, start))
    return SharedGit(
        refs=refs,
        stashes=[move.to for move in stashes],
        config=_config(common_dir),
        files=stamps_of(common_dir, watched),
    )


def compare(common_dir: Path, before: SharedGit, own_ref: str | None, mark: str) -> Findings:
    after = survey(common_dir)
    moved = [ref for ref in differing(before["refs"], after["refs"]) if ref != own_ref]
    logs = _reflogs(common_dir, [ref for ref in moved if ref in after["refs"]])
    found = Findings([], [])
    for ref in moved:
        tip = after["refs"].get(ref)
        is_explained = any(m.to == tip and MARK_DOMAIN not in m.email for m in logs[ref])
        if any(move.email == mark for move in logs[ref]):
            found.refs_of_job.append(ref)
        elif not (is_explained or ref.startswith(_ROUTINE_REFS) or ref == "refs/stash"):
            was = before["refs"].get(ref)
            what = f"{'moved' if tip else 'deleted'}, was {was[:12]}" if was else "created"
            found.unattributed.append(f"{ref}: {what}")
    found.unattributed.extend(
        f"refs/stash: {stash[:12]} was popped or dropped"
        for stash in before["stashes"]
        if stash not in after["stashes"]
    )
    found.unattributed.extend(
        f".git/config: {key} changed"
        for key in differing(before["config"], after["config"])
        if not _ROUTINE_KEYS.match(key) or (key in before["config"] and key in after["config"])
    )
    changed_files = differing(before["files"], after["files"])
    found.unattributed.extend(f".git/{path}: changed" for path in changed_files)
    return found


def _git(common_dir: Path, *arguments: str) -> str:
    return git(common_dir, *arguments, GIT_DIR=os.fspath(common_dir))


def _reflogs(common_dir: Path, refs: list[str]) -> defaultdict[str, list[_Move]]:
    logs = defaultdict(list)
    for start in range(0, len(refs), _REFS_PER_CALL):
        some = refs[start : start + _REFS_PER_CALL]
        with suppress(GitError):  # Then nothing explains these changes.
            options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature")
            listed = _git(common_dir, "log", *options, "--format=%gD %H %ge", *some, "--")
            for ref, to, email in re.findall(r"^(\S+)@\{.*?\} (\w+) (.*)$", listed, re.MULTILINE):
                logs[ref].append(_Move(to, email))
    return logs


def _config(common_dir: Path) -> dict[str, str]:
    digests: dict[str, str] = {}
    for setting in _git(common_dir, "config", "--local", "--list", "-z").split("\0")[:-1]:
        key = re.sub(r"//[^/]*@", "//", setting.partition("\n")[0])  # A URL may hold a token.
        digests[key] = sha256((digests.get(key, "") + setting).encode()).hexdigest()
    return digests
