"""Approving a plan, and telling whether it still is approved."""

import json
import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from okstra.contracts.plan_gate import Approval, VotedItem
from okstra.contracts.planning import Option, Plan
from okstra.contracts.report import Report
from okstra.errors import BadInput, Fault
from okstra.intake.plan_files import StoredPlan, read_plan
from okstra.intake.step_files import read_model
from okstra.reports.files import beside, renderings
from okstra.reports.plan.next_steps import resume_command
from okstra.rules.plans.front_matter import (
    FrontMatter,
    body_of,
    read_front_matter,
    with_front_matter,
)
from okstra.rules.plans.gate import is_unproven_replacement
from okstra.rules.plans.pin import plan_digest
from okstra.rules.plans.verification import verify
from okstra.rules.text import counted, digest_of, nearest, one_line, quoted
from okstra.store import documents, files
from okstra.store.project import run_of_file
from okstra.version import VERSION


@dataclass(frozen=True, slots=True)
class ApprovedPlan:
    stored: StoredPlan
    option: Option
    digest: str


def approve(report_path: Path, option: str | None, *, accept_unverified: bool) -> Approval:
    """Pin the plan, and say so in its front matter. A refusal changes nothing."""
    stored = read_plan(report_path)
    path = beside(stored.data, "md")
    unverified = _pass_the_gate(stored)
    markdown = unedited(stored, _read_markdown(path))
    if unverified and not accept_unverified:
        raise _unverified(stored, unverified)
    written = read_front_matter(markdown, str(path))
    chosen = _option_named(stored.plan, (option or "").strip() or written.option)
    approval = Approval(
        plan_digest=plan_digest(stored.report),
        markdown_digest=_body_digest(markdown, path),
        implementation_option=chosen.name,
        accepted_unverified=unverified,
        approved_at=files.now(),
    )
    approved = with_front_matter(markdown, str(path), FrontMatter(True, chosen.name))
    # The pin comes first: after a crash between the two, the plan is merely not approved.
    _write_pin(stored.data, approval)
    files.write_atomically(path, _encoded_like(path, approved), durable=True)
    return approval


def approved_plan(report_path: Path, option: str | None = None) -> ApprovedPlan:
    """The plan and the option to implement, or a refusal that says what to do."""
    return _approved(read_plan(report_path), option)


def approval_status(stored: StoredPlan) -> tuple[bool, str | None]:
    """Whether it is approved, and if not, why."""
    try:
        _approved(stored, None)
    except BadInput as refusal:
        return False, str(refusal)
    return True, None


def pin(approved: ApprovedPlan) -> None:
    """Hold a plan that was approved by hand as it is now. An earlier pin stands."""
    if not os.path.exists(pin_path(approved.stored.data)):
        path = beside(approved.stored.data, "md")
        approval = Approval(
            plan_digest=approved.digest,
            markdown_digest=_body_digest(_read_markdown(path) or "", path),
            implementation_option=approved.option.name,
            approved_at=files.now(),
        )
        _write_pin(approved.stored.data, approval)


def with_approval(data: Path, report: Report, markdown: str) -> str:
    """Freshly rendered `markdown`, with the approval that its plan still has."""
    path = beside(data, "md")
    with suppress(BadInput):  # What cannot be read approves nothing.
        present = _read_markdown(path) or ""
        written = read_front_matter(present, str(path))
        if written.approved and _approval_holds(data, report, present, markdown):
            return with_front_matter(markdown, str(path), written)
    return markdown


def pin_path(data: Path) -> Path:
    return beside(data, "approval.json")


def _approval_holds(data: Path, report: Report, present: str, fresh: str) -> bool:
    if approval := _read_pin(data):
        return approval.plan_digest == plan_digest(report)
    # Without a pin, only the text that the user ticked tells which plan that was.
    stored, path = read_plan(data), beside(data, "md")
    return (
        _body_lines(present, path) == _body_lines(fresh, path)
        and plan_digest(stored.report) == plan_digest(report)
        and approval_status(stored)[0]
    )


def _approved(stored: StoredPlan, option: str | None) -> ApprovedPlan:
    path, command = beside(stored.data, "md"), _command("approve", stored.data)
    markdown = _read_markdown(path)
    written = read_front_matter(markdown or "", str(path))
    if not written.approved:
        raise BadInput(f"the plan in {path} is not approved; read it, then run `{command}`")
    approval, digest = _read_pin(stored.data), plan_digest(stored.report)
    if approval and approval.plan_digest != digest:
        raise BadInput(
            f"the plan in {stored.data} was changed after its approval, so it is no longer "
            f"approved; undo the change, or read the plan and run `{command}`"
        )
    accepted = set(approval.accepted_unverified if approval else ())
    if unverified := [item for item in _pass_the_gate(stored) if item not in accepted]:
        raise _unverified(stored, unverified)
    unedited(stored, markdown)
    chosen = _option_named(stored.plan, (option or "").strip() or written.option)
    return ApprovedPlan(stored, chosen, digest)


# The conditions


def _pass_the_gate(stored: StoredPlan) -> list[str]:
    """Refuse with every obstacle, or return the ids of the items that are unverified."""
    _refuse_open_run(stored)
    gate, failures = verify(stored.report, stored.history)
    obstacles = list(failures)
    if not gate.passes:
        obstacles.append(f"its gate is {gate.result} ({', '.join(gate.blocked_by)})")
        obstacles += [f"{item} blocks it" for item in _described(stored, gate.blocking_items)]
        if stored.plan.plan_body_verification.setback:
            obstacles.append(f"work on it is unfinished; run `{resume_command(stored.report)}`")
    obstacles += [
        f"{question.id} is open: {one_line(question.question, 200)} Answer it with "
        f"`{_command('answer', stored.data)} {question.id} TEXT`, then run `okstra resume`"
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
    from okstra.store.journal import JournalReader  # Only now, as plan-verify must start fast.

    with JournalReader(layout) as journal:
        journal.read()
    run, workflow = shlex.quote(layout.run_id), journal.state.workflow
    if journal.state.has_open_workflow:
        raise BadInput(
            f"the run {run} has not ended, so its plan may still change; wait for it with "
            f"`okstra wait {run}`, or finish it with `okstra resume {run}`"
        )
    if workflow and any(asked.status == "answered" for asked in stored.report.clarification_items):
        command = resume_command(stored.report)
        raise BadInput(f"the plan does not follow your answers yet; replan with `{command}`")


def _unverified(stored: StoredPlan, item_ids: list[str]) -> BadInput:
    return BadInput(
        f"the plan has {counted(len(item_ids), 'item')} that too few votes verified "
        f"(needs-reverify); to approve it even so, run "
        f"`{_command('approve', stored.data)} --accept-unverified`",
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


def unedited(stored: StoredPlan, markdown: str | None) -> str:
    """`markdown` if it shows what the data holds, or a fresh rendering if there is none."""
    path = beside(stored.data, "md")
    if markdown is not None and _is_as_another_release_wrote_it(stored, markdown):
        return markdown
    fresh = renderings(stored.report, stored.data, ["md"])[path]
    if markdown is None:
        return fresh
    for found, due in zip_longest(_body_lines(markdown, path), _body_lines(fresh, path)):
        if found != due:
            command = _command("render-final-report", stored.data)
            raise BadInput(
                f"{path} is not what its data renders to: found {_shown(found)}, expected "
                f"{_shown(due)}. The plan is the data file, and only the front matter may be "
                f"edited here. Render it again with `{command}`"
            )
    return markdown


def _is_as_another_release_wrote_it(stored: StoredPlan, markdown: str) -> bool:
    """Each words the same data in its own way, so only a pin can tell whether it was edited."""
    with suppress(BadInput):
        if (approval := _read_pin(stored.data)) and approval.plan_digest == plan_digest(
            stored.report
        ):
            return approval.markdown_digest == _body_digest(markdown, beside(stored.data, "md"))
    return stored.report.meta.okstra_version != VERSION


def _body_digest(markdown: str, path: Path) -> str:
    return digest_of("\n".join(_body_lines(markdown, path)))


def _body_lines(markdown: str, path: Path) -> list[str]:
    return [line.rstrip() for line in body_of(markdown, str(path)).strip().splitlines()]


def _shown(line: str | None) -> str:
    return "the end of the file" if line is None else quoted(line, 120)


def _option_named(plan: Plan, name: str | None) -> Option:
    name = name or plan.recommended_option.name
    options = {option.name: option for option in plan.option_candidates}
    alike = [option for known, option in options.items() if _folded(known) == _folded(name)]
    if chosen := options.get(name) or (len(alike) == 1 and alike[0]):
        return chosen
    message = f"the plan has no option {quoted(name)}; it has {', '.join(map(quoted, options))}"
    raise BadInput(str(Fault(message, suggestion=nearest(name, options))))


def _folded(name: str) -> list[str]:
    return name.casefold().split()


def _command(name: str, data: Path) -> str:
    return shlex.join(["okstra", name, str(data)])


# The files


def _read_markdown(path: Path) -> str | None:
    return documents.read_file(path, regular_only=True) if os.path.exists(path) else None


def _encoded_like(path: Path, text: str) -> bytes:
    """An editor's byte order mark stays."""
    return text.encode(json.detect_encoding(path.read_bytes() if path.exists() else b""))


def _read_pin(data: Path) -> Approval | None:
    if not os.path.exists(pin_path(data)):
        return None
    try:
        return read_model(pin_path(data), Approval)
    except BadInput as damage:
        again = _command("approve", data)
        raise BadInput(f"{damage}\nThe approval is unreadable; run `{again}` again") from None


def _write_pin(data: Path, approval: Approval) -> None:
    text = approval.model_dump_json(indent=1) + "\n"
    files.write_atomically(pin_path(data), text.encode(), durable=True)
