"""The sections that tell how a run went: its workers, its rounds of voting, and its timeline."""

from datetime import UTC, datetime, timedelta

from okstra.contracts.base import Status
from okstra.contracts.report import Execution, Member
from okstra.contracts.rows import AttemptSpan
from okstra.render.document import (
    Bar,
    Bars,
    Block,
    Bullets,
    Column,
    Either,
    Inline,
    Join,
    Paragraph,
    Quote,
    Section,
    Span,
    Table,
    bold,
    dotted,
    parenthesized,
    quiet,
    spaced,
)
from okstra.render.i18n import Words
from okstra.review.report.debrief import cost_table
from okstra.review.report.view import ReportView

THINNEST_BAR = 0.6
"""In percent of the axis. An instant attempt must still be seen."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def workers(view: ReportView) -> Block:
    members = [_member(member, view.words) for member in view.report.roster]
    return Section(view.words("heading.workers"), "workers", [Bullets(members, "card rows")])


def _member(member: Member, words: Words) -> Block:
    route = f"{member.provider}:{member.model}" if member.model else member.provider
    found = words("member.findings", count=member.finding_count)
    facts = [
        words("member.analyser") if member.is_analyser else route,
        words("member.family", family=member.family),
        found if member.answered else words("member.no-answer"),
    ]
    if parts := member.failed_parts:
        numbers = ", ".join(map(str, parts))
        facts.append(words("member.failed-parts", count=len(parts), parts=numbers))
    if member.set_aside:
        facts.append(words("member.set-aside", count=member.set_aside))
    speaker = spaced(bold(member.worker_id), quiet(parenthesized(dotted(*facts))))
    return Quote(speaker, member.summary)


def rounds(view: ReportView) -> Block:
    verification, words = view.report.cross_verification, view.words
    lines = [
        words(
            "rounds.round",
            round=record.round,
            queued=record.input_queue_size,
            resolved=record.resolved_count,
            carried=record.carried_forward_count,
        )
        for record in verification.round_history
    ]
    if not lines:
        lines.append(words("rounds.none"))
    elif (skipped := f"rounds.{verification.round2_skipped_reason}") in words:
        lines.append(words(skipped))
    if verification.adversarial:
        lines.append(words("rounds.adversarial"))
    if verification.critic:
        lines.append(words("rounds.critic", critic=verification.critic))
    return Section(words("heading.rounds"), "rounds", [Bullets([*map(Paragraph, lines)], "quiet")])


class Timeline:
    """One axis of time, from the start of a run's first attempt to the end of its last."""

    def __init__(self, jobs: list[Execution]) -> None:
        attempts = [attempt for job in jobs for attempt in job.attempts]
        moments = [_ms(at) for span in attempts for at in (span.started_at, span.ended_at) if at]
        self._start, self._end = min(moments, default=0), max(moments, default=0)
        self.span_ms = self._end - self._start

    def duration_ms(self, attempt: AttemptSpan) -> int:
        """An attempt that never ended runs to the end of the axis."""
        return (_ms(attempt.ended_at) if attempt.ended_at else self._end) - _ms(attempt.started_at)

    def position(self, attempt: AttemptSpan) -> tuple[float, float]:
        """The left edge and the width of an attempt's bar, in percent of the axis."""
        percent_per_ms = 100 / (self.span_ms or 1)
        width = max(self.duration_ms(attempt) * percent_per_ms, THINNEST_BAR)
        left = min((_ms(attempt.started_at) - self._start) * percent_per_ms, 100 - width)
        return round(left, 2), round(width, 2)


def _ms(moment: datetime) -> int:
    """Cut as a stored time is, so that a report renders alike before and after it is stored."""
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def jobs(view: ReportView) -> Block:
    """A table of the jobs, in which the page draws each attempt, and what each model cost."""
    words, timeline = view.words, Timeline(view.report.execution_status)
    axis = Span(spaced(Span("0"), Span(words.duration(timeline.span_ms))), "axis")
    columns = [
        Column(words("column.job")),
        Column(axis, "track", is_page_only=True),
        Column(words("column.status"), "quiet"),
        Column(words("column.attempts"), "quiet number optional"),
        Column(words("column.time"), "quiet number"),
        Column(words("column.records"), "quiet"),
    ]
    rows = [_job(view, job, timeline) for job in view.report.execution_status]
    title = Either(words("heading.jobs"), words("heading.timeline"))
    return Section(title, "timeline", [Table(columns, rows, "timeline"), cost_table(view)])


def _job(view: ReportView, job: Execution, timeline: Timeline) -> list[Inline]:
    words, bars = view.words, []
    for attempt in job.attempts:
        took = words.duration(timeline.duration_ms(attempt))
        hint = f"{words('time.attempt', attempt=attempt.attempt)}: {view.ending(attempt)}, {took}"
        style = job.duty if attempt.status == Status.COMPLETED else "failed"
        bars.append(Bar(*timeline.position(attempt), style, hint))
    # Only the files that the job is sure to have left are linked.
    answer = view.file_link("answer", job.result_path) if job.status == Status.COMPLETED else None
    return [
        Span(view.job(job), hint=job.worker_id),
        Bars(bars, f"{words('column.attempts')}: {len(bars)}"),
        view.ending(job),
        str(len(bars)),
        words.duration(sum(map(timeline.duration_ms, job.attempts))) if bars else "—",
        Join([answer, view.file_link("log", job.log_path)], ", ") if bars else None,
    ]
