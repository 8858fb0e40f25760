"""Decides what the answer is, from the workers' texts and claims and the votes on them."""

from collections.abc import Sequence

from okstra.contracts.base import Model
from okstra.contracts.findings import Citation, Claim, ReportedFinding
from okstra.contracts.report import Answer, Finding, Statement, StatementStanding
from okstra.review.rules.grouping import group_claims
from okstra.review.rules.regrouping import share_said_by

ANSWER, CLAIM = "answer", "claim"
"""The category of the finding that is a worker's whole text, and of one that is a claim of it."""
_SAYS_THE_SAME = 0.75


class Outcome(Model):
    """The answer, and all that the workers said beside it or against it."""

    answer: Answer | None
    other_answers: list[Statement]
    disputed: list[Statement]


def wording_of(finding: ReportedFinding) -> tuple[str, str]:
    """Return the key under which claims count as agreed without a vote: their exact wording.

    "It retries 3 times" and "It retries 5 times" look alike and cite the same line, so grouping by
    likeness would make a consensus of the very claims on which the workers differ.
    """
    return finding.category, " ".join(finding.summary.split()).rstrip(".")


def choose_answer(findings: Sequence[Finding]) -> Outcome:
    """Choose the best text whose claims all stand or, if there is none, the claims that stand."""
    texts = [_statement(finding) for finding in findings if finding.category == ANSWER]
    claims = [_statement(finding) for finding in findings if finding.category == CLAIM]
    discredited = {worker for claim in claims if not claim.stands for worker in claim.made_by}
    citing = {worker for said in (*texts, *claims) if said.is_cited for worker in said.made_by}
    for text in texts:
        text.is_cited = text.is_cited or not citing.isdisjoint(text.made_by)
        if text.stands and discredited.issuperset(text.made_by):
            text.standing = "rests-on-disputed"
    sound = sorted(
        (text for text in texts if text.stands),
        key=lambda text: (text.standing != "confirmed", not text.is_cited, -len(text.supporters)),
    )
    return Outcome(
        answer=_answer(next(iter(sound), None), [claim for claim in claims if claim.stands]),
        other_answers=sound[1:],
        disputed=[said for said in (*claims, *texts) if not said.stands],
    )


def _statement(finding: Finding) -> Statement:
    standing: StatementStanding
    if finding.standing == "refuted" or finding.standing == "unsupported":
        standing = "outvoted"
    else:
        standing = "citations-failed" if finding.citations_flagged else finding.standing
    return Statement(
        id=finding.finding_id,
        text=finding.summary,
        standing=standing,
        is_cited=any(citation.verified for citation in finding.citations),
        made_by=list(dict.fromkeys(source.worker for source in finding.source_items)),
        supporters=finding.supporters,
        opponents=finding.opponents,
        citations=finding.citations,
        votes=finding.votes,
    )


def _answer(text: Statement | None, claims: list[Statement]) -> Answer | None:
    authors = set(text.made_by if text else ())
    claims = _without_repeats(sorted(claims, key=lambda claim: authors.isdisjoint(claim.made_by)))
    if text:
        return Answer(
            text=text.text,
            is_verified=text.standing == "confirmed",
            is_cited=text.is_cited,
            source=text,
            claims=claims,
        )
    if not claims:
        return None
    return Answer(
        text="\n".join(claim.text for claim in claims),
        is_verified=all(claim.standing == "confirmed" for claim in claims),
        is_cited=any(claim.is_cited for claim in claims),
        claims=claims,
    )


def _without_repeats(claims: list[Statement]) -> list[Statement]:
    """Drop the confirmed claims that repeat an earlier one.

    Each was confirmed on its own, so grouping them by likeness fakes no consensus.
    """
    confirmed = [_as_claim(at, c) for at, c in enumerate(claims) if c.standing == "confirmed"]
    repeats = set[int]()
    for group in group_claims(confirmed):
        first, *others = sorted(int(claim.finding.id) for claim in group)
        said = claims[first].text
        repeats |= {at for at in others if share_said_by(said, claims[at].text) >= _SAYS_THE_SAME}
    return [claim for at, claim in enumerate(claims) if at not in repeats]


def _as_claim(position: int, said: Statement) -> Claim:
    citations = [Citation(path=c.path, line=c.line, quote=c.quote) for c in said.citations]
    finding = ReportedFinding(id=str(position), summary=said.text, citations=citations)
    return Claim(worker=said.made_by[0], finding=finding)
