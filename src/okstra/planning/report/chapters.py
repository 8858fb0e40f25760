"""A plan's twelve chapters, in order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from okstra.contracts.clarification import Clarification
from okstra.contracts.plan_gate import ItemClass, VerifiedPlan
from okstra.contracts.planning import Requirement, Stage
from okstra.planning.report.outline import Chapter, Part
from okstra.planning.rules.bundles import item_ids_by_row, stage_item_id
from okstra.planning.rules.items import extract, kind_of
from okstra.render.entries import Code, Entry, Facts, Table, Value, labelled, literal
from okstra.render.i18n import Words

_TICKET = re.compile(r"(?s)\[TICKETID:(.*)\]")


def chapters(plan: VerifiedPlan, classes: Mapping[str, ItemClass], words: Words) -> list[Chapter]:
    writer = _Writer(plan, classes, words)
    return [
        Chapter("options", [*writer.options()]),
        Chapter("trade-off", table=writer.trade_offs()),
        Chapter(
            "recommended",
            [Entry(plan.recommended_option.name, body=plan.recommended_option.rationale)],
            parts=writer.part("variation", writer.variation_points()),
        ),
        Chapter(
            "stage-map",
            table=writer.stage_map(),
            parts=writer.part("preparation", writer.preparation())
            + writer.part("surfaces", writer.surfaces()),
        ),
        Chapter("steps", parts=[*map(writer.stage, plan.stages)]),
        Chapter("dependency", [*writer.dependencies()]),
        Chapter("validation", [*writer.validation()]),
        Chapter("rollback", [*writer.rollback()]),
        Chapter("requirements", [*map(writer.requirement, plan.requirement_coverage)]),
        Chapter("verification"),
        Chapter("cross-project", [*writer.cross_project()]),
        Chapter("decisions", [*writer.decisions()]),
    ]


def question_entry(question: Clarification, words: Words) -> Entry:
    if question.status != "open":
        tags: dict[str, str] = {question.status: words(f"question.{question.status}")}
    else:
        name = "blocks" if question.blocks_approval else "optional"
        tags = {name: words(f"plan.{name}")}
    title, body = _headline(question.question)
    facts = [
        ("raised-from", ", ".join([*question.plan_item_ids, *question.finding_ids])),
        ("answer", question.user_input),
    ]
    if question.status == "resolved" and not question.user_input:
        why = "no-objection" if question.plan_item_ids else "item-gone"
        facts.append(("closed", words(f"plan.{why}")))
    return Entry(title, question.id, body, tags=tags, fields=labelled("field", facts, words))


def _headline(text: str) -> tuple[str, str]:
    """The first line, and the rest."""
    if text.lstrip().startswith("```"):  # Code that lost its opening fence would not show as code.
        return "", text.strip()
    first, _, rest = text.strip().partition("\n")
    return first, rest


def _tickets(ticket_ids: Sequence[str]) -> list[str]:
    return [m[1].strip() if (m := _TICKET.fullmatch(name)) else name for name in ticket_ids]


class _Writer:
    def __init__(self, plan: VerifiedPlan, classes: Mapping[str, ItemClass], words: Words) -> None:
        self._plan, self._classes, self._words = plan, classes, words
        version = plan.plan_body_verification.workflow_version
        self._item_of, self._stages_are_items = item_ids_by_row(plan, version), version > 1
        # Ids are positional, so the elements of a kind take theirs in turn.
        ids = defaultdict(list)
        for item in extract(plan):
            ids[kind_of(item.id)].append(item.id)
        self._ids = {kind: iter(of_kind) for kind, of_kind in ids.items()}

    def _item(
        self,
        row_id: str | None,
        text: str,
        facts: Facts,
        ticket_ids: Sequence[str] = (),
        tags: dict[str, str] | None = None,
    ) -> Entry:
        title, body = _headline(text)
        item_id = row_id and self._item_of.get(row_id, row_id)
        found = self._classes.get(item_id or "")
        return Entry(
            title,
            item_id,
            body,
            _tickets(ticket_ids),
            tags or {},
            labelled("field", facts, self._words),
            doubt=None if found == "full-consensus" else found,
        )

    def part(self, name: str, entries: Iterator[Entry]) -> list[Part]:
        """A list of one, or of none if it has no entries."""
        listed = list(entries)
        return [Part(Entry(self._words(f"part.{name}")), listed)] if listed else []

    def options(self) -> Iterator[Entry]:
        for option in self._plan.option_candidates:
            is_recommended = option.name == self._plan.recommended_option.name
            yield self._item(
                next(self._ids["Opt"]),
                f"{option.name}\n{option.summary}",
                [("files", Code(option.files))],
                option.ticket_ids,
                {"recommended": self._words("plan.recommended")} if is_recommended else None,
            )

    def trade_offs(self) -> Table | None:
        if not self._plan.tradeoff_matrix:
            return None
        return Table(
            self._words.each("field", "option", "gains", "costs"),
            [[row.option, row.gains, row.costs] for row in self._plan.tradeoff_matrix],
        )

    def variation_points(self) -> Iterator[Entry]:
        for point in self._plan.variation_points:
            facts = [("variants", " · ".join(point.variants)), ("decision", point.decision)]
            yield self._item(next(self._ids["Var"]), point.behavior, facts, point.ticket_ids)

    def stage_map(self) -> Table:
        return Table(
            self._words.each("field", "stage", "title", "needs", "steps", "writes"),
            [
                [
                    str(stage.stage),
                    stage.title,
                    ", ".join(map(str, stage.depends_on)) or "—",
                    f"{len(stage.steps):,}",
                    Code(stage.write_paths),
                ]
                for stage in self._plan.stages
            ],
        )

    def preparation(self) -> Iterator[Entry]:
        for design in self._plan.design_preparation:
            facts = [("decision", design.decision), ("question", design.clarification_id)]
            tags: dict[str, str] = {design.status: self._words(f"preparation.{design.status}")}
            yield self._item(design.id, design.topic, facts, tags=tags)

    def surfaces(self) -> Iterator[Entry]:
        words = self._words
        for row in self._plan.design_surface_coverage:
            yield self._item(
                f"P-Prep-S{row.stage}-{row.kind}",
                f"{words('plan.stage', stage=row.stage)}: {words(f'surface.{row.kind}')}",
                [("settled-by", ", ".join(row.preparation_ids))],
            )

    def stage(self, stage: Stage) -> Part:
        facts: list[tuple[str, Value | None]] = [("checks", Code(stage.checks))]
        if test := stage.conformance:
            facts += [("conformance", literal(test.script)), ("exemption", test.exemption)]
        title = f"{self._words('plan.stage', stage=stage.stage)}: {stage.title}"
        steps = [
            self._item(
                next(self._ids["Step"]),
                step.action,
                [("files", Code(step.files)), ("outcome", step.outcome)],
                step.ticket_ids,
            )
            for step in stage.steps
        ]
        item_id = stage_item_id(stage.stage) if self._stages_are_items else None
        heading = self._item(item_id, title, facts, stage.ticket_ids)
        return Part(heading, steps, f"stage-{stage.stage}")

    def dependencies(self) -> Iterator[Entry]:
        for need in self._plan.dependencies:
            facts = [("risk", need.risk), ("mitigation", need.mitigation)]
            yield self._item(next(self._ids["Dep"]), need.item, facts, need.ticket_ids)

    def validation(self) -> Iterator[Entry]:
        for check in self._plan.validation_checklist:
            facts: Facts = [("command", literal(check.command)), ("expected", check.expected)]
            yield self._item(next(self._ids["Val"]), check.check, facts, check.ticket_ids)

    def rollback(self) -> Iterator[Entry]:
        for step in self._plan.rollback:
            facts = [("trigger", step.trigger)]
            yield self._item(next(self._ids["Rb"]), step.action, facts, step.ticket_ids)

    def requirement(self, row: Requirement) -> Entry:
        states = filter(None, (row.status, row.approval_disposition))
        tags = {
            name: self._words(f"coverage.{name}", id=question)
            for name, _, question in (state.partition(" ") for state in states)
        }
        facts = [
            ("source", row.source),
            ("covered-by", row.covered_by),
            ("decision-refs", ", ".join(row.decision_refs)),
        ]
        title = f"{row.id}: {row.requirement}"
        return self._item(next(self._ids["Req"]), title, facts, row.ticket_ids, tags)

    def cross_project(self) -> Iterator[Entry]:
        for row in self._plan.cross_project_dependencies:
            yield self._item(next(self._ids["Dep"]), f"{row.project}: {row.need}", [])

    def decisions(self) -> Iterator[Entry]:
        for draft in self._plan.decision_drafts:
            facts = [
                ("decision", draft.decision),
                ("hard-to-reverse", draft.hard_to_reverse),
                *(("alternative", alternative) for alternative in draft.alternatives),
            ]
            yield self._item(draft.id, draft.title, facts)
