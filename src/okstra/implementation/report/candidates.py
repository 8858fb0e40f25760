"""Best of N in a receipt: each candidate with its checks, votes, size and cost, and the ballots."""

from okstra.contracts.receipt import Ballot, Candidate, Contest, Receipt
from okstra.implementation.report.stages import stage_name
from okstra.planning.report.entries import literal
from okstra.render.document import Block, Column, Heading, Inline, Paragraph, Table, badge, spaced
from okstra.render.i18n import Words
from okstra.util.text import dollars, one_line


def candidates_chapter(receipt: Receipt, words: Words) -> list[Block]:
    blocks: list[Block] = []
    for number, contest in _contests(receipt):
        if len(receipt.goal.units) > 1:
            blocks.append(Heading(3, stage_name(number, words)))
        names = ("candidate", "checks", "votes", "size", "cost", "result", "branch")
        rows = [_row(one, contest, words) for one in contest.candidates]
        blocks.append(Table([*map(Column, words.each("contest", *names))], rows, "grid"))
        if contest.no_vote:
            blocks.append(Paragraph(words("contest.no-vote", reason=contest.no_vote), "quiet"))
        else:
            columns = [*map(Column, words.each("contest", "voter", "vote", "reason"))]
            blocks.append(Table(columns, [_ballot(one, words) for one in contest.ballots], "grid"))
    return blocks


def candidates_summary(receipt: Receipt, words: Words) -> list[str]:
    """Two lines for each candidate and one for each vote that is missing, for the terminal."""
    lines = []
    for number, contest in _contests(receipt):
        stage = f" · {stage_name(number, words)}" if len(receipt.goal.units) > 1 else ""
        lines.append(words("receipt.candidates") + stage)
        for one in contest.candidates:
            facts = " · ".join([_name(one), *_facts(one, contest, words)])
            lines += [f"  - {facts}", f"    {_result(one, words)}: {one_line(one.reason, 300)}"]
        void = (ballot for ballot in contest.ballots if not ballot.answered)
        lines += [
            f"  - {one_line(b.voter)} · {words('contest.void')} ({one_line(b.reason, 300)})"
            for b in void
        ]
        if contest.no_vote:
            lines.append(f"  {words('contest.no-vote', reason=contest.no_vote)}")
    return lines


def _contests(receipt: Receipt) -> list[tuple[int, Contest]]:
    return [(stage.stage, stage.contest) for stage in receipt.stages if stage.contest]


def _row(one: Candidate, contest: Contest, words: Words) -> list[Inline]:
    result = spaced(badge(_result(one, words), "done" if one.won else "not-run"), one.reason)
    return [_name(one), *_facts(one, contest, words), result, literal(one.branch)]


def _name(one: Candidate) -> str:
    return f"{one.number}. {one_line(one.executor)}"


def _result(one: Candidate, words: Words) -> str:
    return words("contest.won" if one.won else "contest.lost")


def _facts(one: Candidate, contest: Contest, words: Words) -> list[str]:
    passed, size, cost = sum(run.passed for run in one.evidence), one.size, one.usage.cost_usd
    was_on_a_ballot = any(one.number in ballot.labels for ballot in contest.ballots)
    estimate = "" if one.usage.estimated_usd is None else "~"
    return [
        words("contest.passed", passed=passed, count=len(one.evidence))
        if one.evidence
        else words("contest.unchecked"),
        words("contest.voted", count=one.votes) if was_on_a_ballot else words("contest.unvoted"),
        words("contest.changed", added=size.added, removed=size.removed, count=size.files),
        words("contest.unpriced") if cost is None else estimate + dollars(cost),
    ]


def _ballot(ballot: Ballot, words: Words) -> list[Inline]:
    chosen = ", ".join(f"{number} ({ballot.labels[number]})" for number in ballot.candidates)
    otherwise = words("contest.tie" if ballot.answered else "contest.void")
    return [literal(ballot.voter), chosen or otherwise, ballot.reason]
