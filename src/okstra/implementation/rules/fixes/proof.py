"""Decides whether a command that fails without a fix fails because its new test sees the defect.

An exit code cannot show that, so the output is read too. In doubt, nothing is proved.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from okstra.contracts.receipt import Evidence, ProofResult
from okstra.implementation.rules.fixes.fix_parts import FixParts
from okstra.implementation.rules.fixes.tracebacks import raised_in
from okstra.util.shell_commands import CANNOT_RUN
from okstra.util.text import one_line

_TIMED_OUT = 124
"""The exit code of the `timeout` program."""
_LONGEST_LINE = 2_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_VARIES = re.compile(r"(?<!\S)\S*/|0x[0-9a-f]+|\d+")
"""What differs between two runs of one failure: folders, addresses, line numbers and times."""
_TIMEOUT = re.compile(r"Failed: Timeout|\+ Timeout \+|Exceeded timeout of|[Tt]est timed out")
_NOT_COLLECTED = re.compile(r"errors? during collection|ERROR collecting|Failed to import test mod")
_ERROR = re.compile(r"(?:E\s+)?\w+Error\b")
_NOT_LOADED = re.compile(
    r"while loading conftest|Test suite failed to run|\[(?:build|setup) failed\]"
    r"|could not compile|COMPILATION ERROR"
    r"|ERR_MODULE_NOT_FOUND|does not provide an export named|error occurred while loading"
    r"|^(?:E\s+)?(?:ImportError|ModuleNotFoundError|SyntaxError|IndentationError|LoadError)\b"
)
_NOT_COMPILED = re.compile(
    r"^(?:vet: )?\S+\.go:\d+:\d+: |^\S+\.(?:java|py):\d+: error: "
    r"|^\S+(?::\d+:\d+(?::| -)|\(\d+,\d+\):) (?:fatal )?error\b"
)
"""An error of a compiler or a type checker, which a check may run before the tests."""
_MISSING_NAME = re.compile(
    r"(?:has no attribute|not have the attribute|unexpected keyword argument) '(\w+)'"
    r"|\b(\w+)[')]? is not (?:defined|a function|a constructor)|\b(\w+)\W? undeclared"
    r"|(?:undefined(?::| method| local variable or method| reference to)|uninitialized constant"
    r"|has no (?:exported )?member|no module named|no such file or directory:) (\S+)"
    r"|(?<!\S)(\S+): (?:(?:command )?not found|no such file|unbound variable|parameter not set)"
    r"|(?:cannot|can't|could not) (?:find|open|import|resolve|load) (.+)",
    re.IGNORECASE,
)
_ASKS_FOR_A_NAME = re.compile(r"^(?>.*?hasattr\().*[\"'](\w+)")
_OTHER_SIGNATURE = re.compile(
    r"^(?>.*?TypeError: )(?:(?>.*?\(\) takes ).* given|.*\(\) missing \d+ required)"
)
_ASSERTION = re.compile(
    r"^E\s+assert |^E?\s*AssertionError\b|DID NOT RAISE|ERR_ASSERTION"
    r"|^\s*(?:Expected:|expect\((?:received|jest\.fn))"
)
_FAILED_TEST = re.compile(
    r"^\W*(?:FAIL(?:ED|URE)?\b(?! \()|(?:SUB)?FAILED[(\[]|ERROR: \w+ \(|not ok\b|rspec \./)"
    r"|^\s*(?:[\u2715\u2716\u2717\u25cf\u00d7]|\d+\)) |\S FAILED\b|^_{3,} .+ _{3,}$|<<< FAILURE!"
    r"|^ERROR \S+\.py(?!\S)"
)
_FAILED_IN_FILE = re.compile(r"(?:FAILED|ERROR) (\S+\.py)::")
_SUMMARY = re.compile(r"(?:FAILED|ERROR) \S+\.py")
_CUT_BEFORE_THE_NAME = re.compile(
    r"FAILED \S+ - (?:ImportError|ModuleNotFoundError|AttributeError: module).*\.\.\.$"
)
"""All that `pytest --tb=no` shows of an error."""
_NAMES_A_TEST = re.compile(r"::|\btest_|\bTest[A-Z_]|[._](?:test|spec)\.")
_NO_SUCH_TEST = re.compile(
    r"not found|no such file|(?:cannot|can't|could not) (?:open|find|load)|no module named"
    r"|has no attribute|does not exist|no test target",
    re.IGNORECASE,
)
_NO_TEST_RAN = re.compile(r"no tests (?:ran|found)|^\W*\d+ deselected|No test files", re.IGNORECASE)
_SKIPPED = re.compile(
    r"(?<!\d)(\d+) (?:skipped|xfailed|pending|ignored)\b|(?:skipped|expected failures)[= ](\d+)"
    r"|--- SKIP: "
)


class CheckRun(NamedTuple):
    """A command's run on one commit, with the end of its output."""

    evidence: Evidence
    output: str

    @property
    def lines(self) -> list[str]:
        return [line[:_LONGEST_LINE] for line in _COLOUR.sub("", self.output).splitlines()]


class ProofVerdict(NamedTuple):
    """The result of a proof, and the line of output that explains it."""

    result: ProofResult
    detail: str = ""
    blamed: tuple[str, ...] = ()
    """The new tests that failed without the fix, as far as the output or the command names them."""


def judge(
    parts: FixParts, *, reviewed: CheckRun, without_fix: CheckRun, with_fix: CheckRun
) -> ProofVerdict:
    """Judge a command by its runs on the reviewed code, on that plus the tests, and on the fix."""
    if with_fix.evidence.exit_code in (None, *CANNOT_RUN):
        return ProofVerdict("did-not-run", _last_line(with_fix))
    if not with_fix.evidence.passed:
        return ProofVerdict("fails-with-fix", _last_line(with_fix))
    if without_fix.evidence.passed:
        return ProofVerdict("passes-without")
    exit_code, lines = without_fix.evidence.exit_code, without_fix.lines
    if exit_code is None:
        return ProofVerdict("did-not-run", without_fix.evidence.message or "")
    news = _not_in(reviewed, lines)
    if lacking := _needing_the_fix(parts, lines, set(news), with_fix):
        return ProofVerdict("needs-the-fix", one_line(lacking))
    if exit_code in (*CANNOT_RUN, _TIMED_OUT) or any(map(_TIMEOUT.search, news)):
        return ProofVerdict("did-not-run", _last_line(without_fix))
    if not (reviewed.evidence.passed or _fails_at_a_new_test(parts, reviewed, lines)):
        return ProofVerdict("failed-before")
    failed = "\n".join(filter(_FAILED_TEST.search, lines))
    blamed = _named_in(failed, parts) or _named_in(without_fix.evidence.command, parts)
    # No canary can show that a command runs a test which lies in the fixed file.
    is_unseen = parts.test_files == parts.with_inline_tests and not _named_in(failed, parts)
    if is_unseen or _blames_only_other_files(parts, lines):
        return ProofVerdict("other-test")
    if _skipped(with_fix) > max(_skipped(reviewed), _skipped(without_fix)):
        return ProofVerdict("skipped-with-fix")
    if parts.reads_source:
        return ProofVerdict("reads-source", parts.reads_source)
    return ProofVerdict("proved", blamed=blamed)


def _named_in(text: str, parts: FixParts) -> tuple[str, ...]:
    return tuple(name for name in parts.new_tests if _mentions(text, [name]))


def _not_in(other: CheckRun, lines: Sequence[str]) -> list[str]:
    known = {_VARIES.sub("", line) for line in other.lines}
    return [line for line in lines if _VARIES.sub("", line) not in known]


def _needing_the_fix(
    parts: FixParts, lines: Sequence[str], news: set[str], with_fix: CheckRun
) -> str | None:
    """Return the line which shows that the tests have failed only for want of the fix's code."""
    # Python shows the line that failed, and JavaScript what `typeof` has found.
    asking = parts.asks_for_a_name
    if asking and any(asking in line or "undefined" in line for line in news):
        return asking
    if not (lacking := _not_in(with_fix, _lacking_the_fix(parts, lines))):
        return None
    # Another test may still have seen the defect. One that asks for the name asserts no more.
    complaints = set(lacking)
    others = (one for one in _failures(lines) if complaints.isdisjoint(one))
    asserted = any(line in news and _ASSERTION.search(line) for one in others for line in one)
    if asserted and not any(map(_ASKS_FOR_A_NAME.search, lacking)):
        return None
    return next((line.removeprefix("E ") for line in lacking if "Error: " in line), lacking[0])


def _failures(lines: Sequence[str]) -> Iterator[list[str]]:
    """Split the output at the lines that name a failed test, and leave those out."""
    for is_heading, group in groupby(lines, lambda line: bool(_FAILED_TEST.search(line))):
        if not is_heading:
            yield list(group)


def _lacking_the_fix(parts: FixParts, lines: Sequence[str]) -> list[str]:
    """List the lines on a missing name. One that the cited code misses is the defect itself."""

    def is_the_defect(index: int) -> bool:
        path = f"/{raised_in(lines, index)}"
        # A decorator in the cited file may only have passed the test's new argument on.
        is_passed_on = "unexpected keyword" in lines[index]
        return not is_passed_on and any(path.endswith(f"/{cited}") for cited in parts.cited)

    missing = [at for at, line in enumerate(lines) if _shows_a_missing_name(line, parts)]
    lacking = [lines[at] for at in missing if not is_the_defect(at)]
    if parts.new_names and not any(line.startswith("E ") for line in lines):
        lacking += filter(_CUT_BEFORE_THE_NAME.match, lines)
    errors = (at for at, line in enumerate(lines) if _ERROR.match(line))
    if any(map(is_the_defect, errors)):  # Headings and summaries only repeat the errors.
        return [one for one in lacking if not (_NOT_COLLECTED.search(one) or _SUMMARY.match(one))]
    return lacking


def _shows_a_missing_name(line: str, parts: FixParts) -> bool:
    """Whether a line shows that the test could not load, or used a name that the fix adds."""
    patterns = (_NOT_COLLECTED, _NOT_LOADED, _NOT_COMPILED, _OTHER_SIGNATURE)
    if any(pattern.search(line) for pattern in patterns):
        return True
    # The values that an assertion compares may hold any words, unless one is a caught error.
    found = _ASKS_FOR_A_NAME.search(line) if line.startswith("E ") else None
    if not found and (" throw " in line or not _ASSERTION.search(line)):
        found = _MISSING_NAME.search(line)
    return found is not None and _mentions(" ".join(found.groups("")), parts.new_names)


def _blames_only_other_files(parts: FixParts, lines: Sequence[str]) -> bool:
    """Whether pytest names only other files as failing, as when an old test is flaky."""
    blamed = [found[1] for line in lines if (found := _FAILED_IN_FILE.match(line))]
    own = set(map(posixpath.basename, parts.test_side))
    return bool(blamed) and own.isdisjoint(map(posixpath.basename, blamed))


def _fails_at_a_new_test(parts: FixParts, reviewed: CheckRun, lines: Sequence[str]) -> bool:
    """Whether a command that failed on the reviewed code too now fails at a new test."""
    failed = list(filter(_FAILED_TEST.search, lines))
    # A new suite may have an old one's name. unittest reports a test that it lacks as failed.
    before = (line for line in reviewed.lines if "_FailedTest" not in line)
    old = _named_in("\n".join(filter(_FAILED_TEST.search, before)), parts)
    if set(_named_in("\n".join(failed), parts)).difference(old):
        return True
    # A script may print FAIL with no name, but a runner that names other tests has blamed those.
    return not any(map(_NAMES_A_TEST.search, failed)) and _lacked_only_the_test(parts, reviewed)


def _lacked_only_the_test(parts: FixParts, reviewed: CheckRun) -> bool:
    """Whether the command ends by running a new test, and got as far as missing that."""
    without_redirects = re.sub(r"\d?>&\d", "", reviewed.evidence.command.strip(" ;\n"))
    last = re.split(r"[;&|\n]+", without_redirects)[-1]
    complaints = "\n".join(filter(_NO_SUCH_TEST.search, reviewed.lines))
    is_missed = _mentions(last, parts.new_tests) and _mentions(complaints, parts.new_tests)
    return is_missed or any(map(_NO_TEST_RAN.search, reviewed.lines[-3:]))


def _mentions(text: str, names: Iterable[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names if name)


def _skipped(run: CheckRun) -> int:
    return sum(int(a or b or 1) for line in run.lines for a, b in _SKIPPED.findall(line))


def _last_line(run: CheckRun) -> str:
    said = (line for line in reversed(run.lines) if line.strip())
    return one_line(run.evidence.message or next(said, f"exit {run.evidence.exit_code}"))
