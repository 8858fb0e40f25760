"""The workflow of planning: draft a plan, vote on its items, repair it, and ask the user."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from okstra.contracts.base import Reason, Status
from okstra.contracts.clarification import Clarification
from okstra.contracts.findings import Expectation
from okstra.contracts.plan_gate import (
    PlanHistory,
    PlanItem,
    PlanRound,
    PlanVerification,
    RepairGroup,
    Setback,
    StopReason,
    VerifiedPlan,
    VotedItem,
)
from okstra.contracts.planning import Draft
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import PlanningSpec, RosterMember
from okstra.planning.answering import answers_to_replan_with, apply_answers
from okstra.planning.answers.draft import read_draft
from okstra.planning.prompts import bodies
from okstra.planning.prompts.sections import PlanPrompts, SectionedPrompt
from okstra.planning.report.conclusion import conclude
from okstra.planning.rules import clarifications, lineage, repair, repair_notes
from okstra.planning.rules.bundles import items_of
from okstra.planning.rules.coverage import binding_requirements
from okstra.planning.rules.gate import Gate, decide_gate, quorum_of
from okstra.planning.voting import PlanVoteRound
from okstra.review.build_report import Converged
from okstra.review.checkpoints import PLAN_VERIFY
from okstra.review.context import ReviewContext
from okstra.review.finish_report import draft_report, set_conclusion, stamped_report
from okstra.review.workflow import converge
from okstra.util.threads import in_thread
from okstra.workflow.context import Context
from okstra.workflow.results import read_result

_NoDraft = Literal["failed", "budget-spent"]
"""Why there is no draft. The planner has failed if even its retry gave no valid plan."""


async def plan_and_verify(kernel: Context, spec: PlanningSpec) -> Report:
    """Analyse the task, make a plan, and plan again for each set of answers from the user."""
    analysis = await converge(kernel)
    planning = await _first_plan(analysis, spec)
    if isinstance(planning, _Planning):
        await planning.settle()
        for number, answers in enumerate(answers_to_replan_with(kernel.workflow_state), 1):
            await planning.replan(number, answers)

    report = await stamped_report(analysis)
    if isinstance(planning, _Planning):
        report.implementation_planning = planning.verified_plan()
        report.clarification_items = planning.asked
    elif planning == "failed":
        report.verdict_card.caveats.append("no-plan")
    await set_conclusion(kernel, report, conclude)
    if any(question.status == "open" for question in report.clarification_items):
        await kernel.close_panes()
    if answers := kernel.workflow_state.new_answers:
        await in_thread(apply_answers, report, answers)
    return report


def planning_failure(report: Report, kernel: Context) -> str | None:
    """Why a planning run failed, if it did."""
    if "no-plan" in report.verdict_card.caveats:
        return "the planner gave no valid plan"
    plan = report.implementation_planning
    if plan is None or plan.plan_body_verification.setback == "budget-spent":
        unpaid = [job for job in kernel.jobs.values() if job.reason is Reason.BUDGET]
        return unpaid[-1].message
    if any(question.status == "answered" for question in report.clarification_items):
        return "the planner gave no valid plan with the answers"
    if plan.plan_body_verification.gate_result == "aborted-non-result":
        return "no verifier gave a valid vote on the plan"
    return None


class _PlanWriter:
    """Runs the jobs in which the planner drafts, repairs or remakes the plan."""

    def __init__(self, ctx: ReviewContext, prompts: PlanPrompts, member: RosterMember) -> None:
        self._ctx, self._prompts, self._member = ctx, prompts, member

    async def write(
        self,
        duty: str,
        compose: Callable[[], SectionedPrompt],
        inputs: object,
        asked: list[Clarification],
        number: int | None = None,
        binding: Sequence[str] = (),
    ) -> Draft | _NoDraft:
        ctx, task = self._ctx, self._ctx.spec.task
        expects = Expectation(kind="plan", task=task, asked=asked, requirements=list(binding))
        name = f"{duty}-{number}" if number else duty
        body = await self._prompts.body(name, inputs, compose)
        [job] = await ctx.run(
            [ctx.job(self._member, duty, expects, body, inputs=inputs, suffix=f"-{name}")]
        )
        if job.status is not Status.COMPLETED:
            return "budget-spent" if job.reason is Reason.BUDGET else "failed"
        read = partial(read_draft, task=task, asked=asked, binding=binding)
        return await read_result(ctx.kernel, job, Draft, read)


async def _first_plan(analysis: Converged, spec: PlanningSpec) -> "_Planning | _NoDraft":
    """Have the planner draft a plan from the analysis. Without one, return the reason."""
    ctx = analysis.ctx
    agents = [
        member
        for member in ctx.spec.roster
        if member.worker_id in analysis.record.analyses and not member.is_analyser
    ]
    if not agents:
        return "failed"
    prompts, findings = PlanPrompts(ctx.kernel), (await draft_report(analysis)).findings
    planner = _PlanWriter(ctx, prompts, spec.planner or agents[0])
    body = partial(bodies.plan, ctx.brief, findings, spec.review_rules)
    draft = await planner.write("plan", body, [(f.summary, f.standing) for f in findings], [])
    voting = PlanVoteRound(ctx, prompts, agents, spec.review_rules)
    return _Planning(ctx, spec, planner, voting, draft) if isinstance(draft, Draft) else draft


class _Planning:
    """A plan under verification: its items, their votes, its repairs and its questions."""

    def __init__(
        self,
        ctx: ReviewContext,
        spec: PlanningSpec,
        planner: _PlanWriter,
        voting: PlanVoteRound,
        draft: Draft,
    ) -> None:
        self._ctx, self._spec, self._planner, self._voting = ctx, spec, planner, voting
        self._plan, self.asked = draft.implementation_planning, draft.clarification_items
        self._version = ctx.spec.workflow_version
        agents = sum(not member.is_analyser for member in ctx.spec.roster)
        self._quorum = quorum_of(agents, self._version)
        self._items: list[PlanItem] = []
        self._voted: list[VotedItem] = []
        self._rounds: list[PlanRound] = []
        self._repairs: list[RepairGroup] = []
        self._stop_reason: StopReason = "not-attempted"
        self._setback: Setback | None = None
        self._has_lost_votes = self._has_held_votes = False
        self._repair_jobs = 0
        """The number of repair jobs, with those that the budget held back. It makes their ids."""

    async def settle(self, disputed: Collection[str] = ()) -> None:
        """Verify and repair the plan. What still blocks it becomes a question."""
        await self._verify(disputed)
        if not repair.fixable(self._voted):
            await self._verify_once_more()
        for rounds_left in reversed(range(self._spec.max_repairs)):
            if self._is_over_budget or not repair.fixable(self._voted):
                break
            if (group := await self._repair()) is None:
                self._stop_reason = "not-attempted"
            elif reason := repair.why_stop(group, self._voted, is_last=not rounds_left):
                self._stop_reason = reason
                break
        if not self._is_over_budget:  # With more money, the user may not be needed at all.
            await self._raise_questions()

    async def replan(self, number: int, answers: Mapping[str, str]) -> None:
        """Have the planner remake the plan with the user's answers, and verify it again."""
        self.asked = clarifications.with_answers(self.asked, answers)
        answered = [question for question in self.asked if question.status == "answered"]
        body = partial(bodies.replan, self._ctx.brief, self._draft, self._spec.review_rules)
        draft = await self._planner.write("replan", body, self._draft, self.asked, number)
        if not isinstance(draft, Draft):
            self._setback = "replan-failed" if draft == "failed" else draft
            return
        self._plan, self._setback = draft.implementation_planning, None
        self.asked = clarifications.replanned_with(draft.clarification_items)
        await self.settle([id_ for question in answered for id_ in question.plan_item_ids])

    def verified_plan(self) -> VerifiedPlan:
        gate = self._gate
        misses_votes = (self._has_lost_votes or self._lacks_verifiers) and gate.unverified_items
        verification = PlanVerification(
            workflow_version=self._version,
            gate_result=gate.result,
            gate_blocked_by=gate.blocked_by,
            round_count=len(self._rounds),
            plan_items=self._voted,
            self_fix_note=repair_notes.summary(self._repairs, self._ctx.spec.language),
            self_fix_groups=self._repairs,
            self_fix_rounds_applied=len(self._repairs),
            self_fix_stop_reason=self._stop_reason,
            setback=self._setback or ("votes-failed" if misses_votes else None),
            too_long_for_a_prompt=sorted(self._voting.prompts.given_as_files),
        )
        return VerifiedPlan(**vars(self._plan), plan_body_verification=verification)

    @property
    def _draft(self) -> Draft:
        return Draft(implementation_planning=self._plan, clarification_items=self.asked)

    @property
    def _gate(self) -> Gate:
        return decide_gate(self._voted, self._plan.requirement_coverage, self.asked)

    @property
    def _is_over_budget(self) -> bool:
        return self._setback == "budget-spent"

    @property
    def _lacks_verifiers(self) -> bool:
        """Whether so many agents failed their analysis that no vote can reach the quorum."""
        return len(self._voting.verifiers) < (self._quorum or 0)

    async def _raise_questions(self) -> None:
        facts = self._plan, self._voted, self.asked
        self.asked = await self._ctx.kernel.step(
            f"questions after round {len(self._rounds)}",
            partial(clarifications.raised_by_gate, *facts, self._ctx.spec.language),
            returns=list[Clarification],
            inputs=facts,
        )

    async def _repair(self) -> RepairGroup | None:
        """Have the planner repair the plan, and verify it. Returns None if the budget is spent."""
        before, number = self._voted, len(self._repairs) + 1
        by_id = {item.id: item for item in self._items}
        defects = [(by_id[voted.id], voted) for voted in repair.fixable(before)]
        rules, present = self._spec.review_rules, self._draft
        body = partial(bodies.repair, self._ctx.brief, present, repair.fixable(before), rules)
        binding = binding_requirements(self._plan)
        self._repair_jobs += 1
        draft = await self._planner.write(
            "plan-repair", body, [present, defects], self.asked, self._repair_jobs, binding
        )
        if draft == "budget-spent":
            self._setback = "budget-spent"
            return None
        if not isinstance(draft, Draft):
            self._setback = "repair-failed"
        elif draft != present:
            self._plan, self.asked = draft.implementation_planning, draft.clarification_items
            await self._verify([item.id for item, _ in defects])
        await self._verify_once_more()
        removed = repair.removed_rows(present.implementation_planning, self._plan)
        group = repair.weigh_repair(
            number, before, self._voted, removed, planner_failed=draft == "failed"
        )
        language = self._ctx.spec.language
        self._voted = repair_notes.with_notes(group, before, self._voted, language)
        self._repairs.append(group)
        return group

    async def _verify_once_more(self) -> None:
        """Ask again for the votes that are missing, unless that cannot succeed."""
        is_futile = self._is_over_budget or self._lacks_verifiers or self._has_held_votes
        if self._gate.unverified_items and not is_futile:
            await self._verify()

    async def _verify(self, disputed: Collection[str] = ()) -> None:
        """One round of votes on whatever is new, unverified or `disputed` in the plan."""
        kernel, before, number = self._ctx.kernel, self._voted, len(self._rounds) + 1
        split = partial(items_of, self._plan, self._version)
        self._items = await kernel.step(
            f"items of round {number}", split, returns=list[PlanItem], inputs=self._plan
        )

        def carry_votes_over() -> tuple[list[VotedItem], list[Clarification], set[str]]:
            items = repair.carry_votes(before, self._items, self._quorum)
            if self._version > 1:  # Version 1 kept every vote on an item whose text was unchanged.
                items = repair.without_stale_votes(before, items)
            moved = lineage.ids_by_subject(before, items)
            asked = clarifications.following_items(self.asked, moved, self._plan)
            return items, asked, set(repair.due_for_a_vote(before, items, disputed))

        carried, self.asked, due_ids = await in_thread(carry_votes_over)
        due = [item for item in self._items if item.id in due_ids]

        await kernel.checkpoint(PLAN_VERIFY, round=number, items=len(due))
        ballots = await self._voting.run(number, due, self._items, self.asked)
        self._has_lost_votes, self._has_held_votes = ballots.has_failures, ballots.is_held
        if ballots.is_over_budget:
            self._setback = "budget-spent"
        self._voted = [
            repair.with_votes(item, ballots.votes[item.id]) if item.id in due_ids else item
            for item in carried
        ]
        self._rounds.append(
            PlanRound(
                round=number,
                asked=[item.id for item in due],
                dispatches=ballots.dispatches,
                plan_items=self._voted,
                gate_result=self._gate.result,
            )
        )
        await self._ctx.write_state_file(
            "plan-body-verification", PlanHistory(round_history=self._rounds)
        )
