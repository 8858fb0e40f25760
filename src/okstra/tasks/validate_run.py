"""`validate-run`: recomputing what a report claims from the records of its run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import Model, Reason, Status
from okstra.contracts.comparison import differences, document_differences
from okstra.contracts.convergence import FinalState, Groups
from okstra.contracts.plan_gate import PlanHistory
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.journal.layout import REPORT_FORMATS, RunLayout, beside
from okstra.journal.state import RunState
from okstra.planning.approval_files import PlanMarkdown, require_unedited
from okstra.planning.plan_files import read_plan
from okstra.planning.rules.verification import verify
from okstra.providers.frame import without_headers, without_retry_note
from okstra.review import checkpoints
from okstra.review.rules import convergence_replay
from okstra.review.rules.provenance import invented_links
from okstra.supervisor.attempt_files import read_answer
from okstra.tasks.render import renderings
from okstra.tasks.runner import with_translation
from okstra.tasks.table import task_type_named
from okstra.util import files
from okstra.util.errors import Fault, OkstraError
from okstra.util.text import digest_of
from okstra.util.version import VERSION
from okstra.workflow.context import Context
from okstra.workflow.engine import ReplayEngine
from okstra.workflow.values import StoredValue

_PART = re.compile(r"^review-\d+-|-part-\d+$")
"""What tells one analysis from another in a job's id: the pass of a fix, and the part of a diff."""
_STATE_FILES: dict[str, type[Model]] = {
    "convergence-groups": Groups,
    "convergence": FinalState,
    "plan-body-verification": PlanHistory,
}


class RunValidator:
    """The checks of `validate-run`. Each yields its failures, and an unreadable record is one."""

    def __init__(self, layout: RunLayout, state: RunState, events: list[ev.Event]) -> None:
        self._layout, self._state, self._events = layout, state, events
        self._analysts = [job for job in state.jobs.values() if job.plan.duty_id == "analysis"]

    def failures(self) -> list[Fault]:
        checks = {
            "run": self._has_ended,
            "files": self._result_and_audit_files,
            "prompts": self._prompts,
            "provenance": self._provenance,
            "classes": self._classes,
            "report": self._report,
            "gate": self._gate,
            "renderings": self._renderings,
            "checkpoints": self._checkpoints,
        }
        found: dict[str, Fault] = {}
        for name, check in checks.items():
            try:
                for message in check():
                    found.setdefault(message, Fault(message, key=name))
            except OkstraError as error:
                message = str(error).replace(", nothing was started", "")
                found.setdefault(message, Fault(message, key=name))
        return list(found.values())

    def _has_ended(self) -> Iterator[str]:
        if self._state.needs_supervisor or self._state.counts[Status.IN_PROGRESS]:
            yield "the run has not ended"
        elif (workflow := self._state.workflow) and workflow.upshot.is_unfinished:
            yield f"the workflow has failed: {workflow.message}"
        elif workflow and not (self._state.has_report or workflow.has_returned):
            yield "the run was cancelled before its report"

    def _result_and_audit_files(self) -> Iterator[str]:
        root = self._layout.root
        for job in self._state.jobs.values():
            if job.status is Status.COMPLETED and job.plan.command is None:
                paths = self._layout.worker(job.id)
                for path in (job.plan.result_path or paths.result, paths.audit):
                    if not files.modified_at(root / path, non_empty=True):
                        yield f"{job.id}: {Reason.RESULT_MISSING}: {path} is absent or empty"

    def _prompts(self) -> Iterator[str]:
        by_part: dict[str, dict[str, str]] = defaultdict(dict)
        for job in self._state.jobs.values():
            path = self._layout.root / (job.lead_prompt_path or self._layout.worker(job.id).prompt)
            prompt = _text(path) or ""
            if job.attempt > 1:
                prompt = without_retry_note(prompt)
            sent = job.plan.prompt_digest if job.plan.expects else None
            if sent and job.plan.continues:  # The earlier turns may have been put before it.
                prompt = prompt[-len(_text(self._layout.prompt_source(sent)) or "") :]
            if sent and job.status is Status.COMPLETED and digest_of(prompt) != sent:
                yield f"{path.name} is missing, or is not the prompt that was dispatched"
            if prompt and job.plan.duty_id == "analysis":
                parts = _PART.findall(job.plan.step.id) if job.plan.step else []
                by_part["".join(parts)][job.id] = without_headers(prompt)
        for bodies in by_part.values():
            first = next(iter(bodies))
            for worker in (worker for worker, body in bodies.items() if body != bodies[first]):
                yield f"the analysis prompts of {first} and {worker} differ beyond their headers"
        workflow, packet = self._state.workflow, self._layout.packet
        is_analysed = self._analysts and not (workflow and workflow.spec.implementation)
        if workflow and is_analysed and workflow.spec.task not in (_text(packet) or ""):
            yield f"{packet.name} is missing, or does not hold the task"

    def _provenance(self) -> Iterator[str]:
        if (path := self._layout.state_file("convergence-groups")).exists():
            groups = read_model(path, Groups)
            results = {w.worker_id: self._result_of(w.worker_id) for w in groups.workers}
            yield from invented_links(groups.groups, results)

    def _result_of(self, worker_id: str) -> str | None:
        return read_answer(self._layout.root / self._layout.worker(worker_id).result) or None

    def _classes(self) -> Iterator[str]:
        if not (path := self._layout.state_file("convergence")).exists():
            return
        final = read_model(path, FinalState)
        yield from convergence_replay.validate(final)
        if self._state.workflow is None and self._layout.report_data.exists():
            counted = {finding.finding_id: finding.classification for finding in final.findings}
            report = read_model(self._layout.report_data, Report)
            claimed = {finding.finding_id: finding.classification for finding in report.findings}
            yield from differences(claimed, counted, "the report's classes")

    def _gate(self) -> Iterator[str]:
        data = self._layout.report_data
        if data.exists() and read_model(data, Report).implementation_planning:
            stored = read_plan(data)
            yield from verify(stored.report, stored.history).failures

    def _report(self) -> Iterator[str]:
        """Replay the workflow over its journal. The same code must give the same report."""
        workflow = self._state.workflow
        if workflow is None or not (self._state.has_report or workflow.has_returned):
            return
        engine = ReplayEngine(self._layout, self._state)
        replay = task_type_named(workflow.spec.task_type).workflow
        with Context(engine) as ctx:
            expected = anyio.run(with_translation, replay, ctx, backend="trio")
        if not isinstance(expected, Report):
            yield from differences(
                workflow.upshot.result, StoredValue.of(expected).data, "the result"
            )
            return
        for name, model in _STATE_FILES.items():
            if (path := self._layout.state_file(name)) not in engine.artifacts:
                continue
            recomputed = model.model_validate_json(engine.artifacts[path])
            yield from document_differences(read_model(path, model), recomputed, path.name)
        stored = read_model(self._layout.report_data, Report)
        yield from document_differences(stored, expected, "report")

    def _renderings(self) -> Iterator[str]:
        data = self._layout.report_data
        if not data.exists():
            return
        report = read_model(data, Report)
        if report.meta.okstra_version != VERSION:
            return  # Another version may lay the same data out differently.
        for name, text in renderings(report, REPORT_FORMATS).items():
            path = beside(data, name)
            if report.implementation_planning and path.suffix == ".md" and path.is_file():
                require_unedited(
                    read_plan(data), PlanMarkdown.read(data)
                )  # But for its front matter.
            elif (self._state.workflow or path.exists()) and _text(path) != text:
                yield f"{path.name} is missing, or is not what its data renders to"

    def _checkpoints(self) -> Iterator[str]:
        required = []
        if (workflow := self._state.workflow) and self._state.has_report:
            required = checkpoints.required_of({job.plan.duty_id for job in workflow.jobs.values()})
        ran = [job.id for job in self._analysts if job.batch and job.attempt and not job.is_open]
        yield from checkpoints.checkpoint_faults(self._events, analysts=ran, required=required)


def _text(path: Path) -> str | None:
    return path.read_bytes().decode(errors="replace") if path.is_file() else None
