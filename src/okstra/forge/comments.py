"""The Markdown of okstra's comments: one for a finding, and the summary.

Whatever comes from a worker or from the repository passes through `_text`, `_prose` or `_code`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from okstra.contracts.coverage import SkippedFile
from okstra.contracts.pull_requests import CommentMarker, PostedFinding
from okstra.contracts.report import Finding, Report, Suggestion
from okstra.forge.rules.markers import write_marker
from okstra.forge.rules.tracking import Tracked
from okstra.render import markdown_text
from okstra.render.excerpts import passages
from okstra.render.i18n import Words
from okstra.review.report.caveats import notices
from okstra.review.report.debrief import cost_facts
from okstra.review.rules.anchors import main_citation
from okstra.review.rules.coverage import by_reason
from okstra.util.text import join_limited, pluralize, printable, shortened

_LONGEST_PROSE = 2_000
_LONGEST_SUGGESTION = 10_000
_MOST_ROWS = 200
# GitLab finds quick actions with a pattern of its own, which does not know every code block.
_LIVE_IN_CODE = re.compile(r"^[ \t]*(?=/[a-z])|<(?=!-- okstra)", re.MULTILINE | re.IGNORECASE)


def inline_comment(finding: Finding, posted: PostedFinding, fence: str | None) -> str:
    """Write a finding's comment. With `fence`, it offers the suggested fix as a commit."""
    marker = write_marker(CommentMarker(kind="finding", findings=[posted]))
    title = f"**{finding.severity.capitalize()}:** {_text(finding.headline)}"
    return "\n\n".join([marker, title, *_explanation(finding, fence)])


def translated(finding: Finding, report: Report) -> Finding:
    """The finding with its prose in the language of `--lang`, as far as the report has that."""
    if report.translation is None:
        return finding
    shown, known = finding.model_copy(deep=True), report.translation.passages
    shown.title = known.get(finding.headline, shown.title)
    shown.summary = known.get(finding.summary, finding.summary)
    for source in shown.source_items:
        source.evidence = known.get(source.evidence, source.evidence)
    return shown


def can_offer(suggestion: Suggestion) -> bool:
    """Whether a suggestion can go into a comment as it is. Escaping would change its code."""
    code = "\n".join(suggestion.replacement)
    is_inert = not (_LIVE_IN_CODE.search(code) or "```" in code or "~~~" in code)
    return is_inert and printable(code) == code and len(code) <= _LONGEST_SUGGESTION


def _explanation(finding: Finding, fence: str | None = None) -> Iterator[str]:
    if finding.summary != finding.headline:
        yield _prose(finding.summary)
    if evidence := next((s.evidence for s in finding.source_items if s.evidence.strip()), None):
        yield _prose(evidence)
    if (fix := finding.suggestion) and fence:
        yield "\n".join([f"```{fence}", *fix.replacement, "```"])
    elif fix:
        lines = f"{fix.start_line}" + (f"-{fix.end_line}" if fix.end_line > fix.start_line else "")
        yield f"Suggested for {_text(f'{fix.path}:{lines}')}:"
        diff = [*(f"-{line}" for line in fix.original), *(f"+{line}" for line in fix.replacement)]
        yield _code(shortened("\n".join(diff), _LONGEST_SUGGESTION))
    support = f"Supported by {join_limited(finding.supporters)}" if finding.supporters else ""
    dispute = f"Disputed by {join_limited(finding.opponents)}" if finding.opponents else ""
    reproduced = "Reproduced" if finding.is_reproduced else ""
    if facts := list(filter(None, [support, dispute, reproduced])):
        yield _text(". ".join(facts) + ".")


@dataclass(frozen=True, slots=True)
class SummaryComment:
    """All that the summary comment says."""

    report: Report
    findings: Sequence[Finding]
    """The open findings: neither dismissed nor outvoted."""
    in_full: Sequence[Finding]
    """The findings that no inline comment explains."""
    tracked: Tracked
    remembered: Sequence[PostedFinding]
    unreviewed: Sequence[SkippedFile]
    """The request's files that the review was not about."""
    partial_since: str | None
    """If the review leaves out some of the request's commits, the commit that it began at."""

    def markdown(self, limit: int) -> str:
        """Write the comment in at most `limit` characters. Lists are cut, but never the verdict."""
        remembered, fixed = list(self.remembered), [old.fingerprint for old in self.tracked.fixed]
        marker = CommentMarker(kind="summary", findings=remembered, fixed=fixed)
        while len(first_line := write_marker(marker)) > limit // 2:
            longest = marker.findings or marker.fixed
            del longest[len(longest) * 3 // 4 :]
        rows = in_full = _MOST_ROWS
        while len(body := "\n\n".join([first_line, *self._blocks(rows, in_full)])) > limit and rows:
            rows, in_full = (rows, in_full // 2) if in_full else (rows // 2, 0)
        return body

    def _blocks(self, rows: int, in_full: int) -> Iterator[str]:
        meta, tracked = self.report.meta, self.tracked
        yield f"### okstra's review of {(meta.head_commit or '')[:12]}"
        yield self._verdict()
        if self.findings:
            header = ["| Id | Severity | Finding | Where | Standing |", "|---|---|---|---|---|"]
            yield "\n".join([*header, *map(_row, self.findings[:rows])])
        for finding in self.in_full[:in_full]:
            yield f"#### {_text(finding.finding_id)} {_text(finding.headline)}"
            yield f"At {_place(finding)}." if main_citation(finding) else "It cites no code."
            yield from _explanation(finding)
        if len(self.findings) > rows or len(self.in_full) > in_full:
            yield "Not all of the findings fit here. `okstra show` prints the whole report."
        yield from _earlier("Fixed", tracked.fixed, rows)
        yield from _earlier(
            "Not reported again, but not shown to be fixed", tracked.not_repeated, rows
        )
        yield from _earlier("Dismissed", tracked.dismissed, rows)
        yield "#### Coverage and cost"
        yield _bullets([_text(fact) for fact in self._coverage()], max(rows, 5))
        yield f"Cost: {_text(', '.join(cost_facts(self.report, Words('en'))))}."

    def _verdict(self) -> str:
        report, coverage = self.report, self.report.coverage
        confirmed = sum(finding.standing == "confirmed" for finding in self.findings)
        gaps = [*(coverage.unexamined if coverage else []), *self.unreviewed]
        counts = {
            "confirmed finding": confirmed,
            "unconfirmed finding": len(self.findings) - confirmed,
            "undecided concern": len(report.cross_verification.undecided_gaps),
            "unresolved earlier finding": len(self.tracked.not_repeated),
        }
        found = ", ".join(pluralize(count, name) for name, count in counts.items() if count)
        since = report.meta.since_last
        if not (coverage and (coverage.examined or since)):
            gap = "nothing was examined"
        elif gaps:
            gap = f"{pluralize(len(gaps), 'changed file')} went unexamined"
        elif self.partial_since:
            gap = "it covers only some of the commits"
        else:
            examined = pluralize(len(coverage.examined), "examined file")
            left_out = f" {len(coverage.excluded):,} more left out." if coverage.excluded else ""
            scope = f", with {examined} since the last review" if since else f" in {examined}"
            return f"**{found or 'No findings'}**{scope}.{left_out}"
        return f"**This review is incomplete: {gap}.**" + (f" It has {found}." if found else "")

    def _coverage(self) -> Iterator[str]:
        report, coverage = self.report, self.report.coverage
        answered = [member.worker_id for member in report.roster if member.answered]
        workers = f"{len(answered)} of {pluralize(len(report.roster), 'worker')} answered"
        files = pluralize(len(coverage.examined) if coverage else 0, "file")
        yield f"{files} examined. {workers}" + (f": {join_limited(answered)}." if answered else ".")
        if self.partial_since:
            yield f"Only the changes since {self.partial_since[:12]} were reviewed."
        skipped = {
            "Not examined": [*(coverage.unexamined if coverage else []), *self.unreviewed],
            "Left out": coverage.excluded if coverage else [],
        }
        for label, group in skipped.items():
            for reason, paths in by_reason(group).items():
                yield f"{label} ({reason}): {join_limited(paths, width=100)}"
        yield from (notice.text for notice in notices(report, Words("en")) if not notice.files)
        for entry in report.dismissed_findings:
            if entry.added_by_change:
                yield f"This change adds a dismissal, which is not honoured: {entry.summary}"


def _row(finding: Finding) -> str:
    name = [_text(finding.finding_id), finding.severity, _text(finding.headline)]
    return f"| {' | '.join([*name, _place(finding), finding.standing])} |"


def _place(finding: Finding) -> str:
    if (cited := main_citation(finding)) is None:
        return ""
    line = f":{cited.line}" if cited.line else ""
    return _text(f"{cited.path}{line}") + (" (deleted)" if cited.in_base else "")


def _earlier(heading: str, findings: Sequence[PostedFinding], rows: int) -> Iterator[str]:
    if findings:
        yield f"#### {heading}"
        lines = (f"{old.headline} ({old.path})" if old.path else old.headline for old in findings)
        yield _bullets(list(map(_text, lines)), rows)


def _bullets(items: Sequence[str], most: int) -> str:
    more = [f"… and {len(items) - most:,} more"] if len(items) > most else []
    return "\n".join(f"- {item}" for item in [*items[:most], *more])


def _text(untrusted: str) -> str:
    """One line, with no markup but code spans, and nothing that a forge would act on."""
    return markdown_text.for_a_forge(markdown_text.text(shortened(untrusted, 1_000)))


def _prose(untrusted: str) -> str:
    blocks = (
        _code(passage.text) if passage.is_code else _paragraphs(passage.text)
        for passage in passages(shortened(untrusted, _LONGEST_PROSE))
    )
    return "\n\n".join(blocks)


def _paragraphs(untrusted: str) -> str:
    return "\n\n".join(
        markdown_text.for_a_forge(markdown_text.text(paragraph))
        for paragraph in re.split(r"\n\s*\n", untrusted)
    )


def _code(untrusted: str) -> str:
    return markdown_text.fenced(_LIVE_IN_CODE.sub("\\g<0>\u2060", printable(untrusted)))
