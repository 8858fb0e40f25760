"""The user's checkout as one side of a merge, and the files that would bring it to the result.

Nothing here changes the checkout, its index or its objects.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from okstra.applying.entries import (
    encoded,
    files_below,
    index_entries,
    lstat_in_checkout,
    set_entries,
    state_of,
)
from okstra.applying.transaction import Refused
from okstra.contracts.applying import ApplyIntent, Replacement
from okstra.git.command import NOT_SPARSE, GitError, git_bytes
from okstra.git.diffs import SUBMODULE_MODE
from okstra.git.repository import Repository
from okstra.git.three_way import Difference, MergeConflict, Merger
from okstra.util.text import join_limited


class Checkout:
    """The files of the user's checkout, read into an index and an object store in `folder`."""

    def __init__(self, repo: Repository, git_dir: Path, folder: Path) -> None:
        self._repo, self._top, self._git_dir, self._folder = repo, repo.top, git_dir, folder
        for name in ("objects/info", "old", "new", "ours", "result"):
            (folder / name).mkdir(parents=True)
        shared = os.path.relpath(repo.common_dir / "objects", folder / "objects")
        (folder / "objects/info/alternates").write_bytes(os.fsencode(shared) + b"\n")
        store = {"GIT_OBJECT_DIRECTORY": str(folder / "objects")}
        self._variables = store | {"GIT_INDEX_FILE": str(folder / "index")}
        self.merger = Merger(repo, folder, store)
        with suppress(FileNotFoundError):
            shutil.copy2(git_dir / "index", folder / "index")  # git needs its mtime too.
        if unmerged := self._names("ls-files", "-z", "--unmerged"):
            names = {entry.partition(b"\t")[2] for entry in unmerged}
            raise Refused(
                f"git has an unresolved conflict in {self.listed(names)}. Resolve it, "
                "`git add` it, and run `okstra apply` again"
            )
        self.staged = index_entries(self._top, **self._variables)
        self._skipped = {e[2:] for e in self._names("ls-files", "-z", "-t") if e[:1] == b"S"}
        self._states: dict[bytes, str | None] = {}
        """What each file was like just before git read it, so that a later edit is noticed."""

    def listed(self, names: Iterable[bytes]) -> str:
        return join_limited(sorted(map(self._repo.project_path, names)))

    def read(self, names: Iterable[bytes]) -> str:
        """Read these files, even if git ignores them or assumes them unchanged. Return the tree."""
        present, gone = [], []
        for name in set(names) - self._states.keys():
            self._states[name] = state = state_of(self._top, os.fsdecode(name))
            if state and not self._repository_around(name):
                present.append(name)
            elif name in self.staged and not self._needs_no_file(name):
                gone.append(name)
        # An entry that is set anew loses its flags and its cached times, so git reads the file.
        entries = [(name, self.staged[name]) for name in present if name in self.staged]
        if entries or gone:
            set_entries(self._top, [*entries, *((name, None) for name in gone)], **self._variables)
        if present:
            self._git("update-index", "--add", "--replace", "-z", "--stdin", names=present)
        return self._git("write-tree").decode().strip()

    def merge(self, base: str, head: str) -> dict[bytes, Difference]:
        """Merge a change with the files as they are. Return what that would do to each."""
        changed = self.merger.differences(base, head)
        ours = self.read([*changed, *self._names("diff-files", "-z", "--name-only")])
        if any(entries.old and not self._states[name] for name, entries in changed.items()):
            # The user may have moved the file, and git can follow it if it sees the new one.
            untracked = self._names("ls-files", "-z", "--others", "--exclude-standard")
            ours = self.read(n for n in untracked if os.access(self._top / os.fsdecode(n), os.R_OK))
        while True:
            due = self.merger.differences(ours, self.merger.merge(base, ours, head))
            if (tree := self.read(due)) == ours:
                return due
            ours = tree

    def merge_again(self, base: str, head: str, earlier: ApplyIntent) -> dict[bytes, Difference]:
        """Like `merge`, for a change that was applied before, and may have been undone since.

        Among lines that repeat, git can miss that a hunk is there already, and add it again.
        """
        written = {file.path: file.after for file in earlier.files}
        edits = {n: e for n, e in self.merger.differences(base, head).items() if e.old and e.new}
        self.read(edits)
        done = [
            (n, e.new) for n, e in edits.items() if written.get(encoded(n), "") == self._states[n]
        ]
        index = {"GIT_INDEX_FILE": str(self._folder / "base.index")}
        self._git("read-tree", base, names=(), **index)
        set_entries(self._top, done, **self._variables | index)
        due = self.merge(self._git("write-tree", names=(), **index).decode().strip(), head)
        # A missing hunk brings a file closer to the run's version, and a repeated one does not.
        return {
            name: entries
            for name, entries in due.items()
            if name not in edits or not self._moves_further_from(entries, edits[name].new)
        }

    def _moves_further_from(self, step: Difference, goal: str | None) -> bool:
        if not (step.old and step.new and goal) or step.new == goal or step.is_submodule:
            return False

        def distance(entry: str) -> int:
            blobs = entry.split()[1], goal.split()[1]
            counts = self._git("diff", "--numstat", "--minimal", *blobs).split()[:2]
            return sum(int(count) for count in counts if count.isdigit())

        return distance(step.new) > distance(step.old)

    def entries(self) -> dict[bytes, str]:
        """Return the mode and object id of each file, as far as the files have been read."""
        return index_entries(self._top, **self._variables)

    def refuse_obstacles(self, due: Mapping[bytes, Difference]) -> None:
        """Raise `Refused` if a file cannot be written, or only at the cost of something else."""
        if absent := [name for name in due if name in self._skipped and not self._states[name]]:
            raise Refused(
                f"your sparse checkout leaves out {self.listed(absent)}. "
                "Bring that in with `git sparse-checkout add`, and run `okstra apply` again"
            )
        if nested := set(filter(None, map(self._repository_around, due))):
            raise Refused(
                f"the change has files in {self.listed(nested)}, which is a repository of its own "
                "in your checkout. Move it away, and run `okstra apply` again"
            )
        deleted = {name for name, entries in due.items() if entries.new is None}
        blocking = {found for name in due.keys() - deleted for found in self._in_the_way(name)}
        if blocking := blocking - deleted:
            raise Refused(
                f"{self.listed(blocking)} is in the way of a file that the change adds. "
                "Move it away, and run `okstra apply` again"
            )

    def missing_folders(self, due: Mapping[bytes, Difference]) -> list[str]:
        needed = {
            parent for name, entries in due.items() if entries.new for parent in _parents(name)
        }
        return [encoded(parent) for parent in sorted(needed) if not self._is_folder(parent)]

    def prepare(self, due: Mapping[bytes, Difference]) -> list[Replacement]:
        """Put each new file in `new/`, as git would check it out, and its original in `old/`."""
        edited = [name for name, entries in due.items() if entries.old and entries.new]
        self._check_out("ours", edited)
        set_entries(self._top, ((name, new) for name, (_, new) in due.items()), **self._variables)
        has_attributes = any(os.path.basename(name) == b".gitattributes" for name in due)
        written = [name for name, entries in due.items() if entries.new]
        self._check_out("result", written, by_own_attributes=has_attributes)
        return [self._prepare(str(number), *item) for number, item in enumerate(due.items())]

    def _prepare(self, number: str, name: bytes, entries: Difference) -> Replacement:
        path, before = os.fsdecode(name), self._states[name]
        old, new = self._folder / "old" / number, self._folder / "new" / number
        if before:
            shutil.copy2(self._top / path, old, follow_symlinks=False)
        if state_of(old.parent, number) != before:
            raise Refused(f"{self.listed([name])} is being edited. Run `okstra apply` again")
        if entries.new:
            (self._folder / "result" / path).rename(new)
        if entries.old and entries.new and not (old.is_symlink() or new.is_symlink()):
            self._keep_local_form(name, entries, old, new)
            new.chmod(_permissions(old.stat().st_mode, entries.old, entries.new))
        return Replacement(path=encoded(name), before=before, after=state_of(new.parent, number))

    def _keep_local_form(self, name: bytes, entries: Difference, old: Path, new: Path) -> None:
        """Keep what git does not store of a file: its line ends, or what a clean filter strips."""
        as_git_has_it = self._folder / "ours" / os.fsdecode(name)
        if as_git_has_it.is_symlink():
            return
        on_disk, expected = old.read_bytes(), as_git_has_it.read_bytes()
        if on_disk == expected:
            return
        with_lf = expected.replace(b"\r\n", b"\n")
        for line_end in (b"\n", b"\r\n"):
            if on_disk == with_lf.replace(b"\n", line_end):
                new.write_bytes(new.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", line_end))
                return
        stored = self._git("hash-object", "--no-filters", str(old)).decode().strip()
        if entries.old and entries.old.endswith(stored):
            return  # It has never been through the smudge filter, so nothing is lost.
        try:
            self._git("merge-file", "--quiet", str(new), str(as_git_has_it), str(old))
        except GitError:
            raise MergeConflict([name]) from None

    def _check_out(self, into: str, names: list[bytes], *, by_own_attributes: bool = False) -> None:
        """Write files from the index, through the user's filters and rules for line ends."""
        if not names:
            return
        folder, command = self._folder / into, ["checkout-index", "-z", "--stdin"]
        variables = {"GIT_LFS_SKIP_SMUDGE": os.environ.get("GIT_LFS_SKIP_SMUDGE", "0")}
        if by_own_attributes:
            # In an empty work tree, git takes .gitattributes from the index, which has the new one.
            variables |= {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(folder)}
        else:
            command.insert(1, f"--prefix={folder}/")
        self._git(*command, names=names, **variables)

    def _in_the_way(self, name: bytes) -> list[bytes]:
        for parent in _parents(name):
            if not self._is_folder(parent):
                return [parent] if lstat_in_checkout(self._top, os.fsdecode(parent)) else []
        if self._is_folder(name):
            below = files_below(self._top / os.fsdecode(name))
            return [bytes(path.relative_to(self._top)) for path in below]
        is_special = lstat_in_checkout(self._top, os.fsdecode(name)) and not self._states[name]
        return [name] if is_special else []

    def _is_folder(self, name: bytes) -> bool:
        found = lstat_in_checkout(self._top, os.fsdecode(name))
        return bool(found and stat.S_ISDIR(found.st_mode))

    def _needs_no_file(self, name: bytes) -> bool:
        """Whether a tracked path rightly has no file: a submodule, or outside a sparse checkout."""
        return name in self._skipped or self.staged[name].startswith(SUBMODULE_MODE)

    def _repository_around(self, name: bytes) -> bytes | None:
        for parent in _parents(name):
            is_submodule = self.staged.get(parent, "").startswith(SUBMODULE_MODE)
            if is_submodule or lstat_in_checkout(self._top, os.fsdecode(parent + b"/.git")):
                return parent
        return None

    def _names(self, *arguments: str) -> list[bytes]:
        return self._git(*arguments).split(b"\0")[:-1]

    def _git(self, *arguments: str, names: Collection[bytes] = (), **variables: str) -> bytes:
        given = b"".join(name + b"\0" for name in names)
        return git_bytes(
            self._top, *NOT_SPARSE, *arguments, input=given, **self._variables | variables
        )


def _parents(name: bytes) -> list[bytes]:
    """List the folders of a path, the outermost first."""
    parts = name.split(b"/")
    return [b"/".join(parts[:depth]) for depth in range(1, len(parts))]


def _permissions(mode: int, old_entry: str, new_entry: str) -> int:
    """Keep a file's permissions, but for the executable bits if the change sets or clears them."""
    mode, was, becomes = stat.S_IMODE(mode), old_entry.split()[0], new_entry.split()[0]
    if was == becomes:
        return mode
    return mode | (mode & 0o444) >> 2 if becomes == "100755" else mode & ~0o111
