"""Adds up what a run cost, by model: as reported, else as estimated, else unknown."""

from collections import defaultdict
from collections.abc import Sequence

from okstra.contracts.batch import Route
from okstra.contracts.config import Price
from okstra.contracts.report import Cost, Execution, ModelCost
from okstra.contracts.rows import Usage
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.providers.prices import estimate, own_price


def cost_of(executions: Sequence[Execution], spec: WorkflowSpec) -> Cost:
    usages: dict[Route, list[Usage]] = defaultdict(list)
    for execution in executions:
        if execution.provider and execution.attempts:
            usages[Route(execution.provider, execution.model)].append(execution.usage)
    fix = spec.implementation.fix if spec.implementation else None
    reviewers = fix.until_clean.roster if fix and fix.until_clean else []
    free = {member.provider for member in (*spec.roster, *reviewers) if member.is_analyser}
    models = [
        _model_cost(route, Usage.total(parts), spec.prices, is_free=route.provider in free)
        for route, parts in usages.items()
    ]
    tokens = Usage.total(model.usage for model in models).total_tokens
    priced = [model for model in models if model.cost_usd is not None]
    # An analyser's 0 says nothing of what the models beside it cost.
    is_known = any(model.basis != "free" for model in priced) or 0 < len(priced) == len(models)
    priced_tokens = sum(model.usage.total_tokens or 0 for model in priced)
    return Cost(
        models=models,
        total_tokens=tokens,
        total_usd=round(sum(model.cost_usd or 0 for model in priced), 10) if is_known else None,
        priced_share=priced_tokens / tokens if tokens else None,
    )


def _model_cost(
    route: Route, usage: Usage, prices: dict[str, Price], *, is_free: bool
) -> ModelCost:
    cost = ModelCost(model=str(route), usage=usage, basis="unknown")
    price = own_price(route, prices)
    if is_free:
        cost.cost_usd, cost.basis = 0, "free"
    elif usage.cost_usd is not None:
        cost.cost_usd = usage.cost_usd
        cost.basis = "reported" if usage.estimated_usd is None else "estimated"
    elif price and usage.total_tokens is not None:  # Older runs have no estimates in the journal.
        cost.cost_usd, cost.basis = estimate(usage, price), "estimated"
    return cost
