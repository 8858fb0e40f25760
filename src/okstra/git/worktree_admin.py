"""A linked worktree as git records it: how to find it, repair it and read its state."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from okstra.git.command import GitError, git, git_bytes, git_or_none
from okstra.git.repository import Repository
from okstra.git.untouched import read_status
from okstra.util import files

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisect",
}
_LISTED = re.compile(rb"(?s)worktree (.*?)\n(?:bare|HEAD \w+\n(?:detached|branch ([^\n]+)))\n")
_STALE_LOCK_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Worktree:
    """A linked git worktree: its folder, and the admin dir in which git keeps its state."""

    folder: Path
    admin: Path
    """The worktree's own git dir, inside the repository's common dir."""

    @classmethod
    def all_of(cls, common_dir: Path) -> Iterator["Worktree"]:
        """List worktrees from the repository's records, as a worker can rewrite a `.git` file."""
        for admin in sorted(common_dir.glob("worktrees/*")):
            if link := read_line(admin / "gitdir"):
                folder = Path(os.path.normpath(admin / link)).parent
                yield cls(real_place(folder), admin)

    @classmethod
    def at(cls, repo: Repository, folder: Path) -> "Worktree | None":
        folder = real_place(folder)
        return next(
            (found for found in cls.all_of(repo.common_dir) if found.folder == folder), None
        )

    @classmethod
    def of(cls, repo: Repository, folder: Path) -> "Worktree":
        """Return the worktree at `folder`. Raises `GitError` if there is none."""
        if (worktree := cls.at(repo, folder)) is None:
            raise GitError(f"{folder} is not a worktree of the repository at {repo.top}")
        return worktree

    @property
    def location(self) -> dict[str, str]:
        return {"GIT_DIR": str(self.admin), "GIT_WORK_TREE": str(self.folder)}

    @property
    def records(self) -> Path:
        """The write audit's folder. Only a worktree in which okstra has run a job has one."""
        return self.admin / "okstra"

    @property
    def has_folder(self) -> bool:
        return self.folder.is_dir() and not self.folder.is_symlink()

    @property
    def busy_marker(self) -> Path:
        """The marker that okstra is writing or deleting the files, so none of them is work."""
        return self.admin / "okstra-unsettled"

    @property
    def is_checked_out(self) -> bool:
        """Whether the checkout was finished and is still there, so that its files may be work."""
        if not self.has_folder or self.busy_marker.exists():
            return False
        return (self.admin / "index").exists() or has_files(self.folder)

    @property
    def is_half_made(self) -> bool:
        """Whether `git worktree add` was cut short.

        git writes `commondir` last, and until then fails on such a worktree.
        """
        return not (read_line(self.admin / "commondir") and read_line(self.admin / "HEAD"))

    def git(self, *arguments: str, **variables: str) -> str:
        return git(self.folder, *arguments, **(self.location | variables))

    def names(self, *arguments: str) -> list[bytes]:
        """Run a git command that was given `-z`, and split its output."""
        return git_bytes(self.folder, *arguments, input=b"", **self.location).split(b"\0")[:-1]

    def head(self) -> str | None:
        return self._ask("rev-parse", "--quiet", "--verify", "HEAD^{commit}")

    def branch(self) -> str | None:
        ref = self._ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def operation(self) -> str | None:
        """Return the git operation that is in progress, such as "merge", if there is one."""
        begun = (name for mark, name in _OPERATIONS.items() if (self.admin / mark).exists())
        return next(begun, None)

    def forget_operation(self) -> None:
        for mark in (*_OPERATIONS, "MERGE_MSG", "MERGE_MODE", "sequencer"):
            delete(self.admin / mark)

    def break_locks(self, repo: Repository, branch: str | None) -> None:
        """Delete the locks that a killed git left in this worktree or on `branch`."""
        for path in self.admin.glob("*.lock"):
            _break_lock(path)
        if branch:
            _break_lock(repo.common_dir / f"refs/heads/{branch}.lock")

    def changed(self) -> list[bytes]:
        """List the files that differ from HEAD or are new, and that git does not ignore."""
        options = ("--untracked-files=all", "--ignore-submodules=none")
        names, _ = read_status(self.folder, *options, **self.location)
        # `git status` skips files marked assume-unchanged or skip-worktree, so count them all.
        return names + [e[2:] for e in self.names("ls-files", "-z", "-v") if e[:1] in b"hsS"]

    def follow_moved_repository(self) -> None:
        """Repair a `.git` file that was written while the repository lay elsewhere."""
        if read_line(self.folder / ".git").endswith(f"/worktrees/{self.admin.name}"):
            self.repair_link()

    def repair_link(self) -> list[str]:
        """Point `.git` at the admin dir. A repository in its place is set aside, with a note."""
        link, notes = self.folder / ".git", []
        if link.is_dir() and not link.is_symlink():
            aside = set_aside(link, beside=self.folder)
            notes.append(f"{link} had become a repository of its own, which is now {aside}.")
        if link.is_symlink() or read_line(link) != f"gitdir: {self.admin}":
            files.write_atomically(link, b"gitdir: " + bytes(self.admin) + b"\n")
        return notes

    def _ask(self, *arguments: str) -> str | None:
        return git_or_none(self.admin, *arguments, GIT_DIR=str(self.admin))


def other_checkout_of(repo: Repository, branch: str, own: Path) -> Path | None:
    """Find where, apart from `own`, a branch is checked out or being rebased.

    The caller must hold the repository's lock.
    """
    ref, known = f"refs/heads/{branch}", list(Worktree.all_of(repo.common_dir))
    for found in known:
        # A worktree that a kill left half made would make every `git worktree` command fail.
        if found.is_half_made and found.folder.parent == real_place(own).parent:
            forget(repo, found.admin)
    listed = _LISTED.findall(git_bytes(repo.top, "worktree", "list", "--porcelain"))
    folders = [Path(os.fsdecode(path)) for path, head in listed if head == ref.encode()]
    for found in (Worktree(Path(os.fsdecode(listed[0][0])), repo.common_dir), *known):
        if ref in (read_line(found.admin / f"rebase-{k}/head-name") for k in ("merge", "apply")):
            folders.append(found.folder)
    return next((folder for folder in folders if real_place(folder) != real_place(own)), None)


def forget(repo: Repository, admin: Path | None) -> None:
    """Delete an admin dir, and what a kill has left of an earlier one. Hold the repo's lock."""
    discarded = repo.common_dir / "okstra-discarded"
    delete(discarded)
    if admin and os.path.lexists(admin):
        # Rename it first: if half deleted in place, it could not be recognised as ours.
        delete(admin.rename(discarded))
    with suppress(OSError):
        (repo.common_dir / "worktrees").rmdir()


def _break_lock(path: Path) -> None:
    """Delete a lock of git's that a kill left behind, once a live holder has had time to finish."""
    for _ in range(int(_STALE_LOCK_SECONDS / 0.05)):
        found = files.stat_or_none(path)
        if not found or time.time() - found.st_mtime > _STALE_LOCK_SECONDS:
            break
        time.sleep(0.05)
    delete(path)


def has_files(folder: Path) -> bool:
    """Return whether anything is there, apart from the `.git` file of a worktree."""
    if not folder.is_dir():
        return folder.exists()
    return any(path.name != ".git" or path.is_dir() for path in folder.iterdir())


def set_aside(path: Path, *, beside: Path) -> Path:
    """Rename `path` to a free name of the form `<beside>-kept-N`, and return that."""
    names = (beside.with_name(f"{beside.name}-kept-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def delete(path: Path) -> None:
    """Delete a file or a whole folder, even one that a build made read-only. Follow no link."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for child in path.iterdir():
            delete(child)
        path.rmdir()


def real_place(folder: Path) -> Path:
    """Resolve all of a path but its last part, so a link in a worktree's place is not followed."""
    return files.real_path(folder.parent) / folder.name


def read_line(path: Path) -> str:
    """Read one of git's one-line files, or return "" if there is none."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).removesuffix("\n") if path.is_file() else ""
    return ""
