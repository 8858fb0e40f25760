"""Revisions that a user names: their commit, their branch, and what they are compared with."""

from pathlib import Path

from okstra.git.command import GitError, git, git_or_none
from okstra.util.errors import BadInput
from okstra.util.text import quoted

_RESOLVE = ("rev-parse", "--quiet", "--verify")
_BRANCHES = "refs/heads/"


def find_commit(root: Path, revision: str) -> str | None:
    """Return the full id of the commit that a revision names, or None if there is none."""
    if "\0" in revision:
        return None
    return git_or_none(root, *_RESOLVE, "--end-of-options", f"{revision}^{{commit}}")


def named_commit(root: Path, revision: str) -> str:
    """Return the commit that `--commit` names. Raises `BadInput` if it names none."""
    try:
        # It is resolved first, since a search such as `:/fix` takes no `^{commit}` after it.
        found = "\0" not in revision and git_or_none(root, *_RESOLVE, "--end-of-options", revision)
    except GitError as error:
        raise BadInput(f"--commit: {quoted(revision)} is no commit here: {error}") from None
    if found and (commit := find_commit(root, found)) and not commit.startswith("^"):
        return commit
    if ".." in revision:
        advice = "for a range, give its start to --base and its end to --commit"
    elif _is_shallow(root):
        advice = f"check its name. This is a shallow clone, so it may lack it. {_deepen(root)}"
    else:
        advice = "check its name, or get it with `git fetch`"
    raise BadInput(f"--commit: {quoted(revision)} is no commit here; {advice}")


def tree_of(root: Path, commit: str) -> str:
    return git(root, "rev-parse", f"{commit}^{{tree}}")


def first_parent(root: Path, commit: str) -> str | None:
    """Return a commit's first parent, or None for a root commit."""
    # The commit itself is read, because a shallow clone passes its oldest commits off as roots.
    headers = git(root, "cat-file", "commit", commit).partition("\n\n")[0].split("\n")
    parent = next((line.split()[1] for line in headers if line.startswith("parent ")), None)
    if parent and not find_commit(root, parent):
        raise BadInput(
            f"--commit: this is a shallow clone, which lacks the parent of {commit[:12]}. "
            f"{_deepen(root)}"
        )
    return parent


def fork_point(root: Path, base: str, head: str = "HEAD") -> str:
    """Return the commit at which `head` left `base`. Raises `BadInput` if there is none."""
    try:
        return git(root, "merge-base", "--end-of-options", base, head)
    except GitError:
        raise BadInput(f"--base: {_why_no_fork_point(root, base, head[:12])}") from None


def current_branch(root: Path) -> str | None:
    """Return the branch that is checked out, or None if HEAD is detached."""
    ref = git_or_none(root, "symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix(_BRANCHES)


def branch_of(root: Path, revision: str, commit: str) -> str | None:
    """Return the branch that a revision names, else the current or the only one that has it."""
    listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, _BRANCHES)
    holders = git(root, *listing).split()
    only = holders[0] if len(holders) == 1 else None
    likely = (revision.removeprefix(_BRANCHES), current_branch(root))
    return next((name for name in likely if name in holders), only)


def _why_no_fork_point(root: Path, base: str, head: str) -> str:
    if _is_shallow(root):
        return (
            f"this is a shallow clone, which lacks the history that {head} shares with "
            f"{quoted(base)}. {_deepen(root)}"
        )
    if git_or_none(root, *_RESOLVE, "--end-of-options", base):
        return f"{quoted(base)} is no commit that shares history with {head}"
    return f"{quoted(base)} is no commit here; check its name, or get it with `git fetch`"


def _is_shallow(root: Path) -> bool:
    return git(root, "rev-parse", "--is-shallow-repository") == "true"


def _deepen(root: Path) -> str:
    remote = next(iter(git(root, "remote").split()), "origin")
    return (
        f"Run `git fetch --unshallow {remote} '+refs/heads/*:refs/remotes/{remote}/*'`, "
        "or give actions/checkout `fetch-depth: 0`"
    )
