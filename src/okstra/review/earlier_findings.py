"""Follows an earlier review's open findings into the code as it is now."""

from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from okstra.contracts.report import Carried, CheckedCitation, Finding, Report, Suggestion
from okstra.git.stored_trees import StoredTrees
from okstra.review.code_finder import CodeFinder
from okstra.review.rules.anchors import (
    anchor_of,
    as_lines,
    blocks_around,
    excerpt_at,
    has_copies,
    main_citation,
)
from okstra.review.rules.carrying import EarlierFinding
from okstra.review.rules.fix_evidence import lines_leading_to

_FILE = "earlier-findings.json"


def follow_findings(
    report: Report, finder: CodeFinder, trees: StoredTrees, old_tree: str | None
) -> list[EarlierFinding]:
    """Return the open and the dismissed findings, with their citations moved to the new code.

    `old_tree` is the code that the report is about. Without it, its excerpts have to do.
    """
    dismissed = [entry.finding for entry in report.dismissed_findings if entry.finding]
    findings = [finding for finding in [*report.findings, *dismissed] if not finding.is_outvoted]
    paths = [cited.path for finding in findings for cited in finding.citations]
    paths += [finding.suggestion.path for finding in findings if finding.suggestion]
    finder.load(paths)
    mover = _CitationMover(finder, trees.read(old_tree, paths) if old_tree else {})
    dismissed_ids = {finding.finding_id for finding in dismissed}
    earlier = [mover.follow(finding, report.meta.run_id) for finding in findings]
    for each in earlier:
        each.was_dismissed = each.finding.finding_id in dismissed_ids
    return earlier


def save_earlier(store: Path, findings: list[EarlierFinding]) -> None:
    (store / _FILE).write_bytes(TypeAdapter(list[EarlierFinding]).dump_json(findings))


def load_earlier(store: Path) -> list[EarlierFinding]:
    return TypeAdapter(list[EarlierFinding]).validate_json((store / _FILE).read_bytes())


class _CitationMover:
    """Moves the citations and the fix of an earlier finding to where their lines are now."""

    def __init__(self, finder: CodeFinder, old_texts: dict[str, str]) -> None:
        self._finder, self._old_texts = finder, old_texts
        self._alignment = cache(self._align)

    def follow(self, finding: Finding, run_id: str) -> EarlierFinding:
        citations = list(map(self._citation, finding.citations))
        pairs = zip(finding.citations, citations, strict=True)
        is_touched = any(old.verified and not new.verified for old, new in pairs)
        carried = finding.carried or Carried(first_run=run_id, basis="untouched")
        if is_touched or carried.basis != "in-doubt":
            basis = "in-doubt" if is_touched else "untouched"
            carried = carried.model_copy(update={"basis": basis, "explanation": ""})
        suggestion = finding.suggestion and self._suggestion(finding.suggestion)
        update = {"citations": citations, "carried": carried, "suggestion": suggestion}
        is_gone = all(cited.fault == "no-such-file" for cited in citations)
        main = main_citation(finding)
        lost = anchor_of(main) if main and main.verified and not citations[0].verified else None
        placed = [
            (old, new)
            for old, new in zip(finding.citations, citations, strict=True)
            if old.verified and old.line and not old.in_base
        ]
        return EarlierFinding(
            finding=finding.model_copy(update=update),
            old_citations=finding.citations,
            is_gone=is_touched and is_gone,
            lost_line=lost.code if lost else None,
            is_untouched=carried.basis == "untouched"
            and bool(placed)
            and not any(self._is_newly_guarded(old, new) for old, new in placed),
        )

    def _is_newly_guarded(self, old: CheckedCitation, new: CheckedCitation) -> bool:
        """Whether its function has gained code above a cited line."""
        lines = self._finder.lines(new.path)
        if not (old.path in self._old_texts and lines and old.line and new.line):
            return False
        before = as_lines(self._old_texts[old.path])
        was = lines_leading_to(before, min(old.line, len(before)))
        return lines_leading_to(lines, new.line) > was

    def _citation(self, cited: CheckedCitation) -> CheckedCitation:
        """Move a citation. If its line has changed, it is unverified and points at the new one."""
        path, lines = self._finder.path_now(cited.path), self._finder.lines(cited.path)
        if cited.in_base or not (cited.line or lines is None):
            return cited.model_copy(update={"path": path})
        line, fate = self._line_now(cited.path, cited.line or 0)
        anchor = anchor_of(cited) if cited.verified and fate != "equal" else None
        if anchor and cited.path in self._old_texts:
            old = as_lines(self._old_texts[cited.path])
            anchor.within = blocks_around(old, min(anchor.line or 1, len(old)))
            anchor.has_copies = has_copies(anchor, old)
        place = anchor and self._finder.find(cited.path, anchor)
        if place and not self._was_there(cited.path, *place):
            (path, line), fate = place, "equal"
            lines = self._finder.lines(path)
        if lines is None:
            return cited.model_copy(update={"verified": False, "fault": "no-such-file"})
        line = min(line, len(lines))
        excerpt = excerpt_at(lines, line)
        moved = cited.model_copy(update={"path": path, "line": line, "excerpt": excerpt})
        if fate != "equal":
            moved.verified, moved.fault = False, "no-quote" if fate == "replace" else "no-such-line"
        return moved

    def _was_there(self, old_path: str, path: str, line: int) -> bool:
        """Whether a line is one that the file had all along, and so not the one that moved."""
        kept = (range(j, k) for tag, _, _, j, k in self._alignment(old_path) if tag == "equal")
        return path == self._finder.path_now(old_path) and any(line - 1 in span for span in kept)

    def _suggestion(self, old: Suggestion) -> Suggestion | None:
        """Move a suggested fix, or drop it if the lines that it replaces have changed."""
        moved = [self._line_now(old.path, n) for n in range(old.start_line, old.end_line + 1)]
        start = moved[0][0] if moved else 0
        if not moved or moved != [(start + offset, "equal") for offset in range(len(moved))]:
            return None
        place = {"start_line": start, "end_line": moved[-1][0]}
        return old.model_copy(update={"path": self._finder.path_now(old.path), **place})

    def _line_now(self, path: str, line: int) -> tuple[int, str]:
        """Return where a line is now, and its fate: "equal", "replace" or "delete"."""
        for tag, start, end, new_start, new_end in self._alignment(path):
            if start < line <= end:
                return max(1, min(new_start + line - start, new_end)), tag
        return max(1, line), "replace"

    def _align(self, path: str) -> list[tuple[str, int, int, int, int]]:
        if path not in self._old_texts or (lines := self._finder.lines(path)) is None:
            return []
        old = as_lines(self._old_texts[path])
        if old == lines:
            return [("equal", 0, len(old), 0, len(old))]
        return list(SequenceMatcher(None, old, lines).get_opcodes())
