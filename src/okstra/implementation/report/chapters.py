"""What a receipt says after its outcome, in order."""

from collections.abc import Iterator

from okstra.contracts.receipt import (
    Choice,
    CriterionResult,
    Receipt,
    ReleaseHandoff,
    VerifiedCommit,
)
from okstra.implementation.report.canary import canary_chapter
from okstra.implementation.report.checks import checks, on_head
from okstra.implementation.report.hashes import short_commit
from okstra.implementation.report.outline import Card, Chapter
from okstra.implementation.report.stages import stage_cards, stage_name
from okstra.render.entries import Code, Entry, Facts, Table, Value, labelled, literal
from okstra.render.graph.layers import stage_graph
from okstra.render.i18n import Words


def chapters(proven: VerifiedCommit, words: Words) -> Iterator[Chapter]:
    if isinstance(proven, ReleaseHandoff):
        yield from _handoff(proven, words)
    yield _goal(proven, words)
    if proven.criteria:
        cards = [_criterion(result, proven, words) for result in proven.criteria]
        yield Chapter("criteria", cards=cards)
    yield from _evidence(proven, words)
    if proven.base_evidence:
        yield Chapter("base-evidence", checks=checks(proven.base_evidence, words))
    yield from canary_chapter(proven, words)
    if isinstance(proven, Receipt):
        yield from _work(proven, words)
    if proven.commits:
        rows: list[list[Value]] = [[literal(short_commit(c.id)), c.subject] for c in proven.commits]
        head = words.each("receipt-field", "commit", "subject")
        yield Chapter("commits", table=Table(head, rows))
    if proven.notes:
        yield Chapter("notes", items=proven.notes)


def _handoff(handoff: ReleaseHandoff, words: Words) -> Iterator[Chapter]:
    risks, request = handoff.open_risks, handoff.pull_request
    yield Chapter("risks", items=risks, note="" if risks else words("receipt.no-risks"))
    title, text = words.each("receipt-field", "title", "text")
    yield Chapter("pull-request", to_copy={title: request.title, text: request.body.rstrip()})


def _goal(proven: VerifiedCommit, words: Words) -> Chapter:
    goal = proven.goal
    scope = goal.write_scope
    facts: Facts = [
        ("scope", words("receipt.everything") if "." in scope else Code(scope)),
        ("checks", Code(goal.checks)),
        ("fingerprint", literal(proven.goal_fingerprint)),
    ]
    return Chapter("goal", body=goal.objective, fields=labelled("receipt-field", facts, words))


def _criterion(result: CriterionResult, proven: VerifiedCommit, words: Words) -> Card:
    state = "met" if result.met else "not-met"
    heading = Entry(result.text, result.id, tags={state: words(f"receipt.{state}")})
    return Card(heading, checks(result.evidence, words, proven.base_evidence))


def _evidence(proven: VerifiedCommit, words: Words) -> Iterator[Chapter]:
    """Left out where it would only repeat the criteria, except as the record of a handoff."""
    ran = on_head(proven)
    shown = [evidence for result in proven.criteria for evidence in result.evidence]
    if not ran:
        yield Chapter("evidence", note=words("receipt.no-checks"))
    elif isinstance(proven, ReleaseHandoff) or any(evidence not in shown for evidence in ran):
        yield Chapter("evidence", checks=checks(ran, words, proven.base_evidence))


def _work(receipt: Receipt, words: Words) -> Iterator[Chapter]:
    units = receipt.goal.units
    yield Chapter(
        "stages",
        graph=stage_graph(units) if len(units) > 1 else None,
        cards=stage_cards(receipt, words),
        note=words("receipt.detection"),
    )
    if receipt.choices:
        rows = [_choice(choice, words) for choice in receipt.choices]
        head = words.each("receipt-field", "choice", "stage", "reason")
        yield Chapter("choices", table=Table(head, rows))


def _choice(choice: Choice, words: Words) -> list[Value]:
    return [
        words(f"{'taken' if choice.taken else 'not-taken'}.{choice.choice}"),
        "—" if choice.stage is None else stage_name(choice.stage, words),
        choice.reason,
    ]
