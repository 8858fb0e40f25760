"""Each stage of an implementation, as a card."""

from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import ReportedFinding
from okstra.contracts.receipt import ConformanceVerdict, Receipt, Review, StageResult
from okstra.implementation.report.checks import checks
from okstra.implementation.report.hashes import short_commit
from okstra.implementation.report.outline import Card, Remark
from okstra.render.entries import Code, Entry, Facts, File, labelled, literal
from okstra.render.excerpts import place
from okstra.render.i18n import Words

MERGED = 0
"""The number of the work on the merged stages."""


def stage_name(number: int, words: Words) -> str:
    return words("receipt.merged") if number == MERGED else words("plan.stage", stage=number)


def statuses(receipt: Receipt) -> dict[int, str]:
    """By number. The work on the merged stages comes last, as it did."""
    known: dict[int, str] = {unit.stage: "not-run" for unit in receipt.goal.units}
    known |= dict.fromkeys(receipt.stages_left, "left")
    known |= {stage.stage: stage.status for stage in receipt.stages}
    return {number: known[number] for number in sorted(known, key=lambda n: (n == MERGED, n))}


def stage_cards(receipt: Receipt, words: Words) -> list[Card]:
    titles = {unit.stage: unit.title for unit in receipt.goal.units}
    results = {stage.stage: stage for stage in receipt.stages}
    cards = []
    for number, status in statuses(receipt).items():
        stage = results.get(number) or StageResult(
            stage=number, title=titles.get(number, ""), status="not-run"
        )
        heading = Entry(
            ": ".join(filter(None, (stage_name(number, words), stage.title))),
            body=stage.message or "",
            tags={status: words(f"stage-status.{'blocked' if stage.blocked else status}")},
            fields=labelled("receipt-field", _facts(stage, words), words),
        )
        reviews = [_review(review, words) for review in stage.reviews]
        ran = checks(stage.evidence, words, stage.base_evidence)
        cards.append(Card(heading, ran, reviews, f"stage-{number}"))
    return cards


def _facts(stage: StageResult, words: Words) -> Facts:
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
        ("handoff", File(stage.handoff_path) if stage.handoff_path else None),
        ("summary", stage.summary),
    ]


def _conformance(verdict: ConformanceVerdict, words: Words) -> str:
    return " · ".join(filter(None, (words(f"conformance.{verdict.status}"), verdict.message)))


def _review(review: Review, words: Words) -> Remark:
    if not review.answered:
        verdict = "silent"
    elif review.blocking:
        verdict = "blocking"
    else:
        verdict = "advisory" if review.findings else "clean"
    heading = Entry(
        words("review.title", reviewer=review.reviewer, commit=short_commit(review.commit)),
        tags={verdict: words(f"review.{verdict}", count=len(review.blocking))},
        fields=labelled("receipt-field", _coverage(review.coverage, words), words),
    )
    return Remark(heading, [_finding(finding, words) for finding in review.findings])


def _coverage(coverage: Coverage | None, words: Words) -> Facts:
    if coverage is None:
        return []
    counts = {name: len(paths) for name, paths in coverage}
    return [
        ("coverage", words("review.coverage", **counts)),
        *(("excluded", f"{file.path}: {file.reason}") for file in coverage.excluded),
        *(("unexamined", f"{file.path}: {file.reason}") for file in coverage.unexamined),
    ]


def _finding(finding: ReportedFinding, words: Words) -> Entry:
    places = Code([place(citation) for citation in finding.citations])
    facts: Facts = [("places", places), ("evidence", finding.evidence)]
    return Entry(
        finding.summary,
        tags={finding.severity: words(f"severity.{finding.severity}")},
        fields=labelled("receipt-field", facts, words),
    )
