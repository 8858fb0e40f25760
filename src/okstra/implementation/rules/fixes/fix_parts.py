"""Takes the diff of a fix apart into the fix itself and its tests."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.isolation import FileDiff
from okstra.implementation.rules.changes.canary import is_on_the_tests_side
from okstra.implementation.rules.changes.layouts import FileRole, role_of
from okstra.implementation.rules.changes.weakening import tests_defined_in
from okstra.util.shell_commands import scripts_run_by
from okstra.util.text import one_line

_NAME = re.compile(r"[A-Za-z_]\w*")
_DEFINED = re.compile(
    r"\b(?:def|class|function|func|fn|const|let|var) (\w+)|^(\w+)(?:\(\) *\{| *=(?!=))"
)
_SUPPORT = re.compile(r"(?:^|[/_])(?:helpers?|support|fakes?|stubs?|mocks?|testing)[./_]")
_RUST_TEST = re.compile(r"\s*#\[(?:\w+::)?test\b")
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|c|cc|cpp|sh)$")
_READS = r"\b(?:open\(|read_text\(|readFile|read_to_string\(|include_str!)|^\W*(?:if )?grep "
_ASKS = re.compile(
    r"""(?:\btypeof |\.toBeTypeOf\(|\.be\.a\().*?["']function["']"""
    r"|\bassert.*?\b(?:hasattr|getattr|dir)\("
)
_RUNS = re.compile(r"\b(?:exec|eval|compile|runIn\w+)\(")


class FixParts(Model):
    """What the diff of a fix consists of."""

    fix_files: list[str]
    test_side: list[str]
    """The tests with their fixtures, helpers and set-up. All of them go onto the reviewed code, so
    that a fix which hides in one makes the test pass there too."""
    test_files: list[str]
    """The tests that have gained lines."""
    new_tests: list[str]
    """The names by which a runner would report a new test: its own, or that of its new file."""
    new_names: list[str]
    """The names that the tests use, and that only the fixed code has."""
    cited: list[str] = Field(default_factory=list)
    """The files of the product that the findings cite."""
    with_inline_tests: list[str] = Field(default_factory=list)
    """The fixed Rust files whose own test module has gained a test."""
    reads_source: str = ""
    """A line with which a test reads the text of the fixed code, if there is one."""
    asks_for_a_name: str = ""
    """A line with which a test asserts that a definition of the fix exists, if there is one."""


def take_apart(
    diffs: Sequence[FileDiff],
    commands: Sequence[str],
    old_text: Mapping[str, str],
    cited: Collection[str],
) -> FixParts:
    """Sort the files of a fix. `old_text` has them as reviewed, and the findings cite `cited`."""
    scripts = scripts_run_by(commands)
    is_elsewhere = not any(diff.path in cited for diff in diffs)

    def is_for_tests(diff: FileDiff) -> bool:
        # The product may have such names too, so they count only if no cited file has changed.
        if is_elsewhere and _SUPPORT.search(diff.path):
            return True
        # A command may also run the program that was fixed, which is no test for that.
        return is_on_the_tests_side(diff.path, scripts if diff.kind == "added" else ())

    of_tests = [diff for diff in diffs if is_for_tests(diff)]
    of_fix = [diff for diff in diffs if not is_for_tests(diff)]
    tests = [
        diff
        for diff in of_tests
        if role_of(diff.path, scripts) in (FileRole.TEST, FileRole.SCRIPT, FileRole.FIXTURE)
        and any(line.strip() for line in diff.added)
    ]
    code = [diff for diff in tests if role_of(diff.path, scripts) is not FileRole.FIXTURE]
    inline = [
        diff
        for diff in of_fix
        if diff.kind == "modified" and diff.path.endswith(".rs")
        if any(map(_RUST_TEST.match, diff.added))
    ]
    defined = (name for diff in [*code, *inline] for name in tests_defined_in(diff.added))
    new_files = [_stem(diff.path) for diff in tests if diff.kind == "added"]
    used = _names(line for diff in of_tests for line in diff.added)
    new_names = used & {name for diff in of_fix for name in _new_in(diff, old_text)}
    return FixParts(
        fix_files=[diff.path for diff in of_fix],
        test_side=[path for diff in of_tests for path in (diff.old_path, diff.path) if path],
        test_files=[diff.path for diff in [*code, *inline] or tests],
        new_tests=[*new_files, *defined],
        new_names=sorted(new_names),
        cited=sorted(path for path in cited if role_of(path, scripts) is None),
        with_inline_tests=[diff.path for diff in inline],
        reads_source=_line_that_reads(code, of_fix),
        asks_for_a_name=_line_that_asks(code, of_fix, new_names),
    )


def is_used_in(lines: Iterable[str], path: str, text: str) -> bool:
    """Whether these lines name the module at `path`, or something that its `text` defines."""
    return not _names(lines).isdisjoint({_stem(path), *_defined(text.splitlines())})


def _line_that_reads(tests: Sequence[FileDiff], fix: Sequence[FileDiff]) -> str:
    """Find a line with which a test reads the fixed source, and so checks only its words."""
    names = [re.escape(posixpath.basename(diff.path)) for diff in fix if _SOURCE.search(diff.path)]
    a_file = re.compile(rf"(?<![\w.-])(?:{'|'.join(names) or '(?!)'})(?![\w.])")
    for line in (line for diff in tests for line in diff.added if not _RUNS.search(line)):
        is_read = re.search(_READS, line) and a_file.search(line)
        if is_read or "getsource(" in line:
            return one_line(line)
    return ""


def _line_that_asks(tests: Sequence[FileDiff], fix: Sequence[FileDiff], new: set[str]) -> str:
    wanted = new & _defined(line for diff in fix for line in diff.added)
    lines = (one_line(line) for diff in tests for line in diff.added)
    return next((x for x in lines if _ASKS.search(x) and wanted & _names([x])), "")


def _new_in(diff: FileDiff, old_text: Mapping[str, str]) -> set[str]:
    is_new_file = diff.kind in ("added", "renamed")
    names = _names([*diff.added, diff.path if is_new_file else ""])
    old = old_text.get(diff.path, "")
    # The old file may have the word of a new definition too, as in a comment.
    return (names - _names([old])) | (_defined(diff.added) - _defined(old.splitlines()))


def _defined(lines: Iterable[str]) -> set[str]:
    return {found[1] or found[2] for found in map(_DEFINED.search, lines) if found}


def _names(lines: Iterable[str]) -> set[str]:
    return {name for line in lines for name in _NAME.findall(line)}


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
