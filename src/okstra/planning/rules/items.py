"""Splits a plan into rows. Workflow version 1 votes on each row, and later versions bundle them.

Only an item's id tells its position, so an item that merely moves keeps its digest and its votes.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from okstra.contracts.base import Model
from okstra.contracts.plan_gate import PlanItem
from okstra.contracts.planning import Plan
from okstra.planning.rules.surfaces import KINDS, detect_surfaces
from okstra.util.text import digest_of, one_line, quoted

MAX_SUBJECT_WORDS = 12
_MAX_SUBJECT_CHARACTERS = 160

_Payload = dict[str, Any]
_Entry = tuple[str, _Payload]
"""What an item is about, and its payload."""

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def extract(plan: Plan) -> list[PlanItem]:
    """Return every row as an item, in order. This works on a plan with faults too."""
    dependencies = [(row.item, fields_of(row)) for row in plan.dependencies] + [
        (f"{row.project}: {row.need}", fields_of(row)) for row in plan.cross_project_dependencies
    ]
    return [
        *_numbered("P-Opt-", _options(plan)),
        *_steps(plan),
        *_numbered("P-Dep-", dependencies),
        *_numbered("P-Val-", ((row.check, fields_of(row)) for row in plan.validation_checklist)),
        *_numbered("P-Rb-", ((row.action, fields_of(row)) for row in plan.rollback)),
        *_numbered("P-Req-", _requirements(plan)),
        *_numbered("P-Var-", ((row.behavior, fields_of(row)) for row in plan.variation_points)),
        *_preparations(plan),
    ]


def item_digest(item: PlanItem) -> str:
    return digest_of(_canonical([item.subject, item.payload]))


def item_size(item: PlanItem) -> int:
    """Count an item's characters, with its copy of its stage and of the designs that it cites."""
    return len(_canonical(item.payload))


def kind_of(item_id: str) -> str:
    """Return the kind in an item's id, such as "Step" for "P-Step-2.1"."""
    return item_id.removeprefix("P-").partition("-")[0]


def queue_faults(extracted: Sequence[PlanItem], items: Sequence[PlanItem]) -> list[str]:
    """Describe how `items` differ from those that were `extracted` from the plan."""
    faults = listing_faults([item.id for item in extracted], [item.id for item in items])
    by_id = {item.id: item for item in extracted}
    for item in items:
        if (expected := by_id.get(item.id)) is None:
            continue
        if item.subject != expected.subject:
            faults.append(f'{item.id} is changed: its subject should be "{expected.subject}"')
        if _canonical(item.payload) != _canonical(expected.payload):
            faults.append(f"{item.id} is changed: its payload is not what the plan holds")
    return faults


def listing_faults(expected: Sequence[str], listed: Sequence[str]) -> list[str]:
    """Describe each id that is missing, extra or repeated, and the first that is out of order."""
    known, counts = dict.fromkeys(expected), Counter(listed)
    faults = [f"{name} is missing" for name in known if name not in counts]
    for name, count in counts.items():
        if name not in known:
            faults.append(f"{quoted(name)} is extra: the plan has no such item")
        elif count > 1:
            faults.append(f"{name} is a duplicate: it is listed {count} times")
    due = (name for name in known if name in counts)
    found = (name for name in counts if name in known)
    for early, name in zip(found, due, strict=True):
        if early != name:
            return [*faults, f"{early} is reordered: it stands before {name}"]
    return faults


def _options(plan: Plan) -> Iterator[_Entry]:
    trade_offs = defaultdict(list)
    for row in plan.tradeoff_matrix:
        trade_offs[row.option].append(fields_of(row))
    for option in plan.option_candidates:
        is_recommended = option.name == plan.recommended_option.name
        payload = fields_of(option) | {
            "tradeOffs": trade_offs.pop(option.name, []),
            "recommended": is_recommended,
        }
        if is_recommended:
            payload |= {"rationale": plan.recommended_option.rationale, **_uncited(plan)}
        yield f"{option.name}: {option.summary}", payload


def _uncited(plan: Plan) -> _Payload:
    """Return the designs that no row cites. They are voted on with the recommended option."""
    cited = {name for row in plan.requirement_coverage for name in row.decision_refs}
    cited |= {name for row in plan.design_surface_coverage for name in row.preparation_ids}
    return _unless_empty(
        decisionDrafts=[fields_of(row) for row in plan.decision_drafts if row.id not in cited],
        designPreparation=[
            fields_of(row) for row in plan.design_preparation if row.id not in cited
        ],
    )


def _steps(plan: Plan) -> Iterator[PlanItem]:
    for stage in plan.stages:
        context = {"stage": fields_of(stage, "stage", "steps")}
        entries = ((step.action, fields_of(step) | context) for step in stage.steps)
        yield from _numbered(f"P-Step-{stage.stage}.", entries)


def _requirements(plan: Plan) -> Iterator[_Entry]:
    drafts = {draft.id: fields_of(draft) for draft in plan.decision_drafts}
    for row in plan.requirement_coverage:
        cited = _unless_empty(decisionDrafts=_looked_up(row.decision_refs, drafts))
        yield row.requirement, fields_of(row) | cited


def _preparations(plan: Plan) -> Iterator[PlanItem]:
    """Yield an item for each design surface that was detected, or that the planner gave a row."""
    designs = {design.id: fields_of(design) for design in plan.design_preparation}
    cited: dict[tuple[int, str], list[str]] = defaultdict(list)
    for row in plan.design_surface_coverage:
        cited[row.stage, row.kind] += row.preparation_ids
    for stage in plan.stages:
        triggers = dict(detect_surfaces(stage))
        for kind in KINDS:
            names = cited.get((stage.stage, kind), [])
            if kind in triggers or names:
                payload = {
                    "kind": kind,
                    "stageTitle": stage.title,
                    "trigger": triggers.get(kind, "named by the planner"),
                    "preparationIds": names,
                    "designPreparation": _looked_up(names, designs),
                }
                about = f"Design of {kind}: {stage.title}"
                yield new_item(f"P-Prep-S{stage.stage}-{kind}", about, payload)


def _numbered(prefix: str, entries: Iterable[_Entry]) -> Iterator[PlanItem]:
    return (new_item(f"{prefix}{number}", *entry) for number, entry in enumerate(entries, 1))


def new_item(item_id: str, about: str, payload: _Payload) -> PlanItem:
    words = one_line(about, _MAX_SUBJECT_CHARACTERS).split()
    if len(words) < 2 and (not words or words[0].startswith("P-")):
        words = ["Plan", "item", *words]  # A subject must not be empty, or look like an id.
    subject = " ".join(words[:MAX_SUBJECT_WORDS]) + "…" * (len(words) > MAX_SUBJECT_WORDS)
    return PlanItem(id=item_id, subject=subject, payload=payload)


def fields_of(element: Model, *left_out: str) -> _Payload:
    """Dump without defaults, so that a field which a later release adds changes no digest."""
    return element.model_dump(exclude_defaults=True, exclude=set(left_out) or None)


def _looked_up(names: Iterable[str], known: dict[str, _Payload]) -> list[_Payload]:
    return [known[name] for name in dict.fromkeys(names) if name in known]


def _unless_empty(**lists: list[_Payload]) -> _Payload:
    return {key: values for key, values in lists.items() if values}
