"""Checks the citations of the workers' findings, and groups those that are about one defect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.convergence import CastVote, Discovery, GroupedFinding, SourceItem
from okstra.contracts.findings import (
    SEVERITIES,
    Analysis,
    Basis,
    Claim,
    ReportedFinding,
    Reproduction,
    Severity,
    id_number,
    numbered_id,
)
from okstra.contracts.report import CheckedCitation, DroppedSuggestion, Suggestion, SuggestionFault
from okstra.contracts.workflow_spec import RosterMember
from okstra.review.citations import CitationChecker
from okstra.review.context import ReviewContext
from okstra.review.prompts.bodies import Item
from okstra.review.rules.grouping import group_claims
from okstra.review.rules.regrouping import Remarks, regroup, share_said_by

_Fixes = dict[str, Suggestion | SuggestionFault]
"""By the id of the finding that proposes each."""


class CheckedClaim(Model):
    """One worker's finding, with its citations checked."""

    worker: str
    finding: ReportedFinding
    citations: list[CheckedCitation]
    fix: Suggestion | SuggestionFault | None = Field(default=None, exclude_if=lambda fix: not fix)
    """The fix that it proposes, or why that does not apply."""


@dataclass(frozen=True, slots=True)
class FindingGroup:
    """The claims of all the workers that reported one defect. It is voted on as a whole."""

    id: str
    claims: Sequence[CheckedClaim]
    """The first is its origin."""

    @property
    def finding(self) -> ReportedFinding:
        return self.claims[0].finding

    @property
    def severity(self) -> Severity:
        return _worst(self.claims)

    @property
    def title(self) -> str | None:
        return next(filter(None, (claim.finding.title for claim in self.claims)), None)

    @property
    def suggestion(self) -> Suggestion | None:
        return next((claim.fix for claim in self.claims if isinstance(claim.fix, Suggestion)), None)

    @property
    def dropped_suggestions(self) -> list[DroppedSuggestion]:
        return [
            DroppedSuggestion(worker=claim.worker, fault=claim.fix)
            for claim in self.claims
            if isinstance(claim.fix, str)
        ]

    @property
    def wordings(self) -> list[str]:
        return list(dict.fromkeys(claim.finding.summary for claim in self.claims))

    @property
    def reproduction(self) -> Reproduction | None:
        return next(filter(None, (claim.finding.reproduction for claim in self.claims)), None)

    @property
    def basis(self) -> Basis | None:
        bases = [claim.finding.basis for claim in self.claims if claim.finding.basis]
        return "observed" if "observed" in bases else next(iter(bases), None)

    @property
    def citations(self) -> list[CheckedCitation]:
        """Each cited place once, with those that were verified first."""
        cited = (citation for claim in self.claims for citation in claim.citations)
        by_place: dict[tuple[str, int | None], CheckedCitation] = {}
        for citation in sorted(cited, key=lambda citation: not citation.verified):
            by_place.setdefault((citation.path, citation.line), citation)
        return list(by_place.values())

    def as_item(self, earlier_votes: Sequence[CastVote] = ()) -> Item:
        evidence = list(dict.fromkeys(claim.finding.evidence for claim in self.claims))
        return Item(self.id, self.finding.summary, evidence, self.citations, earlier_votes)

    def as_group(self) -> GroupedFinding:
        return GroupedFinding(
            finding_id=self.id,
            summary=self.finding.summary,
            category=self.finding.category,
            ticket_ids=sorted(
                {ticket for claim in self.claims for ticket in claim.finding.ticket_ids}
            ),
            origin_worker=self.claims[0].worker,
            origin_evidence=self.finding.evidence,
            discovered_by={
                claim.worker: Discovery(item_id=claim.finding.id, evidence=claim.finding.evidence)
                for claim in self.claims
            },
            source_items=[SourceItem(worker=c.worker, item_id=c.finding.id) for c in self.claims],
        )


def next_number(groups: Sequence[FindingGroup]) -> int:
    return 1 + max((id_number(group.id) for group in groups), default=0)


async def check_citations(
    ctx: ReviewContext, worker: str, analysis: Analysis
) -> list[CheckedClaim]:
    """Check one worker's citations and fixes, in steps that no other's late answer changes."""
    claims = [Claim(worker=worker, finding=finding) for finding in analysis.findings]

    def new_checker() -> CitationChecker:
        diff = ctx.diff if ctx.spec.change else None
        return CitationChecker(ctx.prepare_code(), diff, ctx.own_roots_pattern)

    def check() -> list[list[CheckedCitation]]:
        if not claims:
            return []
        checker = new_checker()
        return [list(map(checker.check, claim.finding.citations)) for claim in claims]

    def check_fixes() -> _Fixes:
        checker = new_checker()
        proposed = ((claim, claim.finding.proposed_fix) for claim in claims)
        return {claim.finding.id: checker.check_fix(fix, claim) for claim, fix in proposed if fix}

    checked = await ctx.kernel.step(
        f"citations of {worker}", check, returns=list[list[CheckedCitation]], inputs=claims
    )
    fixes: _Fixes = {}
    if any(claim.finding.proposed_fix for claim in claims):
        step_id = f"suggestions of {worker}"
        fixes = await ctx.kernel.step(step_id, check_fixes, returns=_Fixes, inputs=claims)
    return [
        CheckedClaim(
            worker=claim.worker,
            finding=_corrected(claim.finding, citations),
            citations=citations,
            fix=fixes.get(claim.finding.id),
        )
        for claim, citations in zip(claims, checked, strict=True)
    ]


async def group_findings(ctx: ReviewContext, claims: list[CheckedClaim]) -> list[FindingGroup]:
    """Group the claims, and number the groups from the worst down."""

    def find_groups() -> list[list[int]]:
        position = {(claim.worker, claim.finding.id): index for index, claim in enumerate(claims)}
        groups = group_claims(
            [Claim(worker=claim.worker, finding=claim.finding) for claim in claims]
        )
        members = [
            [position[claim.worker, claim.finding.id] for claim in group] for group in groups
        ]
        for indices in members:
            order = partial(_origin_order, [claims[i] for i in indices], ctx.spec.roster)
            indices[:] = [i for _, i in sorted((order(claims[i]), i) for i in indices)]
        return sorted(members, key=lambda indices: _group_order([claims[i] for i in indices]))

    inputs = [(claim.worker, claim.finding) for claim in claims]
    groups = await ctx.kernel.step("groups", find_groups, returns=list[list[int]], inputs=inputs)
    # Findings that are carried from the last review keep their ids.
    first = 1 + (ctx.spec.since_last.last_number if ctx.spec.since_last else 0)
    return [
        FindingGroup(numbered_id(n), [claims[i] for i in group])
        for n, group in enumerate(groups, first)
    ]


async def regrouped(
    ctx: ReviewContext, groups: list[FindingGroup], voters: list[Remarks]
) -> list[FindingGroup]:
    """The groups as the voters have corrected them. One that is split off gets the next free id."""
    if not any(voter.splits or voter.repeats for voter in voters):
        return groups
    claims = {group.id: group.claims for group in groups}
    summaries = {id_: [claim.finding.summary for claim in own] for id_, own in claims.items()}
    found = await ctx.kernel.step(
        "groups after the first vote",
        partial(regroup, summaries, voters),
        returns=list[list[tuple[str, int]]],
        inputs=[summaries, voters],
    )
    free_ids, new = map(numbered_id, count(next_number(groups))), dict[str, FindingGroup]()
    for members in found:
        group_id = next(free_ids) if members[0][0] in new else members[0][0]
        new[group_id] = FindingGroup(group_id, [claims[old_id][at] for old_id, at in members])
    return list(new.values())


def _corrected(finding: ReportedFinding, checked: list[CheckedCitation]) -> ReportedFinding:
    """Give each citation the place at which it was found, so that two spellings of it are equal."""
    citations = [
        cited.model_copy(update={"path": found.path, "line": found.line})
        for cited, found in zip(finding.citations, checked, strict=True)
    ]
    return finding.model_copy(update={"citations": citations})


def _worst(claims: Sequence[CheckedClaim]) -> Severity:
    return min((claim.finding.severity for claim in claims), key=SEVERITIES.index)


def _origin_order(
    group: Sequence[CheckedClaim], roster: list[RosterMember], claim: CheckedClaim
) -> tuple[bool, bool, bool, int]:
    """The sort key that puts first the claim to speak for a group: cited, an agent's, and whole."""
    [position] = [index for index, member in enumerate(roster) if member.worker_id == claim.worker]
    own, others = claim.finding.summary, (other.finding.summary for other in group)
    says_less = any(
        share_said_by(other, own) >= 0.75 > share_said_by(own, other) for other in others
    )
    is_uncited = not any(cited.verified for cited in claim.citations)
    return is_uncited, roster[position].is_analyser, says_less, position


def _group_order(claims: list[CheckedClaim]) -> tuple[int, str, int, str]:
    place = next(iter(claims[0].citations), CheckedCitation(path="", verified=False))
    return SEVERITIES.index(_worst(claims)), place.path, place.line or 0, claims[0].finding.summary
