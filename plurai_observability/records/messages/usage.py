"""Which model wrote a message, and the tokens that took."""

from dataclasses import dataclass

from plurai_observability.records.messages.fields import get, get_text


@dataclass(kw_only=True, frozen=True)
class Usage:
    """What nobody reported is None."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    """Includes `cached_tokens`."""
    output_tokens: int | None = None
    cached_tokens: int | None = None


NO_USAGE = Usage()


def read_usage(source: object, provider: str | None = None) -> Usage:
    """Reads a message or a whole response. `provider` is the one that its shape suggests."""
    metadata = get(source, "response_metadata") or {}
    model = get_text(source, "model") or get_text(metadata, "model_name", "model", "model_id")
    provider = get_text(source, "provider") or get_text(metadata, "model_provider") or provider
    counts = (
        get(source, "usage_metadata")
        or get(source, "usage")
        or get(metadata, "token_usage")
        or get(metadata, "usage")
    )
    if not counts:
        return Usage(model=model, provider=provider) if model or provider else NO_USAGE
    read = _count(counts, "prompt_tokens", "input_tokens")
    cached = _count(counts, "cache_read_input_tokens", "cached_tokens")
    for name in ("input_token_details", "prompt_tokens_details", "input_tokens_details"):
        if cached is None:
            cached = _count(get(counts, name), "cache_read", "cached_tokens")
    if read is not None and get(counts, "prompt_tokens") is None:
        # Anthropic alone leaves what it read from or wrote to its cache out of the input.
        read += _count(counts, "cache_read_input_tokens") or 0
        read += _count(counts, "cache_creation_input_tokens") or 0
    return Usage(
        model=model,
        provider=provider,
        input_tokens=read,
        output_tokens=_count(counts, "completion_tokens", "output_tokens"),
        cached_tokens=cached,
    )


def _count(source: object, *names: str) -> int | None:
    for name in names:
        value = get(source, name)
        if type(value) is int or (type(value) is float and value.is_integer()):
            return int(value)
    return None
