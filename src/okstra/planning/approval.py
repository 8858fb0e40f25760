"""Approves a plan, and tells whether it is still approved."""

import os
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.plan_gate import Approval
from okstra.contracts.planning import Option, Plan
from okstra.contracts.report import Report
from okstra.journal.layout import beside
from okstra.planning.approval_files import (
    PlanMarkdown,
    command_on,
    read_pin,
    require_unedited,
    write_front_matter,
    write_pin,
)
from okstra.planning.approval_gate import require_passed_gate, unverified_refusal
from okstra.planning.plan_files import StoredPlan, pin_path, plan_digest, read_plan
from okstra.planning.rules.front_matter import FrontMatter
from okstra.util import clock, log
from okstra.util.errors import BadInput, Fault
from okstra.util.text import nearest, quoted


@dataclass(frozen=True, slots=True)
class ApprovedPlan:
    """A plan that may be implemented, with the chosen option and the digests that pin it."""

    stored: StoredPlan
    option: Option
    digest: str
    markdown_digest: str


def approve(
    report_path: Path, option: str | None, *, accept_unverified: bool, user_said: str | None = None
) -> Approval:
    """Pin the plan, and say so in its front matter. A refusal changes nothing.

    An agent that passes on its user's approval gives their words as `user_said`.
    """
    if user_said is not None and not user_said.strip():
        raise BadInput("the user's words are empty; ask the user whether they approve the plan")
    stored = read_plan(report_path)
    unverified = require_passed_gate(stored)
    markdown = require_unedited(stored, PlanMarkdown.read(stored.data))
    if unverified and not accept_unverified:
        raise unverified_refusal(stored, unverified)
    chosen = _chosen_option(stored.plan, option, markdown.front_matter)
    approval = Approval(
        plan_digest=plan_digest(stored.report),
        markdown_digest=markdown.body_digest,
        implementation_option=chosen.name,
        accepted_unverified=unverified,
        approved_at=clock.now(),
        user_said=user_said,
    )
    # The pin comes first: after a crash between the two, the plan is merely not approved.
    write_pin(stored.data, approval)
    write_front_matter(markdown, FrontMatter(True, chosen.name))
    return approval


def approved_plan(report_path: Path, option: str | None = None) -> ApprovedPlan:
    """Return the plan and the option to implement. Raises `BadInput` if it is not approved."""
    return _approved(read_plan(report_path), option)


def approval_status(stored: StoredPlan) -> tuple[bool, str | None]:
    """Return whether the plan is approved, and if not, why."""
    try:
        _approved(stored, None)
    except BadInput as refusal:
        return False, str(refusal)
    return True, None


def pin(approved: ApprovedPlan) -> None:
    """Write the pin of a plan that was approved by editing its Markdown, unless it has one."""
    data = approved.stored.data
    if not os.path.exists(pin_path(data)):
        approval = Approval(
            plan_digest=approved.digest,
            markdown_digest=approved.markdown_digest,
            implementation_option=approved.option.name,
            approved_at=clock.now(),
        )
        write_pin(data, approval)


def with_approval(data: Path, report: Report, text: str) -> str:
    """Carry an approval that still holds over into `text`, the newly rendered Markdown."""
    fresh = PlanMarkdown(beside(data, "md"), text)
    with log.suppress(BadInput):  # What cannot be read approves nothing.
        present = PlanMarkdown.read(data)
        if present and _approval_holds(data, report, present, fresh):
            return fresh.text_with(present.front_matter)
    return text


def _approval_holds(data: Path, report: Report, present: PlanMarkdown, fresh: PlanMarkdown) -> bool:
    if not present.front_matter.approved:
        return False
    if approval := read_pin(data):
        return approval.plan_digest == plan_digest(report)
    # Without a pin, only the text that the user ticked tells which plan that was.
    stored = read_plan(data)
    return (
        present.body_lines == fresh.body_lines
        and plan_digest(stored.report) == plan_digest(report)
        and approval_status(stored)[0]
    )


def _approved(stored: StoredPlan, option: str | None) -> ApprovedPlan:
    path, command = beside(stored.data, "md"), command_on("approve", stored.data)
    ticked = PlanMarkdown.read(stored.data)
    if not (ticked and ticked.front_matter.approved):
        raise BadInput(f"the plan in {path} is not approved; read it, then run `{command}`")
    approval, digest = read_pin(stored.data), plan_digest(stored.report)
    if approval and approval.plan_digest != digest:
        raise BadInput(
            f"the plan in {stored.data} was changed after its approval, so it is no longer "
            f"approved; undo the change, or read the plan and run `{command}`"
        )
    accepted = set(approval.accepted_unverified if approval else ())
    if unverified := [item for item in require_passed_gate(stored) if item not in accepted]:
        raise unverified_refusal(stored, unverified)
    markdown = require_unedited(stored, ticked)
    chosen = _chosen_option(stored.plan, option, ticked.front_matter)
    return ApprovedPlan(stored, chosen, digest, markdown.body_digest)


def _chosen_option(plan: Plan, flag: str | None, written: FrontMatter) -> Option:
    name = (flag or "").strip() or written.option or plan.recommended_option.name
    options = {option.name: option for option in plan.option_candidates}
    alike = [option for known, option in options.items() if _folded(known) == _folded(name)]
    if chosen := options.get(name) or (len(alike) == 1 and alike[0]):
        return chosen
    message = f"the plan has no option {quoted(name)}; it has {', '.join(map(quoted, options))}"
    raise BadInput(str(Fault(message, suggestion=nearest(name, options))))


def _folded(name: str) -> list[str]:
    return name.casefold().split()
