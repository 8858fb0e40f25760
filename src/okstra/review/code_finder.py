"""Finds the code that an earlier finding or a dismissal cites, in the files as they are now."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

from okstra.contracts.dismissals import Anchor
from okstra.git.command import GitError, git_bytes
from okstra.git.exclusions import MAX_FILE_BYTES
from okstra.git.stored_trees import StoredTrees
from okstra.review.rules.anchors import as_excerpt_line, as_lines, best_match, line_of
from okstra.util import files, log

_MOST_CANDIDATES = 200


class CodeFinder:
    """Looks in the files on disk, which is what a question is about."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lines: dict[str, list[str] | None] = {}
        self._renamed: dict[str, str] = {}
        self._added: set[str] = set()

    def load(self, paths: Iterable[str]) -> None:
        """Read these files at once, which is quicker than reading each when it is needed."""
        if new := [path for path in map(self.path_now, paths) if path not in self._lines]:
            texts = self._read(new)
            self._lines |= {path: as_lines(texts[path]) if path in texts else None for path in new}

    def path_now(self, path: str) -> str:
        return self._renamed.get(path, path)

    def lines(self, path: str) -> list[str] | None:
        """Return the lines of the file that had this path, or None if it is gone."""
        self.load([path])
        return self._lines[self.path_now(path)]

    def find(self, path: str, anchor: Anchor) -> tuple[str, int] | None:
        """Return the one place that is the anchor's line, or None if that line is no more.

        Other files are searched only if its own is gone. While that is there, they hold copies.
        """
        if (lines := self.lines(path)) is None:
            return self._find_moved(path, anchor)
        line = line_of(anchor, lines)
        return (self.path_now(path), line) if line else None

    def _find_moved(self, path: str, anchor: Anchor) -> tuple[str, int] | None:
        # An anchor may be written by hand, with code that no argument of git could hold.
        code = as_excerpt_line(anchor.code)
        candidates = self._holding(code)[:_MOST_CANDIDATES] if code.strip() else []
        self.load(candidates)
        ranked = []
        for other in candidates:
            match = best_match(anchor, self.lines(other) or [])
            if match and match.neighbours >= 0.75 and (match.same_block or not anchor.within):
                has_its_name = posixpath.basename(other) == posixpath.basename(path)
                rank = (other not in self._added, has_its_name, match.neighbours)
                ranked.append((rank, other, match.line))
        ranked.sort(reverse=True)
        is_clear = len(ranked) == 1 or (len(ranked) > 1 and ranked[0][0] > ranked[1][0])
        return ranked[0][1:] if is_clear else None

    def _read(self, paths: list[str]) -> dict[str, str]:
        real = {path: files.real_path(self._root / path) for path in paths}
        return {
            path: files.read_tail(file, MAX_FILE_BYTES)
            for path, file in real.items()
            if file.is_relative_to(self._root) and files.modified_at(file)
        }

    def _holding(self, text: str) -> list[str]:
        search = ("-c", "grep.fullName=false", "grep", "--no-color", "--untracked", "-z", "-lIF")
        with log.suppress(GitError):  # There is none, or this is no repository.
            found = git_bytes(self._root, *search, "-e", text, "--", ".", ":!.okstra")
            return found.decode(errors="replace").split("\0")[:-1]
        return []


class FrozenCodeFinder(CodeFinder):
    """Looks in a snapshot, and follows the files that were renamed since the tree `earlier`."""

    def __init__(self, root: Path, trees: StoredTrees, tree: str, earlier: str) -> None:
        super().__init__(root)
        self._trees, self._tree = trees, tree
        for entry in trees.changes(earlier, tree):
            if entry.kind == "renamed":
                self._renamed[trees.path_of(entry.old_path)] = trees.path_of(entry.path)
            elif entry.kind == "added":
                self._added.add(trees.path_of(entry.path))

    def _read(self, paths: list[str]) -> dict[str, str]:
        return self._trees.read(self._tree, paths)

    def _holding(self, text: str) -> list[str]:
        return self._trees.files_containing(self._tree, text)
