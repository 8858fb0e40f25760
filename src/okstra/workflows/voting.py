"""One round of votes: a batched job for each voter that is an agent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from okstra.contracts.convergence import DispatchResult, Vote
from okstra.contracts.findings import Analysis, Expectation, ReportedFinding
from okstra.contracts.inquiry import Seat
from okstra.prompts import bodies
from okstra.prompts.bodies import Item
from okstra.prompts.vote_answers import read_votes
from okstra.rules.grouping import same_defect
from okstra.rules.state import JobState
from okstra.workflows.cases import Case
from okstra.workflows.examination import Examination, dispatch_result
from okstra.workflows.results import latest_votes
from okstra.workflows.steps import JobStep

_NEAR_LINES = 3
_ALSO_REPORTED = Vote(verdict="agree", explanation="Its own results report this too.")
_NOT_REPORTED = Vote(
    verdict="unverifiable", explanation="An analyser can confirm only its own results."
)


@dataclass(slots=True)
class Ballots:
    dispatches: list[DispatchResult] = field(default_factory=list)
    votes: dict[str, dict[str, Vote]] = field(default_factory=lambda: defaultdict(dict))
    """By case, then by worker."""
    raw_answers: dict[tuple[str, str], str] = field(default_factory=dict)
    """By case and worker: the answer in which no vote could be read."""


class Poll:
    def __init__(
        self, exam: Examination, analyses: Mapping[str, Analysis], cases: Sequence[Case]
    ) -> None:
        self._exam, self._analyses = exam, analyses
        self._cases = {case.id: case for case in cases}
        self._seats = {seat.worker_id: seat for seat in exam.inquiry.roster}

    async def hold(
        self, name: str, asked: Mapping[str, list[Item]], beside: Sequence[JobStep] = ()
    ) -> Ballots:
        """Put each voter's items to it. The jobs `beside` run in the same round."""
        agents = [voter for voter in asked if not self._seats[voter].is_analyser]
        steps = [self._job(name, self._seats[voter], asked[voter]) for voter in agents]
        jobs = dict(zip(agents, await self._exam.run([*steps, *beside]), strict=False))
        ballots = Ballots()
        for voter, items in asked.items():
            ids, job = [item.id for item in items], jobs.get(voter)
            if job:
                votes, raw_answer = await self._read(job, ids)
            else:
                votes, raw_answer = await self._echo(name, voter, ids), None
            seat = self._seats[voter]
            ballots.dispatches.append(dispatch_result(seat, job, has_votes=bool(votes)))
            for case_id in ids:
                if case_id in votes:
                    ballots.votes[case_id][voter] = votes[case_id]
                elif raw_answer:
                    ballots.raw_answers[case_id, voter] = raw_answer
        return ballots

    def _job(self, name: str, seat: Seat, items: list[Item]) -> JobStep:
        exam = self._exam
        expects = Expectation(kind="votes", items=[item.id for item in items])
        body = partial(bodies.reverify, exam.brief, items, adversarial=exam.inquiry.adversarial)
        return exam.job(seat, "reverify", expects, body, inputs=items, suffix=f"-{name}")

    async def _read(self, job: JobState, ids: list[str]) -> tuple[dict[str, Vote], str | None]:
        """Its votes, and the path of its last answer."""
        answers, read = self._exam.answers_of(job), partial(read_votes, item_ids=ids)
        votes = await latest_votes(self._exam.steps, job, answers.values(), dict[str, Vote], read)
        return votes, next(reversed(answers), None)

    async def _echo(self, name: str, voter: str, ids: list[str]) -> dict[str, Vote]:
        """An analyser would only print the same results again, so it is not run again."""
        cases = [self._cases[case_id] for case_id in ids]

        def also_reported() -> list[str]:
            by_path: dict[str, list[ReportedFinding]] = defaultdict(list)
            for own in self._analyses[voter].findings:
                by_path[own.citations[0].path if own.citations else ""].append(own)
            return [case.id for case in cases if _reports(voter, by_path, case)]

        step_id, inputs = f"votes of {voter}-{name}", [(case.id, case.finding) for case in cases]
        agreed = set(await self._exam.steps.fact(step_id, inputs, list[str], also_reported))
        return {case_id: _ALSO_REPORTED if case_id in agreed else _NOT_REPORTED for case_id in ids}


def _reports(voter: str, by_path: Mapping[str, list[ReportedFinding]], case: Case) -> bool:
    if any(claim.worker == voter for claim in case.claims):
        return True
    near = (
        own
        for cited in case.finding.citations
        for own in by_path.get(cited.path, [])
        if abs((own.citations[0].line or 0) - (cited.line or 0)) <= _NEAR_LINES
    )
    return any(same_defect(own, case.finding) for own in near)
