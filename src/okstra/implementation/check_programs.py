"""Refuses a check whose program does not exist, before an agent is paid to make it pass."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from okstra.intake.readiness import find_program, run_probe
from okstra.util.errors import Fault
from okstra.util.text import one_line, quoted

_FIRST_PROGRAM = re.compile(
    r"""
    \s* (?: cd \s+ [\w./-]+ \s* && \s* )?
    (?: (?!PATH=) \w+ = [\w./:,-]* \s+ )*
    (\w[\w.+-]*) (?= $ | [;&] | \s+ (?![\s(]) )
    """,
    re.VERBOSE,
)
"""A bare name that the shell looks up before anything in the command could have installed it."""


def missing_programs(checks: Iterable[str], root: Path) -> Iterator[Fault]:
    """Find the checks that start with a program that no edit of the project could provide."""
    if not all(map(os.path.isabs, os.get_exec_path())):
        return  # Such a PATH finds programs in the worktree, where the work may add one.
    for check in checks:
        first = _FIRST_PROGRAM.match(check)
        if first and "||" not in check and _is_unknown(name := first[1]):
            problem = f"`{one_line(check, 120)}` cannot run, as {quoted(name)} is not on the PATH"
            yield Fault(f"{problem}. {_advice(name, root)}", key="--check")


def _is_unknown(name: str) -> bool:
    if find_program(name):
        return False
    # Only the shell knows its own keywords and built-in commands.
    answer = run_probe(["/bin/sh", "-c", 'command -v "$1"', "sh", name])
    return answer is not None and answer.returncode != 0


def _advice(name: str, root: Path) -> str:
    for folder in (root / ".venv/bin", root / "venv/bin"):
        if os.access(folder / name, os.X_OK):
            activate = shlex.quote(os.path.relpath(folder / "activate"))
            return f"Activate your environment with `. {activate}`, and try again"
    if os.access(root / "node_modules/.bin" / name, os.X_OK):
        return f"Start it through npm, as in `npx {name}`"
    return "Correct its name, or install it"
