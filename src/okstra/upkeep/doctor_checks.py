"""The checks that `okstra doctor` makes of the machine and the project. They change nothing."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from okstra.backends.base import BackendUnavailable
from okstra.backends.cmux import Cmux, named_socket
from okstra.backends.ray import access
from okstra.git import registry
from okstra.git.command import (
    OLDEST_GIT,
    GitError,
    GitTimedOut,
    git,
    git_or_none,
    require_supported_git,
)
from okstra.git.worktree_admin import Worktree, read_line
from okstra.intake.config import PROJECT_FILE, MergedConfig, load_settings
from okstra.intake.readiness import find_program, version_of
from okstra.journal.layout import TASKS_DIR
from okstra.journal.project import okstra_home
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.text import pluralize

Grade = Literal["ok", "warning", "failure"]

_OLDEST_TMUX = (3, 0)
_SANDBOX_INITS = ("bwrap", "codex-linux-sandbox")
_HOST_VARIABLES = ("CODEX_THREAD_ID", "CLAUDECODE")
_SANDBOX_VARIABLES = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED")
_LEAVE_SANDBOX = (
    "use `okstra mcp`, or let okstra run outside the sandbox: for Codex, add "
    'prefix_rule(pattern=["okstra"], decision="allow") to ~/.codex/rules/default.rules'
)
_NODES_NEED = "each node needs okstra, the job's folder at the same path, the CLI and its login"


class CheckResult(NamedTuple):
    """The result of one check: its grade, what was found, and how to fix it."""

    name: str
    status: Grade
    detail: str
    fix: str | None = None


def grade_if_missing(*, is_needed: bool) -> Grade:
    return "failure" if is_needed else "warning"


def check_git(*, is_needed: bool) -> CheckResult:
    program = find_program("git")
    grade = grade_if_missing(is_needed=is_needed)
    if not (version := program and version_of(program)):
        detail = "missing or broken; reviews and implementation need it"
        return CheckResult("git", grade, detail, "install git")
    try:
        require_supported_git()
    except (GitError, GitTimedOut) as error:
        return CheckResult(
            "git", grade, str(error), "install git {}.{} or later".format(*OLDEST_GIT)
        )
    return CheckResult("git", "ok", version)


def check_repository(root: Path, *, is_needed: bool) -> CheckResult:
    grade = grade_if_missing(is_needed=is_needed)
    try:
        git(root, "rev-parse", "--show-toplevel", LC_ALL="C")
        commit = git_or_none(root, "rev-parse", "--quiet", "--verify", "--short", "HEAD")
    except (GitError, GitTimedOut) as error:
        if isinstance(error, GitError) and error.is_outside_a_repository:
            fix = "run `git init`, and commit the project"
            return CheckResult("repository", grade, f"{root} is not a git repository", fix)
        return CheckResult("repository", grade, str(error), "make `git status` work there")
    if commit is None:
        return CheckResult("repository", grade, "it has no commit", "make one with `git commit`")
    return CheckResult("repository", "ok", f"HEAD is {commit}")


def check_tmux() -> CheckResult:
    fix = "install tmux {}.{} or later".format(*_OLDEST_TMUX)
    program = find_program("tmux")
    if not (version := program and version_of(program, "-V")):
        return CheckResult("tmux", "warning", "missing or broken, so workers get no panes", fix)
    number = re.match(r"tmux (?:next-)?(\d+)\.(\d+)", version)  # "tmux master" has none.
    if number and (int(number[1]), int(number[2])) < _OLDEST_TMUX:
        return CheckResult("tmux", "warning", f"{version} is too old for workers' panes", fix)
    return CheckResult("tmux", "ok", version)


def check_cmux() -> list[CheckResult]:
    """Check that the `cmux-pane` backend could run. Outside cmux, there is nothing to say."""
    if not (path := named_socket()):
        return []
    try:
        Cmux.from_environment().tabs()
    except BackendUnavailable as cause:
        fix = "run okstra in a terminal of a live cmux session, with cmux on PATH"
        return [CheckResult("cmux", "warning", str(cause), fix)]
    return [CheckResult("cmux", "ok", f"the session at {path} answers")]


def check_config(root: Path) -> tuple[list[CheckResult], MergedConfig]:
    try:
        settings = load_settings(root)
    except BadInput as error:
        failure = CheckResult("config", "failure", str(error), "correct that file")
        return [failure], MergedConfig(root)
    paths = (okstra_home() / "config.json", root / PROJECT_FILE)
    read = ", ".join(str(path) for path in paths if path.exists())
    ignored = [
        CheckResult("config", "warning", text, "remove that entry") for text in settings.warnings
    ]
    found = CheckResult("config", "ok", read or "no files, so the defaults apply")
    return ignored or [found], settings


def check_project(root: Path) -> CheckResult:
    if obstacle := _obstacle_to_writing(root / TASKS_DIR):
        fix = "make it a writable folder, or name another project with --project-root"
        return CheckResult("project", "failure", f"{obstacle}; no run can be stored", fix)
    return CheckResult("project", "ok", f"{root} is writable")


def check_home() -> CheckResult:
    if obstacle := _obstacle_to_writing(home := okstra_home()):
        detail = f"{obstacle}; runs work, but are missing from the list of active runs"
        return CheckResult("home", "warning", detail, "set OKSTRA_HOME to a writable folder")
    return CheckResult("home", "ok", f"{home} is writable")


def _obstacle_to_writing(folder: Path) -> str | None:
    """Say why a folder cannot be written. It tries, as a sandbox may refuse what modes allow."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        return f"{existing}: {error.strerror}"
    return None


def check_worktrees(*, is_needed: bool) -> list[CheckResult]:
    """Check the worktrees of all projects, since doctor cannot be run in one that was deleted."""
    try:
        tasks = registry.read().tasks
    except registry.DamagedRegistry as error:
        return [
            CheckResult("worktrees", grade_if_missing(is_needed=is_needed), error.detail, error.fix)
        ]
    home = registry.registry_file().parent
    common_dirs = sorted({Path(task.common_dir) for task in tasks})
    faults = [*_without_folder(home, common_dirs), *_without_repository(home)]
    return faults or [
        CheckResult("worktrees", "ok", f"{pluralize(len(tasks), 'task')} on record, none broken")
    ]


def _without_folder(home: Path, common_dirs: list[Path]) -> Iterator[CheckResult]:
    for common_dir in common_dirs:
        for worktree in Worktree.all_of(common_dir):
            if worktree.folder.is_relative_to(home) and not worktree.has_folder:
                words = ["git", "-C", str(common_dir), "worktree", "remove", str(worktree.folder)]
                detail = f"{worktree.folder} is gone, but git still counts it as a worktree"
                fix = f"run `{shlex.join(words)}`, which keeps its branch"
                yield CheckResult("worktrees", "warning", detail, fix)


def _without_repository(home: Path) -> Iterator[CheckResult]:
    for link in sorted(home.glob("*/*/.git")):
        folder, admin = link.parent, read_line(link).removeprefix("gitdir: ")
        if admin and not os.path.exists(folder / admin):
            fix = (
                f"if it has moved, run `git worktree repair {shlex.quote(str(folder))}` in it; "
                "otherwise copy out what you need, and delete the folder"
            )
            yield CheckResult("worktrees", "warning", f"{folder} has lost its repository", fix)


def check_sandbox() -> CheckResult:
    if any(map(os.environ.get, _HOST_VARIABLES)) and _first_process() in _SANDBOX_INITS:
        detail = "the host's sandbox ends a detached run as soon as its command returns"
        return CheckResult("sandbox", "failure", detail, _LEAVE_SANDBOX)
    # Only a hint: Codex leaves these set for a command that a rule has let out of the sandbox.
    if variable := next(filter(os.environ.get, _SANDBOX_VARIABLES), None):
        detail = f"{variable} is set; unless a rule lets okstra out, a detached run may be killed"
        return CheckResult("sandbox", "warning", detail, _LEAVE_SANDBOX)
    return CheckResult("sandbox", "ok", "okstra itself is not running inside one")


def _first_process() -> str | None:
    """Return the name of process 1. In a sandbox with its own pids, all others end with it."""
    with log.suppress(psutil.Error, IndexError):
        return os.path.basename(psutil.Process(1).cmdline()[0])
    return None


def check_ray() -> CheckResult:
    """Check that the `ray` backend could run.

    The cluster's nodes are not examined. A missing Ray is no fault unless RAY_ADDRESS is set, since
    most users never want it.
    """
    address = access.named_cluster()
    if not access.is_installed():
        if address is None:
            return CheckResult("ray", "ok", "not installed; only the ray backend needs it")
        detail = "RAY_ADDRESS is set, but Ray is not installed"
        return CheckResult("ray", "warning", detail, access.HOW_TO_INSTALL)
    if address is None:
        return CheckResult(
            "ray", "ok", f"no RAY_ADDRESS, so a local cluster; on another, {_NODES_NEED}"
        )
    if fault := access.fault_of(address):
        return CheckResult("ray", "warning", fault, access.HOW_TO_REACH)
    state = "is auto, not tried" if address == "auto" else f"{address} answers"
    return CheckResult("ray", "ok", f"RAY_ADDRESS {state}; {_NODES_NEED}")
