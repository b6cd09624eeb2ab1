"""What a call cost, from the prices that ship with genai-prices. Nothing is fetched."""

from contextlib import suppress

from plurai_observability.models.endpoint import Endpoint
from plurai_observability.records.events import ModelCall

_unpriced: set[tuple[str, str | None]] = set()


def cost_of(call: ModelCall, price: tuple[float, float] | None = None) -> float | None:
    """US dollars. None when the call's tokens or its model's price are unknown."""
    if call.input_tokens is None and call.output_tokens is None:
        return None
    read, written = call.input_tokens or 0, call.output_tokens or 0
    if price is not None:
        return (read * price[0] + written * price[1]) / 1e6
    if not call.model or (call.model, call.provider) in _unpriced:
        return None
    # ValueError: counts that contradict each other.
    with suppress(ValueError):
        try:
            from genai_prices import Usage, calc_price

            usage = Usage(
                input_tokens=read, output_tokens=written, cache_read_tokens=call.cached_tokens or 0
            )
            return float(calc_price(usage, call.model, provider_id=call.provider).total_price)
        except (ImportError, LookupError):
            _unpriced.add((call.model, call.provider))
    return None


def has_price(endpoint: Endpoint) -> bool:
    sample = ModelCall(model=endpoint.name, provider=endpoint.provider, input_tokens=1)
    return cost_of(sample, endpoint.price) is not None
