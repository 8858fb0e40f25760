"""Starting the review of a commit, which the post-commit hook leaves to the background.

The hook runs this module with the commit as its argument, and appends what it prints to a file of
failures. The next commit and `okstra show` tell the user of those.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from okstra.git.command import git, without_git_location
from okstra.journal.project import okstra_home
from okstra.util import files, log
from okstra.util.errors import OkstraError
from okstra.util.text import one_line

_OF_THE_COMMIT = ("GIT_AUTHOR_", "GIT_CONFIG_PARAMETERS", "GIT_EDITOR", "GIT_REFLOG_ACTION")
"""The starts of the variables that git sets for a hook, apart from those that name its files."""
_NO_FAILURE = "nothing to review"
"""How the refusal of a commit starts that changes no file of the project."""
_MOST_DESCRIPTORS = 4096
_FAILURES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class OptIn:
    """The files in a repository's git folder that say which projects have their commits reviewed.

    Linked worktrees share them, and a clone does not get them.
    """

    top: Path
    common_dir: Path
    prefix: str
    """The project at hand, as a path from `top`."""

    @classmethod
    def of(cls, root: Path) -> "OptIn":
        top = files.real_path(git(root, "rev-parse", "--show-toplevel"))
        common_dir = files.real_path(root / git(root, "rev-parse", "--git-common-dir"))
        return cls(top, common_dir, git(root, "rev-parse", "--show-prefix") or ".")

    @property
    def launcher(self) -> Path:
        return self.common_dir / "okstra/post-commit"

    @property
    def failures(self) -> Path:
        return self.launcher.with_suffix(".failures")

    @property
    def started(self) -> Path:
        """The folder with an empty file for each recent commit whose review was started."""
        return self.launcher.with_suffix(".started")

    @property
    def _project_list(self) -> Path:
        return self.launcher.with_suffix(".projects")

    @property
    def projects(self) -> set[str]:
        return set(filter(None, files.read_tail(self._project_list, 2**20).split("\n")))

    def set_projects(self, prefixes: Collection[str]) -> None:
        self.launcher.parent.mkdir(exist_ok=True)
        lines = "".join(f"{prefix}\n" for prefix in sorted(prefixes))
        files.write_atomically(self._project_list, lines.encode())

    def delete(self) -> None:
        for path in (self.launcher, self.failures, self._project_list):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.started, ignore_errors=True)
        with suppress(OSError):
            self.launcher.parent.rmdir()


def may_have_opted_in(root: Path) -> bool:
    """Rule out the usual project, which has no review of each commit, without starting git."""
    return not (root / ".git").is_dir() or (root / ".git/okstra").exists()


def failures_to_start(root: Path) -> list[str]:
    """Return a sentence for each of the last commits whose review did not start."""
    with log.suppress(OkstraError):
        lines = files.read_tail(OptIn.of(root).failures, 2**16).splitlines()[-_FAILURES_SHOWN:]
        return [f"the review of a commit did not start: {one_line(line, 1000)}" for line in lines]
    return []


def start_reviews(commit: str) -> None:
    """Start a detached review in each project that has opted in, and print each failure."""
    opt_in = OptIn.of(Path.cwd())
    if opt_in.top.is_relative_to(files.real_path(okstra_home()) / "worktrees"):
        return  # The run that this worktree belongs to has its own reviews.
    roots = (opt_in.top / prefix for prefix in sorted(opt_in.projects))
    for root in filter(Path.is_dir, roots):
        if (failure := _start(root, commit)) and not failure.startswith(_NO_FAILURE):
            again = f"Then run `okstra review --commit {commit[:12]}`"
            sys.stdout.write(f"{commit[:12]}: {one_line(failure, 800).rstrip('.')}. {again}\n")


def _start(root: Path, commit: str) -> str | None:
    """Return why the review did not start, if it did not."""
    inherited = without_git_location(os.environ).items()
    flags = ("--commit", commit, "--detach", "--no-trace", "--json", "--project-root", root)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "okstra", "review", *flags],
        cwd=root,
        env={name: value for name, value in inherited if not name.startswith(_OF_THE_COMMIT)},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if not done.returncode:
        return None
    with suppress(ValueError, KeyError):
        return str(json.loads(done.stdout)["error"])
    return done.stderr[-800:].strip() or f"okstra exited with {done.returncode}"


if __name__ == "__main__":
    # Closing the terminal must not end it, and it must not hold what the caller waits on.
    with suppress(OSError):
        os.setsid()
    os.closerange(3, _MOST_DESCRIPTORS)
    start_reviews(sys.argv[1])
