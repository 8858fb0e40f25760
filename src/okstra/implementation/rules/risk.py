"""Finds the reasons why a change needs an independent review, from its paths and lines alone."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from okstra.contracts.isolation import FileDiff
from okstra.contracts.planning import SurfaceKind
from okstra.git.exclusions import MEDIA
from okstra.implementation.rules.changes import weakening
from okstra.implementation.rules.changes.layouts import (
    FileRole,
    role_of,
    shadows_a_runner,
    shadows_the_standard_library,
)
from okstra.planning.rules.surfaces import surfaces_of_paths
from okstra.util.shell_commands import scripts_run_by
from okstra.util.text import join_limited, one_line, pluralize, quoted

MAX_LINES, MAX_FILES = 300, 15

_SURFACES: dict[SurfaceKind, str] = {
    "external-interface": "a public interface",
    "stored-data": "stored data",
    "concurrency": "concurrency",
    "security": "security",
    "configuration": "configuration",
}
_SENSITIVE = {
    "CI": r"\.github/(?:workflows|actions)/.+|\.(?:circleci|buildkite|husky)/.+|Jenkinsfile"
    r"|(?:\.gitlab-ci|\.travis|azure-pipelines|bitbucket-pipelines)\.ya?ml|CODEOWNERS",
    "dependencies": r"(?:requirements|constraints)[^/]*(?:/[^/]+)?\.(?:txt|in)|pyproject\.toml"
    r"|setup\.(?:py|cfg)|Pipfile|[^/]+\.lock|(?:package|package-lock|composer)\.json"
    r"|pnpm-lock\.yaml|go\.(?:mod|sum)|Cargo\.toml|Gemfile|pom\.xml|build\.gradle(?:\.kts)?"
    r"|[^/]+\.csproj|\.gitmodules",
    "secrets or access": r"[^/]+\.(?:pem|key|p12|jks)|\.(?:netrc|npmrc|pypirc|htpasswd)"
    r"|(?:secret|login)(?:\.\w+|/.+)",
    "payments": r"(?:payments?|billing)(?:\.\w+|/.+)",
    "how git or okstra treats the project": r"\.gitattributes|\.okstra/project\.json",
}
_PUBLIC_DEFINITION = re.compile(
    r"(?:(?:async )?def |class | {4}(?:async )?def (?=\w+\((?:self|cls)))[A-Za-z]\w*"
    r"(?:\([^)]*\)?)?(?: -> [^:]+)?"
    r"|(?:export |\s*pub |\s*public |func (?:\([^)]*\) )?[A-Z]|type [A-Z])"
    r"[^=({]*(?:(?:= (?:async )?)?\([^)]*\)?[^={]*)?"
)
_CHANGES_A_TABLE = re.compile(r"\b(?:(?:create|alter|drop|truncate) table|drop column)\b", re.I)
_VERBS = {"added": "adds", "modified": "edits", "deleted": "deletes"}
_JUDGE_OF = {
    FileRole.CONFIG: weakening.in_a_config,
    FileRole.MANIFEST: weakening.in_a_manifest,
    FileRole.BUILD: weakening.in_a_build_file,
}


class Risk(NamedTuple):
    """The reasons to review a change, each as a sentence, sorted by how binding they are."""

    risky: list[str]
    """Reasons that lead to a review unless the user has turned reviews off."""
    mandatory: list[str]
    """Reasons that always lead to a review, because the change touches its own checks."""
    weakening: list[str]
    """Those of `mandatory` that a clean review cannot clear, because a check may be weaker."""


class _CheckEdit(NamedTuple):
    """An edit of a test or a check: a sentence that describes it, and whether it may weaken it."""

    sentence: str
    weakens: bool


def review_reasons(
    diffs: Sequence[FileDiff],
    checks: Sequence[str],
    *,
    before: Mapping[str, str] = MappingProxyType({}),
) -> Risk:
    """Find the reasons. `before` has the old text of each path that `needs_old_text` lists."""
    scripts = scripts_run_by(checks)
    runs_doctests = any("doctest" in command for command in checks)
    edits = [
        edit
        for diff in diffs
        if (edit := _check_edit(diff, scripts, before.get(diff.path, ""), runs_doctests))
    ]
    return Risk(
        risky=list(_risks(diffs, scripts)),
        mandatory=[edit.sentence for edit in edits],
        weakening=[edit.sentence for edit in edits if edit.weakens],
    )


def needs_old_text(diffs: Sequence[FileDiff], checks: Sequence[str]) -> list[str]:
    scripts = scripts_run_by(checks)
    edited = (diff.path for diff in diffs if diff.kind == "modified" and not diff.is_binary)
    return [path for path in edited if role_of(path, scripts) in (FileRole.TEST, FileRole.SCRIPT)]


# What a change does to the checks


def _check_edit(
    diff: FileDiff, scripts: Collection[str], old: str, runs_doctests: bool
) -> _CheckEdit | None:
    path, role = one_line(diff.path), role_of(diff.path, scripts)
    if diff.kind == "renamed" and diff.old_path and (was := role_of(diff.old_path, scripts)):
        return _CheckEdit(f"It renames {was} {one_line(diff.old_path)} to {path}.", weakens=True)
    if diff.kind in ("added", "renamed"):
        return _new_file_edit(diff, role, scripts)
    if role is None:
        has_tests = diff.path.endswith(".rs") or runs_doctests
        line = weakening.in_inline_tests(diff) if has_tests and not diff.is_binary else None
        return _edit_at_line(line, f"It edits a test within {path}") if line else None
    action = f"It {_VERBS[diff.kind]} {role} {path}"
    if diff.kind == "deleted" or _is_opaque(diff) or role is FileRole.FIXTURE:
        return _CheckEdit(f"{action}.", weakens=True)
    judge = _JUDGE_OF.get(role)
    return _edit_at_line(judge(diff) if judge else weakening.in_a_test(diff, old), action)


def _new_file_edit(
    diff: FileDiff, role: FileRole | None, scripts: Collection[str]
) -> _CheckEdit | None:
    path = one_line(diff.path)
    action = f"It adds {role} {path}"
    if shadows_a_runner(diff.path):
        return _CheckEdit(f"It adds {path}, which can stand in for the test runner.", weakens=True)
    if role is None:
        is_shadow = shadows_the_standard_library(diff.path)
        sentence = f"It adds {path}, which hides a module of Python's own."
        return _CheckEdit(sentence, weakens=False) if is_shadow else None
    if role is FileRole.FIXTURE:
        return None
    if _is_opaque(diff):
        return _CheckEdit(f"{action}, which is not stored as readable text.", weakens=True)
    if role is FileRole.TEST:
        is_init = diff.path.endswith("/__init__.py")
        line = weakening.in_a_package(diff) if is_init else weakening.in_a_new_test(diff)
        # A renamed file brings lines that are in no diff.
        is_notable = line or diff.path in scripts or diff.kind == "renamed"
        return _edit_at_line(line, action) if is_notable else None
    if role is FileRole.BUILD and diff.kind == "added":
        return _edit_at_line(weakening.in_a_build_file(diff), action)
    # Even an empty pytest.ini counts: it takes the place of the configuration that was used.
    return _CheckEdit(f"{action}.", weakens=True)


def _is_opaque(diff: FileDiff) -> bool:
    """Whether no line of the file can be quoted. A file that is stored encrypted may be secret."""
    return diff.is_binary or diff.is_unread


def _edit_at_line(line: str | None, action: str) -> _CheckEdit:
    if line is None:
        return _CheckEdit(f"{action}.", weakens=False)
    return _CheckEdit(f"{action}, at {quoted(line.strip())}.", weakens=True)


# What a change puts at risk


def _risks(diffs: Sequence[FileDiff], scripts: Collection[str]) -> Iterator[str]:
    tests = {d.path for d in diffs if role_of(d.path, scripts) in (FileRole.TEST, FileRole.FIXTURE)}
    yield from _size([diff for diff in diffs if diff.kind != "added" or diff.path not in tests])
    product = [diff for diff in diffs if diff.path not in tests]
    paths = [path for diff in product for path in (diff.path, diff.old_path) if path]
    for surface in surfaces_of_paths(paths):
        yield f"It touches {_SURFACES[surface.kind]}: {one_line(surface.trigger)}."
    for matter, names in _SENSITIVE.items():
        if found := [path for path in paths if re.search(rf"(?s)(?:^|/)(?:{names})$", path)]:
            yield f"It touches {matter}: {join_limited(found)}."
    if found := [diff.path for diff in product if diff.is_unread and not MEDIA.search(diff.path)]:
        yield f"It changes a file whose lines cannot be read: {join_limited(found)}."
    code = [diff for diff in product if not diff.path.endswith((".md", ".rst", ".txt"))]
    if found := [
        diff.path for diff in code if _definitions(diff.removed) - _definitions(diff.added)
    ]:
        yield f"It removes or changes a public definition: {join_limited(found)}."
    if found := [d.path for d in code if any(map(_CHANGES_A_TABLE.search, d.added + d.removed))]:
        yield f"It changes a database table: {join_limited(found)}."


def _size(diffs: Sequence[FileDiff]) -> Iterator[str]:
    sizes = {diff.path: len(diff.added) + len(diff.removed) for diff in diffs}
    lines = sum(sizes.values())
    if lines > MAX_LINES or len(sizes) > MAX_FILES:
        largest = join_limited(sorted(sizes, key=lambda path: -sizes[path]), limit=3)
        extent = f"{pluralize(lines, 'line')} in {pluralize(len(sizes), 'file')}"
        yield f"It changes {extent}: {largest}."


def _definitions(lines: Sequence[str]) -> set[str]:
    """Return the signatures of the public definitions in these lines, without their bodies."""
    return {found[0].strip() for found in map(_PUBLIC_DEFINITION.match, lines) if found}
