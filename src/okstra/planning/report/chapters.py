"""A plan's twelve chapters, in order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from okstra.contracts.plan_gate import ItemClass, VerifiedPlan
from okstra.contracts.planning import Plan, Requirement, Stage
from okstra.planning.report.entries import (
    Facts,
    entry,
    entry_list,
    headline,
    labelled,
    literal,
    stage_graph,
)
from okstra.planning.report.verification import VoteBlocks
from okstra.planning.rules.bundles import item_ids_by_row, stage_item_id
from okstra.planning.rules.items import extract, kind_of
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Column,
    FieldValue,
    Fixed,
    Heading,
    Hyperlink,
    Inline,
    Join,
    Paragraph,
    Section,
    Span,
    Table,
    badge,
    spaced,
)
from okstra.render.i18n import Words

_TICKET = re.compile(r"(?s)\[TICKETID:(.*)\]")


def split_title(text: str) -> tuple[str, str]:
    """The first line of a text, and the rest."""
    if text.lstrip().startswith("```"):  # Code that lost its opening fence would not show as code.
        return "", text.strip()
    first, _, rest = text.strip().partition("\n")
    return first, rest


def _ticket(ticket_id: str) -> Inline:
    """Show a ticket in its brackets, whether or not the planner wrote them."""
    name = match[1].strip() if (match := _TICKET.fullmatch(ticket_id)) else ticket_id
    return Span(Join([Fixed("[TICKETID: "), name, Fixed("]")], ""), "ticket")


def chapters(plan: VerifiedPlan, original: Plan, votes: VoteBlocks, words: Words) -> list[Block]:
    """Lay out the chapters. `plan` may be a translation, so item ids come from the `original`."""
    return _Chapters(plan, original, votes, words).sections()


class _Chapters:
    """Lays out the body of a plan, with each element's item id and any doubt about it."""

    def __init__(self, plan: VerifiedPlan, original: Plan, votes: VoteBlocks, words: Words) -> None:
        self._plan, self._votes, self._words = plan, votes, words
        version = plan.plan_body_verification.workflow_version
        self._item_of, self._stages_are_items = item_ids_by_row(original, version), version > 1
        # Ids are positional, so the elements of a kind take theirs in turn.
        ids = defaultdict(list)
        for item in extract(original):
            ids[kind_of(item.id)].append(item.id)
        self._ids = {kind: iter(of_kind) for kind, of_kind in ids.items()}

    def sections(self) -> list[Block]:
        plan, words, recommended = self._plan, self._words, self._plan.recommended_option
        shows_graph = len(plan.stages) > 1 or not self._votes.is_brief
        chapters: dict[str, list[Block]] = {
            "options": self._list(self._options()),
            "trade-off": self._trade_offs(),
            "recommended": [
                entry_list([entry(recommended.name, recommended.rationale)]),
                *self._list(self._variation_points(), "variation"),
            ],
            "stage-map": [
                stage_graph(plan.stages, words) if shows_graph else None,
                self._stage_map(),
                *self._list(self._preparation(), "preparation"),
                *self._list(self._surfaces(), "surfaces"),
            ],
            "steps": [*map(self._stage, plan.stages)],
            "dependency": self._list(self._dependencies()),
            "validation": self._list(self._validation()),
            "rollback": self._list(self._rollback()),
            "requirements": self._list(map(self._requirement, plan.requirement_coverage)),
            "verification": self._votes.chapter(),
            "cross-project": self._list(self._cross_project()),
            "decisions": self._list(self._decisions()),
        }
        nothing = [Paragraph(words("plan.none"), "quiet")]
        return [
            Section(words(f"chapter.{name}"), f"plan-{name}", blocks or nothing)
            for name, blocks in chapters.items()
        ]

    def _list(self, entries: Iterable[Block], part: str | None = None) -> list[Block]:
        """The entries, under the heading of `part` if there is one. Without entries, nothing."""
        heading = Heading(3, self._words(f"part.{part}"), "part") if part else None
        return [heading, entry_list(listed)] if (listed := [*entries]) else []

    def _item(
        self,
        row_id: str | None,
        text: str,
        facts: Facts,
        ticket_ids: Sequence[str] = (),
        tags: dict[str, str] | None = None,
    ) -> Block:
        title, body = split_title(text)
        line, doubt = self._headline(row_id, title, ticket_ids, tags or {})
        return entry(line, body, labelled("field", facts, self._words), style=doubt or "")

    def _headline(
        self, row_id: str | None, title: str, ticket_ids: Sequence[str], tags: dict[str, str]
    ) -> tuple[Inline, ItemClass | None]:
        """An item's first line, and its class unless that is full consensus."""
        item_id = row_id and self._item_of.get(row_id, row_id)
        found = self._votes.classes.get(item_id or "")
        badges: list[Inline] = [badge(label, name) for name, label in tags.items()]
        if doubt := (None if found == "full-consensus" else found):
            warning = badge(f"⚠ {self._words(f'item-class.{doubt}')}", doubt)
            badges.append(Hyperlink(warning, f"#votes-{item_id}"))
        return headline(spaced(title, *map(_ticket, ticket_ids)), *badges, item_id=item_id), doubt

    def _table(self, names: list[str], rows: list[list[Inline]]) -> Table:
        return Table([*map(Column, self._words.each("field", *names))], rows, "grid")

    def _options(self) -> Iterator[Block]:
        for option in self._plan.option_candidates:
            is_recommended = option.name == self._plan.recommended_option.name
            yield self._item(
                next(self._ids["Opt"]),
                f"{option.name}\n{option.summary}",
                [("files", Code(option.files))],
                option.ticket_ids,
                {"recommended": self._words("plan.recommended")} if is_recommended else None,
            )

    def _trade_offs(self) -> list[Block]:
        rows: list[list[Inline]] = [
            [r.option, r.gains, r.costs] for r in self._plan.tradeoff_matrix
        ]
        return [self._table(["option", "gains", "costs"], rows)] if rows else []

    def _variation_points(self) -> Iterator[Block]:
        for point in self._plan.variation_points:
            facts = [("variants", " · ".join(point.variants)), ("decision", point.decision)]
            yield self._item(next(self._ids["Var"]), point.behavior, facts, point.ticket_ids)

    def _stage_map(self) -> Table:
        return self._table(
            ["stage", "title", "needs", "steps", "writes"],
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

    def _preparation(self) -> Iterator[Block]:
        for design in self._plan.design_preparation:
            facts = [("decision", design.decision), ("question", design.clarification_id)]
            tags: dict[str, str] = {design.status: self._words(f"preparation.{design.status}")}
            yield self._item(design.id, design.topic, facts, tags=tags)

    def _surfaces(self) -> Iterator[Block]:
        words = self._words
        for row in self._plan.design_surface_coverage:
            yield self._item(
                f"P-Prep-S{row.stage}-{row.kind}",
                f"{words('plan.stage', stage=row.stage)}: {words(f'surface.{row.kind}')}",
                [("settled-by", ", ".join(row.preparation_ids))],
            )

    def _stage(self, stage: Stage) -> Block:
        facts: list[tuple[str, FieldValue | None]] = [("checks", Code(stage.checks))]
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
        line, _ = self._headline(item_id, split_title(title)[0], stage.ticket_ids, {})
        closing = Box([labelled("field", facts, self._words)], "closing")
        listed = Box([Bullets(steps, "rows entries"), closing], "card")
        return Box([Heading(3, line, "part", f"stage-{stage.stage}"), listed])

    def _dependencies(self) -> Iterator[Block]:
        for need in self._plan.dependencies:
            facts = [("risk", need.risk), ("mitigation", need.mitigation)]
            yield self._item(next(self._ids["Dep"]), need.item, facts, need.ticket_ids)

    def _validation(self) -> Iterator[Block]:
        for check in self._plan.validation_checklist:
            facts: Facts = [("command", literal(check.command)), ("expected", check.expected)]
            yield self._item(next(self._ids["Val"]), check.check, facts, check.ticket_ids)

    def _rollback(self) -> Iterator[Block]:
        for step in self._plan.rollback:
            facts = [("trigger", step.trigger)]
            yield self._item(next(self._ids["Rb"]), step.action, facts, step.ticket_ids)

    def _requirement(self, row: Requirement) -> Block:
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

    def _cross_project(self) -> Iterator[Block]:
        for row in self._plan.cross_project_dependencies:
            yield self._item(next(self._ids["Dep"]), f"{row.project}: {row.need}", [])

    def _decisions(self) -> Iterator[Block]:
        for draft in self._plan.decision_drafts:
            facts = [
                ("decision", draft.decision),
                ("hard-to-reverse", draft.hard_to_reverse),
                *(("alternative", alternative) for alternative in draft.alternatives),
            ]
            yield self._item(draft.id, draft.title, facts)
