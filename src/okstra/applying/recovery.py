"""Undoing an apply that died together with its writer, before anything else reads the checkout."""

import os
from contextlib import suppress
from pathlib import Path

from okstra.applying import AREA, LOCK, RECORD
from okstra.util import locks
from okstra.util.errors import OkstraError, describe_error


def undo_cut_short_apply(root: Path) -> list[str]:
    """Put the checkout of a project back as it was, if it is half changed. Return notes on that."""
    if (checkout := _checkout_of(root)) is None:
        return []
    top, git_dir = checkout
    if not os.path.exists(git_dir / AREA / RECORD):
        return []
    # Imported late: nearly every command finds no record.
    from okstra.applying.transaction import Transaction

    try:
        if locks.is_held(git_dir / AREA / LOCK):
            return []  # The apply or its writer is still at work.
        with Transaction.begin(top, git_dir) as transaction:
            notes = transaction.recover()
            transaction.delete_old_copies()
    except (OSError, OkstraError) as error:
        cause = describe_error(error)
        return [f"Your files may hold a part of a change that was being applied: {cause}"]
    return [*notes, "To take that change after all, run `okstra apply` again."] if notes else []


def _checkout_of(root: Path) -> tuple[Path, Path] | None:
    """Find the top folder and the git dir. Asking git would cost every command a process."""
    for top in (root, *root.parents):
        if os.path.isdir(top / ".git"):
            return top, top / ".git"
        with suppress(OSError):  # In a linked worktree or a submodule, a file names the git dir.
            named = (top / ".git").read_bytes().removeprefix(b"gitdir: ").rstrip(b"\r\n")
            return top, top / os.fsdecode(named)
    return None
