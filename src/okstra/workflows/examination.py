"""What the steps of a cross-verification share: where the code is, and how a worker is asked."""

from collections.abc import Callable
from pathlib import Path

from okstra.contracts.base import Status
from okstra.contracts.convergence import DispatchResult
from okstra.contracts.findings import Analysis, Expectation, ReportedFinding
from okstra.contracts.inquiry import Change, Seat
from okstra.contracts.plan import PlannedJob
from okstra.prompts.analysis_answers import read_analysis
from okstra.prompts.python_rules import undefined_name
from okstra.prompts.sarif_answers import read_sarif
from okstra.rules.state import JobState
from okstra.store.layout import attempt_name, stored_path
from okstra.supervisor.attempt_files import read_answer
from okstra.workflows.prompting import brief_of, dispatch_kind_of
from okstra.workflows.results import read_result
from okstra.workflows.steps import JobStep, Steps
from okstra.workspace import frozen


class Examination:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.layout, self.inquiry = steps, steps.layout, steps.inquiry
        self.brief = brief_of(self.inquiry)
        self.packet_path = stored_path(self.layout.root, self.layout.packet)
        self._snapshot = self.layout.checkouts / "review"
        change = self.inquiry.change
        self._code = self._snapshot / change.frozen.prefix if change else self.layout.root

    def prepare_code(self) -> Path:
        """The folder that workers read. For a review it is a frozen copy, made on first need."""
        change, layout = self.inquiry.change, self.layout
        if change and not layout.review_is_ready.exists():
            frozen.check_out(layout.root, layout.frozen_store, change.frozen, self._snapshot)
            layout.review_is_ready.touch()
        return self._code

    def job(
        self,
        seat: Seat,
        duty: str,
        expects: Expectation,
        body: Callable[[], str],
        *,
        inputs: object = None,
        suffix: str = "",
    ) -> JobStep:
        plan = PlannedJob(
            worker_id=seat.worker_id + suffix,
            role=seat.worker_id,
            provider=seat.provider,
            model=seat.model,
            duty_id=duty,
            dispatch_kind=dispatch_kind_of(duty),
            cwd=stored_path(self.layout.root, self._code),
            timeout_seconds=self.inquiry.timeout_seconds,
            retries=0 if seat.is_analyser else 1,
            backend=self.inquiry.backend,
            expects=expects,
            in_own_checkout=self.inquiry.change is not None,
        )
        return JobStep(plan, [self.inquiry.task, inputs], body)

    async def run(self, jobs: list[JobStep]) -> list[JobState]:
        return await self.steps.jobs(jobs, self.prepare_code)

    def answers_of(self, job: JobState) -> dict[str, str]:
        """What each of its attempts answered, by path, the latest last."""
        result = self.layout.worker(job.id).result
        paths = [*(attempt_name(result, number) for number in range(1, job.attempt)), result]
        answers = {path: read_answer(self.layout.root / path) for path in paths}
        return {path: text for path, text in answers.items() if text}

    async def analysis_of(self, job: JobState) -> Analysis | None:
        """None if the worker gave none."""

        def read(answer: str) -> Analysis:
            if job.plan.expects and job.plan.expects.kind == "sarif":
                return _within(self.inquiry.change, read_sarif(answer, str(self._code)))
            return read_analysis(answer)

        if job.status is not Status.COMPLETED:
            return None
        return await read_result(self.steps, job, Analysis, read)


def dispatch_result(seat: Seat, job: JobState | None, *, has_votes: bool) -> DispatchResult:
    """An answer that failed for some of its items still counts for the others."""
    status = Status.COMPLETED if has_votes or job is None else job.status
    duration = job.usage.duration_ms if job and job.usage else None
    return DispatchResult(worker=seat.worker_id, status=status.value, duration_ms=duration)


def _within(change: Change | None, analysis: Analysis) -> Analysis:
    """An analyser reads the whole project, but a review is about the change alone."""
    if change is None:
        return analysis
    removed = change.removed_code()

    def touches_change(finding: ReportedFinding) -> bool:
        # Deleting a name breaks lines that the change does not touch.
        if (name := undefined_name(finding)) and name in removed:
            return any(cited.path in change.lines for cited in finding.citations)
        return any(
            cited.line is None or (first <= (cited.end_line or cited.line) and cited.line <= last)
            for cited in finding.citations
            for first, last in change.lines.get(cited.path, [])
        )

    findings = list(filter(touches_change, analysis.findings))
    return Analysis(
        findings=findings,
        unparsed_files=[path for path in analysis.unparsed_files if path in change.lines],
        set_aside=analysis.set_aside + len(analysis.findings) - len(findings),
    )
