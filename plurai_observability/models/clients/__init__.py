"""The clients that send one request to a provider and read its answer.

We speak OpenAI's and Anthropic's APIs over our own HTTP client. We are installed beside the user's
agent, and a dependency on a provider's SDK would decide which version of it the agent gets.
"""

from plurai_observability.models.clients.base import Client
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.util.errors import UsageError


def create_client(endpoint: Endpoint) -> Client:
    """Makes no request. Raises UsageError if no call to this endpoint could succeed."""
    if not (endpoint.provider and endpoint.name):
        raise UsageError(
            f"{endpoint.setting('model')} must be provider/model, such as openai/gpt-4o-mini."
        )
    if endpoint.provider == "openai":
        from plurai_observability.models.clients.openai import OpenAIClient

        return OpenAIClient(endpoint)
    if endpoint.provider == "anthropic":
        from plurai_observability.models.clients.anthropic import AnthropicClient

        return AnthropicClient(endpoint)
    from plurai_observability.models.clients.any_llm import AnyLLMClient

    return AnyLLMClient(endpoint)
