"""Saying, before anything starts, whose spending a budget will not be able to see."""

import os
from collections.abc import Iterable, Mapping

from okstra.contracts.batch import PlannedBatch, Route
from okstra.contracts.config import Price, ProviderDefinition
from okstra.contracts.jobs import Budget
from okstra.intake.cli_settings import user_settings
from okstra.providers.base import Provider
from okstra.providers.prices import price_of
from okstra.providers.registry import BUILT_IN, provider_named
from okstra.providers.settings import CannotStart, CliSettings
from okstra.util import log


def blind_spots(
    budget: Budget,
    routes: Iterable[Route],
    definitions: Mapping[str, ProviderDefinition | None],
    prices: Mapping[str, Price],
    *,
    spelled: str = "--budget-",
) -> list[str]:
    """Return a warning for each way in which the budget misses some of the routes. It may block.

    `spelled` is what comes before the unit in the name that the user gave the budget by.
    """
    units = [f"{spelled}{unit}" for unit, limit in budget if limit is not None]
    if not units:
        return []
    silent, unpriced = [], []
    for route in dict.fromkeys(routes):
        definition = definitions.get(route.provider)
        if not (definition or route.provider in BUILT_IN):
            continue  # That is a fault, which has its own message.
        provider = provider_named(route.provider, definition)
        if provider.is_analyser or provider.reports_cost:
            continue
        if not provider.streams_events:
            silent.append(route.provider)
        elif budget.usd is not None and not _has_a_price(route, provider, prices):
            unpriced.append(str(route))
    notes = []
    if silent:
        names = ", ".join(dict.fromkeys(silent))
        notes += [f"{unit} does not count {names}: no usage is reported there" for unit in units]
    if unpriced:
        notes.append(
            f"{spelled}usd does not count {', '.join(unpriced)} unless it reports a cost, since "
            'no price is known; add one to "prices" in the config'
        )
    return notes


def routes_of(batch: PlannedBatch) -> list[Route]:
    """Every route that a job of the batch may take."""
    own = (Route(job.provider, job.model) for job in batch.jobs if job.provider)
    return [*own, *(Route.parse(name) for job in batch.jobs for name in job.fallback)]


def configured_model(provider: Provider, env: Mapping[str, str]) -> str | None:
    """Return the model that the user's own settings choose for a CLI. It reads files."""
    if provider.keeps_transcripts:
        with log.suppress(CannotStart):  # A broken file is reported when the CLI is to start.
            return provider.configured_model(CliSettings(env, user_settings(provider, env)))
    return None


def _has_a_price(route: Route, provider: Provider, prices: Mapping[str, Price]) -> bool:
    env = {**os.environ, **provider.own_env}
    model = route.model or provider.default_model or configured_model(provider, env)
    if provider.names_its_model and (model is None or model in provider.model_aliases):
        return True  # It is known only once the CLI runs.
    return price_of(route._replace(model=model), prices) is not None
