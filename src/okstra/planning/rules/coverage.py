"""Checks that a plan covers each requirement, and that each of its stages serves one."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from okstra.contracts.clarification import Clarification
from okstra.contracts.planning import Plan, Requirement
from okstra.planning.rules.places import PLAN, fault_at, repeats
from okstra.planning.rules.references import ReferenceReader
from okstra.planning.rules.salvage import while_readable
from okstra.planning.rules.sources import source_faults
from okstra.util.errors import Fault
from okstra.util.text import quoted

_HOW_TO_CITE = 'name a real stage ("Stage 2"), step ("Stage 2, step 1") or option (by its name)'


def coverage_faults(
    plan: Plan, clarifications: Sequence[Clarification], task: str | None, *, is_stored: bool
) -> Iterator[Fault]:
    return while_readable(
        source_faults(plan, task),
        _citation_faults(plan),
        _standing_faults(plan, clarifications, is_stored),
        _uncited_stages(plan),
    )


def binding_requirements(plan: Plan) -> list[str]:
    """List the requirements that the task or a rule imposes, by id. No repair may drop them."""
    rows = plan.requirement_coverage
    return [row.id for row in rows if row.source.partition(":")[0].strip() != "derived"]


def dropped_requirements(plan: Plan, binding: Collection[str]) -> Iterator[Fault]:
    present = {row.id for row in plan.requirement_coverage}
    for name in (name for name in binding if name not in present):
        advice = 'put its row back, and cover it, mark it a "gap" or ask the user'
        yield fault_at("requirementCoverage", f"a repair may not drop {name}; {advice}")


def _citation_faults(plan: Plan) -> Iterator[Fault]:
    reader = ReferenceReader(plan)
    for index, row in enumerate(plan.requirement_coverage):
        yield from while_readable(_reference_faults(f"requirementCoverage[{index}]", row, reader))


def _standing_faults(
    plan: Plan, clarifications: Sequence[Clarification], is_stored: bool
) -> Iterator[Fault]:
    questions = {question.id: question for question in clarifications}
    decisions = {draft.id for draft in plan.decision_drafts} | set(questions)
    for index, row in enumerate(plan.requirement_coverage):
        place = f"requirementCoverage[{index}]"
        yield from while_readable(
            _decision_faults(place, row, decisions),
            _status_faults(place, row, questions, is_stored),
        )


def _uncited_stages(plan: Plan) -> Iterator[Fault]:
    reader, rows = ReferenceReader(plan), plan.requirement_coverage
    cited = {number for row in rows for number in reader.read(row.covered_by).stages}
    for index, stage in enumerate(plan.stages):
        if stage.stage not in cited:
            yield fault_at(
                f"stages[{index}]",
                f'no requirement cites stage {stage.stage}; write "Stage {stage.stage}" in the '
                "coveredBy of one that it serves, or drop the stage",
            )


def _status_faults(
    place: str, row: Requirement, questions: Mapping[str, Clarification], is_stored: bool
) -> Iterator[Fault]:
    if row.status == "documented-deviation":
        yield from _deviation_faults(place, row, questions, is_stored)
        return
    if row.blocked_by and row.blocked_by not in questions:
        yield fault_at(f"{place}.status", _no_such_question(row.blocked_by))
    if row.approval_disposition not in (None, "accepted", row.status):
        advice = f'only a deviation is blocked here; set status to "{row.approval_disposition}"'
        yield fault_at(f"{place}.approvalDisposition", advice)


def _reference_faults(place: str, row: Requirement, reader: ReferenceReader) -> Iterator[Fault]:
    if row.status != "covered":
        return
    place, references = f"{place}.coveredBy", reader.read(row.covered_by)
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
    place: str, row: Requirement, questions: Mapping[str, Clarification], is_stored: bool
) -> Iterator[Fault]:
    if not row.covered_by.strip():
        yield fault_at(f"{place}.coveredBy", "a deviation must say here what is done instead")
    if not row.decision_refs:
        yield fault_at(f"{place}.decisionRefs", "a deviation must cite a D-NNNN or C-NNN here")
    if problem := _disposition_problem(row, questions, is_stored):
        yield fault_at(f"{place}.approvalDisposition", problem)


def _disposition_problem(
    row: Requirement, questions: Mapping[str, Clarification], is_stored: bool
) -> str | None:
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
    question = questions[row.blocked_by]
    awaits_replan = is_stored and (question.status, question.blocks) == ("answered", "approval")
    if not (question.blocks_approval or awaits_replan):
        return (
            f"{row.blocked_by} is not an open question that blocks approval; "
            'name one that is, or write "accepted" if its answer accepts the deviation'
        )
    return None


def _no_such_question(name: str) -> str:
    return f"there is no clarification {name}; add the question to clarificationItems"
