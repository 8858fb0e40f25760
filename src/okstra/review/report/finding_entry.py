"""One finding, as the page, the Markdown and `okstra show` each tell it.

A finding is said once, with its best evidence and its fix. The other workers' wording, further
citations and the votes are folded away.
"""

from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import CheckedCitation, Finding, ReportedVote, Source
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    CodeBlock,
    CodeExcerpt,
    Details,
    DiffBlock,
    Either,
    Fold,
    Heading,
    Hyperlink,
    Inline,
    Join,
    Paragraph,
    Prose,
    Quote,
    Span,
    badge,
    bold,
    chips,
    dotted,
    parenthesized,
    quiet,
    spaced,
)
from okstra.render.excerpts import cited_line, code_lines, diff_lines, place
from okstra.render.links import web_url
from okstra.render.markdown import unfolded_size
from okstra.render.quoting import opening_of
from okstra.review.report.outline import FoldedFinding, shown_citation
from okstra.review.report.view import ReportView
from okstra.review.report.votes import stance, voice, vote

LONGEST_HEADING = 200
LONGEST_EVIDENCE = 700
"""In characters. With however much room, the Markdown folds away what a worker says beyond it."""
SHORTEST_EVIDENCE = 50
"""Fewer characters of it than this tell a reader nothing."""


class FindingEntry:
    """A finding, with the repeats of its rule, and the parts that its three forms are made of."""

    def __init__(self, view: ReportView, group: FoldedFinding) -> None:
        self.finding = finding = group.lead
        self._view, self._words, self._repeats = view, view.words, group.repeats
        self._cited = shown_citation(finding)
        self._best = next((source for source in finding.source_items if source.evidence), None)
        self._heading = finding.headline
        self._unfolded: dict[str, Block] = {}
        """The parts that the Markdown has room for, by name."""

    def in_full(self) -> list[Block]:
        """Everything about the finding, with nothing folded."""
        finding, run_id = self.finding, self._view.report.meta.run_id
        standing = badge(self._words(f"standing.{finding.standing}"), finding.standing)
        return [
            Heading(1, f"{finding.finding_id}: {finding.headline}"),
            Paragraph(dotted(self._view.title(), self._words("meta.run", run=run_id))),
            Paragraph(self._facts(standing)),
            self._summary(finding.headline),
            *self._warnings(),
            *(cited_code(self._view, each) for each in finding.citations),
            self._reproduction(),
            self._voices(),
            self._fix(),
            *self._dropped_fixes(is_warning=False),
        ]

    def as_card(self, *, is_open: bool) -> Block:
        """The finding on the page."""
        finding, cited = self.finding, self._cited
        name = finding.title or finding.summary
        name = name if len(name) <= LONGEST_HEADING else finding.headline
        where = Span(place(cited), "place quiet when-closed") if cited else None
        objection = self._objection()
        further = [cited_code(self._view, each) for each in finding.citations if each is not cited]
        folded = [*further, *self._dropped_fixes(is_warning=False), self._voices(objection)]
        blocks = [
            self._summary(name),
            *self._warnings(),
            cited_code(self._view, cited) if cited else None,
            Prose(self._best.evidence) if self._best else None,
            Bullets([vote(self._view, objection)], "voices") if objection else None,
            self._reproduction(),
            self._fix(),
            Details(self._words("finding.details"), folded),
            self._other_places(),
        ]
        heading = Heading(3, f"{finding.finding_id}: {name}")
        style, facts = f"card finding {finding.severity}", spaced(self._facts(), where)
        return Fold(facts, blocks, is_open, style, finding.finding_id, heading)

    def in_brief(self) -> Block:
        """The finding in Markdown. Until `unfold` is called, all but its heading is folded."""
        finding, shown = self.finding, self._unfolded
        citations = [
            cited_code(self._view, each, with_code=not (each is self._cited and "code" in shown))
            for each in finding.citations
        ]
        folded = [
            None if "summary" in shown else self._summary(self._heading),
            Paragraph(self._facts()),
            *citations,
            self._reproduction(),
            self._fix(with_code="fix" not in shown),
            *self._dropped_fixes(is_warning=False),
            self._voices(),
        ]
        label = "details-and-fix" if finding.suggestion and "fix" not in shown else "details"
        order = ("summary", "code", "evidence", "objection", "fix")
        return Box(
            [
                Heading(3, f"{finding.finding_id}: {self._heading}"),
                *map(shown.get, order),
                *self._warnings(),
                Details(self._words(f"finding.{label}"), folded),
                self._other_places(),
            ]
        )

    def unfold(self, room: int) -> int:
        """Bring the most useful parts out of the fold, within `room` bytes. Return those used."""
        finding, left = self.finding, room

        def show(name: str, block: Block, limit: int) -> None:
            nonlocal left
            if 0 < (size := unfolded_size([block])) <= limit:
                self._unfolded[name] = block
                left -= size

        if finding.suggestion:
            show("fix", DiffBlock(diff_lines(finding.suggestion)), left * 2 // 3)
        # Without a title, the heading is all that says what is wrong, so it should be whole.
        growth = unfolded_size([Prose(finding.summary)]) - unfolded_size([Prose(self._heading)])
        if not finding.title and len(finding.summary) <= LONGEST_HEADING and growth <= left // 2:
            self._heading, left = finding.summary, left - growth
        if objection := self._objection():
            speaker = f"{objection.worker} {self._words('stance.disagree')}"
            show("objection", _fitted(speaker, objection.explanation, left // 2), left)
        if self._best:
            show("evidence", _fitted(None, self._best.evidence, left), left)
        if self._cited and "fix" not in self._unfolded:
            show("code", CodeExcerpt(code_lines(self._cited)), left)
        show("summary", self._summary(self._heading), left)
        return room - left

    def _summary(self, heading: str) -> Block:
        return None if heading == self.finding.summary else Paragraph(self.finding.summary)

    def _facts(self, standing: Inline = None) -> Inline:
        finding, view, words = self.finding, self._view, self._words
        families, help_url = finding.independent_support, web_url(finding.help_url)
        facts = dotted(
            finding.rule or finding.category,
            words(f"class.{finding.classification}"),
            words("finding.families", count=families) if families else None,
            None if self._cited else words("finding.no-place"),
            *finding.ticket_ids,
            Hyperlink(words("link.help"), help_url) if help_url else None,
        )
        count = len(self._repeats) + 1
        times = Either(page=badge(words("finding.times", count=count))) if count > 1 else None
        badges = view.severity(finding.severity), standing, *view.tag_badges(finding)
        return chips(*badges, times, quiet(facts))

    def _warnings(self) -> list[Block]:
        """What a reader must not miss, however little room there is."""
        raters = {
            severity: dict.fromkeys(
                source.worker for source in self.finding.source_items if source.severity == severity
            )
            for severity in SEVERITIES
        }
        ratings = [
            f"{self._words(f'severity.{severity}')} ({', '.join(workers)})"
            for severity, workers in raters.items()
            if workers
        ]
        differ = self._words("finding.ratings", ratings=", ".join(ratings))
        rated = Paragraph(differ, "quiet") if len(ratings) > 1 else None
        return [rated, *self._dropped_fixes(is_warning=True)]

    def _dropped_fixes(self, *, is_warning: bool) -> list[Block]:
        """Say why fixes were dropped. That is a warning if none is left, and else a detail."""
        words, dropped = self._words, self.finding.dropped_suggestions
        reasons = [*dict.fromkeys(words(f"suggestion.{each.fault}") for each in dropped)]
        warned = 0 if self.finding.suggestion else 1
        reasons = reasons[:warned] if is_warning else reasons[warned:]
        return [Paragraph(words("suggestion.dropped", why=why), "quiet") for why in reasons]

    def _objection(self) -> ReportedVote | None:
        """The latest vote against a finding that is not confirmed, if its worker stands by it."""
        finding = self.finding
        against = (
            cast
            for cast in reversed(finding.votes)
            if cast.verdict == stance(finding, cast.worker) == "disagree"
        )
        return None if finding.standing == "confirmed" else next(against, None)

    def _fix(self, *, with_code: bool = True) -> Block:
        if (fix := self.finding.suggestion) is None:
            return None
        lines = "-".join(map(str, dict.fromkeys([fix.start_line, fix.end_line])))
        caption = chips(
            bold(self._words("suggestion.caption")),
            Code([f"{fix.path}:{lines}"], "place"),
            quiet(self._words("suggestion.by", worker=fix.worker)) if fix.worker else None,
        )
        return Box(
            [Paragraph(caption), DiffBlock(diff_lines(fix)) if with_code else None], "figure"
        )

    def _reproduction(self) -> Block:
        if (result := self.finding.reproduction) is None:
            return None
        words, code = self._words, result.exit_code
        facts = dotted(
            words("reproduction.expects", text=result.expect),
            None if code is None else words("reproduction.exit", code=code),
            words("reproduction.sandboxed") if result.sandboxed else None,
            self._view.file_link("output", result.artifact.path) if result.artifact else None,
        )
        outcome = badge(words(f"reproduction.{result.outcome}").capitalize(), result.outcome)
        return Box([Paragraph(chips(outcome, facts)), CodeBlock(result.command)], "figure")

    def _voices(self, said_already: ReportedVote | None = None) -> Block:
        finding = self.finding
        votes = (vote(self._view, cast) for cast in finding.votes if cast is not said_already)
        return Bullets([*map(self._source, finding.source_items), *votes], "voices")

    def _source(self, source: Source) -> Block:
        """What a finder said, less what the finding's own summary says already."""
        said = dict.fromkeys([source.summary, source.evidence])
        text = "\n".join(each for each in said if each != self.finding.summary)
        facts = spaced(self._words("stance.found"), parenthesized(source.item_id))
        return voice(self._view, source.worker, "found", facts, text)

    def _other_places(self) -> Block:
        if not self._repeats:
            return None
        listed = Bullets(
            [_repeat(self._view, each, self.finding) for each in self._repeats], "rows"
        )
        label = self._words("finding.repeats", count=len(self._repeats))
        return Details(label, [listed], "more repeats", is_telling=True)


def cited_code(view: ReportView, citation: CheckedCitation, *, with_code: bool = True) -> Block:
    """A citation's place and its code, or why it does not hold."""
    caption: list[Inline] = [Hyperlink(Code([place(citation)], "place"), view.links.code(citation))]
    if not citation.verified:
        fault = badge(view.words(f"citation.{citation.fault or 'unchecked'}"), "flagged")
        quote = Code([citation.quote]) if citation.quote else None
        caption += [Either(markdown="⚠"), Join([fault, quote], ": ", " ")]
    if citation.in_base:
        deleted = view.words("citation.in-base")
        caption.append(Either(parenthesized(deleted), badge(deleted)))
    code = CodeExcerpt(code_lines(citation)) if with_code else None
    return Box([Paragraph(spaced(*caption)), code], "figure")


def _fitted(speaker: str | None, text: str, room: int) -> Block:
    """As much of the start of `text` as fits into `room` bytes of Markdown, if that is any use."""
    limit = min(room, LONGEST_EVIDENCE)
    while limit >= min(SHORTEST_EVIDENCE, len(text)) and (said := opening_of(text, limit)):
        block = Quote(speaker, said) if speaker else Prose(said)
        if (excess := unfolded_size([block]) - room) <= 0:
            return block
        limit = min(limit, len(said)) - max(1, excess // 3)  # A letter may take three bytes.
    return None


def _repeat(view: ReportView, finding: Finding, lead: Finding) -> Block:
    """One line, with only what sets the finding apart from the first of its rule."""
    where = sample = None
    if citation := shown_citation(finding):
        code = Code([place(citation)], "place")
        where = Either(code, Hyperlink(code, view.links.code(citation)))
        sample = Code([line], "sample") if (line := cited_line(citation)) else None
    headline = chips(
        Span(finding.finding_id, "id"),
        where,
        view.severity(finding.severity) if finding.severity != lead.severity else None,
        *view.tag_badges(finding),
        sample if finding.summary == lead.summary else spaced(finding.summary, Either(page=sample)),
    )
    # An analyser explains every vote alike, which a list of repeats can do without.
    votes = [vote(view, cast) for cast in finding.votes if cast.worker not in view.analysers]
    fix = DiffBlock(diff_lines(finding.suggestion)) if finding.suggestion else None
    return Box([Paragraph(headline), fix, Bullets(votes, "voices")], anchor=finding.finding_id)
