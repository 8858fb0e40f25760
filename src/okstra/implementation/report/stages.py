"""The stages of an implementation: their graph, and a card for each with its checks and reviews."""

from dataclasses import replace
from typing import NamedTuple

from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import ReportedFinding
from okstra.contracts.receipt import ConformanceVerdict, Receipt, Review, StageResult
from okstra.implementation.report.checks import check_list, short_commit
from okstra.implementation.rules.goals.ordering import MERGED_STAGE
from okstra.planning.report.entries import Facts, entry, headline, labelled, literal, stage_graph
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Heading,
    Hyperlink,
    Inline,
    Paragraph,
    Prose,
    badge,
    page_only,
)
from okstra.render.excerpts import place
from okstra.render.i18n import Words
from okstra.review.report.view import ReportView


def stage_name(number: int, words: Words) -> str:
    return words("receipt.merged") if number == MERGED_STAGE else words("plan.stage", stage=number)


class ShownStage(NamedTuple):
    """A stage of the goal, whether or not it ran, with its title and its status in words."""

    result: StageResult
    title: str
    status: str
    status_text: str


def shown_stages(receipt: Receipt, words: Words) -> list[ShownStage]:
    """The stages by number. The work on the merged stages comes last, as it did in the run."""
    titles = {unit.stage: unit.title for unit in receipt.goal.units}
    results = {stage.stage: stage for stage in receipt.stages}
    statuses: dict[int, str] = dict.fromkeys(titles, "not-run")
    statuses |= dict.fromkeys(receipt.stages_left, "left")
    statuses |= {stage.stage: stage.status for stage in receipt.stages}
    shown = []
    for number in sorted(statuses, key=lambda n: (n == MERGED_STAGE, n)):
        stage = results.get(number) or StageResult(
            stage=number, title=titles.get(number, ""), status="not-run"
        )
        title = ": ".join(filter(None, (stage_name(number, words), stage.title)))
        text = words(f"stage-status.{'blocked' if stage.blocked else statuses[number]}")
        shown.append(ShownStage(stage, title, statuses[number], text))
    return shown


def stages_chapter(view: ReportView, receipt: Receipt) -> list[Block]:
    words, stages = view.words, shown_stages(receipt, view.words)
    return [
        Paragraph(words("receipt.detection"), "quiet"),
        _graph(receipt, stages, words) if len(receipt.goal.units) > 1 else None,
        *(_stage(view, stage) for stage in stages),
    ]


def card(
    title: Inline, tone: str, top: list[Block], rows: list[Block], anchor: str | None = None
) -> Block:
    """A stage, a criterion or a run of the canary, with an edge in the colour of `tone`."""
    head = Box([Heading(3, title, "title"), *top], "padded")
    return Box([head, *rows], f"card toned {tone}", anchor)


def file_field(view: ReportView, path: str | None) -> Hyperlink | None:
    return Hyperlink(Code([path], "place"), view.links.file(path)) if path else None


def _graph(receipt: Receipt, stages: list[ShownStage], words: Words) -> Block:
    graph = stage_graph(receipt.goal.units, words)
    nodes = dict(graph.nodes)
    for stage in stages:
        if node := nodes.get(stage.result.stage):
            status, style = words(f"stage-status.{stage.status}"), f"{node.style} {stage.status}"
            nodes[stage.result.stage] = node._replace(status=status, style=style)
    return replace(graph, nodes=nodes)


def _stage(view: ReportView, shown: ShownStage) -> Block:
    stage = shown.result
    title = headline(shown.title, badge(shown.status_text, shown.status))
    top: list[Block] = [
        Prose(stage.message or ""),
        labelled("receipt-field", _facts(view, stage), view.words),
    ]
    rows = [
        check_list(view, stage.evidence, stage.base_evidence),
        Bullets([_review(view, review) for review in stage.reviews], "rows reviews"),
    ]
    return card(title, shown.status, top, rows, f"stage-{stage.stage}")


def _facts(view: ReportView, stage: StageResult) -> Facts:
    words = view.words
    return [
        ("done-in", literal(stage.done_in)),
        ("branch", literal(stage.branch)),
        ("base", literal(short_commit(stage.base_commit or ""))),
        ("head", literal(short_commit(stage.head_commit or ""))),
        ("changed", Code(stage.changed)),
        *(("out-of-plan", f"{edit.path}: {edit.reason}") for edit in stage.out_of_plan_edits),
        *(("violation", violation) for violation in stage.violations),
        *(("condition", condition) for condition in stage.conditions),
        ("fix-runs", str(stage.fix_runs) if stage.fix_runs else None),
        ("conformance", _conformance(stage.conformance, words) if stage.conformance else None),
        ("handoff", file_field(view, stage.handoff_path)),
        ("summary", stage.summary),
    ]


def _conformance(verdict: ConformanceVerdict, words: Words) -> str:
    return " · ".join(filter(None, (words(f"conformance.{verdict.status}"), verdict.message)))


def _review(view: ReportView, review: Review) -> Block:
    words = view.words
    if not review.answered:
        verdict = "silent"
    elif review.blocking:
        verdict = "blocking"
    else:
        verdict = "advisory" if review.findings else "clean"
    title = words("review.title", reviewer=review.reviewer, commit=short_commit(review.commit))
    return entry(
        headline(title, badge(words(f"review.{verdict}", count=len(review.blocking)), verdict)),
        "",
        page_only(labelled("receipt-field", _coverage(review.coverage, words), words)),
        Bullets([_finding(view, finding) for finding in review.findings]),
    )


def _coverage(coverage: Coverage | None, words: Words) -> Facts:
    if coverage is None:
        return []
    counts = {name: len(paths) for name, paths in coverage}
    return [
        ("coverage", words("review.coverage", **counts)),
        *(("excluded", f"{file.path}: {file.reason}") for file in coverage.excluded),
        *(("unexamined", f"{file.path}: {file.reason}") for file in coverage.unexamined),
    ]


def _finding(view: ReportView, finding: ReportedFinding) -> Block:
    places = Code([place(citation) for citation in finding.citations])
    facts: Facts = [("places", places), ("evidence", finding.evidence)]
    basis = [badge(view.words(f"basis.{finding.basis}"), finding.basis)] if finding.basis else []
    title = headline(finding.summary, view.severity(finding.severity), *basis)
    return entry(title, "", labelled("receipt-field", facts, view.words))
