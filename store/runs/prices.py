"""Estimates a model call's cost from the price table that genai-prices bundles. It uses no network."""

from contextlib import suppress
from datetime import datetime
from importlib import import_module

from ...rules.link.reports import CallUsage


def load() -> None:
    """Load the table, which is slow the first time. Call it before a write that records usage."""
    import_module("genai_prices.data")


def estimate(call: CallUsage, at: str) -> float | None:
    """Return the cost in USD at that time's prices, or None if the table has no price for the model."""
    from genai_prices import Usage, calc_price

    tokens = Usage(
        input_tokens=call.input + call.cache_read + call.cache_write,
        output_tokens=call.output,
        cache_read_tokens=call.cache_read,
        cache_write_tokens=call.cache_write,
    )
    when = datetime.fromisoformat(at)
    provider, slash, model = call.model.partition("/")
    with suppress(LookupError, ValueError):
        if slash:
            price = calc_price(tokens, model, provider_id=provider, genai_request_timestamp=when)
        else:
            price = calc_price(tokens, call.model, genai_request_timestamp=when)
        return float(price.total_price) or None
    return None
