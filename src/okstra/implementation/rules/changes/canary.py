"""Chooses the files of a change that the canary breaks, to prove that a check depends on them."""

import posixpath
import re
from collections.abc import Collection, Sequence

from okstra.contracts.isolation import FileDiff
from okstra.implementation.rules.changes.layouts import FileRole, role_of
from okstra.util.shell_commands import scripts_run_by

# Documents, lock files and the dot files of tools, all of which change beside the real work.
_NOT_CODE = re.compile(
    r"\.(?:md|mdx|rst|adoc|txt|lock|sum)$|[.-]lock\.\w+$"
    r"|(?:^|/)(?:\.\w|(?:README|CHANGE[A-Z]+|NEWS|LICENSE)$)"
)
_LIBRARY_FOR_TESTS = re.compile(r"(?:^|/)test(?:ing|client|utils|case)\.py$")
"""Test helpers that are product code, such as the `testing.py` that Flask ships."""
_TEST_SET_UP = re.compile(
    r"(?:^|/)(?:conftest\.py|(?:jest|vitest)\.setup\.\w+|setupTests\.\w+"
    r"|(?:spec|rails|test)_helper\.\w+)$"
)
# With these invalid, git could no longer read the worktree or put it back.
_NEEDED_BY_GIT = re.compile(r"(?:^|/)\.git(?:modules|attributes)$")


def canary_paths(diffs: Sequence[FileDiff], checks: Sequence[str]) -> list[str]:
    """Choose the changed files that are not tests. If only tests changed, choose those.

    A check fails on an invalid `pyproject.toml` or check script whether or not it looks at the
    code. So where code has changed too, such files stay valid.
    """
    scripts = scripts_run_by(checks)
    files = (diff for diff in diffs if not _is_submodule(diff))
    names = {path for diff in files for path in (diff.path, diff.old_path) if path}
    paths = sorted(path for path in names if not _NEEDED_BY_GIT.search(path))
    not_tests = [path for path in paths if not _is_test(path)]
    product = [path for path in not_tests if role_of(path, scripts) in (None, FileRole.TEST)]
    has_code = any(not _NOT_CODE.search(path) for path in product)
    return product if has_code else not_tests or paths


def rejects(output: str, paths: Sequence[str]) -> bool:
    """Whether a check reports a syntax error in one of these files, as a shell does."""
    lines = [line for line in output.splitlines() if "syntax error" in line.lower()]
    return any(f"{posixpath.basename(path)}:" in line for line in lines for path in paths)


def is_on_the_tests_side(path: str, scripts: Collection[str]) -> bool:
    """Whether a file is a test, or anything else that exists only for the checks."""
    return _is_test(path) or role_of(path, scripts) in (FileRole.SCRIPT, FileRole.CONFIG)


def _is_test(path: str) -> bool:
    path = _LIBRARY_FOR_TESTS.sub("/module.py", path)
    return role_of(path, ()) in (FileRole.TEST, FileRole.FIXTURE) or bool(_TEST_SET_UP.search(path))


def _is_submodule(diff: FileDiff) -> bool:
    return any(line.startswith("Subproject commit ") for line in diff.added[:1])
