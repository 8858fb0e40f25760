"""The user's git repository: queries about it, and the lock on its worktrees."""

import fcntl
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.isolation import Commit, FileDiff
from okstra.git import revisions
from okstra.git.command import (
    GitError,
    as_text,
    git,
    git_bytes,
    git_or_none,
    require_supported_git,
)
from okstra.git.file_diffs import file_diffs
from okstra.git.untouched import read_status
from okstra.util import locks
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.text import join_limited

_OWN_NAME, _OWN_EMAIL = "okstra", "okstra@localhost"
_SPELT_OUT_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


@dataclass(frozen=True, slots=True)
class Repository:
    """The git repository that holds a project."""

    root: Path
    """The project root."""
    top: Path
    """The top folder of the user's checkout."""
    common_dir: Path
    prefix: str
    """The path from `top` to `root`, ending in a slash. It is empty if they are the same."""

    @classmethod
    def of(cls, root: Path) -> "Repository":
        root = real_path(root)
        require_supported_git()
        try:
            top, common_dir, prefix = _locate(root)
        except GitError as error:
            if not error.is_outside_a_repository:
                raise
            raise BadInput(
                f"{root} is not in a git repository, and worktrees need one. "
                "Run `git init` there, and commit the project"
            ) from None
        repo = cls(
            root,
            top=real_path(os.fsdecode(top)),
            common_dir=real_path(root / os.fsdecode(common_dir)),
            prefix=prefix.decode(errors="replace"),
        )
        repo.head()
        return repo

    def git_dir(self) -> Path:
        """Return the git dir of the user's checkout. A linked worktree has one of its own."""
        found = git_bytes(self.top, "rev-parse", "--absolute-git-dir")
        return Path(os.fsdecode(found.removesuffix(b"\n")))

    def head(self) -> str:
        if (commit := self.find_commit("HEAD")) is None:
            raise BadInput(
                f"the repository at {self.top} has no commit yet, and a worktree starts from one. "
                "Commit the project with `git add` and `git commit`"
            )
        return commit

    def tip(self, branch: str) -> str | None:
        # rev-parse is not used, as it would settle for a tag or take `a~1` for a name.
        ref = f"refs/heads/{branch}"
        listing = git(self.top, "for-each-ref", "--format=%(refname) %(objectname)", ref)
        tips = dict(line.split(" ") for line in listing.split("\n") if line)
        return tips.get(ref)

    def branches(self) -> list[str]:
        listing = git(self.top, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        return listing.split("\n") if listing else []

    def move_branch(self, branch: str, commit: str, *, was: str | None) -> None:
        """Move a branch, or fail if it is no longer at `was`. With None, it must not exist yet."""
        git(self.top, "update-ref", "-m", "okstra", f"refs/heads/{branch}", commit, was or "")

    def find_commit(self, revision: str) -> str | None:
        """Return the full id of the commit that a revision names, or None if there is none."""
        return revisions.find_commit(self.top, revision)

    def has_commit(self, revision: str) -> bool:
        return self.find_commit(revision) is not None

    def is_ancestor(self, a: str, b: str) -> bool:
        """Return whether `a` is `b` or an ancestor of it. It is False if either is missing."""
        try:
            answer = git_or_none(self.top, "merge-base", "--is-ancestor", "--end-of-options", a, b)
        except GitError:
            if self.has_commit(a) and self.has_commit(b):
                raise
            return False
        return answer is not None

    def is_on_a_branch(self, commit: str) -> bool:
        return not git(self.top, "rev-list", "-1", commit, "--not", "--branches", "--")

    def commits(self, since: str, until: str) -> list[Commit]:
        """Return the commits that `until` has and `since` lacks, oldest first."""
        listing = git(
            self.top,
            *("log", "-z", "--reverse", "--topo-order", "--encoding=UTF-8", "--format=%H %s"),
            *("--end-of-options", f"{since}..{until}", "--"),
        )
        entries = (entry.partition(" ") for entry in listing.split("\0") if entry)
        return [Commit(id=commit, subject=subject) for commit, _, subject in entries]

    def commits_beyond(self, head: str, known: Iterable[str]) -> list[str]:
        """Return the commits of `head`, merges apart, that none of the `known` commits contains."""
        listing = ("rev-list", "--no-merges", "--ignore-missing", head)
        return git(self.top, *listing, *(f"^{commit}" for commit in known)).split()

    def diff(self, base: str, head: str) -> list[FileDiff]:
        return list(file_diffs(self.top, base, head, self.project_path))

    def file_at(self, commit: str, path: str) -> str | None:
        """Read a file at a commit, or return None if it has none. Raises `GitError`."""
        name = os.fsencode(posixpath.normpath(posixpath.join(self.prefix, path)))
        if b"\0" in name or name.split(b"/")[0] in (b"", b".", b".."):
            return None
        unspelt = _SPELT_OUT_BYTE.sub(lambda match: bytes([int(match[1], 16)]), name)
        for spelling in dict.fromkeys([name, unspelt]):
            lookup = ("ls-tree", commit, "--", os.fsdecode(spelling))
            match git(self.top, *lookup, GIT_LITERAL_PATHSPECS="1").split():
                case [_, "blob", blob, *_]:
                    return git_bytes(self.top, "cat-file", "blob", blob).decode(errors="replace")
        return None

    def project_path(self, name: bytes) -> str:
        """Convert a path from git, relative to the top folder, to one from the project root."""
        return posixpath.relpath(f"/{as_text(name)}", f"/{self.prefix}")

    def has_uncommitted_work(self) -> bool:
        scope = ("--", ".", ":(exclude,glob)**/.okstra/**")
        changed, _ = read_status(self.top, "--untracked-files=normal", *scope)
        return bool(changed)

    def identity(self) -> dict[str, str]:
        """Return variables that let an unattended commit work, or none if git knows the user."""
        variables: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            try:
                git(self.top, "-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT")
            except GitError:
                variables |= {f"GIT_{role}_NAME": _OWN_NAME, f"GIT_{role}_EMAIL": _OWN_EMAIL}
        return variables

    def commit_notes(self) -> list[str]:
        """Describe how okstra's commits differ from those that the user would have made."""
        notes = []
        if _setting(self.top, "commit.gpgSign", "bool") == "true":
            notes.append("The commits are unsigned, although commit.gpgSign is set.")
        if self.identity():
            notes.append(
                f"git has no user.name and user.email, so the commits are by "
                f"{_OWN_NAME} <{_OWN_EMAIL}>."
            )
        if hooks := self._hooks():
            notes.append(f"The repository's hooks did not run: {join_limited(hooks)}.")
        return notes

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock for adding or removing a worktree. It is not re-entrant."""
        fd = os.open(self.common_dir, os.O_RDONLY | os.O_DIRECTORY)
        try:
            locks.acquire(fd, self.common_dir)
            yield
        finally:
            # Closing alone would leave the lock with any forked child.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)

    def _hooks(self) -> list[str]:
        folder = hooks_folder(self.top, self.common_dir)
        with suppress(OSError):
            programs = (p for p in folder.iterdir() if p.is_file() and os.access(p, os.X_OK))
            return sorted(path.name for path in programs if "." not in path.name)
        return []


def hooks_folder(top: Path, common_dir: Path) -> Path:
    """Return the folder in which the user's own git looks for hooks."""
    return top / (_setting(top, "core.hooksPath", "path") or common_dir / "hooks")


def _setting(top: Path, name: str, kind: str) -> str | None:
    """Return the user's value of a setting that okstra overrides, which is the last but one."""
    values = git(top, "config", "-z", f"--type={kind}", "--get-all", name).split("\0")[:-2]
    return values[-1] if values else None


def _locate(root: Path) -> list[bytes]:
    """Ask git for the top folder, the common dir and the prefix."""

    def ask(*questions: str) -> bytes:
        return git_bytes(root, "rev-parse", *questions, LC_ALL="C").removesuffix(b"\n")

    questions = ("--show-toplevel", "--git-common-dir", "--show-prefix")
    answers = ask(*questions).split(b"\n")
    # A line break in a folder's name makes the answers to one call impossible to tell apart.
    return answers if len(answers) == len(questions) else list(map(ask, questions))
