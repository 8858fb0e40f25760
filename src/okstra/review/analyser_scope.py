"""Keeps those of an analyser's results on the whole project that a change is to blame for."""

import posixpath
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from okstra.contracts.findings import Analysis, Citation, ReportedFinding
from okstra.git.diffs import read_lines, touched_lines
from okstra.git.tree_diff import TreeDiff
from okstra.review.answers.python_rules import undefined_name, was_unbound_by
from okstra.util import files


def within_change(
    analysis: Analysis, diff: TreeDiff, code: Path, excluded: Collection[str]
) -> Analysis:
    """Keep the results that the change is to blame for. The analyser ran in the folder `code`."""
    blame = _Blame(diff, code, excluded)
    findings = list(filter(blame.falls_on_change, analysis.findings))
    return Analysis(
        findings=findings,
        unparsed_files=list(filter(blame.is_reviewed, analysis.unparsed_files)),
        set_aside=analysis.set_aside + len(analysis.findings) - len(findings),
    )


class _Blame:
    """Decides whether a change has caused an analyser's result."""

    def __init__(self, diff: TreeDiff, code: Path, excluded: Collection[str]) -> None:
        self._diff, self._code, self._excluded = diff, code, excluded
        self._touched = lru_cache(maxsize=16)(lambda path: touched_lines(diff.patch(path)))
        self._unbinds = lru_cache(maxsize=256)(self._deletes_definition)

    def is_reviewed(self, path: str) -> bool:
        return path in self._diff.entries and path not in self._excluded

    def falls_on_change(self, finding: ReportedFinding) -> bool:
        if not any(files.stat_or_none(self._code / cited.path) for cited in finding.citations):
            return True  # A result that cannot be placed cannot be cleared either.
        cited_here = [cited for cited in finding.citations if self.is_reviewed(cited.path)]
        name = undefined_name(finding)
        # Deleting a definition breaks lines that the change does not touch.
        return any(
            self._is_touched(cited) or (name and self._unbinds(cited.path, name))
            for cited in cited_here
        )

    def _is_touched(self, cited: Citation) -> bool:
        old, new = (posixpath.splitext(p)[1] for p in (self._diff.old_path(cited.path), cited.path))
        # A file that is renamed into a language is new code, and a notebook's lines go by cell.
        if cited.line is None or old != new or new == ".ipynb":
            return True
        last = max(cited.line, cited.end_line or 0)
        touched = self._touched(cited.path)
        return cited.line in touched or (
            last > cited.line and any(cited.line <= line <= last for line in touched)
        )

    def _deletes_definition(self, path: str, name: str) -> bool:
        deleted = "\n".join(line.text for line in read_lines(self._diff.patch(path), "-"))
        return was_unbound_by(deleted, name, self._diff.old_content(path) or b"")
