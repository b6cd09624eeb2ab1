import pytest

from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import ModelCall


def price(provider, model):
    """US dollars for a million input tokens, at the rate for a short prompt."""
    cost = cost_of(ModelCall(provider=provider, model=model, input_tokens=1000))
    return cost and round(cost * 1000, 3)


@pytest.mark.parametrize(
    ("provider", "model", "expected"),
    [
        ("openai", "gpt-4o-mini-2024-07-18", 0.15),
        ("anthropic", "claude-sonnet-4-5", 3),
        ("google", "gemini-2.5-flash", 0.3),
        ("google", "models/gemini-2.5-flash", 0.3),
        ("google", "claude-sonnet-4-5@20250929", 3),
        ("aws", "us.amazon.nova-pro-v1:0", 0.8),
        ("bedrock", "amazon.nova-pro-v1:0", 0.8),
        (None, "gpt-4o", 2.5),
        ("openai", "claude-sonnet-4-5", 3),
        ("openai", "anthropic/claude-sonnet-4.5", 3),
        ("openai", "openai/gpt-4o-mini", 0.15),
        ("openai", "openrouter/google/gemini-2.5-flash", 0.3),
        ("openai", "bedrock/us.amazon.nova-pro-v1:0", 0.8),
        ("openai", "us.amazon.nova-pro-v1:0", 0.8),
    ],
)
def test_a_model_is_priced_directly_and_through_a_gateway(provider, model, expected):
    assert price(provider, model) == expected


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("ollama", "deepseek-r1"),
        ("openai", "deepseek-r1:8b"),
        ("openai", "ollama/gpt-oss-20b"),
        ("openai", "home-made"),
        ("openai", "/models/tiny.gguf"),
        ("openai", None),
    ],
)
def test_a_local_or_unknown_model_has_no_price(provider, model):
    assert price(provider, model) is None
