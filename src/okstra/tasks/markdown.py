"""A report as Markdown. Each method yields blocks, and all data passes through `markdown_text`."""

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.receipt import VerifiedCommit
from okstra.contracts.report import Execution, Report
from okstra.implementation.report.markdown import ReceiptBlocks
from okstra.implementation.report.view import ReceiptView
from okstra.planning.report.markdown import FRONT_MATTER, PlanBlocks, without_forgeries
from okstra.planning.report.view import PlanView
from okstra.render.i18n import Words
from okstra.render.links import Links, records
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
from okstra.render.timeline import Timeline
from okstra.review.report.caveats import notices
from okstra.review.report.finding_text import Phrases
from okstra.review.report.findings_markdown import FindingBlocks
from okstra.tasks.debrief import cost_rows, debrief


def render_markdown(report: Report) -> str:
    document = _Document(report)
    if report.proven:
        blocks = document.of_receipt(report.proven)
    elif report.implementation_planning:
        blocks = document.of_plan(report.implementation_planning)
    else:
        blocks = document.of_findings()
    return "\n\n".join(filter(None, blocks)) + "\n"


class _Document:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.words = Words(report.meta.report_language)
        self.phrases = Phrases(report, self.words)
        self.links = Links(report.meta)
        self.findings = FindingBlocks(report, self.words, self.links)

    def of_findings(self) -> Blocks:
        yield from self.opening()
        yield from self.caveats()
        yield self.heading("verdict")
        yield from self.verdict()
        yield from self.questions()
        yield from self.coverage()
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
        yield from without_forgeries(self.coverage())
        if plan.plan_body_verification.workflow_version == 1:
            yield from without_forgeries(self.analysis())
        else:  # The votes on the findings, the workers and the jobs are on the HTML page.
            yield from blocks.analysis()
            yield from without_forgeries(self.debrief())
            yield from without_forgeries(self.task_in_full())
            yield from self.footer()

    def of_receipt(self, proven: VerifiedCommit) -> Blocks:
        view = ReceiptView(proven, self.report.meta.run_id, self.words)
        blocks = ReceiptBlocks(view, self.words, self.links)
        yield from self.opening()
        yield from blocks.outcome()
        yield from self.verdict()
        yield from blocks.particulars()
        yield from self.caveats()
        yield from blocks.body()
        if self.report.final_verification:
            yield from self.coverage()
            yield from self.findings.body()
            yield from self.workers()
        if self.report.execution_status:
            yield from self.jobs()
        yield from self.debrief()
        yield from self.footer()

    def opening(self) -> Blocks:
        yield f"# {text(self.phrases.title())}"
        yield text(self.phrases.task_in_brief())
        yield dotted(self.phrases.run_facts())

    def analysis(self) -> Blocks:
        yield from self.debrief()
        yield from self.findings.body()
        yield from self.workers()
        yield from self.jobs()
        yield from self.task_in_full()
        yield from self.footer()

    def task_in_full(self) -> Blocks:
        if task := self.phrases.task_in_full():
            yield from (self.heading("task"), fenced(task))

    def footer(self) -> Blocks:
        yield from ("---", text(self.words("meta.footer", version=self.report.meta.okstra_version)))

    def heading(self, name: str) -> str:
        return f"## {self.words(f'heading.{name}')}"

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
                said(dotted([q.id, words(f"question.{q.status}"), *q.finding_ids]), q.question)
                for q in questions
            )

    def coverage(self) -> Blocks:
        if counts := self.phrases.coverage_counts():
            yield from (self.heading("coverage"), text(counts))
            yield bullets(
                "\n".join([text(why), *(bullet(code(path)) for path in paths)])
                for why, paths in self.phrases.exclusions().items()
            )

    def debrief(self) -> Blocks:
        yield self.heading("debrief")
        yield bullets(
            f"**{label}**: {text('; '.join(facts))}"
            for label, facts in debrief(self.report, self.words).items()
        )

    def workers(self) -> Blocks:
        yield self.heading("workers")
        yield bullets(
            said(f"**{text(m.worker_id)}** ({dotted(self.phrases.member_facts(m))})", m.summary)
            for m in self.report.roster
        )
        yield from (self.heading("rounds"), bullets(map(text, self.phrases.rounds())))

    def jobs(self) -> Blocks:
        timeline = Timeline(self.report.execution_status)
        yield self.heading("jobs")
        yield table(
            self.words.each("column", "job", "status", "attempts", "time", "records"),
            (
                [
                    text(self.phrases.job(job)),
                    text(self.phrases.ending(job)),
                    str(len(job.attempts)),
                    self.words.duration(timeline.busy_ms(job)) if job.attempts else "—",
                    self.records(job),
                ]
                for job in self.report.execution_status
            ),
        )
        if rows := cost_rows(self.report.debrief.cost, self.words):
            head = self.words.each("column", "model", "tokens", "cost")
            yield table(head, (map(text, row) for row in rows))

    def records(self, job: Execution) -> str:
        return ", ".join(
            link(self.words(f"link.{name}"), self.links.file(path))
            for name, path in records(job).items()
        )
