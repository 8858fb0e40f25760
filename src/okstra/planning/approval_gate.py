"""Lists what keeps a plan from being approved, and what the user can do about it."""

import shlex

from okstra.contracts.plan_gate import VotedItem
from okstra.journal.project import run_of_file
from okstra.planning.approval_files import command_on
from okstra.planning.plan_files import StoredPlan, is_pinned
from okstra.planning.report.next_steps import resume_command
from okstra.planning.rules.gate import is_unproven_replacement
from okstra.planning.rules.verification import verify
from okstra.util.errors import BadInput, Fault
from okstra.util.text import one_line, pluralize, quoted


def require_passed_gate(stored: StoredPlan) -> list[str]:
    """Raise `BadInput` with every obstacle, or return the ids of the unverified items."""
    _refuse_open_run(stored)
    _refuse_pruned_run(stored)
    gate, failures = verify(stored.report, stored.history)
    obstacles = list(failures)
    if not gate.passes:
        obstacles.append(f"its gate is {gate.result} ({', '.join(gate.blocked_by)})")
        obstacles += [f"{item} blocks it" for item in _described(stored, gate.blocking_items)]
        if stored.plan.plan_body_verification.setback:
            obstacles.append(f"work on it is unfinished; run `{resume_command(stored.report)}`")
    obstacles += [
        f"{question.id} is open: {one_line(question.question, 200)} Answer it with "
        f"`{command_on('answer', stored.data)} {question.id} TEXT`, "
        f"then run `{resume_command(stored.report)}`"
        for question in stored.report.clarification_items
        if question.blocks_approval
    ]
    if obstacles:
        headline = f"the plan in {stored.data} cannot be approved"
        raise BadInput(headline, list(map(Fault, obstacles)))
    return gate.unverified_items


def _refuse_open_run(stored: StoredPlan) -> None:
    if (layout := run_of_file(stored.data)) is None:
        return
    from okstra.journal.file import JournalReader  # Only now, as plan-verify must start fast.

    with JournalReader(layout) as journal:
        journal.refresh()
    run, workflow = shlex.quote(layout.run_id), journal.state.workflow
    if journal.state.has_open_workflow:
        raise BadInput(
            f"the run {run} has not ended, so its plan may still change; wait for it with "
            f"`okstra wait {run}`, or finish it with `okstra resume {run}`"
        )
    if workflow and any(asked.status == "answered" for asked in stored.report.clarification_items):
        command = resume_command(stored.report)
        raise BadInput(f"the plan does not follow your answers yet; replan with `{command}`")


def _refuse_pruned_run(stored: StoredPlan) -> None:
    """Refuse an unfinished plan whose journal is gone, since its run cannot be resumed."""
    if not stored.is_pruned or is_pinned(stored.data, stored.report):
        return
    if stored.history and not stored.history.round_history:
        cause = "with the record of its votes, and no `okstra approve` had pinned this plan by then"
    elif any(asked.status == "answered" for asked in stored.report.clarification_items):
        cause = "before the plan could follow your answers"
    else:
        return
    raise BadInput(
        f"the run of {stored.data} was pruned {cause}; make a new plan with `okstra plan`"
    )


def unverified_refusal(stored: StoredPlan, item_ids: list[str]) -> BadInput:
    return BadInput(
        f"the plan has {pluralize(len(item_ids), 'item')} that too few votes verified "
        f"(needs-reverify); to approve it even so, run "
        f"`{command_on('approve', stored.data)} --accept-unverified`",
        list(map(Fault, _described(stored, item_ids))),
    )


def _described(stored: StoredPlan, item_ids: list[str]) -> list[str]:
    items = {item.id: item for item in stored.plan.plan_body_verification.plan_items}
    return [_description(items[name]) if name in items else name for name in item_ids]


def _description(item: VotedItem) -> str:
    described = f"{item.id} {quoted(item.subject, 200)}"
    if is_unproven_replacement(item):
        return f"{described} replaces a rejected item, {quoted(item.replaces, 200)}"
    return described
