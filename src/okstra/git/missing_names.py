"""What a failed check says that it could not find."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CANNOT_RUN = (126, 127)
"""The shell's exit codes for a program that it cannot run or find."""
_LAST_LINES = 10
_NOT_FOUND = re.compile(
    r"not found|no such file|does(?: not|n't) exist|ENOENT|no rule to make target|no module named"
    r"|(?:cannot|can't|could not|couldn't|unable to|failed to) (?:open|find|resolve|load|cd)",
    re.IGNORECASE,
)
_WARNING = re.compile(
    r"warn|skip|ignoring|continuing|optional|using (?:the )?default|fall(?:ing)? ?back",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\w@+./-]+")
_QUOTED = re.compile(r"""['"`]([^'"`\n]+)['"`]""")
_PROGRAM = re.compile(r"([\w.@+-]+): (?:command )?(?:not found|No such file)", re.IGNORECASE)
_PYTHON_PROGRAM = re.compile(r"python[\d.]*: No module named (\w+)")
_PYTHON_MODULE = re.compile(r"No module named '([\w.]+)'")
_NODE_PACKAGE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")
_NODE_PROGRAM = re.compile(r"\b(?:npx|bunx|(?:npm|pnpm|yarn) exec)(?: -\S+)* ([\w.-]+)")


class MissingNames(NamedTuple):
    """The names that a failed check's output says it could not find.

    They are guesses, which count only once they are found in the user's checkout.
    """

    paths: list[str]
    """The paths that the check gave up on, at the end of its output."""
    earlier_paths: list[str]
    """The paths from the whole output, including those that the check went on without."""
    programs: list[str]
    node_packages: list[str]


def names_missing_in(command: str, exit_code: int | None, output: str) -> MissingNames:
    lines = [line[:2000] for line in output.splitlines() if line.strip()]
    complaints = "\n".join(_complaints(lines))
    last = "\n".join(_complaints(lines[-_LAST_LINES:]))
    # The command hides the shell's complaint, so look in the command itself.
    if exit_code in _CANNOT_RUN and not complaints:
        last = command
    modules = [name.replace(".", "/") for name in _PYTHON_MODULE.findall(last)]
    files = [root + name + end for name in modules for root in ("", "src/") for end in (".py", "/")]
    programs = [*_PROGRAM.findall(complaints), *_PYTHON_PROGRAM.findall(complaints)]
    return MissingNames(
        paths=[*_paths(last), *files],
        earlier_paths=_paths(complaints),
        programs=[*programs, *_NODE_PROGRAM.findall(command)],
        node_packages=_NODE_PACKAGE.findall(complaints),
    )


def _complaints(lines: list[str]) -> Iterator[str]:
    return (line for line in lines if _NOT_FOUND.search(line) and not _WARNING.search(line))


def _paths(text: str) -> list[str]:
    """Pick out the words that look like paths. A bare word counts only if it is quoted."""
    words = (word.rstrip(".") for word in _WORD.findall(text))
    paths = [word for word in words if "/" in word or "." in word]
    return list(dict.fromkeys([*paths, *_QUOTED.findall(text)]))
