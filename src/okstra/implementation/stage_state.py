"""One stage's worktree: where its jobs run, and what their audits add up to."""

from pathlib import Path
from typing import Literal

from okstra.contracts.base import Reason, Status
from okstra.contracts.goal import StageGoal
from okstra.contracts.isolation import Isolation
from okstra.contracts.receipt import Evidence, StageResult
from okstra.implementation.checking import conditions_from, never_started
from okstra.implementation.context import ImplementationContext
from okstra.journal.state import JobState
from okstra.util.scopes import overlap


class StageStopped(Exception):
    """Raised when a stage has failed, with the reason. The other stages go on."""


class StageState:
    """One stage while it is worked on: its worktree, its commits, and its result so far."""

    def __init__(
        self, ctx: ImplementationContext, unit: StageGoal, base: str, candidate: int | None = None
    ) -> None:
        self.ctx, self.unit, self.base, self.commits = ctx, unit, base, [base]
        self.name = f"s{unit.stage}-c{candidate}" if candidate else f"s{unit.stage}"
        self.folder = Path(f"{ctx.place.folder}-{self.name}")
        self.notes: list[str] = []
        self.budget_message: str | None = None
        """What the budget said, if it has stopped one of the stage's jobs."""
        self.result = StageResult(
            stage=unit.stage,
            title=unit.title,
            status="done",
            branch=f"{ctx.place.branch}-{self.name}",
            base_commit=base,
            head_commit=base,
        )

    @property
    def commit(self) -> str:
        return self.commits[-1]

    @property
    def brief(self) -> object:
        """What the stage's agents are told to do, as the input of their steps."""
        return self.ctx.goal.brief_of(self.unit)

    @property
    def _write_scope(self) -> list[str]:
        """The stage's own paths, and those that its agents have declared since."""
        return [*self.unit.write_paths, *(edit.path for edit in self.result.out_of_plan_edits)]

    def may_write_in(self, folder: str) -> bool:
        return overlap(self._write_scope, [f"{folder}/"])

    def isolation(
        self, changes: Literal["commit", "refuse", "discard"], message: str = ""
    ) -> Isolation:
        """Describe the stage's worktree for a job, with what becomes of the job's changes."""
        return Isolation(
            folder=str(self.folder),
            branch=self.result.branch,
            base=self.commit,
            writes=self._write_scope if changes == "commit" else [],
            changes=changes,
            may_declare=changes == "commit",
            message=message,
            cleans_up=changes == "commit" and not self.ctx.is_version_1,
            setup=self.ctx.setup,
        )

    def apply_audit(self, job: JobState) -> None:
        """Add a job's audit to the result. A violation, a budget or a limit stops the stage."""
        result, audit = self.result, job.audit
        self.add_condition(*conditions_from(job))
        if audit:
            self.notes += audit.notes
            result.violations += audit.violations
            result.out_of_plan_edits += audit.out_of_plan_edits
            if job.plan.isolation and job.plan.isolation.changes == "commit":
                self.commits.append(audit.commit)
                result.head_commit = audit.commit
                result.changed = sorted({*result.changed, *audit.changed})
        if job.reason is Reason.WRITE_VIOLATION:
            raise StageStopped(
                f"{job.id}: {job.reason}: {job.message}. "
                f"The work is kept on {result.branch}, and is not merged"
            )
        if job.reason is Reason.BUDGET:
            self.budget_message = job.message
            raise StageStopped(job.message)
        if job.hold:
            raise StageStopped(f"{job.id}: {job.reason}: {job.message}")

    def add_check(self, job: JobState, evidence: Evidence) -> None:
        """Add a check's run to the result. One that could not start stops the stage."""
        self.apply_audit(job)
        if never_started(job):
            self.require_success(job)
        if evidence not in self.result.evidence:
            self.result.evidence.append(evidence)

    def require_success(self, job: JobState) -> None:
        self.apply_audit(job)
        if job.status is not Status.COMPLETED:
            raise StageStopped(f"{job.id}: {job.reason}: {job.message}")

    def add_condition(self, *conditions: str) -> None:
        self.result.conditions = list(dict.fromkeys([*self.result.conditions, *conditions]))
