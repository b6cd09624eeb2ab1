"""Tells from a request's path which format it may be in."""

from functools import cache
from importlib import import_module

from plurai_observability.wire.base import WireFormat

# The end of a path, what else the path must hold, the format's module, and its provider.
_PATHS = (
    ("/chat/completions", "/openai/deployments/", "openai_chat", "azure"),
    ("/chat/completions", "", "openai_chat", "openai"),
    ("/responses", "", "openai_responses", "openai"),
    ("/messages", "", "anthropic", "anthropic"),
    (":rawPredict", "/publishers/anthropic/", "anthropic", "google"),
    (":streamRawPredict", "/publishers/anthropic/", "anthropic", "google"),
    ("/invoke", "/model/", "anthropic", "aws"),
    ("/invoke-with-response-stream", "/model/", "anthropic", "aws"),
    (":generateContent", "", "gemini", "google"),
    (":streamGenerateContent", "", "gemini", "google"),
    ("/converse", "/model/", "bedrock", "aws"),
    ("/converse-stream", "/model/", "bedrock", "aws"),
    ("/api/chat", "", "ollama", "ollama"),
    ("/api/generate", "", "ollama", "ollama"),
)
_ENDINGS = tuple(ending for ending, *_ in _PATHS)


def format_of(path: str) -> WireFormat | None:
    """The format that calls on this path have. Only `read_request` can say that it is a call."""
    path = path.partition("?")[0].rstrip("/").replace("%3A", ":")
    if path.endswith(_ENDINGS):
        for ending, inside, module, provider in _PATHS:
            if path.endswith(ending) and inside in path:
                return _load(module, provider)
    return None


@cache
def _load(module: str, provider: str) -> WireFormat:
    loaded: WireFormat = import_module(f"{__package__}.{module}").Format(module, provider)
    return loaded
