"""Finds every fault in the content of a plan. The messages are sent back to its planner."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

from okstra.contracts.clarification import Clarification
from okstra.contracts.planning import Plan, Stage
from okstra.contracts.validation import Faults
from okstra.planning.rules.coverage import coverage_faults
from okstra.planning.rules.items import extract, item_size
from okstra.planning.rules.placeholders import placeholder_in
from okstra.planning.rules.places import PLAN, fault_at, repeats, texts_within
from okstra.planning.rules.salvage import while_readable
from okstra.planning.rules.surfaces import detect_surfaces
from okstra.planning.rules.tickets import ticket_faults
from okstra.util.errors import Fault
from okstra.util.scopes import entry_problem
from okstra.util.text import quoted

MAX_OPTIONS, MAX_NAME_CHARACTERS = 100, 500
MAX_ITEMS, MAX_ITEM_CHARACTERS = 5_000, 32_000_000


def plan_faults(
    plan: Plan,
    clarifications: Sequence[Clarification],
    task: str | None,
    *,
    raw: object = None,
    is_stored: bool = False,
) -> list[Fault]:
    """List the plan's faults. Without `task`, its headings and tickets are not checked.

    A plan from `salvage` needs the `raw` values that it was made from. Only a plan that `is_stored`
    may still wait for a question that has been answered.
    """
    if too_large := list(while_readable(_size_faults(plan))):
        return too_large  # The other rules could take minutes.
    values = plan.model_dump(include=set(Plan.model_fields)) if raw is None else raw
    faults = while_readable(
        placeholder_faults(values),
        _duplicate_faults(plan, clarifications),
        _option_faults(plan),
        _missing_parts(plan),
        _faults_of_stages(plan),
        _cycle_faults(plan),
        coverage_faults(plan, clarifications, task, is_stored=is_stored),
        _surface_faults(plan),
        _preparation_faults(plan, clarifications),
        ticket_faults(values, clarifications, task),
    )
    return list(faults)


def placeholder_faults(raw_plan: object) -> Iterator[Fault]:
    """Find placeholders. The plan comes as JSON values, so that even a malformed one is checked."""
    for place, text in texts_within(raw_plan):
        # Only a "contract:" source is free text. A heading is the task's, and may well be "TODO".
        is_source = place.endswith(".source")
        if is_source and not text.startswith("contract:"):
            continue
        own_words = text.removeprefix("contract:") if is_source else text
        is_path = ".writePaths[" in place or ".files[" in place
        if found := placeholder_in(own_words, is_path=is_path):
            advice = "write the real thing, or ask the user in clarificationItems"
            yield fault_at(place, f"{quoted(found)} is a placeholder; {advice}")


def _duplicate_faults(plan: Plan, clarifications: Sequence[Clarification]) -> Iterator[Fault]:
    names = {
        f"{PLAN}.optionCandidates[{{}}].name": [row.name for row in plan.option_candidates],
        f"{PLAN}.requirementCoverage[{{}}].id": [row.id for row in plan.requirement_coverage],
        f"{PLAN}.designPreparation[{{}}].id": [row.id for row in plan.design_preparation],
        f"{PLAN}.decisionDrafts[{{}}].id": [row.id for row in plan.decision_drafts],
        "clarificationItems[{}].id": [row.id for row in clarifications],
    }
    for place, values in names.items():
        yield from repeats(place, values)


def _option_faults(plan: Plan) -> Iterator[Fault]:
    options, guesser = dict.fromkeys(option.name for option in plan.option_candidates), Faults()
    named = {
        f"tradeoffMatrix[{n}].option": row.option for n, row in enumerate(plan.tradeoff_matrix)
    }
    for place, name in (named | {"recommendedOption.name": plan.recommended_option.name}).items():
        if name not in options:
            message = f"no option is named {quoted(name)}; use a name from optionCandidates"
            yield fault_at(place, message, guesser.guess(name, options))


def _missing_parts(plan: Plan) -> Iterator[Fault]:
    """Find the parts that are missing. A small plan may omit those that would state the obvious."""
    if len(plan.option_candidates) > 1 and not plan.tradeoff_matrix:
        yield fault_at("tradeoffMatrix", "missing; with several options, give a row for each")
    if len(plan.stages) > 1 and not plan.validation_checklist:
        yield fault_at("validationChecklist", "missing; a plan of several stages needs one")
    changes_data = any(row.kind == "stored-data" for row in plan.design_surface_coverage)
    if (len(plan.stages) > 1 or changes_data) and not plan.rollback:
        message = "missing; a plan that has several stages or touches stored data needs one"
        yield fault_at("rollback", message)


def _faults_of_stages(plan: Plan) -> Iterator[Fault]:
    numbers = {stage.stage for stage in plan.stages}
    for index, stage in enumerate(plan.stages):
        yield from while_readable(_order_faults(index, stage, numbers), _work_faults(index, stage))


def _order_faults(index: int, stage: Stage, numbers: set[int]) -> Iterator[Fault]:
    place = f"stages[{index}]"
    if stage.stage != index + 1:
        advice = "number the stages from 1, in order"
        yield fault_at(f"{place}.stage", f"found {stage.stage}, expected {index + 1}; {advice}")
    for position, needed in enumerate(stage.depends_on):
        if needed == stage.stage or needed not in numbers:
            what = "itself" if needed == stage.stage else f"stage {needed}, which is not there"
            message = f"stage {stage.stage} depends on {what}; name another stage, or none"
            yield fault_at(f"{place}.dependsOn[{position}]", message)


def _work_faults(index: int, stage: Stage) -> Iterator[Fault]:
    place = f"stages[{index}]"
    yield from _path_faults(f"{place}.writePaths", stage.write_paths)
    for position, step in enumerate(stage.steps):
        yield from _path_faults(f"{place}.steps[{position}].files", step.files)
    if (test := stage.conformance) and bool(test.script) == bool(test.exemption):
        yield fault_at(f"{place}.conformance", 'give exactly one of "script" and "exemption"')


def _path_faults(place: str, paths: Sequence[str]) -> Iterator[Fault]:
    for index, path in enumerate(paths):
        if problem := entry_problem(path):
            yield fault_at(f"{place}[{index}]", f"{quoted(path)} {problem}")


def _cycle_faults(plan: Plan) -> Iterator[Fault]:
    stages = plan.stages
    needs = {stage.stage: set(stage.depends_on) - {stage.stage} for stage in stages}
    positions = {stage.stage: index for index, stage in enumerate(stages)}
    while cycle := _some_cycle(needs):
        path = " -> ".join(map(str, [*cycle, cycle[0]]))
        yield fault_at(
            f"stages[{positions[cycle[0]]}].dependsOn",
            f"a dependency cycle, stages {path}; remove one of these dependencies",
        )
        for number in cycle:
            del needs[number]


def _some_cycle(needs: dict[int, set[int]]) -> list[int]:
    """Return one dependency cycle, starting at its lowest stage, or an empty list."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle: list[int] = error.args[1][:0:-1]
        start = cycle.index(min(cycle))
        return cycle[start:] + cycle[:start]
    return []


def _surface_faults(plan: Plan) -> Iterator[Fault]:
    rows = plan.design_surface_coverage
    numbers = {stage.stage for stage in plan.stages}
    designs = {design.id for design in plan.design_preparation}
    covered: set[tuple[int, str]] = set()
    for index, row in enumerate(rows):
        place = f"designSurfaceCoverage[{index}]"
        if row.stage not in numbers:
            yield fault_at(f"{place}.stage", f"there is no stage {row.stage}; name one that exists")
        if (row.stage, row.kind) in covered:
            yield fault_at(place, f"a second row for {row.kind} in stage {row.stage}; merge them")
        covered.add((row.stage, row.kind))
        for position, name in enumerate(row.preparation_ids):
            if name not in designs:
                message = f"designPreparation has no {quoted(name)}; add it, or cite another"
                yield fault_at(f"{place}.preparationIds[{position}]", message)
    for stage in plan.stages:
        for kind, trigger in detect_surfaces(stage):
            if (stage.stage, kind) not in covered:
                yield fault_at(
                    "designSurfaceCoverage",
                    f"stage {stage.stage} touches {kind} ({quoted(trigger)}) and has no row for "
                    f'it; add {{"stage": {stage.stage}, "kind": "{kind}"}} with the '
                    "preparationIds of the designPreparation items that settle it",
                )


def _preparation_faults(plan: Plan, clarifications: Sequence[Clarification]) -> Iterator[Fault]:
    questions = {question.id for question in clarifications}
    for index, design in enumerate(plan.design_preparation):
        if design.status == "needs-input" and design.clarification_id not in questions:
            yield fault_at(
                f"designPreparation[{index}].clarificationId",
                f'found {quoted(design.clarification_id)}, and "needs-input" needs the id of a '
                "question in clarificationItems",
            )


# The size of a plan


def _size_faults(plan: Plan) -> Iterator[Fault]:
    if (count := len(plan.option_candidates)) > MAX_OPTIONS:
        yield fault_at("optionCandidates", f"{count:,} options, and the limit is {MAX_OPTIONS}")
    for index, option in enumerate(plan.option_candidates):
        if len(option.name) > MAX_NAME_CHARACTERS:
            message = f"longer than the limit of {MAX_NAME_CHARACTERS} characters"
            yield fault_at(f"optionCandidates[{index}].name", message)
    if len(items := extract(plan)) > MAX_ITEMS:
        yield Fault(f"{len(items):,} items, and the limit is {MAX_ITEMS:,}; merge some", key=PLAN)
    elif any(size > MAX_ITEM_CHARACTERS for size in accumulate(map(item_size, items))):
        yield Fault(
            "its items, each with its stage and the designs that it cites, are longer than the "
            f"limit of {MAX_ITEM_CHARACTERS:,} characters; shorten those",
            key=PLAN,
        )
