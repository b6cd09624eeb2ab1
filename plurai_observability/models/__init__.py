"""The one place that calls a language model: retries, cache and cost.

    model = Model(Endpoint(model="openai/gpt-4o-mini"))    # one per endpoint, shared
    caller = Caller(model, "agent")                        # one per piece of work
    message = await caller.chat(messages, tools=tools)     # an OpenAI-style assistant message
    answer = await caller.ask(messages, SomeDataclass)     # checked JSON
    caller.calls                                           # every call, with tokens and cost
    await model.aclose()

`endpoint_of(Settings().simulator)` gives a role's `Endpoint`.
No client is imported until it is used.
"""

from plurai_observability.models.cache import Cache
from plurai_observability.models.caller import Caller, check_endpoint
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import BadAnswer, ModelError, ProviderFailed
from plurai_observability.models.model import Model

__all__ = [
    "BadAnswer",
    "Cache",
    "Caller",
    "Endpoint",
    "Model",
    "ModelError",
    "ProviderFailed",
    "check_endpoint",
]
