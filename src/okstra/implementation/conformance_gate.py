"""A stage's conformance gate, and the files from which `okstra conformance` decides it again."""

from collections.abc import Sequence
from functools import partial

from okstra.contracts.conformance import Manifest, ManifestEntry, StageQaResult
from okstra.contracts.goal import StageGoal
from okstra.contracts.receipt import Evidence, StageResult
from okstra.implementation.context import ImplementationContext
from okstra.implementation.rules.conformance import decide, entry_for
from okstra.implementation.stage_state import StageState, StageStopped


async def conform(bench: StageState) -> list[Evidence]:
    """Return the script's run if it has failed, so that a fix run can take it up."""
    shop, unit, result = bench.shop, bench.unit, bench.result
    if not _has_gate(unit):
        return []
    entry = _entry(shop, unit, result)
    result.conformance = decide(entry, None)
    if unit.conformance_script and not result.conformance.ok:
        job, run = await shop.checker.run(unit.conformance_script, bench.isolation("discard"))
        bench.take_in_check(job, run)
        name, read = f"verdict of {job.id} on {bench.name}", partial(shop.checker.qa_result, run)
        said = await shop.shared.step(name, read, returns=StageQaResult, inputs=run)
        result_file = shop.kernel.layout.conformance / entry.result_name
        await shop.kernel.write_artifact(result_file, said.model_dump_json(indent=1) + "\n")
        result.conformance = decide(entry, said)
        if not result.conformance.ok:
            return [run]
    if not result.conformance.ok:
        raise StageStopped(
            f"conformance: {result.conformance.message}. To go on without it, run "
            f"`okstra goal revise --stage {unit.stage} --waive REASON`, and resume"
        )
    if result.conformance.conditional:
        bench.add_condition(f"conformance: {result.conformance.message}")
    return []


async def write_manifest(shop: ImplementationContext, results: Sequence[StageResult]) -> None:
    units = {unit.stage: unit for unit in shop.goal.units if _has_gate(unit)}
    entries = [
        _entry(shop, units[result.stage], result)
        for result in results
        if result.stage in units and not result.done_in
    ]
    if entries:
        text = Manifest(entries=entries).model_dump_json(indent=1, exclude_none=True)
        await shop.kernel.write_artifact(
            shop.kernel.layout.conformance / "manifest.json", text + "\n"
        )


def _has_gate(unit: StageGoal) -> bool:
    return bool(unit.conformance_script or unit.exemption)


def _entry(shop: ImplementationContext, unit: StageGoal, result: StageResult) -> ManifestEntry:
    kernel = shop.kernel
    return entry_for(
        unit,
        task_key=kernel.layout.task_key,
        changed_paths=result.changed,
        declared_at=kernel.began_at,
    )
