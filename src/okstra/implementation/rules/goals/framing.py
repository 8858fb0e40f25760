"""Builds the goal of an implementation from a task or an approved plan, and fingerprints it."""

from collections.abc import Iterator, Sequence
from typing import get_args

from okstra.contracts.clarification import Clarification
from okstra.contracts.comparison import content_digest
from okstra.contracts.goal import Criterion, Goal, Hold, NoteKind, PlanNote, StageGoal
from okstra.contracts.plan_gate import PlanVote, VerifiedPlan
from okstra.contracts.planning import Option, Plan, Preparation, Stage, Step
from okstra.planning.rules.bundles import stage_of
from okstra.planning.rules.items import kind_of
from okstra.planning.rules.references import ReferenceReader
from okstra.util.errors import Fault
from okstra.util.scopes import entry_problem
from okstra.util.text import one_line, quoted

MAX_CHECKS = 100
EVERYTHING = "."


def fingerprint(goal: Goal) -> str:
    return content_digest(goal)


def title_of(objective: str) -> str:
    return one_line(objective.strip().partition("\n")[0].strip("# "), 72) or "Untitled"


def goal_of_task(
    task: str,
    checks: Sequence[str],
    write: Sequence[str],
    accept: Sequence[str],
    gap: str | None = None,
) -> Goal:
    """Build a goal of one stage from what the user typed."""
    unit = StageGoal(
        stage=1,
        title=title_of(task),
        write_paths=list(write) or [EVERYTHING],
        checks=list(dict.fromkeys(checks)),
        knowledge_gap=gap,
    )
    return Goal(objective=task, criteria=stated_criteria(accept, [1]), units=[unit])


def stated_criteria(texts: Sequence[str], stages: list[int]) -> list[Criterion]:
    return [
        Criterion(id=f"AC-{number}", text=text, stages=stages)
        for number, text in enumerate(texts or ["Every check passes."], 1)
    ]


def goal_of_plan(
    task: str, plan: VerifiedPlan, option: Option, asked: Sequence[Clarification]
) -> Goal:
    """Build a goal with the plan's stages, whose criteria are its requirements and validations."""
    every_stage, references = [stage.stage for stage in plan.stages], ReferenceReader(plan)
    criteria = [
        Criterion(
            id=row.id,
            text=row.requirement
            if row.status == "covered"
            else _joined(row.requirement, "Accepted instead:", row.covered_by),
            stages=sorted(references.read(row.covered_by).stages) or every_stage,
        )
        for row in plan.requirement_coverage
    ]
    criteria += [
        Criterion(
            id=f"V-{number:03d}",
            text=_labelled(row.check, row.expected),
            stages=every_stage,
            checks=[row.command],
        )
        for number, row in enumerate(plan.validation_checklist, 1)
        if row.command
    ]
    return Goal(
        objective="\n\n".join([task, *_decisions(plan, option, asked)]),
        criteria=criteria,
        units=[_stage_goal(stage, plan, asked) for stage in plan.stages],
        unchecked=[
            _labelled(row.check, row.expected)
            for row in plan.validation_checklist
            if not row.command
        ],
        plan_notes=_plan_notes(plan),
    )


def _decisions(plan: Plan, option: Option, asked: Sequence[Clarification]) -> Iterator[str]:
    yield _labelled(f'The approved option is "{option.name}"', option.summary)
    if option.name != (recommended := plan.recommended_option.name):
        yield f'The steps were written for "{recommended}". Where the two differ, this one holds.'
    for question in asked:
        if question.user_input:
            yield _labelled("Asked", question.question)
            yield _labelled("The user's answer", question.user_input)


def _stage_goal(stage: Stage, plan: VerifiedPlan, asked: Sequence[Clarification]) -> StageGoal:
    design = _designs_of(stage, plan)
    hold, reason = next(_holds(design, asked), (None, None))
    return StageGoal(
        stage=stage.stage,
        title=stage.title,
        steps=list(map(_instruction, stage.steps)),
        design=[
            *(_labelled(preparation.topic, preparation.decision) for preparation in design),
            *(_labelled(draft.title, draft.decision) for draft in plan.decision_drafts),
            *(_labelled(point.behavior, point.decision) for point in plan.variation_points),
        ],
        depends_on=sorted(set(stage.depends_on)),
        write_paths=stage.write_paths,
        checks=list(dict.fromkeys(stage.checks)),
        conformance_script=stage.conformance.script if stage.conformance else None,
        exemption=stage.conformance.exemption if stage.conformance else None,
        hold=hold,
        hold_reason=reason,
    )


def _designs_of(stage: Stage, plan: VerifiedPlan) -> list[Preparation]:
    rows = plan.design_surface_coverage
    own = {name for row in rows if row.stage == stage.stage for name in row.preparation_ids}
    if plan.plan_body_verification.workflow_version > 1:
        # A design that no stage cites concerns them all. In version 1 it held none of them back.
        cited = {name for row in rows for name in row.preparation_ids}
        own |= {design.id for design in plan.design_preparation} - cited
    return [design for design in plan.design_preparation if design.id in own]


def _instruction(step: Step) -> str:
    files = f"Files: {', '.join(step.files)}" if step.files else ""
    outcome = _labelled("Afterwards", step.outcome) if step.outcome else ""
    return "\n".join(filter(None, [step.action.strip("\n"), files, outcome]))


def _labelled(label: str, text: str) -> str:
    return _joined(label if "\n" in label else f"{label}:", text)


def _joined(*texts: str) -> str:
    """Join texts with spaces, or with newlines if one has several lines and so may hold code."""
    return ("\n" if any("\n" in text for text in texts) else " ").join(texts)


def _holds(
    design: Sequence[Preparation], asked: Sequence[Clarification]
) -> Iterator[tuple[Hold, str]]:
    """Yield each reason why a stage may not start: a design needs a new plan, or an answer."""
    answered = {question.id for question in asked if question.user_input}
    for item in design:
        if item.status == "needs-replan":
            yield "replan", f"{item.id} ({item.topic}) needs a new plan: {item.decision}"
    for item in design:
        if item.status == "needs-input" and item.clarification_id not in answered:
            yield (
                "wait_for_input",
                f"{item.id} ({item.topic}) waits for the answer to {item.clarification_id}; "
                "answer it, resume the plan's run, and approve the new plan",
            )


def stated_faults(
    checks: Sequence[str], write: Sequence[str], accept: Sequence[str]
) -> Iterator[Fault]:
    """Find the faults in `--check`, `--write` and `--accept` as the user typed them."""
    for flag, values in (("--check", checks), ("--write", write), ("--accept", accept)):
        if not all(value.strip() for value in values):
            yield Fault("found nothing, expected some text", key=flag)
    if len(checks) > MAX_CHECKS:
        yield Fault(f"found {len(checks)}, expected at most {MAX_CHECKS}", key="--check")
    for path in write:
        if problem := entry_problem(path):
            yield Fault(f"{quoted(path, 200)} {problem}", key="--write")


# What the verifiers said about the plan, for the agent that implements it


def _plan_notes(plan: VerifiedPlan) -> list[PlanNote]:
    """List each note once, the gravest first. No note names its verifier."""
    notes: dict[tuple[int | None, str], PlanNote] = {}
    for item in plan.plan_body_verification.plan_items:
        if kind_of(item.id) == "Rb":  # An executor never rolls back.
            continue
        for vote in item.verdicts:
            if text := _text(vote):
                stage = stage_of(item.id)
                note = PlanNote(stage=stage, subject=item.subject, kind=_kind(vote), text=text)
                notes.setdefault((stage, f"{note.kind} {text}"), note)
    return sorted(notes.values(), key=lambda note: get_args(NoteKind).index(note.kind))


def _text(vote: PlanVote) -> str:
    # The explanation of an error may be okstra's own word that a job failed.
    said = [vote.note] if vote.verdict == "verification-error" else [vote.note, vote.explanation]
    return "\n".join(dict.fromkeys(filter(None, said)))


def _kind(vote: PlanVote) -> NoteKind:
    match vote.verdict:
        case "AGREE":
            return "remark"
        case "SUPPLEMENT":
            return "addition"
        case "verification-error":
            return "doubt"
    return "objection"
