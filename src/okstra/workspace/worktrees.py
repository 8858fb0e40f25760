"""Making worktrees and removing them, from any state that a kill can leave, and losing nothing.

One caller at a time may use a folder. Different folders may be made and removed at once.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from okstra.errors import describe_os_error
from okstra.rules.text import listed, one_line
from okstra.store import files
from okstra.workspace import filling
from okstra.workspace.git import GitError, git, git_bytes, git_or_none
from okstra.workspace.linked import (
    Worktree,
    break_lock,
    delete,
    other_checkout_of,
    real_place,
    set_aside,
)
from okstra.workspace.repository import Repository

_UNSETTLED = "okstra-unsettled"
"""A file in the admin dir while okstra writes or deletes the worktree's files: none is work."""
_WHOLE = ("-c", "core.sparseCheckout=false")
"""The user's checkout may be sparse, but the checks need every file."""


@dataclass(frozen=True, slots=True)
class Readiness:
    is_new: bool
    """Its files were checked out from nothing, so it has not been set up."""
    notes: list[str] = field(default_factory=list)


class BranchInUse(GitError):
    def __init__(self, branch: str, where: Path) -> None:
        way = f"`git -C {where} switch --detach`" if where.exists() else "`git worktree prune`"
        super().__init__(
            f"the branch {branch} is checked out in {where}, and okstra does not move it there. "
            f"Let go of it, such as with {way}, and run this again"
        )


def ensure(repo: Repository, folder: Path, branch: str | None, base: str) -> Readiness:
    """Make `folder` a worktree on `branch`, at `base`. If it is there already, its files stay."""
    if not repo.has_commit(base):
        raise GitError(f"the repository at {repo.top} has no commit {one_line(base)}")
    base = git(repo.top, "rev-parse", "--verify", f"{base}^{{commit}}")
    with _explaining(folder):
        with repo.locked():
            if branch and (where := other_checkout_of(repo, branch, folder)):
                raise BranchInUse(branch, where)
            worktree, notes = _attach(repo, real_place(folder), base)
        break_locks(repo, worktree, branch)
        is_new = not is_settled(worktree)
        if not is_new and not (worktree.admin / "index").exists():
            worktree.git("read-tree", worktree.head() or base)
        head, tip = worktree.head(), repo.tip(branch) if branch else None
        must_move = is_new or head != base
        if must_move:
            notes += keep_files(repo, worktree, branch, base, tip)
        if branch and tip != base:
            notes += _keep_tip(repo, branch, tip, base)
        if must_move:
            (worktree.admin / _UNSETTLED).touch()
        _point(repo, worktree, branch, base, tip)
        if must_move:
            restore(repo, worktree)
        return Readiness(is_new, notes + filling.hollow_notes(repo, worktree))


def git_dir_of(repo: Repository, folder: Path) -> Path:
    if (worktree := Worktree.at(repo, folder)) is None:
        raise GitError(f"{folder} is not a worktree of the repository at {repo.top}")
    return worktree.admin


def copy_in(repo: Repository, folder: Path, names: Sequence[str]) -> list[str]:
    """Copy ignored files, such as `.env`, from the user's project. Return a note on each other."""
    worktree = Worktree(real_place(folder), git_dir_of(repo, folder))
    causes = ((name, _copy(repo, worktree, name)) for name in names)
    return [f"{one_line(name)} was not copied to the worktree: {c}." for name, c in causes if c]


def release(repo: Repository, folder: Path) -> bool:
    """Remove a worktree and keep its branch. False, and nothing changes, if work would be lost."""
    if (worktree := Worktree.at(repo, folder)) is None:
        return not os.path.lexists(folder)
    if unsaved_work(repo, worktree):
        return False
    with _explaining(folder):
        (worktree.admin / _UNSETTLED).touch()
        delete(worktree.folder)  # The slow part, for which no other worktree need wait.
        with repo.locked():
            delete(worktree.admin / "gitdir")  # From now on git passes over the rest.
            delete(worktree.admin)
            with suppress(OSError):
                worktree.admin.parent.rmdir()
    return True


def unsaved_work(repo: Repository, worktree: Worktree) -> str | None:
    """What stands against removing the worktree, as words that follow "it". Nothing is changed."""
    if repo.root.is_relative_to(worktree.folder):
        return "is the project's own checkout"
    if worktree.is_half_made or worktree.folder.is_file():
        return "has files that git has no record of" if _has_files(worktree.folder) else None
    try:
        if (head := worktree.head()) and not repo.is_on_a_branch(head):
            return f"has the commit {head[:12]}, which is on no branch"
        return _uncommitted(repo, worktree) if is_settled(worktree) else None
    except (GitError, OSError) as error:
        return f"cannot be examined: {error}"


def is_settled(worktree: Worktree) -> bool:
    """Whether its checkout was finished and is still there, so that its files may be work."""
    if not worktree.has_folder or (worktree.admin / _UNSETTLED).exists():
        return False
    return (worktree.admin / "index").exists() or _has_files(worktree.folder)


def break_locks(repo: Repository, worktree: Worktree, branch: str | None) -> None:
    for path in worktree.admin.glob("*.lock"):
        break_lock(path)
    if branch:
        break_lock(repo.common_dir / f"refs/heads/{branch}.lock")


def keep_files(
    repo: Repository, worktree: Worktree, branch: str | None, base: str, tip: str | None
) -> list[str]:
    """Put on a new branch whatever would be lost with the worktree's files and HEAD."""
    commit = head = worktree.head()
    if is_settled(worktree) and worktree.changed():
        commit = _commit_everything(repo, worktree, head)
    if commit is None or repo.is_ancestor(commit, base):
        return []
    if commit == head and (head == tip or repo.is_on_a_branch(head)):
        return []
    kept = _keep(repo, branch or f"okstra-{worktree.admin.name}", commit)
    return [f"Work that was in {worktree.folder} is kept on the branch {kept}."]


def restore(repo: Repository, worktree: Worktree) -> None:
    """Make the files HEAD's, but for those that git ignores."""
    (worktree.admin / _UNSETTLED).touch()
    worktree.forget_operation()
    worktree.git(*_WHOLE, "read-tree", "--reset", "-u", "HEAD")
    worktree.git("clean", "--force", "-d", "--quiet")
    filling.fill(repo, worktree)
    (worktree.admin / _UNSETTLED).unlink()


def _attach(repo: Repository, folder: Path, base: str) -> tuple[Worktree, list[str]]:
    """Link the folder and the repository. Files come later, when the lock has been let go."""
    if repo.root.is_relative_to(folder) or repo.common_dir.is_relative_to(folder):
        raise GitError(f"{folder} holds the project itself, so it cannot be okstra's worktree")
    notes = _clear_away(folder) if folder.is_symlink() or folder.is_file() else []
    worktree = Worktree.at(repo, folder)
    if worktree and not worktree.is_half_made:
        if not is_settled(worktree):
            (worktree.admin / _UNSETTLED).touch()
            delete(worktree.admin / "locked")  # git's own, while it adds a worktree.
            folder.mkdir(parents=True, exist_ok=True)
        return worktree, notes + worktree.mend_link()
    namesake = repo.common_dir / "worktrees" / folder.name
    if worktree or not files.modified_at(namesake / "gitdir", non_empty=True):
        delete(worktree.admin if worktree else namesake)
    notes += _clear_away(folder)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    git(repo.top, *_WHOLE, "worktree", "add", "--detach", "--no-checkout", str(folder), base)
    return Worktree(folder, git_dir_of(repo, folder)), notes


def _clear_away(folder: Path) -> list[str]:
    if folder.is_symlink() or not _has_files(folder):
        delete(folder)
        return []
    aside = set_aside(folder, beside=folder)
    return [f"{folder} was no worktree of this repository. What it held is now {aside}."]


def _has_files(folder: Path) -> bool:
    if not folder.is_dir():
        return folder.exists()
    return any(path.name != ".git" or path.is_dir() for path in folder.iterdir())


def _point(
    repo: Repository, worktree: Worktree, branch: str | None, base: str, tip: str | None
) -> None:
    if branch is None:
        worktree.git("update-ref", "--no-deref", "HEAD", base)
        return
    if tip != base:
        repo.move_branch(branch, base, was=tip)
    worktree.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")


def _keep_tip(repo: Repository, branch: str, tip: str | None, base: str) -> list[str]:
    if tip is None or repo.is_ancestor(tip, base):
        return []
    if git(repo.top, "for-each-ref", "--contains", tip, f"refs/heads/{branch}-kept-*"):
        return []
    return [f"Earlier commits of {branch} are kept on the branch {_keep(repo, branch, tip)}."]


def _keep(repo: Repository, stem: str, commit: str) -> str:
    taken = set(repo.branches())
    name = next(name for number in count(1) if (name := f"{stem}-kept-{number}") not in taken)
    repo.move_branch(name, commit, was=None)
    return name


def _commit_everything(repo: Repository, worktree: Worktree, parent: str | None) -> str | None:
    """By way of an index of its own, in which no file is in conflict or marked as unchanged."""
    index = worktree.admin / "okstra-index"
    variables = {"GIT_INDEX_FILE": str(index), "LC_ALL": "C"}
    worktree.git(*_WHOLE, "read-tree", parent or "--empty", **variables)
    try:
        worktree.git("-c", "core.safecrlf=false", "add", "--all", "--ignore-errors", **variables)
    except GitError as error:
        if "does not have a commit checked out" not in str(error):  # Such a repository stays.
            raise
    forced = worktree.names("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    update = ("update-index", "--add", "--remove", "-z", "--stdin")
    given = b"".join(name + b"\0" for name in forced)
    git_bytes(worktree.folder, *update, input=given, **worktree.location, **variables)
    tree = worktree.git("write-tree", **variables)
    index.unlink()
    if parent and tree == worktree.git("rev-parse", f"{parent}^{{tree}}"):
        return parent
    parents = ("-p", parent) if parent else ()
    message = "Keep work that was not committed"
    return worktree.git("commit-tree", *parents, "-m", message, tree, **repo.identity())


def _uncommitted(repo: Repository, worktree: Worktree) -> str | None:
    if (worktree.admin / "locked").exists():
        return "has been locked with `git worktree lock`"
    if (worktree.folder / ".git").is_dir():
        return "has become a repository of its own"
    if operation := worktree.operation():
        return f"has a {operation} in progress"
    submodules = filling.submodules_with_work(worktree)
    names = worktree.changed() + [bytes(path.relative_to(worktree.folder)) for path in submodules]
    paths = list(dict.fromkeys(map(repo.project_path, names)))
    return f"has uncommitted work: {listed(paths)}" if paths else None


def _copy(repo: Repository, worktree: Worktree, name: str) -> str | None:
    """Why the file was not copied, if it was not."""
    source = Path(os.path.normpath(repo.root / name))
    if "\0" in name or not Path(os.path.realpath(source)).is_relative_to(repo.root):
        return "it is not within the project"
    if not (found := files.stat_or_none(source)):
        return "the project has no such file"
    if not stat.S_ISREG(found.st_mode) or not source.is_relative_to(repo.root):
        return "it is not a regular file within the project"
    path = source.relative_to(repo.top)
    target = worktree.folder / path
    if os.path.realpath(target.parent) != str(target.parent):
        return "its folder is a link"
    try:
        # Asked of the worktree, whose rules decide whether the copy would be committed.
        question = ("check-ignore", "--quiet", f"./{path}")
        if git_or_none(worktree.folder, *question, **worktree.location) is None:
            return "git does not ignore it there, so it would be committed"
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as original, files.replacing(target, mode=0o600) as copy:
            shutil.copyfileobj(original, copy)
            os.fchmod(copy.fileno(), found.st_mode & 0o777)
    except GitError as error:
        return str(error)
    except OSError as error:
        return describe_os_error(error)
    return None


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = describe_os_error(error)
        raise GitError(f"the worktree {folder} cannot be written: {cause}") from None
