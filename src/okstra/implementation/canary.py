"""The canary, which makes the changed files invalid to learn whether any check depends on them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from okstra.contracts.goal import StageGoal
from okstra.contracts.isolation import Isolation
from okstra.contracts.receipt import Canary, CanaryRun, Evidence, StageResult
from okstra.git.canary import INVALID_TEXT
from okstra.implementation.checking import CanaryFiles, conditions_from
from okstra.implementation.context import ImplementationContext
from okstra.implementation.rules.changes.canary import canary_paths, rejects
from okstra.implementation.rules.goals.judging import checks_due, describe_failure
from okstra.util.scopes import covers
from okstra.util.text import join_limited


async def run_canary(
    ctx: ImplementationContext, commit: str, results: Sequence[StageResult], bypass: str
) -> tuple[Canary, list[str]]:
    """Run the canary on `commit`, which holds the stages of `results`. Also return its conditions.

    Each stage's files are broken on their own, so that a tested stage vouches for no other.
    With a `bypass` of the redirect, only a check that runs the changed Python code can catch it.
    """
    if not ctx.spec.canary:
        return Canary(commit=commit, skipped=True), []
    kernel, done = ctx.kernel, {result.stage: result for result in results}
    units = [unit for unit in ctx.goal.units if unit.stage in done]
    checks = checks_due(ctx.goal, done)

    def find_paths() -> dict[int, list[str]]:
        diffs = ctx.repository.diff(ctx.place.anchor, commit)
        of_stages = {
            unit.stage: [
                diff for diff in diffs if _changed_by(unit, done[unit.stage], diff.path, units)
            ]
            for unit in units
        }
        return {stage: canary_paths(own, checks) for stage, own in of_stages.items() if own}

    inputs = [commit, kernel.generation]
    paths = await kernel.step(
        "files of the canary", find_paths, returns=dict[int, list[str]], inputs=inputs
    )
    canary, conditions = Canary(commit=commit), list[str]()
    folder = Path(f"{ctx.place.folder}-canary-{kernel.layout.seq}")
    where = ctx.checker.detached(folder, commit)
    for unit in (unit for unit in units if unit.stage in paths):
        files = CanaryFiles(paths[unit.stage], keeps_syntax=bool(bypass))
        trial = _CanaryTrial(ctx, where, files)
        canary.runs.append(await trial.run(unit.stage, [*dict.fromkeys([*unit.checks, *checks])]))
        conditions += trial.conditions
    await ctx.release(folder, commit)
    if bypass and any(run.result == "missed" for run in canary.runs):
        conditions.insert(0, bypass)
    return canary, [*_conditions(canary, units, has_stages=len(ctx.goal.units) > 1), *conditions]


class _CanaryTrial:
    """Runs the checks with one stage's files made invalid, until one of them notices."""

    def __init__(self, ctx: ImplementationContext, where: Isolation, files: CanaryFiles) -> None:
        self._ctx, self._where, self._files = ctx, where, files
        self.conditions: list[str] = []

    async def run(self, stage: int, checks: Sequence[str]) -> CanaryRun:
        run = CanaryRun(stage=stage, paths=self._files.paths, result="missed", evidence=[])
        if not run.paths:
            return run.model_copy(update={"result": "inconclusive"})
        for count, command in enumerate(checks, 1):
            run.evidence.append(evidence := await self._check(command, self._files))
            if evidence.passed:
                continue
            run.result = "inconclusive"
            if evidence.exit_code is None:
                continue
            if not await self._blames_the_files(evidence):
                run.controls.append(await self._control(checks[:count]))
                if not run.controls[-1].passed:
                    continue
            run.result = "caught"
            break
        return run

    async def _control(self, checks: Sequence[str]) -> Evidence:
        """Run the checks on valid files, and return the last. It may need what the others build."""
        untouched = self._files._replace(is_control=True)
        return [await self._check(command, untouched) for command in checks][-1]

    async def _check(self, command: str, files: CanaryFiles) -> Evidence:
        job, evidence = await self._ctx.checker.run(command, self._where, canary=files)
        self.conditions += conditions_from(job)
        return evidence

    async def _blames_the_files(self, check: Evidence) -> bool:
        """Whether the output names the invalid files, in which case no control run is needed."""

        def search() -> bool:
            output = self._ctx.checker.output_of(check)
            return INVALID_TEXT.strip() in output or rejects(output, self._files.paths)

        return await self._ctx.shared.step(
            f"canary in {check.log_path}", search, returns=bool, inputs=check.output_digest
        )


def _changed_by(
    unit: StageGoal, result: StageResult, path: str, units: Sequence[StageGoal]
) -> bool:
    """Whether a stage changed that path. Without a list of its changes, its scope decides."""
    if len(units) == 1:
        return True
    return path in result.changed if result.changed else covers(unit.write_paths, path)


def _conditions(canary: Canary, units: Sequence[StageGoal], *, has_stages: bool) -> Iterator[str]:
    runs = {run.stage: run for run in canary.runs}
    for unit in units:
        prefix = f"stage {unit.stage}: " if has_stages else ""
        run = runs.get(unit.stage)
        if run is None and unit.write_paths:
            yield f"{prefix}nothing was changed: its checks pass without it"
        elif run and run.result == "missed":
            yield (
                f"{prefix}no check depends on the change: "
                f"all of them still pass with {join_limited(run.paths)} made invalid"
            )
        elif run and run.result == "inconclusive":
            cause = _why_inconclusive(run)
            yield f"{prefix}the canary did not show that a check depends on the change: {cause}"


def _why_inconclusive(run: CanaryRun) -> str:
    if run.controls:
        return f"{describe_failure(run.controls[0])} in the copy even with the files left valid"
    unended = (describe_failure(check) for check in run.evidence if not check.passed)
    return next(unended, "none of the changed files can be made invalid")
