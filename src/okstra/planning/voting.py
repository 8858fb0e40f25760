"""One round of votes on a plan, in which each verifier attacks the items that are due."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from okstra.contracts.base import Reason, Status
from okstra.contracts.clarification import Clarification
from okstra.contracts.convergence import DispatchResult
from okstra.contracts.findings import Expectation
from okstra.contracts.plan_gate import PlanItem, PlanVote
from okstra.contracts.workflow_spec import ReviewRule, RosterMember
from okstra.journal.state import JobState
from okstra.planning.answers.votes import read_plan_votes, read_votes_and_objections
from okstra.planning.prompts import bodies
from okstra.planning.prompts.sections import MAX_BODY_CHARACTERS, PlanPrompts
from okstra.review.context import Job, ReviewContext, dispatch_result
from okstra.util.threads import in_thread
from okstra.workflow.results import latest_votes

ITEMS_PER_JOB = 60
"""The most items in one job. More votes would not fit in one answer, or get less thought."""
CHARACTERS_PER_JOB = 100_000
"""The most characters of a job's items. That leaves about as many for the rest of the plan."""
MAX_ITEM_CHARACTERS = MAX_BODY_CHARACTERS - 5_000
"""A longer item does not fit beside the instructions, even in a job of its own."""


@dataclass(slots=True)
class PlanBallots:
    """The votes that the verifiers of a plan gave in one round, and how their jobs ended."""

    dispatches: list[DispatchResult] = field(default_factory=list)
    votes: dict[str, list[PlanVote]] = field(default_factory=lambda: defaultdict(list))
    """The votes, by the id of their item."""
    has_failures: bool = False
    is_over_budget: bool = False
    is_held: bool = False
    """Whether a usage limit has ended a verifier's job, so that asking again is of no use yet."""


@dataclass(frozen=True, slots=True)
class _Share:
    """The items of one job, which each verifier gets."""

    name: str
    ids: list[str]
    inputs: object
    body: Callable[[], str]


@dataclass(frozen=True, slots=True)
class PlanVoteRound:
    """Puts the items of a plan to its verifiers."""

    ctx: ReviewContext
    prompts: PlanPrompts
    verifiers: Sequence[RosterMember]
    rules: Sequence[ReviewRule]

    async def run(
        self,
        number: int,
        due: list[PlanItem],
        outline: Sequence[PlanItem],
        asked: Sequence[Clarification],
    ) -> PlanBallots:
        shares = await self._shares(number, due, outline, asked)
        tasks = [(member, share) for member in self.verifiers for share in shares]
        jobs = await self.ctx.run([self._job(*task) for task in tasks])
        ballots = PlanBallots(
            has_failures=any(job.status is not Status.COMPLETED for job in jobs),
            is_held=any(job.hold for job in jobs),
            is_over_budget=any(job.reason is Reason.BUDGET for job in jobs),
        )
        for (member, share), job in zip(tasks, jobs, strict=True):
            votes = await self._read(member, job, share.ids)
            ballots.dispatches.append(dispatch_result(member, [job], has_votes=bool(votes)))
            missing = _no_vote(member, f"{job.id} gave no vote that could be read: {job.reason}")
            for item_id in share.ids:
                ballots.votes[item_id].append(votes.get(item_id, missing))
        for item in due:
            if item.id not in ballots.votes:
                why = "the item is too long for a prompt, so nobody was asked"
                ballots.votes[item.id] = [_no_vote(member, why) for member in self.verifiers]
        return ballots

    async def _shares(
        self,
        number: int,
        due: list[PlanItem],
        outline: Sequence[PlanItem],
        asked: Sequence[Clarification],
    ) -> list[_Share]:
        texts = await in_thread(bodies.item_texts, outline)
        by_id = {item.id: item for item in due}
        if self.ctx.spec.workflow_version == 1:  # It split them by their number alone.
            split = split_items(dict.fromkeys(by_id, 0))
        else:
            sizes = {item_id: len(item_id) + len(texts[item_id]) for item_id in by_id}
            split = await self.ctx.kernel.step(
                f"jobs of round {number}",
                partial(split_items, sizes),
                returns=list[list[str]],
                inputs=due,
            )
        shares = []
        for part, ids in enumerate(split, 1):
            name = f"plan-verify-r{number}" + f"-{part}" * (part > 1)
            inputs = [[by_id[item_id] for item_id in ids], outline, asked]
            compose = partial(bodies.verify, self.ctx.brief, ids, texts, asked, self.rules)
            shares.append(_Share(name, ids, inputs, await self.prompts.body(name, inputs, compose)))
        return shares

    def _job(self, member: RosterMember, share: _Share) -> Job:
        expects = Expectation(kind="plan-votes", items=share.ids)
        return self.ctx.job(
            member, "plan-verify", expects, share.body, inputs=share.inputs, suffix=f"-{share.name}"
        )

    async def _read(
        self, member: RosterMember, job: JobState, ids: list[str]
    ) -> dict[str, PlanVote]:
        answers = (await self.ctx.answers_of(job)).values()
        # Version 1 took an objection that it could not read for no vote at all.
        is_first = self.ctx.spec.workflow_version == 1
        read = partial(
            read_plan_votes if is_first else read_votes_and_objections,
            ids=ids,
            worker=member.worker_id,
        )
        return await latest_votes(self.ctx.kernel, job, answers, dict[str, PlanVote], read)


def split_items(sizes: Mapping[str, int]) -> list[list[str]]:
    """The ids of the items of each job, in order. An item that fits no prompt is in none."""
    shares: list[list[str]] = []
    room = 0
    for item_id, size in sizes.items():
        if size > MAX_ITEM_CHARACTERS:
            continue
        if not shares or size > room or len(shares[-1]) == ITEMS_PER_JOB:
            shares.append([])
            room = CHARACTERS_PER_JOB
        shares[-1].append(item_id)
        room -= size
    return shares


def _no_vote(member: RosterMember, why: str) -> PlanVote:
    return PlanVote(worker=member.worker_id, verdict="verification-error", explanation=why)
