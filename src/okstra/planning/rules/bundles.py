"""Bundles a plan's rows into the items that verifiers vote on, so that a small plan has few.

Each step is an item, and so is each stage with its designs. The other rows are bundled by kind. A
bundle has the id of its first row, so a row that stands alone keeps its own id.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from okstra.contracts.plan_gate import PlanItem
from okstra.contracts.planning import Plan, Stage
from okstra.planning.rules.items import (
    extract,
    fields_of,
    item_digest,
    item_size,
    kind_of,
    new_item,
)

BUNDLE_CHARACTERS = 4_000
"""A bundle gets one verdict, so it holds no more than a verifier can weigh at once."""

_KEY_OF_KIND = {
    "Opt": "options",
    "Dep": "dependencies",
    "Var": "variationPoints",
    "Val": "validations",
    "Rb": "rollback",
    "Req": "requirements",
}


class _Bundle(NamedTuple):
    item: PlanItem
    rows: Sequence[PlanItem]


def items_of(plan: Plan, workflow_version: int) -> list[PlanItem]:
    """Return every item in order. In workflow version 1, each row of the plan is an item."""
    if workflow_version == 1:
        return extract(plan)
    return list(_with_distinct_digests([bundle.item for bundle in _bundles(plan)]))


def item_ids_by_row(plan: Plan, workflow_version: int) -> dict[str, str]:
    """For the id of each row, the id of the item that holds it."""
    if workflow_version == 1:
        return {row.id: row.id for row in extract(plan)}
    return {row.id: bundle.item.id for bundle in _bundles(plan) for row in bundle.rows}


def stage_item_id(stage: int) -> str:
    return f"P-Stage-{stage}"


def stage_of(item_id: str) -> int | None:
    """Return the number of an item's stage, or None if the item is about the whole plan."""
    if kind_of(item_id) not in ("Stage", "Step", "Prep"):
        return None
    return int(item_id.split("-")[2].removeprefix("S").partition(".")[0])


def _bundles(plan: Plan) -> Iterator[_Bundle]:
    rows: dict[str | tuple[str, int], list[PlanItem]] = defaultdict(list)
    for row in extract(plan):
        kind, stage = kind_of(row.id), stage_of(row.id)
        rows[kind if stage is None else (kind, stage)].append(row)
    yield from _packed("Approach", [*rows["Opt"], *rows["Dep"], *rows["Var"]])
    for each in plan.stages:
        yield _stage(each, rows["Prep", each.stage])
        for step, row in zip(each.steps, rows["Step", each.stage], strict=True):
            first_line = step.action.strip().partition("\n")[0]
            about = step.action if first_line.startswith("```") else first_line
            yield _Bundle(new_item(row.id, about, fields_of(step)), [row])
    yield from _packed("Validation", rows["Val"])
    yield from _packed("Rollback", rows["Rb"])
    # A requirement that is not covered may block the gate, and gets its own question.
    covered = [row for row in rows["Req"] if row.payload["status"] == "covered"]
    yield from _packed("Requirements", covered)
    yield from (_Bundle(row, [row]) for row in rows["Req"] if row.payload["status"] != "covered")


def _stage(stage: Stage, surfaces: Sequence[PlanItem]) -> _Bundle:
    payload = fields_of(stage, "stage", "steps")
    if surfaces:
        cited = {row.payload["kind"]: row.payload["preparationIds"] for row in surfaces}
        designs = {d["id"]: d for row in surfaces for d in row.payload["designPreparation"]}
        payload |= {"designSurfaces": cited, "designPreparation": list(designs.values())}
    return _Bundle(new_item(stage_item_id(stage.stage), f"Stage: {stage.title}", payload), surfaces)


def _packed(label: str, rows: Sequence[PlanItem]) -> Iterator[_Bundle]:
    packs: list[list[PlanItem]] = []
    room = 0
    for row in rows:
        if (size := item_size(row)) > room:
            packs.append([])
            room = BUNDLE_CHARACTERS
        packs[-1].append(row)
        room -= size
    for number, pack in enumerate(packs, 1):
        payload: dict[str, Any] = {}
        for row in pack:
            payload.setdefault(_KEY_OF_KIND[kind_of(row.id)], []).append(row.payload)
        subject = label if number == 1 else f"{label}, part {number}"
        yield _Bundle(PlanItem(id=pack[0].id, subject=subject, payload=payload), pack)


def _with_distinct_digests(items: Sequence[PlanItem]) -> Iterator[PlanItem]:
    """Number repeated items. Votes follow an item's digest, so two items must not share one."""
    seen: Counter[str] = Counter()
    for item in items:
        seen[digest := item_digest(item)] += 1
        if seen[digest] > 1:
            item.payload = item.payload | {"occurrence": seen[digest]}
        yield item
