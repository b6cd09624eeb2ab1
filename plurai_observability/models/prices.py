"""What a call cost, from the prices that ship with genai-prices. Nothing is fetched."""

import re
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec

from plurai_observability.models.endpoint import Endpoint
from plurai_observability.records.events import ModelCall

# These run on the user's own machine, where a hosted model of the same name says nothing of cost.
_LOCAL_PROVIDERS = frozenset({"llamacpp", "llamafile", "lmstudio", "ollama", "ollama_chat", "vllm"})
_BEDROCK_NAME = re.compile(r"([a-z-]+\.){1,2}[a-z].*|arn:aws.*")


def cost_of(call: ModelCall, price: tuple[float, float] | None = None) -> float | None:
    """US dollars. None when the call's tokens or its model's price are unknown."""
    if call.input_tokens is None and call.output_tokens is None:
        return 0.0 if price == (0, 0) else None
    read, written = call.input_tokens or 0, call.output_tokens or 0
    if price is not None:
        return (read * price[0] + written * price[1]) / 1e6
    if not (call.model and (listed := _listed_as(call.model, call.provider))):
        return None
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(
            input_tokens=read, output_tokens=written, cache_read_tokens=call.cached_tokens or 0
        )
        return float(calc_price(usage, listed[0], provider_id=listed[1]).total_price)
    except ValueError:
        # The counts contradict each other, as more cached tokens than input tokens do.
        return None


def has_price(endpoint: Endpoint) -> bool:
    return endpoint.price is not None or bool(_listed_as(endpoint.name, endpoint.provider))


def has_price_list() -> bool:
    """Whether the `models` extra is installed."""
    return find_spec("genai_prices") is not None


def is_local(model: str, provider: str | None) -> bool:
    return provider in _LOCAL_PROVIDERS or model.partition("/")[0] in _LOCAL_PROVIDERS


@lru_cache(maxsize=1024)
def _listed_as(model: str, provider: str | None) -> tuple[str, str | None] | None:
    """The name and the provider under which the price list has this model."""
    for name, seller in _names(model, provider):
        try:
            from genai_prices import Usage, calc_price

            calc_price(Usage(input_tokens=1), name, provider_id=seller)
        except ImportError:
            return None
        except (LookupError, ValueError):
            continue
        return name, seller
    return None


def _names(model: str, provider: str | None) -> Iterator[tuple[str, str | None]]:
    """The ways to look a model up, from the most exact on.

    A gateway with OpenAI's API is reported as the provider `openai`, whoever made the model, and
    often puts the maker before the name, as in `anthropic/claude-sonnet-4-5`.
    """
    if is_local(model, provider):
        return
    if provider:
        yield model, provider
    while "/" in model:
        prefix, _, model = model.partition("/")
        yield model, prefix
    if _BEDROCK_NAME.fullmatch(model):
        yield model, "aws"
    # A tag, as in `deepseek-r1:8b`, marks a local copy or a gateway's special offer.
    if ":" not in model:
        yield model, None
