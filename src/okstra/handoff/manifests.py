"""The rules that hold a handoff to a manifest. Matching is exact: a folder covers no file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from okstra.contracts.handoff import Diagnostic, ValidDocument
from okstra.handoff.content import INVALID_PATH, scope_paths, source_paths
from okstra.handoff.values import normalised, parts_of
from okstra.util.loose_json import KeyPath

_ABSOLUTE = re.compile(r"(?:[A-Za-z]:)?/")


class LintContext(NamedTuple):
    """What every handoff of one call is held to."""

    manifest: ValidDocument
    changed_paths: list[str] | None
    """Normalised. None if they were not given, which differs from "nothing has changed"."""


def permit_faults(handoff: ValidDocument, permit: LintContext) -> Iterator[Diagnostic]:
    manifest = permit.manifest
    for key in ("read", "write"):
        for index, path in enumerate(manifest[key]):
            if not normalised(path) and not _is_absolute(path):
                yield Diagnostic("H001_PATH_RELATIVE", ("manifest", key, index), INVALID_PATH)
    declared = list(map(normalised, [*manifest["read"], *manifest["write"]]))
    undeclared = 'in neither "read" nor "write" of the manifest'
    for at in _strays(scope_paths(handoff), declared):
        yield Diagnostic("M002_SCOPE_NOT_ALLOWED", at, undeclared)
    for at in _strays(source_paths(handoff), declared):
        yield Diagnostic("M003_SOURCE_NOT_DECLARED", at, undeclared)
    yield from _checks(handoff, manifest["validation"])
    yield from _changes(permit)


def _is_absolute(path: str) -> bool:
    """And well-formed: `//host` needs its share, and `C:file` depends on a working folder."""
    path, parts = path.replace("\\", "/"), parts_of(path)
    lacks_share = path.startswith("//") and len(parts) < 2
    return bool(_ABSOLUTE.match(path)) and ".." not in parts and not lacks_share


def _checks(handoff: ValidDocument, validation: list[str]) -> Iterator[Diagnostic]:
    checks = handoff["verification"]
    commands: dict[KeyPath, str] = {
        ("verification", index, "check"): check["check"] for index, check in enumerate(checks)
    }
    for at in _strays(commands, validation):
        yield Diagnostic(
            "M004_VERIFICATION_NOT_DECLARED", at, 'not in the manifest\'s "validation"'
        )
    passed = {check["check"] for check in checks if check["status"] == "pass"}
    if handoff["profile"] == "full" and not passed.issuperset(validation):
        message = 'a check in the manifest\'s "validation" has not passed'
        yield Diagnostic("H011_VALIDATION_MISSING", ("verification",), message)


def _changes(permit: LintContext) -> Iterator[Diagnostic]:
    if permit.changed_paths is None:
        message = "give --changed-path or --changed-paths-from to have the changes checked"
        yield Diagnostic("M007_CHANGED_PATHS_MISSING", ("changedPaths",), message, "warning")
        return
    changed: dict[KeyPath, str] = {
        ("changedPaths", index): path for index, path in enumerate(permit.changed_paths)
    }
    for at in _strays(changed, map(normalised, permit.manifest["write"])):
        yield Diagnostic("M005_CHANGED_PATH_NOT_WRITABLE", at, 'not in the manifest\'s "write"')


def _strays(
    values: Mapping[KeyPath, str | None], allowed: Iterable[str | None]
) -> Iterator[KeyPath]:
    """Where each value that is not allowed first stands. An invalid path equals no other."""
    settled = set(allowed)
    for at, value in values.items():
        if value is None or value not in settled:
            yield at
        settled.add(value)
