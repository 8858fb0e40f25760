"""The lint rules that check a handoff against its manifest.

Paths must match exactly, so a folder in the manifest does not cover the files in it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from okstra.contracts.handoff import Diagnostic, ValidDocument
from okstra.handoff.content import INVALID_PATH, scope_paths, source_paths
from okstra.handoff.values import normalised, parts_of
from okstra.util.loose_json import KeyPath

_ABSOLUTE = re.compile(r"(?:[A-Za-z]:)?/")


class LintContext(NamedTuple):
    """The manifest and the changed paths that every handoff of one call is checked against."""

    manifest: ValidDocument
    changed_paths: list[str] | None
    """The normalised paths. None means that they were not given, not that nothing changed."""


def faults_against_manifest(handoff: ValidDocument, context: LintContext) -> Iterator[Diagnostic]:
    manifest = context.manifest
    for key in ("read", "write"):
        for index, path in enumerate(manifest[key]):
            if not normalised(path) and not _is_absolute(path):
                yield Diagnostic("H001_PATH_RELATIVE", ("manifest", key, index), INVALID_PATH)
    declared = list(map(normalised, [*manifest["read"], *manifest["write"]]))
    not_listed = 'in neither "read" nor "write" of the manifest'
    for at in _undeclared(scope_paths(handoff), declared):
        yield Diagnostic("M002_SCOPE_NOT_ALLOWED", at, not_listed)
    for at in _undeclared(source_paths(handoff), declared):
        yield Diagnostic("M003_SOURCE_NOT_DECLARED", at, not_listed)
    yield from _checks(handoff, manifest["validation"])
    yield from _changes(context)


def _is_absolute(path: str) -> bool:
    """Whether a path is absolute and well-formed, which `//host` and `C:file` are not."""
    path, parts = path.replace("\\", "/"), parts_of(path)
    lacks_share = path.startswith("//") and len(parts) < 2
    return bool(_ABSOLUTE.match(path)) and ".." not in parts and not lacks_share


def _checks(handoff: ValidDocument, validation: list[str]) -> Iterator[Diagnostic]:
    checks = handoff["verification"]
    commands: dict[KeyPath, str] = {
        ("verification", index, "check"): check["check"] for index, check in enumerate(checks)
    }
    for at in _undeclared(commands, validation):
        yield Diagnostic(
            "M004_VERIFICATION_NOT_DECLARED", at, 'not in the manifest\'s "validation"'
        )
    passed = {check["check"] for check in checks if check["status"] == "pass"}
    if handoff["profile"] == "full" and not passed.issuperset(validation):
        message = 'a check in the manifest\'s "validation" has not passed'
        yield Diagnostic("H011_VALIDATION_MISSING", ("verification",), message)


def _changes(context: LintContext) -> Iterator[Diagnostic]:
    if context.changed_paths is None:
        message = "give --changed-path or --changed-paths-from to have the changes checked"
        yield Diagnostic("M007_CHANGED_PATHS_MISSING", ("changedPaths",), message, "warning")
        return
    changed: dict[KeyPath, str] = {
        ("changedPaths", index): path for index, path in enumerate(context.changed_paths)
    }
    for at in _undeclared(changed, map(normalised, context.manifest["write"])):
        yield Diagnostic("M005_CHANGED_PATH_NOT_WRITABLE", at, 'not in the manifest\'s "write"')


def _undeclared(
    values: Mapping[KeyPath, str | None], allowed: Iterable[str | None]
) -> Iterator[KeyPath]:
    """Yield the first place of each value that is not allowed, and of every invalid path."""
    seen = set(allowed)
    for at, value in values.items():
        if value is None or value not in seen:
            yield at
        seen.add(value)
