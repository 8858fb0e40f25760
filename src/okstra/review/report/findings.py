"""The sections that list a report's findings: an overview, and then each finding by standing."""

from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import CheckedCitation, Finding, ReproductionResult, Source
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    CodeBlock,
    Column,
    Either,
    Excerpt,
    Fold,
    Heading,
    Inline,
    Join,
    Link,
    Paragraph,
    Prose,
    Section,
    Span,
    Table,
    badge,
    bold,
    chips,
    dotted,
    parenthesized,
    quiet,
    spaced,
)
from okstra.render.excerpts import cited_line, code_lines, place
from okstra.render.links import web_url
from okstra.review.report.outline import (
    FoldedFinding,
    StandingGroups,
    by_standing,
    main_citation,
    rule_tallies,
)
from okstra.review.report.view import ReportView
from okstra.review.report.votes import voice, vote, vote_matrix

MOST_SHOWN_OPEN = 5
"""The page folds away a list of lesser things that is longer than this."""


def findings(view: ReportView) -> list[Block]:
    standings = by_standing(view.report)
    return [
        _overview(view, standings) if standings else None,
        *(_standing(view, standing) for standing in standings),
        _gone(view),
        _rejected_gaps(view),
        vote_matrix(view, standings) if standings else None,
    ]


def _overview(view: ReportView, standings: list[StandingGroups]) -> Block:
    words = view.words
    severities = (
        Column(badge(words(f"severity.{name}").capitalize(), name, is_bold=False), "number")
        for name in SEVERITIES
    )
    counts = Table(
        [
            Column(words("column.standing"), "whole"),
            *severities,
            Column(words("column.total"), "number"),
        ],
        [
            [
                Link(words(f"standing.{each.standing}").capitalize(), f"#{each.standing}"),
                *(f"{each.by_severity[severity]:,}" for severity in SEVERITIES),
                bold(f"{each.count:,}"),
            ]
            for each in standings
        ],
    )
    return Section(words("heading.overview"), "overview", [counts, _rules(view)])


def _rules(view: ReportView) -> Block:
    words, tallies = view.words, rule_tallies(view.report)
    if not tallies:
        return None
    return Table(
        [
            Column(words("column.rule"), "whole"),
            Column(words("column.example"), "headline"),
            Column(words("column.severity")),
            Column(words("column.findings"), "number"),
            Column(words("standing.confirmed").capitalize(), "number optional"),
            Column(words("column.files"), "number optional"),
        ],
        [
            [
                Link(Span(tally.rule, "id"), f"#{tally.example.finding_id}"),
                f"{tally.example.finding_id}: {tally.example.summary}",
                view.severity(tally.severity, is_bold=False),
                *(f"{count:,}" for count in (tally.count, tally.confirmed, tally.files)),
            ]
            for tally in tallies
        ],
    )


def _standing(view: ReportView, standing: StandingGroups) -> Block:
    name, words = standing.standing, view.words
    # What did not hold up shows only its headlines, once there is much of it.
    is_open = name == "confirmed" or len(standing.groups) <= MOST_SHOWN_OPEN
    blocks = [
        Paragraph(words(f"meaning.{name}"), "quiet"),
        *(_group(view, group, is_open=is_open) for group in standing.groups),
    ]
    return Section(words(f"standing.{name}").capitalize(), name, blocks, count=standing.count)


def _group(view: ReportView, group: FoldedFinding, *, is_open: bool) -> Block:
    finding, words = group.lead, view.words
    cited, help_url = main_citation(finding), web_url(finding.help_url)
    facts = dotted(
        finding.rule or finding.category,
        words(f"class.{finding.classification}"),
        words("finding.families", count=count) if (count := finding.independent_support) else None,
        None if cited else words("finding.no-place"),
        *finding.ticket_ids,
        Link(words("link.help"), help_url) if help_url else None,
    )
    times = badge(words("finding.times", count=len(group.findings))) if group.repeats else None
    summary = chips(
        view.severity(finding.severity),
        *view.tag_badges(finding),
        Either(page=times),
        quiet(facts),
        Either(page=Span(place(cited), "place quiet when-closed") if cited else None),
    )
    sources = (_source(view, source, finding) for source in finding.source_items)
    blocks = [
        *(cited_code(view, citation) for citation in finding.citations),
        _reproduction(view, finding.reproduction) if finding.reproduction else None,
        Bullets([*sources, *(vote(view, cast) for cast in finding.votes)], "voices"),
        _repeats(view, group) if group.repeats else None,
    ]
    heading = Heading(3, f"{finding.finding_id}: {finding.summary}")
    style = f"card finding {finding.severity}"
    return Fold(summary, blocks, is_open, style, finding.finding_id, heading)


def cited_code(view: ReportView, citation: CheckedCitation) -> Block:
    caption: list[Inline] = [Link(Code([place(citation)], "place"), view.links.code(citation))]
    if not citation.verified:
        fault = badge(view.words(f"citation.{citation.fault or 'unchecked'}"), "flagged")
        quote = Code([citation.quote]) if citation.quote else None
        caption += [Either(markdown="⚠"), Join([fault, quote], ": ", " ")]
    if citation.in_base:
        deleted = view.words("citation.in-base")
        caption.append(Either(parenthesized(deleted), badge(deleted)))
    return Box([Paragraph(spaced(*caption)), Excerpt(code_lines(citation))], "figure")


def _reproduction(view: ReportView, result: ReproductionResult) -> Block:
    words = view.words
    facts = dotted(
        words("reproduction.expects", text=result.expect),
        None if result.exit_code is None else words("reproduction.exit", code=result.exit_code),
        words("reproduction.sandboxed") if result.sandboxed else None,
        view.file_link("output", result.artifact.path) if result.artifact else None,
    )
    outcome = badge(words(f"reproduction.{result.outcome}").capitalize(), result.outcome)
    return Box([Paragraph(chips(outcome, facts)), CodeBlock(result.command)], "figure")


def _source(view: ReportView, source: Source, finding: Finding) -> Block:
    """What a finder said, less what the finding's own summary says already."""
    said = dict.fromkeys([source.summary, source.evidence])
    text = "\n".join(each for each in said if each != finding.summary)
    facts = spaced(view.words("stance.found"), parenthesized(source.item_id))
    return voice(view, source.worker, "found", facts, text)


def _repeats(view: ReportView, group: FoldedFinding) -> Block:
    count = len(group.repeats)
    listed = Bullets([_repeat(view, finding, group.lead) for finding in group.repeats], "rows")
    summary = bold(view.words("finding.repeats", count=count))
    return Fold(summary, [listed], count <= MOST_SHOWN_OPEN, "repeats")


def _repeat(view: ReportView, finding: Finding, lead: Finding) -> Block:
    """One line, with only what sets the finding apart from the first of its rule."""
    where = sample = None
    if citation := main_citation(finding):
        code = Code([place(citation)], "place")
        where = Either(code, Link(code, view.links.code(citation)))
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
    return Box([Paragraph(headline), Bullets(votes, "voices")], anchor=finding.finding_id)


def _gone(view: ReportView) -> Block:
    items = [
        Paragraph(
            chips(
                view.severity(gone.severity, is_bold=False),
                Span(gone.path, "place quiet") if gone.path else None,
                gone.summary or None,
            )
        )
        for gone in view.report.gone_findings
    ]
    title, listed = view.words("heading.gone"), Bullets(items, "card rows")
    return Section(title, "gone", [listed], count=len(items)) if items else None


def _rejected_gaps(view: ReportView) -> Block:
    cards = [
        Box(
            [
                Heading(3, f"{gap.candidate_id}: {gap.summary}"),
                Prose(gap.origin_evidence),
                Bullets([vote(view, cast) for cast in gap.votes], "voices"),
            ],
            "card padded",
        )
        for gap in view.report.cross_verification.rejected_gaps
    ]
    return Section(view.words("heading.gaps"), "gaps", cards) if cards else None
