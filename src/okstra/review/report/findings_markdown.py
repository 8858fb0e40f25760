"""The findings' part of a Markdown report."""

from collections.abc import Iterator

from okstra.contracts.convergence import CastVote
from okstra.contracts.findings import SEVERITIES
from okstra.contracts.report import (
    CheckedCitation,
    Finding,
    Report,
    ReportedVote,
    ReproductionResult,
)
from okstra.render.excerpts import cited_line, code_lines, place
from okstra.render.i18n import Words
from okstra.render.links import Links, web_url
from okstra.render.markdown_text import (
    Blocks,
    bullet,
    bullets,
    code,
    dotted,
    fenced,
    link,
    prose,
    said,
    table,
    text,
)
from okstra.review.report.finding_text import Phrases
from okstra.review.report.outline import Group, main_citation, rule_tallies, sections


class FindingBlocks:
    def __init__(self, report: Report, words: Words, links: Links) -> None:
        self._report, self._words, self._links = report, words, links
        self._phrases = Phrases(report, words)
        self._sections = sections(report)

    def body(self) -> Blocks:
        if self._sections:
            yield from (self._heading("overview"), self._by_standing(), self._by_rule())
        for section in self._sections:
            name = self._words(f"standing.{section.standing}").capitalize()
            yield f"## {name} ({section.count:,})"
            yield self._words(f"meaning.{section.standing}")
            for group in section.groups:
                yield from self._group(group)
        yield from self._gone()
        yield from self._rejected_gaps()

    def _by_standing(self) -> str:
        words = self._words
        severities = map(str.capitalize, words.each("severity", *SEVERITIES))
        rows = (
            [
                words(f"standing.{section.standing}").capitalize(),
                *(f"{section.by_severity[severity]:,}" for severity in SEVERITIES),
                f"**{section.count:,}**",
            ]
            for section in self._sections
        )
        return table([words("column.standing"), *severities, words("column.total")], rows)

    def _by_rule(self) -> str:
        words = self._words
        head = words.each("column", "rule", "example", "severity", "findings")
        head += [words("standing.confirmed").capitalize(), words("column.files")]
        rows = [
            [
                text(tally.rule),
                text(f"{tally.example.finding_id}: {tally.example.summary}"),
                words(f"severity.{tally.severity}"),
                *(f"{count:,}" for count in (tally.count, tally.confirmed, tally.files)),
            ]
            for tally in rule_tallies(self._report)
        ]
        return table(head, rows) if rows else ""

    def _group(self, group: Group) -> Blocks:
        finding, words = group.lead, self._words
        yield f"### {text(f'{finding.finding_id}: {finding.summary}')}"
        marks = [words(f"severity.{finding.severity}"), *self._phrases.tags(finding).values()]
        facts = [*(f"**{mark}**" for mark in marks), dotted(self._phrases.finding_facts(finding))]
        if address := web_url(finding.help_url):
            facts.append(link(words("link.help"), address))
        yield " · ".join(facts)
        for citation in finding.citations:
            yield from self._citation(citation)
        if finding.reproduction:
            yield from self._reproduction(finding.reproduction)
        yield bullets([*self._sources(finding), *map(self._vote, finding.votes)])
        if group.repeats:
            yield f"**{words('finding.repeats', count=len(group.repeats))}**"
            yield bullets(self._repeat(repeat, finding) for repeat in group.repeats)

    def _citation(self, citation: CheckedCitation) -> Blocks:
        where = link(code(place(citation)), self._links.code(citation))
        if fault := self._phrases.citation_fault(citation):
            where += f" ⚠ **{fault}**" + (f": {code(citation.quote)}" if citation.quote else "")
        yield where + (f" ({self._words('citation.in-base')})" if citation.in_base else "")
        if lines := code_lines(citation):
            width = len(str(lines[-1].number))
            yield fenced(
                "\n".join(
                    f"{'>' if line.is_cited else ' '} {line.number:>{width}} | {line.text}".rstrip()
                    for line in lines
                )
            )

    def _reproduction(self, result: ReproductionResult) -> Blocks:
        facts = [
            f"**{self._words(f'reproduction.{result.outcome}').capitalize()}**",
            dotted(self._phrases.reproduction_facts(result)),
        ]
        if result.artifact:
            facts.append(self._file_link("output", result.artifact.path))
        yield from (" · ".join(facts), fenced(result.command))

    def _sources(self, finding: Finding) -> Iterator[str]:
        found_it = self._words("stance.found")
        for source in finding.source_items:
            who = f"**{text(source.worker)}** {found_it} ({text(source.item_id)})"
            yield said(who, self._phrases.testimony(source, finding))

    def _vote(self, vote: CastVote) -> str:
        who = f"**{text(vote.worker)}** {', '.join(self._phrases.vote_facts(vote))}"
        if isinstance(vote, ReportedVote) and vote.raw_answer_path:
            who += f" ({self._file_link('raw-answer', vote.raw_answer_path)})"
        return said(who, vote.explanation)

    def _repeat(self, finding: Finding, lead: Finding) -> str:
        citation = main_citation(finding)
        parts = [text(finding.finding_id)]
        if citation:
            parts.append(code(place(citation)))
        if finding.severity != lead.severity:
            parts.append(f"**{self._words(f'severity.{finding.severity}')}**")
        parts += [f"**{tag}**" for tag in self._phrases.tags(finding).values()]
        if finding.summary != lead.summary:
            parts.append(text(finding.summary))
        elif citation and (line := cited_line(citation)):
            parts.append(code(line))
        votes = map(self._vote, self._phrases.reasoned_votes(finding))
        return "\n".join([" · ".join(parts), *map(bullet, votes)])

    def _gone(self) -> Blocks:
        if gone := self._report.gone_findings:
            yield f"{self._heading('gone')} ({len(gone):,})"
            yield bullets(
                dotted(filter(None, (self._words(f"severity.{f.severity}"), f.path, f.summary)))
                for f in gone
            )

    def _rejected_gaps(self) -> Blocks:
        if gaps := self._report.cross_verification.rejected_gaps:
            yield self._heading("gaps")
        for gap in gaps:
            yield f"### {text(f'{gap.candidate_id}: {gap.summary}')}"
            yield from (prose(gap.origin_evidence), bullets(map(self._vote, gap.votes)))

    def _heading(self, name: str) -> str:
        return f"## {self._words(f'heading.{name}')}"

    def _file_link(self, name: str, path: str) -> str:
        return link(self._words(f"link.{name}"), self._links.file(path))
