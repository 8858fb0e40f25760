"""The rule that checks a job's writes against its write scope."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from okstra.contracts.isolation import Isolation, OutOfPlanEdit
from okstra.util.scopes import covers


class WriteVerdict(NamedTuple):
    """The writes outside a job's scope: those that violate it, and those that were declared."""

    violations: list[str]
    out_of_plan_edits: list[OutOfPlanEdit]


def check_write_scope(
    writes: Mapping[str, str], isolation: Isolation, declared: Sequence[OutOfPlanEdit] | None
) -> WriteVerdict:
    """Check `writes`, which says what was done to each path, against the job's write scope.

    `declared` is None if the job's answer, which may declare more edits, is yet to come.
    """
    verdict = WriteVerdict([], [])
    if isolation.changes == "discard":
        return verdict
    scope = isolation.writes if isolation.changes == "commit" else []
    for path, action in sorted(writes.items()):
        if _is_okstras(path):
            if not covers(list(filter(_is_okstras, scope)), path):
                verdict.violations.append(f"{path}: {action}, but it is okstra's own")
        elif not covers(scope, path):
            may_declare = isolation.may_declare and isolation.changes == "commit"
            if may_declare and (reason := _reason_for(path, declared or ())):
                verdict.out_of_plan_edits.append(OutOfPlanEdit(path=path, reason=reason))
            elif not (may_declare and declared is None):
                why = "outside its write scope" if scope else "by a read-only job"
                verdict.violations.append(f"{path}: {action} {why}")
    return verdict


def _is_okstras(path: str) -> bool:
    return ".okstra" in path.lower().split("/")


def _reason_for(path: str, declared: Sequence[OutOfPlanEdit]) -> str | None:
    """Return the reason that the job declared for writing `path`, if it gave one.

    A declaration must name a file or a folder, because a glob or "." would allow everything.
    """
    for edit in declared:
        if f"{path}/".startswith(f"{posixpath.normpath(edit.path)}/") and edit.reason.strip():
            return edit.reason
    return None
