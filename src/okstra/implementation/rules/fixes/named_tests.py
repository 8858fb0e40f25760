"""Keeps track of the tests that the agents of a fix have named."""

import re
from collections.abc import Sequence

from okstra.contracts.receipt import NamedTest


def updated_tests(earlier: Sequence[NamedTest], later: Sequence[NamedTest]) -> list[NamedTest]:
    """Add the tests of a later answer. They replace the earlier ones of the same findings."""
    restated = {number for test in later for number in _numbers(test.finding) or {0}}
    kept = (test for test in earlier if not restated.issuperset(_numbers(test.finding) or {0}))
    return [*kept, *later]


def named_commands(tests: Sequence[NamedTest]) -> list[str]:
    return list(dict.fromkeys(test.command for test in tests if test.command))


def tests_of(finding_id: str, tests: Sequence[NamedTest]) -> list[NamedTest]:
    """The tests that name this finding, or else those that name none."""
    own = [test for test in tests if _numbers(finding_id) & _numbers(test.finding)]
    return own or [test for test in tests if not _numbers(test.finding)]


def _numbers(ids: str) -> set[int]:
    """Return the numbers in some ids. A model may write F-1 for F-001, or several ids."""
    return set(map(int, re.findall(r"[0-9]+", ids)))
