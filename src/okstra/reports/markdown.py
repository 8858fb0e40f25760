"""A report as Markdown. Each method yields blocks, and all data passes through `markdown_text`."""

from collections.abc import Iterable, Iterator

from okstra.contracts.convergence import CastVote
from okstra.contracts.findings import SEVERITIES
from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.receipt import Proven
from okstra.contracts.report import (
    CheckedCitation,
    Finding,
    Report,
    ReportedVote,
    ReproductionResult,
)
from okstra.reports.caveats import notices
from okstra.reports.debrief import cost_rows, debrief
from okstra.reports.excerpts import cited_line, code_lines, place
from okstra.reports.links import Links, records, web_url
from okstra.reports.markdown_text import (
    Blocks,
    bullet,
    bullets,
    code,
    fenced,
    link,
    prose,
    said,
    table,
    text,
)
from okstra.reports.outline import Entry, main_citation, rule_tallies, sections
from okstra.reports.phrases import Phrases
from okstra.reports.plan.markdown import FRONT_MATTER, PlanBlocks, without_forgeries
from okstra.reports.plan.view import PlanView
from okstra.reports.receipt.markdown import ReceiptBlocks
from okstra.reports.receipt.view import ReceiptView
from okstra.reports.timeline import Timeline
from okstra.reports.words import Words


def render_markdown(report: Report) -> str:
    document = _Document(report)
    if report.proven:
        blocks = document.of_receipt(report.proven)
    elif report.implementation_planning:
        blocks = document.of_plan(report.implementation_planning)
    else:
        blocks = document.of_findings()
    return "\n\n".join(filter(None, blocks)) + "\n"


def _facts(facts: Iterable[str]) -> str:
    return " · ".join(map(text, facts))


class _Document:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.words = Words(report.meta.report_language)
        self.phrases = Phrases(report, self.words)
        self.links = Links(report.meta)
        self.sections = sections(report)

    def of_findings(self) -> Blocks:
        yield from self.opening()
        yield from self.caveats()
        yield self.heading("verdict")
        yield from self.verdict()
        yield from self.questions()
        yield from self.analysis()

    def of_plan(self, plan: VerifiedPlan) -> Blocks:
        blocks = PlanBlocks(PlanView(self.report, plan, self.words), self.words, self.links)
        yield FRONT_MATTER
        yield from without_forgeries(self.opening())
        yield from blocks.gate()
        yield from without_forgeries(self.verdict())
        yield from blocks.next_steps()
        yield from self.caveats()
        yield from blocks.body()
        yield from without_forgeries(self.analysis())

    def of_receipt(self, proven: Proven) -> Blocks:
        view = ReceiptView(proven, self.report.meta.run_id, self.words)
        blocks = ReceiptBlocks(view, self.words, self.links)
        yield from self.opening()
        yield from blocks.outcome()
        yield from self.verdict()
        yield from blocks.particulars()
        yield from self.caveats()
        yield from blocks.body()
        if self.report.final_verification:
            yield from self.findings()
            yield from self.workers()
        if self.report.execution_status:
            yield from self.jobs()
        yield from self.debrief()
        yield from self.footer()

    def opening(self) -> Blocks:
        yield f"# {text(self.phrases.title())}"
        yield text(self.phrases.task_in_brief())
        yield _facts(self.phrases.run_facts())

    def analysis(self) -> Blocks:
        yield from self.debrief()
        yield from self.findings()
        yield from self.workers()
        yield from self.jobs()
        if task := self.phrases.task_in_full():
            yield from (self.heading("task"), fenced(task))
        yield from self.footer()

    def findings(self) -> Blocks:
        yield from self.overview()
        for section in self.sections:
            name = self.words(f"standing.{section.standing}").capitalize()
            yield f"## {name} ({section.count:,})"
            yield self.words(f"meaning.{section.standing}")
            for entry in section.entries:
                yield from self.entry(entry)
        yield from self.gone()
        yield from self.rejected_gaps()

    def footer(self) -> Blocks:
        yield from ("---", text(self.words("meta.footer", version=self.report.meta.okstra_version)))

    def heading(self, name: str) -> str:
        return f"## {self.words(f'heading.{name}')}"

    def columns(self, *names: str) -> list[str]:
        return [self.words(f"column.{name}") for name in names]

    def file_link(self, name: str, path: str | None) -> str:
        return link(self.words(f"link.{name}"), self.links.file(path))

    def caveats(self) -> Blocks:
        items = []
        for notice in notices(self.report, self.words):
            details = [*map(text, map(self.phrases.failure, notice.jobs)), *map(code, notice.files)]
            items.append("\n".join([text(notice.text), *map(bullet, details)]))
        if items:
            yield from (self.heading("caveats"), bullets(items))

    def verdict(self) -> Blocks:
        card, words = self.report.verdict_card, self.words
        yield text(card.final_conclusion)
        if card.written_by:
            yield text(words("meta.written-by", worker=card.written_by))
        yield text(self.phrases.baseline() or "")
        for heading, paragraphs in self.phrases.writers_prose().items():
            yield from (f"### {heading}", prose(paragraphs))

    def questions(self) -> Blocks:
        words = self.words
        if questions := self.report.clarification_items:
            yield f"### {words('heading.questions')}"
            yield bullets(
                said(_facts([q.id, words(f"question.{q.status}"), *q.finding_ids]), q.question)
                for q in questions
            )

    def debrief(self) -> Blocks:
        yield self.heading("debrief")
        yield bullets(
            f"**{label}**: {text('; '.join(facts))}"
            for label, facts in debrief(self.report, self.words).items()
        )

    def overview(self) -> Blocks:
        if not self.sections:
            return
        words = self.words
        severities = [words(f"severity.{severity}").capitalize() for severity in SEVERITIES]
        yield self.heading("overview")
        yield table(
            [*self.columns("standing"), *severities, *self.columns("total")],
            (
                [
                    words(f"standing.{section.standing}").capitalize(),
                    *(f"{section.by_severity[severity]:,}" for severity in SEVERITIES),
                    f"**{section.count:,}**",
                ]
                for section in self.sections
            ),
        )
        if tallies := rule_tallies(self.report):
            head = self.columns("rule", "example", "severity", "findings")
            yield table(
                [*head, words("standing.confirmed").capitalize(), *self.columns("files")],
                (
                    [
                        text(tally.rule),
                        text(f"{tally.example.finding_id}: {tally.example.summary}"),
                        words(f"severity.{tally.severity}"),
                        *(f"{count:,}" for count in (tally.count, tally.confirmed, tally.files)),
                    ]
                    for tally in tallies
                ),
            )

    def entry(self, entry: Entry) -> Blocks:
        finding, words = entry.lead, self.words
        yield f"### {text(f'{finding.finding_id}: {finding.summary}')}"
        marks = [words(f"severity.{finding.severity}"), *self.phrases.tags(finding).values()]
        facts = [*(f"**{mark}**" for mark in marks), _facts(self.phrases.finding_facts(finding))]
        if address := web_url(finding.help_url):
            facts.append(link(words("link.help"), address))
        yield " · ".join(facts)
        for citation in finding.citations:
            yield from self.citation(citation)
        if finding.reproduction:
            yield from self.reproduction(finding.reproduction)
        yield bullets([*self.sources(finding), *map(self.vote, finding.votes)])
        if entry.repeats:
            yield f"**{words('finding.repeats', count=len(entry.repeats))}**"
            yield bullets(self.repeat(repeat, finding) for repeat in entry.repeats)

    def citation(self, citation: CheckedCitation) -> Blocks:
        where = link(code(place(citation)), self.links.code(citation))
        if fault := self.phrases.citation_fault(citation):
            where += f" ⚠ **{fault}**" + (f": {code(citation.quote)}" if citation.quote else "")
        yield where
        if lines := code_lines(citation):
            width = len(str(lines[-1].number))
            yield fenced(
                "\n".join(
                    f"{'>' if line.is_cited else ' '} {line.number:>{width}} | {line.text}".rstrip()
                    for line in lines
                )
            )

    def reproduction(self, result: ReproductionResult) -> Blocks:
        facts = [
            f"**{self.words(f'reproduction.{result.outcome}').capitalize()}**",
            _facts(self.phrases.reproduction_facts(result)),
        ]
        if result.artifact:
            facts.append(self.file_link("output", result.artifact.path))
        yield from (" · ".join(facts), fenced(result.command))

    def sources(self, finding: Finding) -> Iterator[str]:
        for source in finding.source_items:
            who = f"**{text(source.worker)}** {self.words('stance.found')} ({text(source.item_id)})"
            yield said(who, self.phrases.testimony(source, finding))

    def vote(self, vote: CastVote) -> str:
        who = f"**{text(vote.worker)}** {', '.join(self.phrases.vote_facts(vote))}"
        if isinstance(vote, ReportedVote) and vote.raw_answer_path:
            who += f" ({self.file_link('raw-answer', vote.raw_answer_path)})"
        return said(who, vote.explanation)

    def repeat(self, finding: Finding, lead: Finding) -> str:
        citation = main_citation(finding)
        parts = [text(finding.finding_id)]
        if citation:
            parts.append(code(place(citation)))
        if finding.severity != lead.severity:
            parts.append(f"**{self.words(f'severity.{finding.severity}')}**")
        parts += [f"**{tag}**" for tag in self.phrases.tags(finding).values()]
        if finding.summary != lead.summary:
            parts.append(text(finding.summary))
        elif citation and (line := cited_line(citation)):
            parts.append(code(line))
        votes = map(self.vote, self.phrases.reasoned_votes(finding))
        return "\n".join([" · ".join(parts), *map(bullet, votes)])

    def gone(self) -> Blocks:
        if gone := self.report.gone_findings:
            yield f"{self.heading('gone')} ({len(gone):,})"
            yield bullets(
                _facts(filter(None, (self.words(f"severity.{f.severity}"), f.path, f.summary)))
                for f in gone
            )

    def rejected_gaps(self) -> Blocks:
        if gaps := self.report.cross_verification.rejected_gaps:
            yield self.heading("gaps")
        for gap in gaps:
            yield f"### {text(f'{gap.candidate_id}: {gap.summary}')}"
            yield from (prose(gap.origin_evidence), bullets(map(self.vote, gap.votes)))

    def workers(self) -> Blocks:
        yield self.heading("workers")
        yield bullets(
            said(f"**{text(m.worker_id)}** ({_facts(self.phrases.member_facts(m))})", m.summary)
            for m in self.report.roster
        )
        yield from (self.heading("rounds"), bullets(map(text, self.phrases.rounds())))

    def jobs(self) -> Blocks:
        timeline = Timeline(self.report.execution_status)
        yield self.heading("jobs")
        yield table(
            self.columns("job", "status", "attempts", "time", "records"),
            (
                [
                    text(self.phrases.job(job)),
                    text(self.phrases.ending(job)),
                    str(len(job.attempts)),
                    self.words.duration(timeline.busy_ms(job)) if job.attempts else "—",
                    ", ".join(self.file_link(*record) for record in records(job).items()),
                ]
                for job in self.report.execution_status
            ),
        )
        if rows := cost_rows(self.report.debrief.cost, self.words):
            yield table(self.columns("model", "tokens", "cost"), (map(text, row) for row in rows))
