"""Snapshots of a project's files, as they are now or as they are staged.

New git objects go to a store of the run's own, so the user's repository gains nothing.
"""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from okstra.contracts.isolation import FrozenTree
from okstra.git import revisions
from okstra.git.command import (
    GitError,
    git,
    git_bytes,
    git_or_none,
    git_with_warnings,
    ignoring_empty_repositories,
    require_supported_git,
)
from okstra.git.exclusions import LFS_POINTER, MAX_FILE_BYTES, MAX_GROWTH_BYTES, Content
from okstra.util.errors import BadInput
from okstra.util.files import real_path, stat_or_none
from okstra.util.text import join_limited

_CLOSED_FOLDER = re.compile(rb"could not open directory '(.*)/': Permission denied")
_LFS_SIZE = re.compile(rb"^size ([0-9]{1,20})$", re.MULTILINE)
_MAX_LFS_POINTER_BYTES = 1024
# New objects then go into one pack, where thousands of loose files would be slow to write and move.
_INTO_ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "pack.compression=1")
# Without it, glibc gives zlib's memory back after every file, which takes half of git's time.
_KEEP_MEMORY = {"MALLOC_TOP_PAD_": str(4 * 2**20)}


def is_repository(root: Path) -> bool:
    """Return whether `root` is in a git checkout. Raises if git cannot tell, or refuses it."""
    try:
        return git(root, "rev-parse", "--is-inside-work-tree", LC_ALL="C") == "true"
    except GitError as error:
        if not error.is_outside_a_repository:
            raise
        return False


def unfreezable_files(root: Path) -> dict[bytes, Content]:
    """Find the changed and new files that a snapshot should leave out, each with the reason."""
    listing, warnings = git_with_warnings(root, "ls-files", "-z", "--others", "--exclude-standard")
    prefix = git_bytes(root, "rev-parse", "--show-prefix").removesuffix(b"\n")
    closed = (name.removeprefix(prefix) for name in _CLOSED_FOLDER.findall(warnings))
    found = dict.fromkeys(closed, Content.UNREADABLE)
    touched = ("diff-files", "-z", "--name-only", "--relative", "--ignore-submodules=none")
    for is_new, output in ((True, listing), (False, git_bytes(root, *touched))):
        names = output.split(b"\0")[:-1]
        for name in names:
            if content := _obstacle(root, os.fsdecode(name), is_new=is_new):
                found[name.removesuffix(b"/")] = content
    return found


def refuse_huge_files(root: Path) -> None:
    """Raise `BadInput` if a snapshot that leaves nothing out would have to copy too much."""
    huge = [
        os.fsdecode(name)
        for name, why in unfreezable_files(root).items()
        if why is Content.OUTGROWN
        or (why is Content.TOO_BIG and _has_outgrown(root, os.fsdecode(name)))
    ]
    if huge:
        raise BadInput(
            f"the project cannot be copied for its workers: more than {MAX_GROWTH_BYTES // 2**30} "
            f"GiB is new in {join_limited(sorted(huge))}. Restore, move or ignore each such file"
        )


def _obstacle(root: Path, name: str, *, is_new: bool) -> Content | None:
    path = os.path.join(root, name)
    if os.path.islink(path) or (status := stat_or_none(path)) is None:
        return None
    if os.path.isdir(path):
        return Content.REPOSITORY if os.path.lexists(f"{path}/.git") else None
    if not os.access(path, os.R_OK):
        return Content.UNREADABLE
    if is_new:
        return Content.TOO_BIG if status.st_size > MAX_FILE_BYTES else None
    return Content.OUTGROWN if _has_outgrown(root, name) else None


def _has_outgrown(root: Path, name: str) -> bool:
    """Compare a file with its staged version, since a huge file may merely have been touched."""
    status = stat_or_none(os.path.join(root, name))
    excess = status.st_size - MAX_GROWTH_BYTES if status else 0
    return excess > 0 and excess > _staged_size(root, name)


def _staged_size(root: Path, name: str) -> int:
    """Return the size that a checkout would give the file, or 0 if it is not in the index."""
    if not (blob := git_or_none(root, "rev-parse", "--quiet", "--verify", f":./{name}")):
        return 0
    size = int(git(root, "cat-file", "-s", blob))
    data = git_bytes(root, "cat-file", "blob", blob) if size < _MAX_LFS_POINTER_BYTES else b""
    in_lfs = _LFS_SIZE.search(data) if data.startswith(LFS_POINTER) else None
    return int(in_lfs[1]) if in_lfs else size


def freeze(
    root: Path,
    store: Path,
    *,
    staged: bool = False,
    base: str | None = None,
    without: Collection[bytes] = (),
) -> FrozenTree:
    """Take a snapshot of the staged files, or else of all files that git does not ignore."""
    require_supported_git()
    base_commit = (
        revisions.find_commit(root, "HEAD") if base is None else revisions.fork_point(root, base)
    )
    variables = using_store(root, store) | {"GIT_INDEX_FILE": str(store / "index")}
    # In a pre-commit hook, this variable names the index that is about to be committed.
    if staged and (about_to_commit := os.environ.get("GIT_INDEX_FILE")):
        index = Path(git(root, "rev-parse", "--show-toplevel"), about_to_commit)
    else:
        index = git_path(root, "index")
    if index.exists():
        # copy2 keeps the index's mtime, which git uses to spot recent edits.
        shutil.copy2(index, store / "index")
    elif staged and base_commit:  # An empty index would pass for a change that deletes every file.
        raise BadInput(f"git's index is missing: there is no {index}")
    if not staged:
        _add_all(root, without, variables)
    _refuse_conflicts(root, variables)
    tree = git(root, "write-tree", **variables)
    (store / "index").unlink(missing_ok=True)
    return FrozenTree(base=base_commit, tree=tree, prefix=git(root, "rev-parse", "--show-prefix"))


def _add_all(root: Path, without: Collection[bytes], variables: dict[str, str]) -> None:
    """Stage every change, except new files in `.okstra/`, which count once the user stages them."""
    add = [
        *_INTO_ONE_PACK,
        "add",
        "--ignore-errors",
        "--pathspec-from-file=-",
        "--pathspec-file-nul",
    ]
    if _refuses_files_outside_the_cone(root):
        add.append("--sparse")
    wanted = [b".", *(b":(exclude,literal)" + name for name in without)]
    with ignoring_empty_repositories():
        every = b"\0".join([*wanted, b":(exclude,glob)**/.okstra/**"])
        git_bytes(root, *add, "--all", input=every, **variables, **_KEEP_MEMORY, LC_ALL="C")
    if git(root, "ls-files", "--", ":(glob)**/.okstra/**", **variables):
        git_bytes(root, *add, "--update", input=b"\0".join(wanted), **variables)


def _refuses_files_outside_the_cone(root: Path) -> bool:
    """Return whether this is a sparse checkout whose `git add` needs `--sparse`.

    git refuses files outside the cone from the release that added that flag.
    """
    if git_or_none(root, "config", "--type=bool", "core.sparseCheckout") != "true":
        return False
    return "--sparse" in git(root, "add", "--git-completion-helper").split()


def _refuse_conflicts(root: Path, variables: dict[str, str]) -> None:
    listing = git(root, "ls-files", "-z", "--unmerged", "--", ":/", **variables)
    if paths := {entry.partition("\t")[2] for entry in listing.split("\0") if entry}:
        raise BadInput(
            f"a merge has left conflicts in {join_limited(sorted(paths))}. Resolve each and "
            "`git add` it, or give the merge up with `git merge --abort` or `git rebase --abort`"
        )


def of_commit(root: Path, commit: str, base: str | None) -> FrozenTree:
    """Take a commit's files, compared with where it left `base`, or else with its first parent."""
    since = (
        revisions.first_parent(root, commit)
        if base is None
        else revisions.fork_point(root, base, commit)
    )
    tree = revisions.tree_of(root, commit)
    return FrozenTree(base=since, tree=tree, prefix=git(root, "rev-parse", "--show-prefix"))


def commit_messages(root: Path, base: str | None, head: str) -> list[str]:
    """Return the messages of the commits after `base`, newest first."""
    commits = f"{base}..{head}" if base else head
    log = ("log", "-z", "--no-merges", "--encoding=UTF-8", "--format=%B", commits, "--")
    return [message.strip() for message in git(root, *log).split("\0") if message.strip()]


def files_of(root: Path, store: Path, frozen: FrozenTree) -> list[str]:
    listing = ("ls-tree", "-r", "-z", "--name-only", frozen.tree)
    return git(root, *listing, **using_store(root, store)).split("\0")[:-1]


def has_file_named(root: Path, store: Path, frozen: FrozenTree, names: Collection[str]) -> bool:
    """Return whether any folder of the whole repository has such a file, in any case."""
    listing = ("ls-tree", "-r", "-z", "--name-only", "--full-tree", frozen.tree)
    paths = git(root, *listing, **using_store(root, store)).casefold().split("\0")
    return not set(map(str.casefold, names)).isdisjoint(map(os.path.basename, paths))


def part_file(store: Path, part: int) -> Path:
    """Return the file that holds one part of the change's diff, as it goes into a prompt."""
    return store / f"part-{part}.diff"


def git_path(root: Path, name: str) -> Path:
    return real_path(root / git(root, "rev-parse", "--git-path", name))


def using_store(root: Path, store: Path) -> dict[str, str]:
    """Return variables that make git read the repository's objects but write to `store` alone."""
    (store / "objects/info").mkdir(parents=True, exist_ok=True)
    (store / "objects/info/alternates").write_text(f"{git_path(root, 'objects')}\n")
    return {"GIT_OBJECT_DIRECTORY": str(store / "objects")}
