"""The sections that list a report's findings: a table of them, and then each one by standing."""

from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Column,
    Details,
    Heading,
    Hyperlink,
    Inline,
    Join,
    Only,
    Paragraph,
    Prose,
    Section,
    Span,
    Table,
    badge,
    chips,
    page_only,
    spaced,
)
from okstra.render.excerpts import place
from okstra.render.markdown import unfolded_size
from okstra.review.report.finding_entry import FindingEntry
from okstra.review.report.outline import (
    FoldedFinding,
    StandingGroups,
    by_standing,
    rule_tallies,
    shown_citation,
)
from okstra.review.report.view import ReportView
from okstra.review.report.votes import vote, vote_matrix

MOST_SHOWN_OPEN = 5
"""The page folds away a list of lesser things that is longer than this."""
MOST_ROWS = 40
"""With more findings than this, the table has one line for all those of an analyser's rule."""
MOST_BYTES_UNFOLDED = 7_950
"""How much of a review's Markdown is outside its folded parts, with up to a dozen findings."""
_DOZEN = 12
_BYTES_FOR_EACH_MORE = 550


def findings(view: ReportView) -> list[Block]:
    """The table and the findings, for a report that is mainly about something else."""
    table = findings_table(view)
    return [table, *findings_by_standing(view, MOST_BYTES_UNFOLDED - unfolded_size([table]))]


def findings_table(view: ReportView) -> Block:
    report, words = view.report, view.words
    groups = [group for standing in by_standing(report) for group in standing.groups]
    if not groups:
        return None
    if is_short := len(report.findings) <= MOST_ROWS:
        groups = [FoldedFinding(finding, []) for group in groups for finding in group.findings]
    styles = {"id": "whole", "severity": "whole", "finding": "title", "place": "where"}
    columns = [Column(words(f"column.{name}"), style) for name, style in styles.items()]
    rows = [_row(view, group) for group in groups]
    table = Table([*columns, Column(words("column.standing"), "standing")], rows, "findings")
    return Box([table, None if is_short else _rules(view)], anchor="overview")


def _row(view: ReportView, group: FoldedFinding) -> list[Inline]:
    finding, words = group.lead, view.words
    cited, anchor = shown_citation(finding), f"#{finding.finding_id}"
    more = words("finding.more", count=len(group.repeats)) if group.repeats else None
    tags = {finding.standing: words(f"standing.{finding.standing}"), **view.tags(finding)}
    return [
        Hyperlink(Span(finding.finding_id, "id"), anchor),
        view.severity(finding.severity, is_bold=False),
        Hyperlink(finding.headline, anchor),
        spaced(Code([place(cited)], "place") if cited else "—", more),
        Join([badge(label, name, is_bold=False) for name, label in tags.items()], ", ", " "),
    ]


def findings_by_standing(view: ReportView, room: int) -> list[Block]:
    """Each finding's entry, and then what was set aside.

    In Markdown they take at most `room` bytes outside their folds. They take more only for each
    finding beyond a dozen, or if not even their headings and warnings fit.
    """
    standings = by_standing(view.report)
    entries = [[FindingEntry(view, group) for group in each.groups] for each in standings]
    rest = [_gone(view), _rejected_gaps(view), vote_matrix(view, standings) if standings else None]

    def sections(*, with_cards: bool) -> list[Block]:
        pairs = zip(standings, entries, strict=True)
        return [*(_standing(view, *pair, with_cards=with_cards) for pair in pairs), *rest]

    standing = [entry for some in entries for entry in some if not entry.finding.is_outvoted]
    room += max(0, sum(map(len, entries)) - _DOZEN) * _BYTES_FOR_EACH_MORE
    spare = room - unfolded_size(sections(with_cards=False))
    # Each gets an equal share, and leaves what it does not need to those after it.
    for done, entry in enumerate(standing):
        spare -= entry.unfold(spare // (len(standing) - done))
    return sections(with_cards=True)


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
                Hyperlink(Span(tally.rule, "id"), f"#{tally.example.finding_id}"),
                f"{tally.example.finding_id}: {tally.example.headline}",
                view.severity(tally.severity, is_bold=False),
                *(f"{count:,}" for count in (tally.count, tally.confirmed, tally.files)),
            ]
            for tally in tallies
        ],
    )


def _standing(
    view: ReportView, standing: StandingGroups, entries: list[FindingEntry], *, with_cards: bool
) -> Block:
    name, words = standing.standing, view.words
    # What did not hold up shows only its headlines, once there is much of it.
    is_open = name == "confirmed" or len(entries) <= MOST_SHOWN_OPEN
    briefs = [entry.in_brief() for entry in entries]
    if entries[0].finding.is_outvoted:
        briefs, is_open = [Details(words("finding.outvoted"), briefs)], False
    blocks: list[Block] = [
        Paragraph(words(f"meaning.{name}"), "quiet"),
        Only("markdown", briefs),
        page_only(*(entry.as_card(is_open=is_open) for entry in entries if with_cards)),
    ]
    return Section(words(f"standing.{name}").capitalize(), name, blocks, count=standing.count)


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
    title = view.words("heading.gone")
    listed: Block = Bullets(items, "card rows")
    if len(items) > MOST_SHOWN_OPEN:
        listed = Details(view.words("finding.details"), [listed])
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
    folded = Details(view.words("finding.outvoted"), cards)
    title = view.words("heading.gaps")
    return Section(title, "gaps", [folded], count=len(cards)) if cards else None
