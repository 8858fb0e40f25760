"""Detects edits that may let a failing check pass. In doubt, an edit counts as one.

Each function returns the first line that shows such an edit, or None. No language is parsed: an
added line is judged by its own words, and by the indentation of the lines around it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from okstra.contracts.isolation import FileDiff

_LONGEST_LINE = 2_000
_STRING = re.compile(r"""(?<!\\)(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')""")
_DOCSTRING = re.compile(r'\A\s*""".*?"""', re.DOTALL)
_TRIPLE_QUOTED = re.compile(r"""^([^#'"\n]*+)("{3}|'{3}).*?\2""", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"\s*(?:#(?![!\[])|//(?!go:| ?\+build)).*|\s*")
_IMPORT = re.compile(
    r"""(?:(?:from [\w.]+ )?import|use|using|require(?:_relative)?) """
    r"""[\w\s.,:*{}\\/@"'$-]*+\(?[\w, ]*\)?"""
    r"""|(?:const|let|var) [\w\s,{}:$]+= require\(["'][^"']+["']\)|\} from ["'][^"']+["']"""
    r"""|#include [<"][^>"]+[>"]"""
)
_IMPORTED_NAME = re.compile(r'[\w$]+(?: as \w+)?,|(?:\w+ )?"[\w./-]+"')
_DISARMS = re.compile(
    r"\bmark\.(?:skip|xfail)|\b(?:pytest|unittest)\.(?:skip|xfail|exit|importorskip)|@skip"
    r"|[sS]kipTest|expectedFailure|__test__|__unittest_skip|pytestmark|autouse|markTestSkipped"
    r"|\b(?:it|test|describe|context|suite|this|t)\.(?:skip|only|todo|failing|fails|Skip)"
    r"|^\s*(?:[xf](?:it|describe|test)|skip|pending|xfail)\b(?!\s*=)|\bskip: true"
    r"|#\[(?:ignore|should_panic|cfg\((?!test))|[@\[](?:Disabled|Ignore)|\bSkip\s*=|\bassume[A-Z]"
    r"|//go:build|\+build|GTEST_SKIP|DISABLED_"
    r"|\b_?[eE]xit\s*\(|\bquit\(|raise SystemExit|(?:^|[\s;&|])(?:exit|exec|trap)(?:\s|$)"
    r"|\|\|\s*(?:true|:)|set \+e|\bif\s*\(?(?:False|false|0)\b|^#if\b"
)
_DISARMS_ITS_FUNCTION = re.compile(
    r"(?:^|[\s:;{)])return(?: (?:None|True|true|0|nil|null))?\s*(?:[;}#]|//|$)"
    r"|^\s*(?:except|rescue)\b|\bcatch\s*[({]|\bsuppress\(|\brecover\(\)"
)
_TABLE = re.compile(
    r"(?:@[\w.]*(?:parametrize|parameterized\.expand)|(?:it|test|describe)\.(?:each|for))"
    r"\([^\[]*\["
)
_REACH = 500
"""How far from an insertion the old lines are read, so that many insertions stay cheap."""
_ENDS_THE_RUN = re.compile(
    r"\bos\._exit\(|\bpytest\.exit\(|\bos\.Exit\(0|\bfunc TestMain\(|\b(?:it|test|describe)\.only\b"
    r"|(?:^|;\s*)(?:(?:sys\.|process\.)?exit\(0?\)|raise SystemExit(?:\(0?\))?\s*$)"
    r"|^sys\.modules\[|^[A-Za-z_]\w*(?:\.\w+)+\s*=\s*lambda\b|\bTestCase\.\w+\s*=(?!=)"
)
_DEFINITION = re.compile(
    r"\s*(?:\w+ )*?(?:def|class|func|fn|fun|function|void|Task|mod) (?:\([^)]*\) )?(?P<name>\w+)"
    r"|\s*(?:it|test|describe|context|specify|@test|t\.Run|TEST(?:_[FP])?)(?:\.each\b|[ (])"
    r"""(?P<title>"[^"]*"|'[^']*'|`[^`]*`|\w+, \w+)?(?!\s*=)"""
)
_GROUP = re.compile(r"\s*(?:\w+ )*(?:class|mod|describe|context)\b")
_DECORATOR = re.compile(r"\s*(?:@(?!test\s)|#\[|\[[A-Z])")
_TEST_MARK = re.compile(r"^[tT]est|[@\[:](?:[tT]est|Fact|Theory|ParameterizedTest)\b")
_ASSIGNMENT = re.compile(r"\s*(?:(?:const|let|var) )?(\w+)\s*(?::[^=]*)?=(?!=)")
_ASSERTION = re.compile(r"\s*(?:await |self\.|\$this->)?(?:[aA]ssert|expect|require\.|EXPECT_)")
_CLOSER = re.compile(r"\s*(?:[)\]}{]|end\b)")
_OPENS = re.compile(r"(?:[:{(\[,\\|]|\bdo)\s*(?:(?:#|//).*)?$")
_INLINE_TEST = re.compile(r"\s*(?:#\[(?:\w+::)?test\]|#\[cfg\(test\)\]|assert(?:_eq|_ne)?!|>>> )")

_METADATA = re.compile(
    r'\s*"?(?:name|version|description|readme|license|authors?|keywords|homepage|repository)"?'
    r"\s*[=:][^{]*"
    r'|\s*"[\w\[\],.-]+ ?[<>=~!]=?[^"]*",?|\s*"[\w@/.-]+": "[~^]?\d[\w.-]*",?'
    r"|\s*dependencies\s*=.*|\s*\],?"
)
_ABOUT_CHECKS = re.compile(
    r"test|check|skip|ignore|exclude|harness|surefire|jest|mocha|lint|spec\b", re.IGNORECASE
)


class _Insertion(NamedTuple):
    """Added lines of code that stand together, and the old lines around them."""

    lines: list[str]
    above: list[str]
    """The nearest comes first, and a comment is an empty line."""
    below: str


def in_a_test(diff: FileDiff, old: str) -> str | None:
    """Flag any edit of a test file but new tests, cases, assertions and imports.

    `old` is the file's old text.
    """
    diff = _without_last_line_break(diff, old)
    imports = set(_import_lines(old.splitlines()))
    lost = (line for line in diff.removed if line.strip() and not _is_import(line, imports))
    disarming, statements = list(_moving_a_string(diff, old)), list[str]()
    for insertion in _insertions(diff, old):
        disarming += _disarming(insertion)
        if not _adds_cases(insertion):
            statements += (line[:_LONGEST_LINE] for line in insertion.lines)
    return next(lost, None) or next(iter(disarming), _first_non_test_statement(statements, old))


def in_a_new_test(diff: FileDiff) -> str | None:
    """Flag a line of a new test file that could end or rig the run of the old tests."""
    lines = (line for line in diff.added if not _COMMENT.fullmatch(line))
    return next((line for line in lines if _ENDS_THE_RUN.search(_without_strings(line))), None)


def in_a_package(diff: FileDiff) -> str | None:
    """Flag any code in a new `__init__.py` among the tests, since it runs before the old tests."""
    text = _DOCSTRING.sub("", "\n".join(diff.added))
    return next((line for line in text.split("\n") if not _COMMENT.fullmatch(line)), None)


def in_inline_tests(diff: FileDiff) -> str | None:
    """Flag the removal or skipping of a Rust test or a Python doctest in a source file."""
    kept = set(diff.added)
    lost = (line for line in diff.removed if _INLINE_TEST.match(line) and line not in kept)
    ignored = (line for line in diff.added if re.match(r"\s*#\[ignore|.*doctest: *\+SKIP", line))
    return next(lost, None) or next(ignored, None)


def in_a_config(diff: FileDiff) -> str | None:
    return next(_changed(diff), None)


def in_a_manifest(diff: FileDiff) -> str | None:
    """Flag any edit but one of the project's metadata, or of a dependency that is no test tool."""
    changed = _changed(diff)
    return next((x for x in changed if not _METADATA.fullmatch(x) or _ABOUT_CHECKS.search(x)), None)


def in_a_build_file(diff: FileDiff) -> str | None:
    return next(filter(_ABOUT_CHECKS.search, _changed(diff)), None)


def tests_defined_in(lines: Sequence[str]) -> list[str]:
    """List the names and titles of the tests that these lines define, without their helpers."""
    names, above = [], ""
    for line in (line[:_LONGEST_LINE] for line in lines):
        if (found := _DEFINITION.match(line)) and found["title"]:
            names.append(found["title"].strip("\"'`"))
        elif found and found["name"] and _TEST_MARK.search(f"{found['name']} {above}"):
            names.append(found["name"])
        above = line
    return names


def _without_strings(line: str) -> str:
    """Blank out string literals. That is slow, so the rest of a very long line counts as code."""
    return _STRING.sub('""', line[:_LONGEST_LINE]) + line[_LONGEST_LINE:]


def _changed(diff: FileDiff) -> Iterator[str]:
    return (line for line in (*diff.removed, *diff.added) if not _COMMENT.fullmatch(line))


def _without_last_line_break(diff: FileDiff, old: str) -> FileDiff:
    """Return the diff without a last line that only gained a line break."""
    last = old.rpartition("\n")[2]
    if last and diff.removed[-1:] == [last] and last in diff.added:
        diff, at = diff.model_copy(deep=True), diff.added.index(last)
        del diff.removed[-1], diff.added[at], diff.added_before[at]
    return diff


def _insertions(diff: FileDiff, old: str) -> Iterator[_Insertion]:
    old_lines = ["" if _COMMENT.fullmatch(line) else line for line in old.split("\n")]
    placed = zip(diff.added_before, diff.added, strict=True)
    for number, group in groupby(placed, lambda pair: pair[0]):
        text = "\n".join(line for _, line in group)
        text = _TRIPLE_QUOTED.sub(r'\1""', text) if diff.path.endswith(".py") else text
        if lines := [line for line in text.split("\n") if not _COMMENT.fullmatch(line)]:
            at = number - 1
            above, below = old_lines[max(at - _REACH, 0) : at], old_lines[at : at + _REACH]
            yield _Insertion(lines, above[::-1], next(filter(None, below), ""))


def _moving_a_string(diff: FileDiff, old: str) -> Iterator[str]:
    """Yield the lines whose triple quotes put old code into a string, or leave an old string."""
    if not diff.path.endswith(".py"):
        return
    for quotes in ('"""', "'''"):
        above = [0, *accumulate(line.count(quotes) for line in old.split("\n"))]
        placed = zip(diff.added_before, diff.added, strict=True)
        for number, group in groupby(placed, lambda pair: pair[0]):
            lines = [line for _, line in group if quotes in line]
            is_in_a_string = above[min(number, len(above)) - 1] % 2
            if is_in_a_string or sum(line.count(quotes) for line in lines) % 2:
                yield from lines


def _disarming(insertion: _Insertion) -> Iterator[str]:
    """Yield the lines that may turn an old test off. A new function may return as it likes."""
    blocks = list(_statements(insertion.lines))
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        head, after = block[0], following[0] if following else insertion.below
        # Unless it ends among the added lines, an old line may have become a part of its body.
        if head.rstrip().endswith(":"):
            has_ended = _depth(after) <= _depth(head)
        else:
            has_ended = bool(following and _CLOSER.match(after)) and _depth(after) == _depth(head)
        is_new = has_ended and _DEFINITION.match(head[:_LONGEST_LINE])
        for index, line in enumerate(block):
            code = _without_strings(line).partition("  # ")[0]
            is_inside = is_new and index > 0
            if _DISARMS.search(code) or (not is_inside and _DISARMS_ITS_FUNCTION.search(code)):
                yield line


def _adds_cases(insertion: _Insertion) -> bool:
    """Whether the lines are whole rows in the table of a parametrized test."""
    depth, opening = _depth(insertion.lines[0]), ""
    is_row = _without_strings(insertion.lines[-1]).partition("#")[0].rstrip().endswith(",")
    if not is_row or min(map(_depth, insertion.lines)) < depth:
        return False
    for line in filter(None, insertion.above):
        if _depth(line) < depth:
            depth, opening = _depth(line), line.strip() + opening
            if opening != "[":  # A formatter may put the table's bracket on a line of its own.
                break
    return bool(_TABLE.fullmatch(opening))


def _is_import(line: str, known: Collection[str] = ()) -> bool:
    statement = line[:_LONGEST_LINE].partition("  #")[0].strip().removesuffix(";")
    return line in known or (len(line) < _LONGEST_LINE and bool(_IMPORT.fullmatch(statement)))


def _import_lines(lines: Sequence[str]) -> Iterator[str]:
    """Yield the inner lines of the imports that span several lines."""
    is_inside = False
    for line in lines:
        if is_inside := is_inside and not _CLOSER.match(line):
            yield line
        elif line.rstrip().endswith(("(", "{")):
            is_inside = _is_import(line)


def _first_non_test_statement(added: Sequence[str], old: str) -> str | None:
    """Find an added statement that is no part of a new test, and so may affect the old ones."""
    old_lines = [line[:_LONGEST_LINE] for line in old.splitlines()]
    defined = set(filter(None, map(_name_defined_by, old_lines)))
    old_words = set(re.findall(r"\w+", old))
    has_long_imports = any(_import_lines(old_lines))
    uses = Counter(re.findall(r"\w+", "\n".join(added)))
    decorator = None
    for head, *body in _statements(added):
        if _DECORATOR.match(head):
            decorator = head
        elif _DEFINITION.match(head):
            # The tests of a new class or suite may have the names of another's.
            names = map(_name_defined_by, [head] if _GROUP.match(head) else [head, *body])
            name = _name_defined_by(head) or ""
            is_helper = name.isidentifier() and not _TEST_MARK.search(f"{name} {decorator}")
            # A helper that no new line calls is a hook, such as `setUp`, or stands in for the code.
            is_hook = is_helper and not _GROUP.match(head) and (uses[name] < 2 or name in old_words)
            takes_old_body = head.rstrip().endswith(":") and not body
            if defined.intersection(names) or is_hook or takes_old_body or name == "load_tests":
                return head
            decorator = None
        elif assigned := _ASSIGNMENT.match(head):
            if assigned[1] in old_words:
                return head
        elif not (
            _is_import(head)
            or _ASSERTION.match(head)
            or _CLOSER.match(head)
            or (has_long_imports and _IMPORTED_NAME.fullmatch(head.strip()))
        ):
            return head
    return decorator  # A decorator that no new test follows has been put on an old test.


def _statements(lines: Sequence[str]) -> Iterator[list[str]]:
    """Yield each line, together with the deeper lines that follow it if it opens a block."""
    block: list[str] = []
    opened_at = None
    for line in lines:
        if opened_at is not None and _depth(line) > opened_at:
            block.append(line)
        else:
            if block:
                yield block
            block = [line]
            opened_at = _depth(line) if _OPENS.search(line) else None
    if block:
        yield block


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _name_defined_by(line: str) -> str | None:
    found = _DEFINITION.match(line)
    return found["name"] or found["title"] if found else None
