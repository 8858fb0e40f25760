"""The search for files that a failed check needs, and that only the user's checkout has."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.base import Model
from okstra.git.repository import Repository
from okstra.git.untracked import ignored_in, untracked_in
from okstra.util.files import real_path
from okstra.util.shell_commands import CANNOT_RUN

_BUILD_OUTPUTS = frozenset({"build", "_build", "dist", "out", "output", "target", "coverage"})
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
_PROGRAM = re.compile(
    r"(?<![\w.@+-])([\w.@+-]+): (?:command )?(?:not found|No such file)", re.IGNORECASE
)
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
    if exit_code in CANNOT_RUN and not complaints:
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


class Missing(Model):
    """A file or a folder that set-up would have to bring into a worktree."""

    path: str
    """The path, relative to the project root."""
    source: str
    """The absolute path in the user's checkout."""
    is_ignored: bool
    program: str | None = None
    """The program in this virtual environment that the check calls by its bare name, if any."""


def find_missing(repo: Repository, worktree: Path, missing_names: MissingNames) -> list[Missing]:
    ignored = {Path(entry) for entry in ignored_in(repo.top)}
    others = sorted({*ignored, *map(Path, untracked_in(repo.top))})
    environments = [path for path in others if _is_environment(repo.top / path)]
    worktree, found = real_path(worktree), dict[Path, Missing]()
    for path, program in _candidates(repo, worktree, missing_names, environments):
        if not os.path.lexists(repo.top / path) or os.path.lexists(worktree / path):
            continue
        # All of an environment or an ignored folder is needed, and not just this file of it.
        whole = next((p for p in reversed(path.parents) if p in {*environments, *ignored}), path)
        if whole.name in _BUILD_OUTPUTS and whole in ignored - {*environments}:
            continue  # The task may be to fix the build, and an old build would hide the fault.
        if os.path.lexists(worktree / whole):
            whole = path
        found.setdefault(
            whole,
            Missing(
                path=repo.project_path(bytes(whole)),
                source=str(repo.top / whole),
                is_ignored=whole in environments or bool({whole, *whole.parents} & ignored),
                program=program,
            ),
        )
    return list(found.values())


def _candidates(
    repo: Repository, worktree: Path, missing_names: MissingNames, environments: list[Path]
) -> Iterator[tuple[Path, str | None]]:
    """Yield the paths that might be missing, relative to the repository's top folder."""

    def resolved(names: list[str], start: Path) -> list[Path]:
        paths = (Path(os.path.normpath(worktree / start / name)) for name in names)
        return [path.relative_to(worktree) for path in paths if path.is_relative_to(worktree)]

    for environment in environments:
        # The check may have gone into the environment's folder, as with `cd` or `make -C`.
        for start in (Path(repo.prefix), environment.parent):
            named = resolved([*missing_names.paths, *missing_names.earlier_paths], start)
            yield from ((path, None) for path in named if path.is_relative_to(environment))
        if environment.name == "node_modules":
            yield from ((environment / ".bin" / name, None) for name in missing_names.programs)
            yield from ((environment / name, None) for name in missing_names.node_packages)
        else:
            yield from ((environment / "bin" / name, name) for name in missing_names.programs)
    yield from ((path, None) for path in resolved(missing_names.paths, Path(repo.prefix)))


def _is_environment(folder: Path) -> bool:
    return folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg")
