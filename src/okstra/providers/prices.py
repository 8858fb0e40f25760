"""The prices of models: the user's own, and under those the list that `genai-prices` bundles."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from okstra.contracts.batch import Route
from okstra.contracts.config import Price
from okstra.contracts.rows import Usage

_SAMPLE_TOKENS = 1000
"""Few enough to be in a model's first tier. An attempt's tokens are the sum of many requests, so
their total does not say whether any one of them was in a dearer tier."""
_CONTEXT_SUFFIX = re.compile(r"\[\w+\]$")
"""Claude Code's mark for a longer context, as in `claude-opus-5-6[1m]`."""


def own_price(route: Route, prices: Mapping[str, Price], seen_model: str = "") -> Price | None:
    """Return the user's price. `seen_model` is the one that the CLI has said it used."""
    seen = [f"{route.provider}:{seen_model}", seen_model] if seen_model else []
    names = (*seen, str(route), route.model or "", route.provider)
    return next((prices[name] for name in names if name in prices), None)


def price_of(route: Route, prices: Mapping[str, Price], seen_model: str = "") -> Price | None:
    """Return the user's price, or else the listed one. It may block, so call it in a thread."""
    model = seen_model or route.model
    return own_price(route, prices, seen_model) or (_listed_price(model) if model else None)


def estimate(usage: Usage, price: Price) -> float:
    parts = (
        (usage.input_tokens, price.input),
        (usage.cache_read_tokens, price.cache_read),
        (usage.cache_write_tokens, price.cache_write),
        (usage.output_tokens, price.output),
    )
    total = sum((tokens or 0) * (price.input if rate is None else rate) for tokens, rate in parts)
    return round(total / 1e6, 10)


@lru_cache(maxsize=256)
def _listed_price(model: str) -> Price | None:
    name = _CONTEXT_SUFFIX.sub("", model)
    host, _, hosted = name.partition("/")
    for seller, listed in [(host, hosted), (None, name)] if hosted else [(None, name)]:
        with suppress(LookupError, ValueError):  # It is not listed, or is not priced by tokens.
            return _sampled_price(listed, seller)
    return None


def _sampled_price(model: str, seller: str | None) -> Price:
    import genai_prices  # Imported late: it takes a third of a second to load.

    def cost(**tokens: int) -> float:
        usage = genai_prices.Usage(**tokens)
        return float(genai_prices.calc_price(usage, model, provider_id=seller).total_price)

    def rate(*kinds: str) -> float:
        extra = cost(**dict.fromkeys(kinds, _SAMPLE_TOKENS)) - cost()  # Less any fee per request.
        return round(extra * 1e6 / _SAMPLE_TOKENS, 8)

    # Its `input_tokens` include the cached ones.
    return Price(
        input=rate("input_tokens"),
        output=rate("output_tokens"),
        cache_read=rate("input_tokens", "cache_read_tokens"),
        cache_write=rate("input_tokens", "cache_write_tokens"),
    )
