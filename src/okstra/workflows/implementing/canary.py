"""The canary: checks that still pass once the change is made invalid have not tested it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from okstra.contracts.goal import Unit
from okstra.contracts.receipt import Canary, CanaryRun, StageResult
from okstra.rules.changes.canary import canary_paths
from okstra.rules.goals.judging import checks_due, describe_failure
from okstra.rules.scopes import covers
from okstra.rules.text import listed
from okstra.workflows.implementing.checking import doubts_about
from okstra.workflows.implementing.workshop import Workshop


async def run_canary(
    shop: Workshop, commit: str, results: Sequence[StageResult]
) -> tuple[Canary, list[str]]:
    """Return it with its conditions. `results` are the stages that `commit` holds.

    Each stage's files take a turn, so that a tested stage does not vouch for an untested one.
    """
    if not shop.terms.canary:
        return Canary(commit=commit, skipped=True), []
    steps, done = shop.steps, {result.stage: result for result in results}
    units = [unit for unit in shop.goal.units if unit.stage in done]
    checks = checks_due(shop.goal, done)

    def find_paths() -> dict[int, list[str]]:
        diffs = shop.repository.diff(shop.place.anchor, commit)
        of_stages = {
            unit.stage: [diff for diff in diffs if _is_of(unit, done[unit.stage], diff.path, units)]
            for unit in units
        }
        return {stage: canary_paths(own, checks) for stage, own in of_stages.items() if own}

    inputs = [commit, steps.generation]
    paths = await steps.fact("files of the canary", inputs, dict[int, list[str]], find_paths)
    canary, conditions = Canary(commit=commit), list[str]()
    folder = Path(f"{shop.place.folder}-canary-{steps.layout.seq}")
    where = shop.checker.detached(folder, commit)
    for unit in (unit for unit in units if unit.stage in paths):
        run = CanaryRun(stage=unit.stage, paths=paths[unit.stage], result="missed", evidence=[])
        canary.runs.append(run)
        for command in dict.fromkeys([*unit.checks, *checks] if run.paths else []):
            job, evidence = await shop.checker.run(command, where, invalid=run.paths)
            run.evidence.append(evidence)
            conditions += doubts_about(job)
            if evidence.exit_code is None:
                run.result = "inconclusive"
            elif not evidence.passed:
                run.result = "caught"
                break
        if not run.paths:
            run.result = "inconclusive"
    await shop.release(folder, commit)
    return canary, [*_conditions(canary, units, has_stages=len(shop.goal.units) > 1), *conditions]


def _is_of(unit: Unit, result: StageResult, path: str, units: Sequence[Unit]) -> bool:
    """A stage that an earlier run did, or that was worked on again, is known by its scope."""
    if len(units) == 1:
        return True
    return path in result.changed if result.changed else covers(unit.write_paths, path)


def _conditions(canary: Canary, units: Sequence[Unit], *, has_stages: bool) -> Iterator[str]:
    runs = {run.stage: run for run in canary.runs}
    for unit in units:
        prefix = f"stage {unit.stage}: " if has_stages else ""
        run = runs.get(unit.stage)
        if run is None and unit.write_paths:
            yield f"{prefix}nothing was changed: its checks pass without it"
        elif run and run.result == "missed":
            yield (
                f"{prefix}no check depends on the change: "
                f"all of them still pass with {listed(run.paths)} made invalid"
            )
        elif run and run.result == "inconclusive":
            unended = [describe_failure(check) for check in run.evidence if not check.passed]
            cause = unended[0] if unended else "none of the changed files can be made invalid"
            yield f"{prefix}the canary did not show that a check depends on the change: {cause}"
