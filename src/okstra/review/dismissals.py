"""Decides which dismissals a run honours, and finds the place of each in the code under review."""

import os
from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.dismissals import DISMISSED_FILE, Dismissal, PlacedDismissal
from okstra.contracts.workflow_spec import Change
from okstra.git import revisions
from okstra.git.stored_trees import StoredTrees
from okstra.git.text_files import FilesInCommit, Unreadable
from okstra.intake.worker_settings import top_of
from okstra.review.changes import Scope
from okstra.review.code_finder import CodeFinder, FrozenCodeFinder
from okstra.review.dismissed_file import parse_dismissals, read_dismissals
from okstra.util.errors import BadInput
from okstra.util.text import join_limited, one_line


def place_dismissals(
    root: Path, store: Path, scope: Scope | None, change: Change | None, notes: list[str]
) -> list[PlacedDismissal]:
    """Return the dismissals whose code is still there, and all those that the change adds."""
    if scope and change and (scope.base or scope.commit):
        entries = list(_from_base(root, scope, change, notes))
    else:
        entries = [PlacedDismissal(dismissal=dismissal) for dismissal in read_dismissals(root)]
    if not entries:
        return []
    finder = CodeFinder(root)
    if change:
        frozen = change.frozen
        trees = StoredTrees(root, store, frozen.prefix)
        earlier = frozen.since or trees.of_commit(frozen.base)
        finder = FrozenCodeFinder(root, trees, frozen.tree, earlier)
    finder.load(filter(None, (entry.dismissal.path for entry in entries)))
    if astray := [path for one in entries if (path := _wrong_path(one.dismissal, root, finder))]:
        notes.append(
            f"{DISMISSED_FILE} names {join_limited(astray)}, but the project has no such file. "
            'Give a file\'s path from the project root, such as "src/pay.py", or delete the entry'
        )
    return [entry for entry in entries if _place(entry, finder) or entry.added_by_change]


def _wrong_path(dismissal: Dismissal, root: Path, finder: CodeFinder) -> str | None:
    """Return the path of an entry that was written by hand, if it leads to no file."""
    path = dismissal.path
    if path is None or dismissal.run_id or (dismissal.at and dismissal.at.code):
        return None
    is_there = not os.path.isabs(path) and (os.path.isfile(root / path) or finder.lines(path))
    return None if is_there else path


def _place(entry: PlacedDismissal, finder: CodeFinder) -> bool:
    """Note on the entry where its code is now, and return whether it is anywhere."""
    path, anchor = entry.dismissal.path, entry.dismissal.at
    entry.path = path and finder.path_now(path)
    if path is None or entry.dismissal.cites_deleted_code:
        return True
    if not (anchor and anchor.code):
        entry.line = anchor.line if anchor else None
        return True
    if place := finder.find(path, anchor):
        entry.path, entry.line = place
    return place is not None


def _from_base(
    root: Path, scope: Scope, change: Change, notes: list[str]
) -> Iterator[PlacedDismissal]:
    """Yield the dismissals of the change's base, and those that the change adds, marked as such.

    A change cannot dismiss its own findings, though it can take a dismissal back.
    """

    def in_commit(commit: str | None) -> dict[str, Dismissal] | None:
        try:
            file = FilesInCommit(top_of(root), commit).read(change.frozen.prefix + DISMISSED_FILE)
            stored = parse_dismissals(file.text, DISMISSED_FILE).dismissals if file else []
        except (Unreadable, BadInput) as error:
            # Refusing would also refuse the change that repairs the file.
            notes.append(
                f"the dismissals of commit {str(commit)[:12]} are not honoured, since they "
                f"cannot be read: {one_line(str(error), 600)}"
            )
            return None
        return {dismissal.id: dismissal for dismissal in stored}

    fork = change.frozen.base
    tip = (revisions.find_commit(root, scope.base) if scope.base else None) or fork
    at_tip = in_commit(tip) or {}
    at_fork = at_tip if tip == fork else in_commit(fork) or {}
    own = (
        in_commit(change.head_commit) if scope.commit else {d.id: d for d in read_dismissals(root)}
    )
    for id_, dismissal in at_tip.items():
        if own is None or id_ in own or id_ not in at_fork:
            yield PlacedDismissal(dismissal=dismissal, from_base=True)
    for id_, dismissal in (own or {}).items():
        if dismissal not in (at_tip.get(id_), at_fork.get(id_)):
            yield PlacedDismissal(dismissal=dismissal, added_by_change=True)
