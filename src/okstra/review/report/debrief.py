"""Speed, Cost and Proof, each as a few short facts with the main one first."""

import math

from okstra.contracts.report import Cost, ModelCost, Report, Speed
from okstra.contracts.translation import TRANSLATOR_DUTY
from okstra.render.document import Block, Column, Section, Table, Tiles
from okstra.render.i18n import Words
from okstra.review.report.view import ReportView
from okstra.util.text import dollars

GAIN_WORTH_TELLING = 1.1


def measures(view: ReportView, proof: list[str]) -> dict[str, list[str]]:
    """The facts by their label. What counts as `proof` is for each feature to say."""
    report, words = view.report, view.words
    return {
        words("heading.speed"): _speed(report.debrief.speed, words),
        words("heading.cost"): cost_facts(report, words),
        words("heading.proof"): proof,
    }


def debrief(view: ReportView, proof: list[str]) -> Block:
    return Section(view.words("heading.debrief"), "debrief", [Tiles(measures(view, proof))])


def findings_proof(view: ReportView) -> list[str]:
    """What was checked about the findings, and what was not."""
    return _checked(view.report, view.words) + _not_checked(view.report, view.words)


def cost_table(view: ReportView) -> Block:
    words = view.words
    if not view.report.debrief.cost.models:
        return None
    model, *amounts = words.each("column", "model", "tokens", "cost")
    return Table(
        [Column(model), *(Column(label, "number") for label in amounts)],
        [[m.model, _tokens(m, words), _price(m, words)] for m in view.report.debrief.cost.models],
    )


def _tokens(model: ModelCost, words: Words) -> str:
    if model.usage.total_tokens is not None:
        return f"{model.usage.total_tokens:,}"
    return "—" if model.basis == "free" else words("cost.unknown")


def _price(model: ModelCost, words: Words) -> str:
    if model.basis == "free":
        return words("cost.free")
    if model.cost_usd is None:
        return words("cost.unknown")
    return words(f"cost.{model.basis}", amount=dollars(model.cost_usd))


def _speed(speed: Speed, words: Words) -> list[str]:
    facts = [
        words("speed.wall", wall=words.duration(speed.wall_ms)),
        words("speed.workers", workers=words.duration(speed.worker_ms)),
    ]
    if speed.wall_ms and (gain := speed.worker_ms / speed.wall_ms) >= GAIN_WORTH_TELLING:
        facts.append(words("speed.gain", gain=f"{gain:.1f}"))
    return facts


def cost_facts(report: Report, words: Words) -> list[str]:
    cost = report.debrief.cost
    bases = {model.basis for model in cost.models}
    if bases == {"free"} or (not bases and (report.proven or report.meta.since_last)):
        return [words("cost.free"), words("cost.no-model")]
    facts = [_total(cost, words)]
    if cost.total_tokens is not None:
        facts.append(words("cost.tokens", count=cost.total_tokens))
    if cost.priced_share is not None:
        # Rounded down, so that 100% means all.
        facts.append(words("cost.share", percent=math.floor(round(cost.priced_share * 100, 6))))
    if unpriced := [model.model for model in cost.models if model.basis == "unknown"]:
        facts.append(words("cost.unpriced", models=", ".join(unpriced)))
    return facts


def _total(cost: Cost, words: Words) -> str:
    bases = {model.basis for model in cost.models}
    is_partial = "unknown" in bases or (cost.priced_share is not None and cost.priced_share < 1)
    # A free analyser beside an unpriced model sums to 0, which is not what the run cost.
    if cost.total_usd is None or (is_partial and not cost.total_usd):
        return words("cost.unknown")
    basis = "estimated" if "estimated" in bases else "reported"
    total = words(f"cost.{basis}", amount=dollars(cost.total_usd))
    return words("cost.at-least", amount=total) if is_partial else total


def _checked(report: Report, words: Words) -> list[str]:
    proof, roster = report.debrief.proof, report.roster
    facts = []
    if proof.reproductions_run:
        facts.append(
            words("proof.reproductions", reproduced=proof.reproduced, total=proof.reproductions_run)
        )
    if proof.citations_checked:
        facts.append(
            words("proof.citations", held=proof.citations_held, total=proof.citations_checked)
        )
    names = [member.worker_id for member in roster if member.answered]
    answered = words("proof.answered", answered=len(names), total=len(roster))
    if report.meta.since_last and all(j.duty == TRANSLATOR_DUTY for j in report.execution_status):
        answered = words("history.no-worker")
    facts.append(f"{answered} ({', '.join(names)})" if names else answered)
    if proof.votes_counted:
        facts.append(words("proof.votes", count=proof.votes_counted))
    return facts


def _not_checked(report: Report, words: Words) -> list[str]:
    proof = report.debrief.proof
    counts = {
        "proof.uncited": proof.findings_without_citations,
        "proof.vote-errors": proof.vote_errors,
        "proof.not-run": proof.reproductions_not_run,
        "proof.unparsed": len({path for member in report.roster for path in member.unparsed_files}),
    }
    gaps = [words(key, count=count) for key, count in counts.items() if count]
    if report.findings and not proof.reproductions_run and not proof.reproductions_not_run:
        gaps.append(words("proof.nothing-run"))
    return [words("proof.not-checked", what=", ".join(gaps))] if gaps else []
