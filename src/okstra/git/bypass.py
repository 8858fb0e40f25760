"""Detection of checks whose Python would bypass the redirect and import the user's checkout."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from okstra.git.command import git_or_none
from okstra.git.repository import Repository
from okstra.util.shell_commands import scripts_run_by
from okstra.util.text import one_line

_SETS_PYTHONPATH = re.compile(r"(?<![^\s;&|(])PYTHONPATH=(?![\s~]|$)")
_QUOTING = re.compile(r"""['"`\\]|<<""")
# This pattern must keep to the syntax that both `git grep -E` and `re` understand.
_DROPS_REDIRECT = (
    r"PYTHONPATH|env +-i|executable, *.-[IE]|(py|PY)[^ ]* +(-[A-Za-z]+ +)*-[A-Za-z]*[IE]"
)
# `re` backtracks, and would read a blob in a script to its end from each "py" in it.
_DROPS_REDIRECT_NEARBY = re.compile(_DROPS_REDIRECT.replace("*", "{0,200}"))
_ADDS_TO_PYTHONPATH = re.compile(r"(?:PYTHONPATH.{0,1000})?\$[({]?PYTHONPATH")
_AVOIDS_PATH = re.compile(r"(?<![^\s\"'=:])([^\s\"'=:]*)/bin\b(?!/(?:\w*sh|env)\b)|env +-i")
_RECIPES = {
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "npm": ("package.json",),
}


def checkouts_of(repo: Repository) -> list[Path]:
    """Return the user's checkout, and also the main one if theirs is a linked worktree.

    From a linked worktree, the user may well use an environment that was made for the main one.
    """
    is_linked = repo.common_dir.name == ".git" and repo.common_dir.parent != repo.top
    return [repo.top, repo.common_dir.parent] if is_linked else [repo.top]


def editable_on(repo: Repository, path: Iterable[str]) -> list[Path]:
    """Return the environments on a `PATH` in which the user's checkout is installed."""
    entries = (Path(entry) for entry in path if os.path.isabs(entry))
    return _editable(repo, (entry.parent for entry in entries if entry.name == "bin"))


def is_venv(environment: Path) -> bool:
    return os.path.isfile(environment / "pyvenv.cfg")


def may_drop_redirect(command: str, worktree: Path) -> bool:
    """Return whether a command might start a Python without the redirect.

    Any script or test may start a Python of its own, so all of them are searched.
    """
    grep = ("grep", "-qIE", _DROPS_REDIRECT, "--", ":!*.md", ":!*.rst", ":!.github")
    return _drops_in(command) or git_or_none(worktree, *grep) is not None


def find_bypass(
    repo: Repository, commit: str, checks: Sequence[str], env: Mapping[str, str]
) -> str:
    """Describe a check that may drop the redirect where no overlay restores it, or return ""."""
    for check in checks:
        files = _files_run_by(repo, commit, check)
        culprits = [name for name, text in files.items() if _drops_in_file(text)]
        if not (culprits or _drops_in(check)):
            continue
        if environments := _beyond_overlays(repo, "\n".join([check, *files.values()]), env):
            where = f" (see {culprits[0]})" if culprits else ""
            return (
                f"`{one_line(check, 120)}` replaces PYTHONPATH or isolates Python{where}, so it "
                f"may import your checkout, which is installed in {environments[0]}, and not the "
                "branch. Add to PYTHONPATH instead, or activate a virtual environment and name "
                "its programs without a path, or let `worktree.setupCommand` make one"
            )
    return ""


def replace_assignments(command: str, replacement: str) -> str:
    """Replace each `PYTHONPATH=` before the first quotation mark, since quoted text may be data."""
    end = quote.start() if (quote := _QUOTING.search(command)) else len(command)
    return _SETS_PYTHONPATH.sub(lambda at: replacement if at.start() < end else at[0], command)


def _drops_in(command: str) -> bool:
    """Return whether a command drops the redirect in a way that `keeping_redirect` cannot fix."""
    return _drops_in_file(replace_assignments(command, ""))


def _drops_in_file(text: str) -> bool:
    return bool(_DROPS_REDIRECT_NEARBY.search(_ADDS_TO_PYTHONPATH.sub("", text)))


def _files_run_by(repo: Repository, commit: str, check: str) -> dict[str, str]:
    """Read the scripts and recipe files that a check runs, and the scripts that those run."""

    def read(names: Iterable[str]) -> dict[str, str]:
        return {name: text for name in sorted(names) if (text := repo.file_at(commit, name))}

    recipes = [name for word in re.findall(r"\w+", check) for name in _RECIPES.get(word, ())]
    files = read({*recipes, *scripts_run_by([check])})
    return files | read(scripts_run_by(text.replace("\t@", "\t") for text in files.values()))


def _beyond_overlays(repo: Repository, text: str, env: Mapping[str, str]) -> list[Path]:
    """Return the editable installs that a check may use and that no overlay can replace.

    An overlay replaces only a virtual environment that is found on the `PATH`.
    """
    on_path = editable_on(repo, os.get_exec_path(env))
    if not (named := _AVOIDS_PATH.findall(text)):
        return [environment for environment in on_path if not is_venv(environment)]
    by_path = (repo.root / os.path.expanduser(os.path.expandvars(name)) for name in named)
    in_checkout = (config.parent for config in repo.root.glob("*/pyvenv.cfg"))
    return [*_editable(repo, [*by_path, *in_checkout]), *on_path]


def _editable(repo: Repository, environments: Iterable[Path]) -> list[Path]:
    tops = b"|".join(re.escape(bytes(top)) for top in checkouts_of(repo))
    mention = re.compile(rb"(?:%b)(?![\w.-])" % tops)

    def has_install(environment: Path) -> bool:
        with suppress(OSError):
            for name in ("*.pth", "_*editable*.py"):
                files = environment.glob(f"lib/python*/*-packages/{name}")
                if any(mention.search(file.read_bytes()) for file in files):
                    return True
        return False

    return list(filter(has_install, dict.fromkeys(environments)))
