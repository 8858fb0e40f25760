"""Deciding what a report adds to a pull request, given the comments that are there already."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from okstra.contracts.coverage import SkippedFile
from okstra.contracts.dismissals import DISMISSED_FILE
from okstra.contracts.pull_requests import CommentMarker, PostedFinding, PullRequest
from okstra.contracts.report import Finding, Report
from okstra.forge.base import Forge, InlineComment
from okstra.forge.comments import SummaryComment, can_offer, inline_comment, translated
from okstra.forge.rules.hunks import CommentPosition
from okstra.forge.rules.tracking import HeadCode, Sighting, as_posted, track
from okstra.git.command import git
from okstra.git.repository import Repository
from okstra.review.dismissed_file import read_dismissals
from okstra.review.rules import dismissing
from okstra.review.rules.anchors import anchor_of, as_lines, main_citation
from okstra.util.text import squeezed

MAX_INLINE = 50
"""Findings of a lower rank go into the summary, so that no request is buried in comments."""


@dataclass(frozen=True, slots=True)
class CommentPlan:
    """The comments that a pull request lacks, and the summary that it should have."""

    inline: dict[str, InlineComment]
    """By finding id."""
    summary: str
    already_posted: list[str]
    in_summary: list[str]
    fixed: list[str]


class CommentPlanner:
    """Works out the comments for a report, from the diff and the code of its pull request."""

    def __init__(self, repo: Repository, forge: Forge, pull: PullRequest, report: Report) -> None:
        self._repo, self._forge, self._pull, self._report = repo, forge, pull, report
        self._files = {
            posixpath.relpath(f"/{file.path}", f"/{repo.prefix}"): file for file in forge.diff(pull)
        }
        examined = set(report.coverage.examined if report.coverage else ())
        patches = {path: file.patch for path, file in self._files.items()}
        self._head = HeadCode(cache(self._lines_of), patches, examined)
        still_open = _open_findings(repo.root, report)
        self._findings = [f for f in still_open if not f.is_outvoted]
        self._dismissed = [
            *(Sighting.of(finding) for finding in report.findings if finding not in still_open),
            *(Sighting.of_dismissal(d) for d in report.dismissed_findings if not d.added_by_change),
        ]
        self._confirmed = [f for f in self._findings if f.standing == "confirmed"]
        comments = ((f.finding_id, self._comment(f)) for f in self._confirmed)
        self._comments = dict([(id_, one) for id_, one in comments if one][:MAX_INLINE])
        meta = report.meta
        since = meta.since_last.covered_from if meta.since_last else meta.base_commit
        self._partial_since = None if since is None or self._is_on_the_base(since) else since

    def plan(self, markers: Sequence[CommentMarker], refused: Collection[str]) -> CommentPlan:
        """Work out what is still to be posted.

        `markers` are those of okstra's comments, and `refused` has the ids of the findings that the
        forge would not take inline.
        """
        summary = next((m for m in markers if m.kind == "summary"), CommentMarker(kind="summary"))
        inline = [old for m in markers if m.kind == "finding" for old in m.findings]
        has_comment = {old.fingerprint for old in inline}
        remembered = [old for old in summary.findings if old.fingerprint not in has_comment]
        tracked = track(
            [*inline, *remembered],
            self._findings,
            self._head,
            dismissed=self._dismissed,
            shown_fixed=self._report.fixed_findings,
            noted_fixed=summary.fixed,
        )
        new, already, in_summary = {}, [], []
        for finding in self._confirmed:
            id_, old = finding.finding_id, tracked.known.get(finding.finding_id)
            if old is None and id_ in self._comments and id_ not in refused:
                new[id_] = self._comments[id_]
            elif old and old.fingerprint in has_comment and id_ not in tracked.in_doubt:
                already.append(id_)
            else:
                in_summary.append(finding)
                remembered += [] if old else [self._as_posted(finding)]
        body = SummaryComment(
            report=self._report,
            findings=[translated(finding, self._report) for finding in self._findings],
            in_full=[translated(finding, self._report) for finding in in_summary],
            tracked=tracked,
            remembered=remembered,
            unreviewed=self._unreviewed(),
            partial_since=self._partial_since,
        ).markdown(self._forge.max_body)
        fixed = [old.headline for old in tracked.fixed]
        return CommentPlan(
            new, body, already, [finding.finding_id for finding in in_summary], fixed
        )

    def _as_posted(self, finding: Finding) -> PostedFinding:
        return as_posted(finding, self._head)

    def _comment(self, finding: Finding) -> InlineComment | None:
        """Make an inline comment on a suggestion's lines, or else on a cited line of the diff."""
        fence, anchor = None, self._suggested_lines(finding)
        if anchor:
            fence = self._forge.suggestion_fence(len(anchor.lines))
        elif (anchor := self._cited_line(finding)) is None:
            return None
        body = inline_comment(translated(finding, self._report), self._as_posted(finding), fence)
        return InlineComment(anchor, body) if len(body) <= self._forge.max_body else None

    def _suggested_lines(self, finding: Finding) -> CommentPosition | None:
        fix = finding.suggestion
        if not (fix and can_offer(fix) and (file := self._files.get(fix.path))):
            return None
        lines = file.span(fix.start_line, fix.original)
        return CommentPosition(file, lines) if lines else None

    def _cited_line(self, finding: Finding) -> CommentPosition | None:
        cited = main_citation(finding)
        if not (cited and cited.verified and cited.line):
            return None
        renamed = (f for f in self._files.values() if f.old_path == self._repo.prefix + cited.path)
        file = self._files.get(cited.path) or (next(renamed, None) if cited.in_base else None)
        if not (file and (line := file.line(cited.line, in_base=cited.in_base))):
            return None
        # The numbers of deleted lines are the forge's only if the review had the same base.
        own = anchor_of(cited)
        is_same = own is None or squeezed(own.code) == squeezed(as_lines(line.text)[0])
        return CommentPosition(file, [line]) if is_same else None

    def _lines_of(self, path: str) -> list[str] | None:
        text = self._repo.file_at(self._pull.head_commit, path)
        return None if text is None else as_lines(text)

    def _unreviewed(self) -> list[SkippedFile]:
        if self._report.meta.since_last and not self._partial_since:
            return []  # What the earlier reviews had not examined has become part of this one.
        reviewed = set(self._report.meta.changed_files)
        return [
            SkippedFile(path=path, reason="it was no part of this review")
            for path in self._files
            if path not in reviewed
        ]

    def _is_on_the_base(self, since: str) -> bool:
        """Whether a review began on the base branch, and so saw all of the request's commits."""
        pull = self._pull
        if self._repo.has_commit(pull.base_commit):
            return self._repo.is_ancestor(since, pull.base_commit)
        remote = self._forge.settings.remote
        return self._repo.is_ancestor(since, f"refs/remotes/{remote}/{pull.base_branch}")


def _open_findings(root: Path, report: Report) -> list[Finding]:
    """Return the report's findings, less those that the user has dismissed since.

    Only uncommitted dismissals count, because the committed ones may be the pull request's own.
    """
    if not git(root, "status", "--porcelain", "--ignored", "--", DISMISSED_FILE):
        return report.findings
    of_request = {d.dismissal_id for d in report.dismissed_findings if d.added_by_change}
    own = [dismissal for dismissal in read_dismissals(root) if dismissal.id not in of_request]
    return dismissing.still_open(report, own)
