"""The reviewers' vote on the candidates of a stage, in which nothing tells who wrote which.

A voter gets the diffs under shuffled letters, and reads the code in a copy of the stage's base.
That copy has no branch or commit of a candidate, and no executor's summary is shown.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal

from pydantic import create_model

from okstra.contracts.base import Reason
from okstra.contracts.batch import Route
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.receipt import Ballot, Contest
from okstra.contracts.workflow_spec import RoleRoutes
from okstra.git import copies
from okstra.git.exclusions import ATTRIBUTES, PathFilter, select_files
from okstra.git.tree_diff import TreeDiff
from okstra.implementation.answers import MAX_REMARK
from okstra.implementation.prompts import bodies
from okstra.implementation.rules import ranking
from okstra.implementation.stage_state import StageState
from okstra.providers import conventions
from okstra.providers.frame import with_headers
from okstra.review.changes import assign_parts
from okstra.review.prompts.bodies import ChangeView
from okstra.util.text import one_line
from okstra.workflow.jobs import JobSetup

_TIE = "tie"


async def hold_vote(stage: StageState, contest: Contest) -> None:
    """Add the ballots to `contest` and count them, or else say in it why there is no vote."""
    finalists = ranking.finalists(contest.candidates)
    vote = _Vote(stage, contest, [one.tree for one in finalists])
    if stage.budget_message:
        contest.no_vote = "the budget was spent before every candidate had finished"
    elif len(finalists) < 2:
        contest.no_vote = "the checks and the audit left nothing to choose between"
    elif len(vote.trees) < 2:
        contest.no_vote = "the best candidates made the very same change"
    elif stage.ctx.spec.review == "never":
        contest.no_vote = "--review never"
    elif not await vote.fits():
        contest.no_vote = "the diffs are too big to compare in one prompt"
    else:
        voters = enumerate(stage.ctx.spec.voters)
        contest.ballots = await stage.ctx.kernel.gather(vote.ask(*voter) for voter in voters)
    for one in finalists:
        one.votes = sum(one.number in ballot.candidates for ballot in contest.ballots)


class _Vote:
    """One vote between distinct trees. Candidates that made the same change share their votes."""

    def __init__(self, stage: StageState, contest: Contest, trees: Sequence[str]) -> None:
        self._stage, self._ctx, self._contest = stage, stage.ctx, contest
        self.trees = sorted(set(trees))

    async def fits(self) -> bool:
        """Whether every diff can be shown whole, since a vote on a part of one would be unfair."""
        stage = self._stage
        return await self._ctx.kernel.step(
            f"room for the vote of {stage.name}",
            lambda: None not in self._changes.values(),
            returns=bool,
            inputs=[stage.base, self.trees, stage.brief],
        )

    async def ask(self, index: int, voter: RoleRoutes) -> Ballot:
        stage, kernel, prefix = self._stage, self._ctx.kernel, self._ctx.place.prefix
        order = ranking.ballot_order(self.trees, index, kernel.began_at.isoformat())
        trees = dict(zip(ascii_uppercase, order, strict=False))
        job_id, route = f"{stage.name}-vote-{index + 1}", Route.parse(voter.routes[0])
        base = FrozenTree(base=stage.base, tree=stage.base, prefix=prefix)
        copy = copies.own_copy(kernel.layout, job_id, base, without_instructions=True)
        cwd = str(Path(copy.folder, prefix))
        answer = await kernel.ask(
            job_id,
            lambda: with_headers(self._body(trees), cwd, route.model),
            provider=route.provider,
            model=route.model,
            fallback=voter.routes[1:],
            returns=_answer_naming([*trees, _TIE]),
            role="vote",
            duty_id="vote",
            dispatch_kind="vote",
            access="read",
            inputs=[stage.base, order, stage.brief],
            setup=JobSetup(cwd=cwd, throwaway=copy, in_own_checkout=True, variants=voter.variants),
        )
        name = str(answer.job.route)
        if answer.job.reason is Reason.BUDGET:
            stage.budget_message = answer.job.message
        if not answer.ok:
            return Ballot(
                voter=name, answered=False, reason=f"{answer.row.reason}: {answer.row.message}"
            )
        letters = {tree: letter for letter, tree in trees.items()}
        labels = {
            one.number: letters[one.tree] for one in self._contest.candidates if one.tree in letters
        }
        return Ballot(
            voter=name,
            answered=True,
            labels=labels,
            candidates=[number for number, label in labels.items() if label == answer.value.best],
            reason=one_line(answer.value.reason, MAX_REMARK),
        )

    def _body(self, trees: dict[str, str]) -> str:
        ctx, known = self._ctx, self._ctx.kernel.spec.conventions
        rules = conventions.section(
            known.files if known else [], self._stage.may_write_in, judges=True
        )
        changes = {letter: self._changes[tree] for letter, tree in trees.items()}
        return rules + bodies.with_goal("vote", ctx.goal, self._stage.unit, changes=changes)

    @cached_property
    def _changes(self) -> dict[str, ChangeView | None]:
        """The diff of each tree, or None if it is too big. It needs git, which a replay lacks."""
        ctx, stage = self._ctx, self._stage
        room = bodies.room_for_each_candidate(ctx.goal, stage.unit, len(self.trees), ctx.reserved)

        def change_to(tree: str) -> ChangeView | None:
            frozen = FrozenTree(base=stage.base, tree=tree, prefix=ctx.place.prefix)
            with TreeDiff(ctx.kernel.layout.root, frozen, {}, whole=True) as diff:
                files = select_files(diff.facts(), diff.base_attributes(ATTRIBUTES), PathFilter())
                shown = [file for file in files if not (file.excluded or file.unexamined)]
                parts = assign_parts(files, diff, 1, room)
            if any(file.unexamined for file in shown):
                return None
            return ChangeView.of_part(files, "".join(parts), 1, len(parts))

        return {tree: change_to(tree) for tree in self.trees}


def _answer_naming(choices: Sequence[str]) -> Any:
    """The type of a voter's answer. One that names anything else is sent back, and then is void."""
    one_of: Any = Literal[tuple(choices)]
    return create_model("Vote", reason=(str, ""), best=(one_of, ...))
