"""Reads and combines trees in a run's own object store, so that the repository gains nothing."""

import io
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from okstra.git import snapshots
from okstra.git.command import NOT_SPARSE, GitError, as_text, git, git_bytes, nul_separated
from okstra.git.diffs import DiffEntry, TreeEntry, read_entries
from okstra.git.exclusions import MAX_FILE_BYTES
from okstra.git.file_diffs import DIFF
from okstra.util import log
from okstra.util.scratch import temporary_folder

TreeEdits = dict[bytes, TreeEntry | None]
"""The new version of each path, or None to remove it."""


class StoredTrees:
    """The trees that a store can reach. Paths that are text start at the project root."""

    def __init__(self, root: Path, store: Path, prefix: str) -> None:
        self._root, self._prefix = root, prefix
        self._top = root.joinpath(*[".."] * prefix.count("/"))
        self._variables = snapshots.using_store(root, store)

    def adopt(self, trees: Collection[str], other_store: Path, head: str | None) -> bool:
        """Copy trees from another run's store. Returns whether all their objects were found."""
        has_store = (other_store / "objects").is_dir()
        source = snapshots.using_store(self._root, other_store) if has_store else self._variables
        wanted = "".join(f"{name}\n" for name in [*trees, *([f"^{head}^{{tree}}"] if head else [])])
        with log.suppress(GitError):
            packing = ("pack-objects", "--quiet", "--revs", "--stdout")
            pack = git_bytes(self._top, *packing, input=wanted.encode(), **source)
            self._git("index-pack", "--stdin", given=pack)
            return True
        return False

    def of_commit(self, commit: str | None) -> str:
        """Return a commit's tree. Before the first commit, that is the empty tree."""
        question = ("rev-parse", f"{commit}^{{tree}}") if commit else ("mktree",)
        return git(self._top, *question, **self._variables)

    def changes(self, old: str, new: str) -> list[DiffEntry]:
        return read_entries(self._git(*DIFF, "--raw", "-z", old, new, "--"))

    def path_of(self, name: bytes) -> str:
        return as_text(name).removeprefix(self._prefix)

    def read(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        """Return the text of those of the files that exist, and are not too big to review."""
        asked = [path for path in dict.fromkeys(paths) if _is_plain(path)]
        names = "".join(f"{tree}:{self._prefix}{path}\n" for path in asked).encode()
        answers = self._git("cat-file", "--batch-check", given=names).splitlines()
        blobs = {
            path: facts[0]
            for path, facts in zip(asked, map(bytes.split, answers), strict=True)
            if facts[-2] == b"blob" and facts[-1].isdigit() and int(facts[-1]) <= MAX_FILE_BYTES
        }
        wanted = b"".join(blob + b"\n" for blob in blobs.values())
        output, texts = io.BytesIO(self._git("cat-file", "--batch", given=wanted)), {}
        for path in blobs:
            size = int(output.readline().split()[2])
            texts[path] = output.read(size + 1)[:-1].decode(errors="replace")
        return texts

    def files_containing(self, tree: str, text: str) -> list[str]:
        """List the project's files that contain `text`."""
        search = ("grep", "--no-color", "-z", "-lIF", "-e", text, tree, "--", ".")
        with log.suppress(GitError):  # It exits with 1 if there is none.
            found = git_bytes(
                self._root, "-c", "grep.fullName=true", *search, input=b"", **self._variables
            )
            return [self.path_of(name.partition(b":")[2]) for name in found.split(b"\0")[:-1]]
        return []

    def reverted(self, tree: str, changes: Collection[DiffEntry]) -> str:
        """Return `tree` with the old side of each of these changes."""
        edits: TreeEdits = {entry.path: None for entry in changes}
        edits |= {e.old_path: e.old for e in changes if e.old}
        return self._edited(tree, edits)

    def merged(self, base: str, ours: str, theirs: str, *, theirs_wins: bool) -> str:
        """Merge two trees file by file. A conflict is settled for one side, and never marked."""
        our_changes = {entry.old_path: entry for entry in self.changes(base, ours)}
        edits = TreeEdits()
        for entry in self.changes(base, theirs):
            own, path, file = our_changes.get(entry.old_path), entry.path, entry.new
            if own and (mine := own.new) != file:
                both = file and mine and self._merged_file(entry, mine, theirs_wins=theirs_wins)
                if not (both or theirs_wins):
                    continue
                file = both or file
            if own:
                edits.setdefault(own.path, None)
                path = path if entry.kind == "renamed" else own.path
            edits.setdefault(entry.old_path, None)
            edits[path] = file
        return self._edited(ours, edits)

    def _merged_file(
        self, theirs: DiffEntry, ours: TreeEntry, *, theirs_wins: bool
    ) -> TreeEntry | None:
        """Merge one file by its lines. Return None if that cannot be done, as for a binary file."""
        if theirs.kind == "added":
            return None
        with temporary_folder() as folder, log.suppress(GitError):
            sides = {"ours": ours.object, "base": theirs.old_object, "theirs": theirs.object}
            for name, blob in sides.items():
                Path(folder, name).write_bytes(self._git("cat-file", "blob", blob))
            merging = ("merge-file", "--stdout", "--theirs" if theirs_wins else "--ours")
            text = self._git(*merging, *(f"{folder}/{name}" for name in sides))
            blob = self._git("hash-object", "-w", "--stdin", given=text).decode().strip()
            return TreeEntry(ours.mode if theirs.mode == theirs.old_mode else theirs.mode, blob)
        return None

    def _edited(self, tree: str, edits: TreeEdits) -> str:
        return edited_tree(self._top, tree, edits, **self._variables) if edits else tree

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return git_bytes(self._top, *arguments, input=given, **self._variables)


def edited_tree(top: Path, tree: str, edits: TreeEdits, **variables: str) -> str:
    """Return the id of `tree` with these edits. It is made in an index of its own."""
    absent = TreeEntry("0", "0" * len(tree))
    # Removals go first, since a file may take the place of a folder.
    ordered = sorted(edits.items(), key=lambda edit: edit[1] is not None)
    lines = nul_separated(f"{entry or absent}\t".encode() + path for path, entry in ordered)
    with temporary_folder() as folder:
        variables["GIT_INDEX_FILE"] = os.path.join(folder, "index")
        git(top, *NOT_SPARSE, "read-tree", tree, **variables)
        git_bytes(top, *NOT_SPARSE, "update-index", "-z", "--index-info", input=lines, **variables)
        return git(top, *NOT_SPARSE, "write-tree", "--missing-ok", **variables)


def _is_plain(path: str) -> bool:
    """Whether git takes a path as it is. A line break would end it, and `..` lead elsewhere."""
    return path.isprintable() and {"", ".", ".."}.isdisjoint(path.split("/"))
