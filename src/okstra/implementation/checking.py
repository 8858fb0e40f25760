"""Runs a check on a commit, once, and records its result as evidence."""

import hashlib
import json
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.base import Reason, Status
from okstra.contracts.conformance import StageQaResult
from okstra.contracts.findings import Expectation
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import Isolation, WorktreeSetup
from okstra.contracts.receipt import Evidence
from okstra.contracts.workflow_spec import ReproductionSandbox
from okstra.git.redirect import keeping_redirect
from okstra.implementation.rules.conformance import read_qa_output
from okstra.implementation.rules.goals.judging import checks_due
from okstra.implementation.shared_steps import SharedSteps
from okstra.journal.retry import RETRIES_AFTER_A_LOSS
from okstra.journal.state import JobState, WorkflowState
from okstra.review.reproduction_sandbox import confined, prepare_sandbox
from okstra.util import files
from okstra.util.text import digest_of, join_limited
from okstra.workflow.context import Context
from okstra.workflow.jobs import JobSetup

_MAX_OUTPUT_BYTES = 256 * 2**20
_QA_OUTPUT_BYTES = 16 * 2**20
_EVIDENCE, _CANARY = "evidence of ", "result of "


class HeadChecks(NamedTuple):
    """The results of the checks on a branch's head, and the conditions that they come with."""

    evidence: list[Evidence]
    conditions: list[str]


class CanaryFiles(NamedTuple):
    """The files that a canary run makes invalid in its worktree, and how it does so."""

    paths: list[str]
    keeps_syntax: bool
    is_control: bool = False
    """The files stay as they are, to show that it was they that made a check fail."""


def recorded_evidence(workflow: WorkflowState) -> list[Evidence]:
    facts = workflow.facts.items()
    return [
        Evidence.model_validate(fact.value) for name, fact in facts if name.startswith(_EVIDENCE)
    ]


def conditions_from(job: JobState) -> list[str]:
    """Report changes outside a job's worktree. They may be the user's, so they fail nothing."""
    changes = [
        *(job.audit.unattributed if job.audit else []),
        *(job.batch.unattributed if job.batch else []),
    ]
    if not changes:
        return []
    return [
        f"changed outside the worktree while {job.id} ran, by you or by it: {join_limited(changes)}"
    ]


def never_started(job: JobState) -> bool:
    """Whether a check never ran. It then says nothing of the commit, and no agent can help."""
    return job.status in (Status.CANCELLED, Status.NOT_RUN) or job.reason is Reason.DID_NOT_LAUNCH


class Checker:
    """Runs a goal's checks as steps of a workflow, and records the evidence.

    With a `sandbox`, any command that is not the user's own runs in that, or not at all.
    """

    def __init__(
        self,
        kernel: Context,
        goal: Goal,
        prefix: str,
        setup: WorktreeSetup,
        sandbox: ReproductionSandbox | None = None,
    ) -> None:
        self._kernel, self._goal, self._prefix, self._setup = kernel, goal, prefix, setup
        self._scripts = goal.conformance_scripts
        self._shared, self._sandbox = SharedSteps(kernel), sandbox

    def is_users(self, command: str) -> bool:
        """Whether the user gave this check. A later pass of a fix also has an executor's."""
        return command in (self._kernel.workflow_state.goal or self._goal).checks

    def may_run(self, command: str) -> bool:
        """Whether the command can run: one that an agent named may need a sandbox."""
        return self._sandbox is None or bool(self._sandbox.program) or self.is_users(command)

    def detached(self, folder: Path, commit: str) -> Isolation:
        """Describe a worktree for checks alone, on no branch."""
        return Isolation(
            folder=str(folder), branch=None, base=commit, changes="discard", setup=self._setup
        )

    async def run(
        self, command: str, where: Isolation, *, canary: CanaryFiles | None = None
    ) -> tuple[JobState, Evidence]:
        """Run a check on `where.base`. The same command on the same commit runs only once.

        The result of a `canary` run is no evidence for the commit.
        """
        spec = self._kernel.spec
        duty = "conformance" if command in self._scripts else "check"
        duty, record = ("canary", _CANARY) if canary else (duty, _EVIDENCE)
        subject = json.dumps([command, *canary]) if canary else command
        inputs: list[object] = [where.base, subject]
        if spec.workflow_version > 1:  # From then on, a resume may bring another set-up.
            inputs.append(self._setup)
        job_id = f"{duty}-{where.base[:10]}-{digest_of(subject)[:8]}"
        sandbox = None if self.is_users(command) else self._sandbox
        scratch = self._kernel.layout.checkouts / job_id
        shell = ["/bin/sh", "-c", keeping_redirect(command)]
        setup = JobSetup(
            prepare=partial(prepare_sandbox, scratch) if sandbox else None,
            cwd=str(Path(where.folder, self._prefix)),
            isolation=where,
            in_own_checkout=True,
            invalid_paths=canary.paths if canary and not canary.is_control else None,
            keeps_syntax=bool(canary and canary.keeps_syntax),
            expects=Expectation(kind="any-exit"),
        )

        async def check() -> tuple[JobState, Evidence]:
            result = await self._kernel.run(
                job_id,
                confined(shell, sandbox, Path(where.folder), scratch),
                role=duty,
                duty_id=duty,
                dispatch_kind=duty,
                max_log_bytes=_MAX_OUTPUT_BYTES,
                retries=RETRIES_AFTER_A_LOSS,
                inputs=inputs,
                setup=setup,
            )
            job = result.job
            return job, await self._kernel.step(
                record + job.id,
                lambda: self._evidence(command, where.base, job),
                returns=Evidence,
                inputs=[job.attempt, job.status],
            )

        return await self._shared.once(job_id, check)  # Two stages may stand on one commit.

    async def run_on_head(self, commit: str, done: Collection[int], folder: Path) -> HeadChecks:
        """Run the checks of the stages in `done`, in a worktree that no agent has touched."""
        where, found = self.detached(folder, commit), HeadChecks([], [])
        for command in checks_due(self._goal, done):
            job, evidence = await self.run(command, where)
            found.evidence.append(evidence)
            if job.plan.isolation and job.plan.isolation.branch is None:  # Else a stage has them.
                found.conditions.extend(conditions_from(job))
        return found

    def _evidence(self, command: str, commit: str, job: JobState) -> Evidence:
        layout, digest = self._kernel.layout, hashlib.sha256()
        log = layout.worker(job.id).log
        if (layout.root / log).is_file():
            with (layout.root / log).open("rb") as output:
                digest = hashlib.file_digest(output, "sha256")
        evidence = Evidence(
            command=command,
            commit=commit,
            exit_code=job.exit_code if job.status is Status.COMPLETED else None,
            message=job.message,
            output_digest=digest.hexdigest(),
            log_path=log,
        )
        if evidence.passed and command in self._scripts:
            overall = self.qa_result(evidence).overall
            evidence.message = None if overall == "PASS" else f"its QA-RESULT is {overall}"
        return evidence

    def output_of(self, run: Evidence, max_bytes: int = 64_000) -> str:
        """Read the end of what a check printed. It blocks."""
        return files.read_tail(self._kernel.layout.root / run.log_path, max_bytes)

    def qa_result(self, run: Evidence) -> StageQaResult:
        output = self.output_of(run, _QA_OUTPUT_BYTES)
        return read_qa_output(output, run.exit_code).model_copy(update={"commit": run.commit})
