"""A plan in three sentences: what it recommends, how its gate went, and what the user does next."""

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.report import Report
from okstra.planning.report.next_steps import NextSteps, named
from okstra.planning.rules.gate import Gate, classify
from okstra.render.i18n import Words
from okstra.render.quoting import clause
from okstra.review.report import conclusion as review

QUESTIONS_NAMED = 3


def conclude(report: Report) -> str:
    """The conclusion of a planning run. Without a plan, it tells of the findings."""
    words, plan = Words(report.meta.report_language), report.implementation_planning
    if reason := review.nothing_examined(report, words):
        return reason
    if plan is None:
        if "no-plan" not in report.verdict_card.caveats:
            return review.conclude(report)
        found = [review.tally(report, words), review.where_to_start(report, words)]
        return " ".join([words("caveat.no-plan"), *filter(None, found)])
    steps = NextSteps(report, plan, words)
    name = clause(plan.recommended_option.name)
    option = words("plan-conclusion.option", name=name, count=len(plan.stages))
    return f"{option} {_gate(steps.gate, plan, words)} {_next(steps, words)}"


def _gate(gate: Gate, plan: VerifiedPlan, words: Words) -> str:
    items = plan.plan_body_verification.plan_items
    rejected = sum(classify(item) == "majority-disagree" for item in items)
    causes = [words(f"gate-cause.{cause}", count=rejected) for cause in gate.blocked_by]
    return words(f"gate-result.{gate.result}", causes=f" {words('gate-cause.and')} ".join(causes))


def _next(steps: NextSteps, words: Words) -> str:
    if steps.move == "answer":
        ids = steps.blocking_ids or [question.id for question in steps.open]
        return words(
            "plan-conclusion.answer", ids=named(ids, words, QUESTIONS_NAMED), count=len(ids)
        )
    return words(f"plan-conclusion.{steps.move}", count=len(steps.gate.unverified_items))
