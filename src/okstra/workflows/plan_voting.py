"""One round of attack on a plan: each verifier gets the items that are due."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from okstra.contracts.base import Reason, Status
from okstra.contracts.clarification import Clarification
from okstra.contracts.convergence import DispatchResult
from okstra.contracts.findings import Expectation
from okstra.contracts.inquiry import ReviewRule, Seat
from okstra.contracts.plan_gate import PlanItem, PlanVote
from okstra.prompts import plan_bodies
from okstra.prompts.plan_vote_answers import read_plan_votes
from okstra.rules.state import JobState
from okstra.workflows.examination import Examination, dispatch_result
from okstra.workflows.results import latest_votes
from okstra.workflows.steps import JobStep

ITEMS_PER_JOB = 60
"""More would not fit in one answer, and each would get less thought."""


@dataclass(slots=True)
class PlanBallots:
    dispatches: list[DispatchResult] = field(default_factory=list)
    votes: dict[str, list[PlanVote]] = field(default_factory=lambda: defaultdict(list))
    """By item."""
    has_failures: bool = False
    is_over_budget: bool = False


@dataclass(frozen=True, slots=True)
class PlanPoll:
    exam: Examination
    verifiers: Sequence[Seat]
    rules: Sequence[ReviewRule]

    async def hold(
        self,
        number: int,
        due: list[PlanItem],
        outline: Sequence[PlanItem],
        asked: Sequence[Clarification],
    ) -> PlanBallots:
        shares = [due[start : start + ITEMS_PER_JOB] for start in range(0, len(due), ITEMS_PER_JOB)]
        tasks = [
            (seat, share, f"r{number}" + f"-{part}" * (part > 1))
            for seat in self.verifiers
            for part, share in enumerate(shares, 1)
        ]
        jobs = await self.exam.run([self._job(*task, outline, asked) for task in tasks])
        ballots = PlanBallots(
            has_failures=any(job.status is not Status.COMPLETED for job in jobs),
            is_over_budget=any(job.reason is Reason.BUDGET for job in jobs),
        )
        for (seat, share, _), job in zip(tasks, jobs, strict=True):
            votes = await self._read(seat, job, [item.id for item in share])
            ballots.dispatches.append(dispatch_result(seat, job, has_votes=bool(votes)))
            missing = PlanVote(
                worker=seat.worker_id,
                verdict="verification-error",
                explanation=f"{job.id} gave no vote that could be read: {job.reason}",
            )
            for item in share:
                ballots.votes[item.id].append(votes.get(item.id, missing))
        return ballots

    def _job(
        self,
        seat: Seat,
        items: list[PlanItem],
        name: str,
        outline: Sequence[PlanItem],
        asked: Sequence[Clarification],
    ) -> JobStep:
        return self.exam.job(
            seat,
            "plan-verify",
            Expectation(kind="plan-votes", items=[item.id for item in items]),
            partial(plan_bodies.verify, self.exam.brief, items, outline, asked, self.rules),
            inputs=[items, outline, asked],
            suffix=f"-plan-verify-{name}",
        )

    async def _read(self, seat: Seat, job: JobState, ids: list[str]) -> dict[str, PlanVote]:
        answers = self.exam.answers_of(job).values()
        read = partial(read_plan_votes, ids=ids, worker=seat.worker_id)
        return await latest_votes(self.exam.steps, job, answers, dict[str, PlanVote], read)
