"""Whether the coverage rows tie each requirement to the plan, and each stage to a requirement."""

from collections.abc import Iterator, Mapping, Sequence

from okstra.contracts.planning import Clarification, Plan, Requirement
from okstra.errors import Fault
from okstra.rules.plans.places import PLAN, fault_at, repeats
from okstra.rules.plans.references import ReferenceReader, References
from okstra.rules.plans.sources import source_faults
from okstra.rules.text import quoted

_HOW_TO_CITE = 'name a real stage ("Stage 2"), step ("Stage 2, step 1") or option (by its name)'


def coverage_faults(
    plan: Plan, clarifications: Sequence[Clarification], task: str | None
) -> Iterator[Fault]:
    yield from source_faults(plan.requirement_coverage, task)
    questions = {question.id: question for question in clarifications}
    decisions = {draft.id for draft in plan.decision_drafts} | set(questions)
    reader = ReferenceReader(plan)
    cited: set[int] = set()
    for index, row in enumerate(plan.requirement_coverage):
        place = f"requirementCoverage[{index}]"
        references = reader.read(row.covered_by)
        cited |= references.stages
        yield from _decision_faults(place, row, decisions)
        if row.status == "documented-deviation":
            yield from _deviation_faults(place, row, questions)
            continue
        if row.status == "covered":
            yield from _reference_faults(f"{place}.coveredBy", row, references)
        elif row.blocked_by and row.blocked_by not in questions:
            yield fault_at(f"{place}.status", _no_such_question(row.blocked_by))
        if row.approval_disposition not in (None, "accepted", row.status):
            advice = f'only a deviation is blocked here; set status to "{row.approval_disposition}"'
            yield fault_at(f"{place}.approvalDisposition", advice)
    for index, stage in enumerate(plan.stages):
        if stage.stage not in cited:
            yield fault_at(
                f"stages[{index}]",
                f'no requirement cites stage {stage.stage}; write "Stage {stage.stage}" in the '
                "coveredBy of one that it serves, or drop the stage",
            )


def _reference_faults(place: str, row: Requirement, references: References) -> Iterator[Fault]:
    for name in references.unknown:
        yield fault_at(place, f"the plan has no {quoted(name)}; {_HOW_TO_CITE}")
    if not references.unknown and not references.names_something:
        yield fault_at(place, f"{quoted(row.covered_by)} names no part of the plan; {_HOW_TO_CITE}")


def _decision_faults(place: str, row: Requirement, decisions: set[str]) -> Iterator[Fault]:
    yield from repeats(f"{PLAN}.{place}.decisionRefs[{{}}]", row.decision_refs)
    for index, name in enumerate(row.decision_refs):
        if name not in decisions:
            message = f"{quoted(name)} is in neither decisionDrafts nor clarificationItems"
            yield fault_at(f"{place}.decisionRefs[{index}]", f"{message}; add it, or cite another")


def _deviation_faults(
    place: str, row: Requirement, questions: Mapping[str, Clarification]
) -> Iterator[Fault]:
    if not row.covered_by.strip():
        yield fault_at(f"{place}.coveredBy", "a deviation must say here what is done instead")
    if not row.decision_refs:
        yield fault_at(f"{place}.decisionRefs", "a deviation must cite a D-NNNN or C-NNN here")
    if problem := _disposition_problem(row, questions):
        yield fault_at(f"{place}.approvalDisposition", problem)


def _disposition_problem(row: Requirement, questions: Mapping[str, Clarification]) -> str | None:
    if row.approval_disposition is None:
        return 'a deviation needs "accepted" or "blocked C-NNN" here'
    if row.blocked_by is None:
        cited = (questions[name] for name in row.decision_refs if name in questions)
        if any(q.status != "open" and (q.user_input or "").strip() for q in cited):
            return None
        return (
            '"accepted" needs a clarification in decisionRefs that the user has answered; '
            'ask one, and write "blocked C-NNN"'
        )
    if row.blocked_by not in questions:
        return _no_such_question(row.blocked_by)
    if not questions[row.blocked_by].blocks_approval:
        return (
            f"{row.blocked_by} is not an open question that blocks approval; "
            'name one that is, or write "accepted" if its answer accepts the deviation'
        )
    return None


def _no_such_question(name: str) -> str:
    return f"there is no clarification {name}; add the question to clarificationItems"
