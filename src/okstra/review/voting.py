"""One round of votes on findings. Each agent gets as few jobs as its items fit in."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from okstra.contracts.base import Status
from okstra.contracts.convergence import DispatchResult, RoundPlan, RoundResults, Vote
from okstra.contracts.findings import Analysis, Expectation, ReportedFinding
from okstra.journal.state import JobState
from okstra.review.answers.votes import read_votes
from okstra.review.context import Job, ReviewContext, dispatch_result
from okstra.review.duties import part_suffix
from okstra.review.finding_groups import FindingGroup
from okstra.review.prompts.bodies import Item
from okstra.review.rules.grouping import same_defect
from okstra.review.rules.regrouping import Remarks, read_remarks
from okstra.review.vote_prompts import VotePrompts
from okstra.workflow.results import latest_votes, read_result

_NEAR_LINES = 3
_ALSO_REPORTED = Vote(verdict="agree", explanation="Its own results report this too.")
_NOT_REPORTED = Vote(
    verdict="unverifiable", explanation="An analyser can confirm only its own results."
)


@dataclass(slots=True)
class Ballots:
    """What the voters of one round answered."""

    dispatches: dict[str, DispatchResult] = field(default_factory=dict)
    votes: dict[str, dict[str, Vote]] = field(default_factory=lambda: defaultdict(dict))
    """By group, then by worker."""
    raw_answers: dict[tuple[str, str], str] = field(default_factory=dict)
    """By group and worker: the answer in which no vote could be read."""
    remarks: dict[str, Remarks] = field(default_factory=dict)
    """On the grouping, by each agent that was asked for them and answered."""

    def replace_votes(self, group_ids: Collection[str], later: "Ballots") -> None:
        self.votes.update({group_id: later.votes[group_id] for group_id in group_ids})
        kept = {key: path for key, path in self.raw_answers.items() if key[0] not in group_ids}
        self.raw_answers = kept | later.raw_answers
        for voter, dispatch in later.dispatches.items():
            if voter not in self.dispatches or self.dispatches[voter].status != Status.COMPLETED:
                self.dispatches[voter] = dispatch

    def results_of(self, plan: RoundPlan) -> RoundResults:
        """The round's results, without the votes on groups that were since joined to others."""
        asked = {group_id for asking in plan.dispatches for group_id in asking.finding_ids}
        return RoundResults(
            round=plan.round,
            dispatches=[self.dispatches[asking.worker] for asking in plan.dispatches],
            votes_by_finding={id_: votes for id_, votes in self.votes.items() if id_ in asked},
        )


class VoteRound:
    """Puts groups of findings to their voters, and reads the votes."""

    def __init__(
        self,
        ctx: ReviewContext,
        analyses: Mapping[str, Analysis],
        groups: Sequence[FindingGroup],
        prompts: type[VotePrompts] = VotePrompts,
    ) -> None:
        self._ctx, self._analyses, self._prompts = ctx, analyses, prompts
        self._groups = {group.id: group for group in groups}
        self._members = {member.worker_id: member for member in ctx.spec.roster}

    async def run(
        self,
        name: str,
        asked: Mapping[str, list[Item]],
        beside: Sequence[Job] = (),
        *,
        may_regroup: bool = False,
    ) -> Ballots:
        """Put each voter's items to it. The jobs `beside` run in the same round."""
        prompts = self._prompts(self._ctx, self._groups, may_regroup=may_regroup)
        of_agents = {voter: asked[voter] for voter in asked if not self._members[voter].is_analyser}
        due = [
            self._job(voter, f"-{name}{part_suffix(part, len(batches))}", items, prompts)
            for voter, batches in (await self._split(name, of_agents, prompts)).items()
            for part, items in enumerate(batches, 1)
        ]
        jobs = (await self._ctx.run([*due, *beside]))[: len(due)]
        ballots = Ballots()
        for voter, items in asked.items():
            if voter in of_agents:
                own = [job for job in jobs if job.plan.role == voter]
                await self._read(voter, own, ballots, with_remarks=may_regroup)
            else:
                ballots.dispatches[voter] = DispatchResult(worker=voter, status="completed")
                derived = await self._analyser_votes(name, voter, [item.id for item in items])
                for group_id, vote in derived.items():
                    ballots.votes[group_id][voter] = vote
        return ballots

    async def _split(
        self, name: str, asked: Mapping[str, list[Item]], prompts: VotePrompts
    ) -> dict[str, list[list[Item]]]:
        """Split each voter's items into jobs. It is a step, since a later wording may fit fewer."""
        if self._ctx.spec.workflow_version == 1 or not asked:
            return {voter: [items] for voter, items in asked.items()}
        batches = await self._ctx.kernel.step(
            f"batches of {name}",
            lambda: {voter: prompts.in_batches(items) for voter, items in asked.items()},
            returns=dict[str, list[list[str]]],
            inputs=asked,
        )
        by_id = {item.id: item for items in asked.values() for item in items}
        return {voter: [[by_id[id_] for id_ in ids] for ids in batches[voter]] for voter in asked}

    def _job(self, voter: str, suffix: str, items: list[Item], prompts: VotePrompts) -> Job:
        expects = Expectation(kind="votes", items=[item.id for item in items])
        member, body = self._members[voter], partial(prompts.body, items)
        return self._ctx.job(member, "reverify", expects, body, inputs=items, suffix=suffix)

    async def _read(
        self, voter: str, jobs: list[JobState], ballots: Ballots, *, with_remarks: bool
    ) -> None:
        kernel, has_votes = self._ctx.kernel, False
        for job in jobs:
            ids = job.plan.expects.items if job.plan.expects else []
            answers, read = await self._ctx.answers_of(job), partial(read_votes, item_ids=ids)
            votes = await latest_votes(kernel, job, answers.values(), dict[str, Vote], read)
            has_votes |= bool(votes)
            for group_id in ids:
                if group_id in votes:
                    ballots.votes[group_id][voter] = votes[group_id]
                elif answers:
                    ballots.raw_answers[group_id, voter] = next(reversed(answers))
            if with_remarks and job.status is Status.COMPLETED:
                said = await read_result(kernel, job, Remarks, read_remarks, f"remarks of {job.id}")
                remarks = ballots.remarks.setdefault(voter, Remarks())
                remarks.splits += said.splits
                remarks.repeats += said.repeats
        ballots.dispatches[voter] = dispatch_result(self._members[voter], jobs, has_votes=has_votes)

    async def _analyser_votes(self, name: str, voter: str, ids: list[str]) -> dict[str, Vote]:
        """Derive an analyser's votes from its results, since a second run would print the same."""
        groups = [self._groups[group_id] for group_id in ids]

        def also_reported() -> list[str]:
            by_path: dict[str, list[ReportedFinding]] = defaultdict(list)
            for own in self._analyses[voter].findings:
                by_path[own.citations[0].path if own.citations else ""].append(own)
            return [group.id for group in groups if _reports(voter, by_path, group)]

        step_id = f"votes of {voter}-{name}"
        inputs = [(group.id, group.finding) for group in groups]
        agreed = set(
            await self._ctx.kernel.step(step_id, also_reported, returns=list[str], inputs=inputs)
        )
        return {
            group_id: _ALSO_REPORTED if group_id in agreed else _NOT_REPORTED for group_id in ids
        }


def _reports(voter: str, by_path: Mapping[str, list[ReportedFinding]], group: FindingGroup) -> bool:
    if any(claim.worker == voter for claim in group.claims):
        return True
    near = (
        own
        for cited in group.finding.citations
        for own in by_path.get(cited.path, [])
        if abs((own.citations[0].line or 0) - (cited.line or 0)) <= _NEAR_LINES
    )
    return any(same_defect(own, group.finding) for own in near)
