"""Builds what a voter is shown: each claim with its hunks, and the claims around it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from okstra.contracts.report import CheckedCitation
from okstra.git.diffs import excerpt_of
from okstra.review.context import ReviewContext
from okstra.review.finding_groups import FindingGroup
from okstra.review.prompts import vote_bodies
from okstra.review.prompts.bodies import Brief, ChangeView, Item


class VotePrompts:
    """Writes the prompts of one round of votes. Its methods may block, since they read the diff."""

    def __init__(
        self, ctx: ReviewContext, groups: Mapping[str, FindingGroup], *, may_regroup: bool
    ) -> None:
        self._ctx, self._groups = ctx, groups
        self._may_regroup = (
            may_regroup and sum(len(group.wordings) for group in groups.values()) > 1
        )
        self._claims: dict[str, str] = {}
        self._without_hunks: set[str] = set()
        files = ctx.spec.change.files if ctx.spec.change else []
        self._unshown = {file.path for file in files if not file.parts}

    def in_batches(self, items: Sequence[Item]) -> list[list[str]]:
        claims = {item.id: self._claim(item) for item in items}
        return vote_bodies.in_batches(claims, self._ctx.brief.reserved)

    def body(self, items: Sequence[Item]) -> str:
        claims = [self._claim(item) for item in items]
        options = vote_bodies.VotePromptOptions(
            adversarial=self._ctx.spec.adversarial,
            is_second_look=any(item.earlier_votes for item in items),
            may_regroup=self._may_regroup,
            other_claims=self._other_claims(items) if self._may_regroup else {},
        )
        return vote_bodies.reverify(self._brief(items), claims, options)

    def _claim(self, item: Item) -> str:
        if item.id not in self._claims:
            hunks = self._hunks(item.citations) if self._ctx.spec.change else ""
            if not hunks:
                self._without_hunks.add(item.id)
            self._claims[item.id] = vote_bodies.claim(item, self._groups[item.id].wordings, hunks)
        return self._claims[item.id]

    def _hunks(self, citations: Sequence[CheckedCitation]) -> str:
        diff = self._ctx.diff
        return "".join(
            excerpt_of(
                diff.patch(path),
                old_lines=[c.line for c in citations if c.path == path and c.line and c.in_base],
                new_lines=[
                    c.line for c in citations if c.path == path and c.line and not c.in_base
                ],
            )
            for path in dict.fromkeys(cited.path for cited in citations)
            if path not in self._unshown
        )

    def _brief(self, items: Sequence[Item]) -> Brief:
        """The brief for a vote. It has a small diff in full if some claim cites no changed file."""
        ctx = self._ctx
        if ctx.brief.change is None:
            return ctx.brief
        if self._without_hunks.isdisjoint(item.id for item in items):
            return replace(ctx.brief, change=ChangeView())
        whole = ctx.brief_of_part(1).change if len(ctx.parts) == 1 else None
        if whole and len(whole.diff) <= vote_bodies.MAX_WHOLE_DIFF_CHARACTERS:
            return replace(ctx.brief, change=replace(whole, commit_messages=""))
        return replace(ctx.brief, change=ChangeView(elsewhere=ctx.brief.change.elsewhere))

    def _other_claims(self, items: Sequence[Item]) -> dict[str, list[str]]:
        """List the other groups that a voter may correct: merged ones, and possible repeats."""
        asked = {item.id for item in items}
        paths = {cited.path for item in items for cited in item.citations}
        return {
            group.id: group.wordings
            for group in self._groups.values()
            if group.id not in asked
            if len(group.wordings) > 1 or any(cited.path in paths for cited in group.citations)
        }
