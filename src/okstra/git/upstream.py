"""Tells the commits that a branch has taken from upstream from those that were made on it.

When in doubt a commit is the user's, since that only has it reviewed once too often.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from okstra.git.command import GitError, git, git_or_none
from okstra.git.revisions import find_commit
from okstra.util import log

_USUAL_TRUNKS = ("HEAD", "main", "master", "develop", "trunk")
_ONTO = re.compile(r"\bonto ([0-9a-f]{40,})$")
_MADE_HERE = re.compile(r"commit\b|cherry-pick\b|revert\b|am:|update by push|.*: Merge made")


class UpstreamCommits(NamedTuple):
    """The stretch of upstream's history, `start..end`, that a branch has taken in."""

    start: str
    end: str
    size: int
    start_is_own: bool
    """Whether `start` is a commit of the user's own, which upstream has since built on."""


def taken_in(
    root: Path, branch: str | None, old_head: str, head: str, bases: Collection[str] = ()
) -> UpstreamCommits | None:
    """Find what a rebase, a merge or a pull has brought since `old_head`.

    `bases` are refs that the user has compared the branch with.
    """
    if old_head == head:
        return None
    entries = _reflog(root, f"refs/heads/{branch}" if branch else "HEAD")
    published = _refs(root, f"refs/remotes/*/{branch}") if branch else []
    pushes = [entry for ref in published for entry in _reflog(root, ref)]
    own = {commit for commit, action in [*entries, *pushes] if _is_own(commit, action)}
    if all(commit != old_head for commit, _ in entries):  # The reflog is off, or has expired.
        own.update(_authored_by_user(root, old_head, head))
    # What is merged into the main branch from another, even from `develop`, is new work.
    trunks = bases if branch in ("main", "master") else [*_USUAL_TRUNKS, *bases]
    named = [*_refs_named(root, trunks), *published, *_sources(entries, old_head)]
    tips = {find_commit(root, name) for name in set(named) - {f"refs/heads/{branch}"}}
    intakes = (_commits_from(root, tip, old_head, head, own) for tip in sorted(filter(None, tips)))
    return max(filter(None, intakes), key=lambda intake: intake.size, default=None)


def common_ancestor(root: Path, head: str, *others: str | None) -> str | None:
    """Return the newest commit of `head` that any of the others has, or None if there is none."""
    present = [commit for commit in others if commit and find_commit(root, commit)]
    return git_or_none(root, "merge-base", head, *present) if present else None


def _commits_from(
    root: Path, tip: str, old_head: str, head: str, own: Collection[str]
) -> UpstreamCommits | None:
    if (end := common_ancestor(root, head, tip)) is None:
        return None
    commits = git(root, "rev-list", "--topo-order", end, f"^{old_head}", "--").split()
    size = next((index for index, commit in enumerate(commits) if commit in own), len(commits))
    start = commits[size] if size < len(commits) else common_ancestor(root, end, old_head)
    return (
        UpstreamCommits(start, end, size, start in own and size < len(commits))
        if size and start
        else None
    )


def _is_own(commit: str, action: str) -> bool:
    onto = _ONTO.search(action)
    return bool(_MADE_HERE.match(action) or (onto and onto[1] != commit))


def _authored_by_user(root: Path, old_head: str, head: str) -> list[str]:
    with log.suppress(GitError):  # Without an identity, the user has made no commit here.
        address = git(root, "var", "GIT_AUTHOR_IDENT").partition("<")[2].partition(">")[0]
        by_user = ("--fixed-strings", "--regexp-ignore-case", f"--author=<{address}>")
        return git(root, "rev-list", *by_user, head, f"^{old_head}", "--").split()
    return []


def _refs_named(root: Path, names: Collection[str]) -> list[str]:
    """A base such as `HEAD~3` moves with the branch, so only the names of refs are taken."""
    places = ("refs/heads/{}", "refs/remotes/*/{}", "refs/remotes/{}")
    patterns = [place.format(name) for name in names for place in places]
    return _refs(root, *patterns) if patterns else []


def _sources(entries: list[tuple[str, str]], old_head: str) -> Iterator[str]:
    """Yield what the branch has been rebased onto, or has pulled, since it was at `old_head`."""
    for commit, action in entries:
        if commit == old_head:
            return
        if action.startswith(("rebase", "pull")) and (onto := _ONTO.search(action)):
            yield onto[1]
        elif action.startswith("pull"):
            yield commit if action.endswith("Fast-forward") else f"{commit}^2"


def _refs(root: Path, *patterns: str) -> list[str]:
    listing = git(root, "for-each-ref", "--format=%(refname) %(symref)", *patterns)
    found = (line.split() for line in listing.splitlines())
    # A pattern also matches what lies below it, as `refs/heads/main` does `refs/heads/main/mine`.
    ends = tuple(pattern.rpartition("/")[2] for pattern in patterns)
    return [names[-1] for names in found if names[0].endswith(ends)]


def _reflog(root: Path, ref: str) -> list[tuple[str, str]]:
    """List each commit that a ref has been at, newest first, with the action that put it there."""
    with log.suppress(GitError):
        lines = git(root, "log", "--walk-reflogs", "--format=%H %gs", ref, "--").split("\n")
        return [(commit, action) for commit, _, action in (x.partition(" ") for x in lines if x)]
    return []
