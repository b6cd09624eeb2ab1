"""Which model wrote a message, and the tokens that took."""

from dataclasses import dataclass

from plurai_observability.records.messages.fields import get, get_either, get_text

_INPUT = ("prompt_tokens", "input_tokens", "prompt_token_count", "prompt_eval_count")
_OUTPUT = ("completion_tokens", "output_tokens", "candidates_token_count", "eval_count")
_CACHED = (
    *("cache_read_input_tokens", "cached_tokens", "cached_content_token_count"),
    *("cache_read_tokens", "cached_input_tokens", "prompt_cache_hit_tokens"),
)
# Anthropic and Bedrock leave their cache out of the input, and Gemini what its own tools found.
_BESIDE_INPUT = (
    *("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens"),
    "tool_use_prompt_token_count",
)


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
    model = get_text(source, "model", "model_version", "modelVersion")
    model = model or get_text(metadata, "model_name", "model", "model_id")
    provider = get_text(source, "provider") or get_text(metadata, "model_provider") or provider
    counts = (
        get_either(source, "usage_metadata")
        or get(source, "usage")
        or get(metadata, "token_usage")
        or get(metadata, "usage")
        # Ollama keeps its counts in the response itself.
        or (source if get(source, "eval_count") is not None else None)
    )
    if not counts:
        return Usage(model=model, provider=provider) if model or provider else NO_USAGE
    read = _count(counts, *_INPUT)
    cached = _count(counts, *_CACHED)
    for name in ("input_token_details", "prompt_tokens_details", "input_tokens_details"):
        if cached is None and (details := get_either(counts, name)):
            cached = _count(details, "cache_read", "cached_tokens", "cache_read_tokens")
    if read is not None and get(counts, "prompt_tokens") is None:
        read += sum(_count(counts, name) or 0 for name in _BESIDE_INPUT)
    written = _count(counts, *_OUTPUT)
    if thought := _count(counts, "thoughts_token_count"):
        written = (written or 0) + thought
    return Usage(
        model=model,
        provider=provider,
        input_tokens=read,
        output_tokens=written,
        cached_tokens=cached,
    )


def _count(source: object, *names: str) -> int | None:
    for name in names:
        value = get_either(source, name)
        if type(value) is int or (type(value) is float and value.is_integer()):
            return int(value)
    return None
