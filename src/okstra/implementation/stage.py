"""Runs one stage: an executor works, okstra checks, and a fix run gets whatever fails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

from okstra.contracts.base import Status
from okstra.contracts.findings import ReportedFinding
from okstra.contracts.goal import Choice
from okstra.contracts.receipt import Evidence
from okstra.contracts.workflow_spec import Role
from okstra.implementation.answers import Work, read_work
from okstra.implementation.base_checks import check_base
from okstra.implementation.conformance_gate import check_conformance
from okstra.implementation.prompts import bodies
from okstra.implementation.reviewing import review
from okstra.implementation.rules.fixes.named_tests import named_commands, updated_tests
from okstra.implementation.rules.goals.judging import describe_failure
from okstra.implementation.stage_state import StageState, StageStopped
from okstra.util.text import join_limited, one_line, pluralize
from okstra.workflow.results import read_result

_OUTPUT_TAIL_BYTES = 4 * bodies.MAX_OUTPUT + 4
"""More than a prompt shows, even in four-byte characters, so that it can say what was cut."""


class StageRun:
    """Takes one stage from its base to a commit that passes, or to the reason why not."""

    def __init__(self, stage: StageState) -> None:
        self._stage, self._ctx, self._unit = stage, stage.ctx, stage.unit
        self._summaries: list[str] = []
        self._worker: str | None = None
        """The last agent that worked on the stage. The next one continues its session."""
        self._rewrites: list[str] = []
        """Where the last checks changed the work before they passed, as `ruff --fix` does."""
        self._may_block = not stage.ctx.is_version_1

    async def run(self, *, is_implemented: bool = False) -> None:
        """Run the stage, and leave its outcome in the `result` of its `StageState`."""
        with self._recording_a_stop():
            if not is_implemented:
                await self._implement()
            await self._prove()

    async def try_once(self) -> None:
        """Implement the stage and run its checks, with no review and no fix. `run` can go on."""
        stage, unit = self._stage, self._unit
        with self._recording_a_stop():
            await self._implement()
            await self._check()
            if (script := unit.conformance_script) and not unit.waiver:
                stage.add_check(*await self._ctx.checker.run(script, stage.isolation("discard")))

    @contextmanager
    def _recording_a_stop(self) -> Iterator[None]:
        try:
            yield
        except StageStopped as stop:
            self._stage.result.status, self._stage.result.message = "failed", str(stop)

    async def _implement(self) -> None:
        """Have the executor work. If there is a gap in knowledge, a scout closes it first."""
        if not self._ctx.is_version_1:
            await self._check_base()
        gap = self._unit.knowledge_gap
        if gap is None:
            work = await self._execute("implement", scouting=None, may_ask=True)
            gap = work.knowledge_gap if self._stage.commit == self._stage.base else None
        reason = f"a gap in knowledge was named: {one_line(gap)}" if gap else "no gap was named"
        await self._choose("scout", Choice(choice="scout", taken=bool(gap), reason=reason))
        if gap:
            await self._execute("implement-scouted", await self._scout(gap), may_ask=False)

    async def _check_base(self) -> None:
        """Run the stage's checks on its base. If that is the anchor, their results are reused."""
        stage = self._stage
        base = await check_base(
            self._ctx, stage.base, self._unit.checks, f"{stage.name}-base", looks_for_missing=False
        )
        stage.result.base_evidence = base.evidence
        stage.add_condition(*base.conditions)
        if base.obstacle:
            raise StageStopped(base.obstacle)

    async def _execute(self, name: str, scouting: str | None, *, may_ask: bool) -> Work:
        def body() -> str:
            before = self._with_output(self._stage.result.base_evidence)
            return bodies.implement(
                self._ctx.goal,
                self._unit,
                scouting,
                may_ask,
                before,
                may_block=self._may_block,
                shell=self._ctx.shell_of("implement"),
                reserved=self._ctx.reserved,
            )

        inputs = [self._stage.brief, scouting]
        return await self._work("implement", name, self._unit.title, body, inputs)

    async def _scout(self, gap: str) -> str | None:
        stage, body = self._stage, partial(bodies.scout, self._ctx.goal, self._unit, gap)
        job = await self._ctx.ask(
            "scout", f"{stage.name}-scout", stage.isolation("refuse"), body, gap, stage.may_write_in
        )
        stage.apply_audit(job)
        if job.status is not Status.COMPLETED:
            if not self._ctx.is_version_1:
                stage.notes.append(
                    f"{job.id} gave no answer ({job.reason}), so the gap stayed open"
                )
            return None
        # One character more than a prompt takes, so that the prompt can say that it was cut.
        kept = bodies.MAX_SCOUTING + 1
        return await read_result(self._ctx.kernel, job, str, lambda text: text[:kept])

    async def _prove(self) -> None:
        """Check and review the stage, with a fix run after each failure, until it passes."""
        stage, fixes_left = self._stage, self._ctx.spec.max_fixes
        for number in count(1):
            failed = await self._check() or await check_conformance(stage)
            blocking = [] if failed else await review(stage, number)
            if not (failed or blocking):
                stage.add_condition(*self._rewrites)
                return
            complaints = [f"review: {one_line(finding.summary)}" for finding in blocking]
            trouble = "; ".join([*map(describe_failure, failed), *complaints])
            if not fixes_left:
                spent = pluralize(number - 1, "fix run")
                fixes_left = await self._give_up(f"fix {number}", f"{trouble}, after {spent}")
            await self._choose(f"fix {number}", Choice(choice="fix", taken=True, reason=trouble))
            before, fixes_left = stage.commit, fixes_left - 1
            await self._fix(number, failed, blocking)
            if stage.commit == before:
                reason = f"{trouble}, and the fix run changed nothing"
                fixes_left = await self._give_up(f"fix {number + 1}", reason)

    async def _give_up(self, name: str, reason: str) -> int:
        """Stop the stage, or return how many more fix runs it gets if the user has retried."""
        kernel, stage = self._ctx.kernel, self._stage
        point = f"retries before {name} in {stage.name}"
        inputs = [stage.commit, stage.unit.checks]
        retries_then = await kernel.step(
            point, lambda: kernel.workflow_state.retries, returns=int, inputs=inputs
        )
        if retries_then < kernel.workflow_state.retries:
            return max(1, self._ctx.spec.max_fixes)
        await self._choose(name, Choice(choice="fix", taken=False, reason=reason))
        raise StageStopped(reason)

    async def _check(self) -> list[Evidence]:
        """Run the checks one at a time, so that each finds a clean commit. Return the failures."""
        stage, runs, rewrites = self._stage, [], []
        named = filter(self._ctx.checker.may_run, named_commands(stage.result.tests))
        for command in self._unit.checks or named:
            job, evidence = await self._ctx.checker.run(command, stage.isolation("discard"))
            stage.add_check(job, evidence)
            runs.append(evidence)
            written = job.audit.changed if job.audit else []
            if ours := [path for path in written if path in stage.result.changed]:
                rewrites.append(
                    f"`{one_line(command, 120)}` rewrote {join_limited(ours)} before it passed, "
                    "and the commit does not hold that"
                )
        self._rewrites = [] if self._ctx.is_version_1 else rewrites
        return [run for run in runs if not run.passed]

    async def _fix(
        self, number: int, failed: Sequence[Evidence], blocking: Sequence[ReportedFinding]
    ) -> None:
        def body() -> str:
            return bodies.fix(
                self._ctx.goal,
                self._unit,
                self._with_output(failed),
                blocking,
                self._summaries,
                before=self._stage.result.base_evidence,
                may_block=self._may_block,
                shell=self._ctx.shell_of(role),
                reserved=self._ctx.reserved,
            )

        self._stage.result.fix_runs = number
        role: Role = "fix" if number == 1 else "escalation"
        inputs = [self._stage.brief, [run.command for run in failed], blocking]
        await self._work(role, f"fix-{number}", f"Fix: {self._unit.title}", body, inputs)

    async def _work(
        self, role: Role, name: str, message: str, body: Callable[[], str], inputs: object
    ) -> Work:
        """Run an agent on the stage. If it is blocked, stop until the user has done something."""
        work, again = await self._ask(role, name, message, body, inputs), 0
        while work.blocked and self._may_block:
            again += 1
            if not await self._is_unblocked(f"{name} {again}", inputs):
                self._stage.result.blocked = work.blocked
                agent = "executor" if role == "implement" else "fix run"
                raise StageStopped(f"the {agent} is blocked: {work.blocked}")
            work = await self._ask(role, f"{name}-again-{again}", message, body, inputs)
        return work

    async def _is_unblocked(self, name: str, inputs: object) -> bool:
        """Whether the user has asked for another try since, or has revised the checks."""
        kernel, stage = self._ctx.kernel, self._stage
        point = f"block of {name} in {stage.name}"
        now = kernel.workflow_state.retries, self._unit.checks
        then = await kernel.step(
            point, lambda: now, returns=tuple[int, list[str]], inputs=[stage.commit, inputs]
        )
        return then != now

    def _with_output(self, checks: Sequence[Evidence]) -> list[tuple[Evidence, str]]:
        return [(run, self._ctx.checker.output_of(run, _OUTPUT_TAIL_BYTES)) for run in checks]

    async def _ask(
        self, role: Role, name: str, message: str, body: Callable[[], str], inputs: object
    ) -> Work:
        """Run one agent in the worktree, and add its answer to the result."""
        stage = self._stage
        where = stage.isolation("commit", one_line(message, 72))
        job = await self._ctx.ask(
            role, f"{stage.name}-{name}", where, body, inputs, stage.may_write_in, self._worker
        )
        self._worker = job.id
        stage.require_success(job)
        work = await read_result(self._ctx.kernel, job, Work, read_work)
        stage.result.summary = work.summary
        if self._ctx.goal.findings:
            stage.result.tests = updated_tests(stage.result.tests, work.tests)
        self._summaries.append(work.summary)
        return work

    async def _choose(self, name: str, choice: Choice) -> None:
        choice.stage = self._unit.stage
        await self._ctx.choose(f"{name} in {self._stage.name}", choice)
