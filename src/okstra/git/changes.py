"""Classification of a worktree's changes into a job's writes, caches and ignored files."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from okstra.git.audit_state import AuditBaseline
from okstra.git.command import GitError, git, git_bytes, nul_separated
from okstra.git.file_stats import Stamps, files_under, is_cache, stamp
from okstra.git.own_index import OwnIndex, WorktreeScan


def _is_gitignore(path: str) -> bool:
    return os.path.basename(path) == ".gitignore"


def private_rules(common_dir: Path) -> str:
    """Read the ignore rules that no commit holds: the user's global ones, then `info/exclude`."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    setting = ("config", "--type=path", f"--default={config_home}/git/ignore", "core.excludesFile")
    rules = ""
    for path in (git(common_dir, *setting, GIT_DIR=str(common_dir)), "info/exclude"):
        with suppress(OSError):
            rules += os.fsdecode((common_dir / path).read_bytes()) + "\n"
    return rules


class IgnoreRules:
    """The ignore rules from when a job began, so that a rule which the job adds hides nothing.

    It asks git in a scratch repository, whose only private rules are the ones given.
    """

    def __init__(self, index: OwnIndex, scratch: Path, private: str) -> None:
        self._index, self._scratch = index, scratch
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / ".git/info").mkdir(parents=True)
        (scratch / ".git/info/exclude").write_bytes(os.fsencode(private))
        git(scratch, "init", "--quiet", "--template=")
        git(scratch, "config", "core.excludesFile", os.devnull)

    def ignored_at_base(self, paths: Collection[str]) -> set[str]:
        tracked = self._index.git("ls-files", "-z").split("\0")
        export = ("--force", f"--prefix={self._scratch}/")
        self._index.git(
            "checkout-index", *export, "-z", "--stdin", paths=filter(_is_gitignore, tracked)
        )
        return self._ignored(self._scratch, paths)

    def ignored_now(self, paths: Collection[str]) -> set[str]:
        return self._ignored(self._index.folder, paths)

    def _ignored(self, folder: Path, paths: Collection[str]) -> set[str]:
        asked = nul_separated(f"./{path}" for path in paths)
        place = {"GIT_DIR": str(self._scratch / ".git"), "GIT_WORK_TREE": str(folder)}
        command = ("check-ignore", "--no-index", "-z", "--stdin")
        with suppress(GitError):  # `git check-ignore` exits with 1 if no path is ignored.
            answer = os.fsdecode(git_bytes(folder, *command, input=asked, **place))
            return {path.removeprefix("./") for path in answer.split("\0")[:-1]}
        return set()


@dataclass(slots=True)
class WorktreeChanges:
    """The changes in a worktree, by kind. Paths are relative to the worktree's top folder."""

    tracked: dict[str, str] = field(default_factory=dict)
    """The changed tracked files, each with what was done to it."""
    added: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """New files that are ignored only by a line that the job added to a .gitignore."""
    repositories: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """New files that the ignore rules from before the job already matched."""
    caches: list[str] = field(default_factory=list)
    tracked_caches: list[str] = field(default_factory=list)

    @property
    def writes(self) -> dict[str, str]:
        return self.tracked | dict.fromkeys(self.added + self.hidden, "added")

    @property
    def paths(self) -> list[str]:
        return sorted({*self.writes, *self.repositories, *self.submodules})


def is_within(path: str, entries: Collection[str]) -> bool:
    """Return whether `path` is one of `entries`, or lies under a folder among them."""
    parents = (path[: at + 1] for at, sign in enumerate(path) if sign == "/")
    return path in entries or any(parent in entries for parent in parents)


def classify_changes(
    scan: WorktreeScan, folder: Path, setup_files: Stamps, ignored_before: Collection[str] = ()
) -> WorktreeChanges:
    """Classify a scan's paths by the current ignore rules.

    Unchanged files of the set-up are left out, and so are `ignored_before`, which were already
    there and ignored.
    """

    def is_new(path: str) -> bool:
        if path in setup_files and not path.endswith("/"):
            return stamp(folder / path) != setup_files[path]
        return not (is_within(path, setup_files) or is_within(path, ignored_before))

    dirty = scan.submodules.items()
    changes = WorktreeChanges(
        submodules=[path for path, moved in dirty if moved or _is_altered(folder / path)]
    )
    for path, action in scan.tracked.items():
        if is_cache(path) and action != "deleted":
            changes.tracked_caches.append(path)
        else:
            changes.tracked[path] = action
    for path in filter(is_new, scan.untracked):
        work = changes.repositories if path.endswith("/") else changes.added
        (changes.caches if is_cache(path) else work).append(path)
    for path in filter(is_new, scan.ignored):
        (changes.caches if is_cache(path) else changes.ignored).append(path)
    return changes


def find_changes(
    index: OwnIndex, setup_files: Stamps, baseline: AuditBaseline, common_dir: Path
) -> WorktreeChanges:
    """Find what has changed since `baseline`, even if the job has edited the ignore rules."""
    changes = classify_changes(index.scan(), index.folder, setup_files, set(baseline.ignored))
    changes.submodules += [
        path for path in baseline.submodules if _is_unfilled_with_files(index.folder / path)
    ]
    if changes.ignored and (
        any(map(_is_gitignore, [*changes.writes, *changes.ignored]))
        or private_rules(common_dir) != baseline.private_rules
    ):
        rules = IgnoreRules(index, index.file.with_name("rules"), baseline.private_rules)
        _find_newly_ignored(changes, index.folder, rules)
    return changes


def _find_newly_ignored(changes: WorktreeChanges, folder: Path, rules: IgnoreRules) -> None:
    contents = {entry: list(files_under(folder, entry, {".git"})) for entry in changes.ignored}
    paths = {path for inside in contents.values() for path in inside if not is_cache(path)}
    exposed = paths - rules.ignored_at_base(paths)
    hidden = rules.ignored_now(exposed)
    changes.hidden = sorted(hidden)
    changes.added += sorted(exposed - hidden)
    changes.ignored = []
    for entry, inside in contents.items():
        rest = [path for path in inside if path not in exposed]
        changes.ignored += [entry] if rest == inside else rest


def index_of_submodule(folder: Path) -> OwnIndex:
    pointer = folder / ".git"
    if pointer.is_file():
        pointer = folder / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()
    return OwnIndex(folder, pointer, pointer / "index")


def _is_altered(submodule: Path) -> bool:
    """Return whether a submodule that git calls dirty has real changes, and delete its caches.

    Merely importing code from a submodule leaves a cache that makes it dirty.
    """
    index = index_of_submodule(submodule)
    inner = classify_changes(index.scan(), submodule, {})
    index.remove(inner.caches)
    return bool(inner.paths)


def _is_unfilled_with_files(submodule: Path) -> bool:
    """Return whether files were put in an unfilled submodule's folder, where git does not look."""
    is_unfilled = not submodule.is_symlink() and submodule.is_dir()
    return is_unfilled and not (submodule / ".git").exists() and any(submodule.iterdir())
