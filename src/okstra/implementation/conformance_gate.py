"""A stage's conformance gate, and the files from which `okstra conformance` decides it again."""

from collections.abc import Sequence
from functools import partial

from okstra.contracts.conformance import Manifest, ManifestEntry, StageQaResult
from okstra.contracts.goal import StageGoal
from okstra.contracts.receipt import Evidence, StageResult
from okstra.implementation.context import ImplementationContext
from okstra.implementation.rules.conformance import decide, entry_for
from okstra.implementation.stage_state import StageState, StageStopped


async def check_conformance(stage: StageState) -> list[Evidence]:
    """Run a stage's conformance gate. If its script fails, return that run for a fix run to see."""
    ctx, unit, result = stage.ctx, stage.unit, stage.result
    if not _has_gate(unit):
        return []
    entry = _entry(ctx, unit, result)
    result.conformance = decide(entry, None)
    if unit.conformance_script and not result.conformance.ok:
        job, run = await ctx.checker.run(unit.conformance_script, stage.isolation("discard"))
        stage.add_check(job, run)
        name, read = f"verdict of {job.id} on {stage.name}", partial(ctx.checker.qa_result, run)
        said = await ctx.shared.step(name, read, returns=StageQaResult, inputs=run)
        result_file = ctx.kernel.layout.conformance / entry.result_name
        await ctx.kernel.write_artifact(result_file, said.model_dump_json(indent=1) + "\n")
        result.conformance = decide(entry, said)
        if not result.conformance.ok:
            return [run]
    if not result.conformance.ok:
        raise StageStopped(
            f"conformance: {result.conformance.message}. To go on without it, run "
            f"`okstra goal revise --stage {unit.stage} --waive REASON`, and resume"
        )
    if result.conformance.conditional:
        stage.add_condition(f"conformance: {result.conformance.message}")
    return []


async def write_manifest(ctx: ImplementationContext, results: Sequence[StageResult]) -> None:
    units = {unit.stage: unit for unit in ctx.goal.units if _has_gate(unit)}
    entries = [
        _entry(ctx, units[result.stage], result)
        for result in results
        if result.stage in units and not result.done_in
    ]
    if entries:
        text = Manifest(entries=entries).model_dump_json(indent=1, exclude_none=True)
        await ctx.kernel.write_artifact(
            ctx.kernel.layout.conformance / "manifest.json", text + "\n"
        )


def _has_gate(unit: StageGoal) -> bool:
    return bool(unit.conformance_script or unit.exemption)


def _entry(ctx: ImplementationContext, unit: StageGoal, result: StageResult) -> ManifestEntry:
    kernel = ctx.kernel
    return entry_for(
        unit,
        task_key=kernel.layout.task_key,
        changed_paths=result.changed,
        declared_at=kernel.began_at,
    )
