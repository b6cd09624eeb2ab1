"""Every other provider, through any-llm-sdk, which the `any-llm` extra installs."""

import inspect
import os
from contextlib import suppress
from typing import Any

from plurai_observability.models.clients.base import (
    ANTHROPIC_MAX_TOKENS,
    MAX_ANSWER_BYTES,
    PLACEHOLDER_KEY,
    AnswerTooLarge,
    BadStatus,
    ModelReply,
)
from plurai_observability.models.clients.openai import read_chat_completion
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import dumps, to_jsonable

# For the errors that any-llm knows by their wording alone, and that come with no status.
_STATUSES = {
    "AuthenticationError": 401,
    "InsufficientFundsError": 402,
    "ModelNotFoundError": 404,
    "NotImplementedError": 400,
    "RateLimitError": 429,
    "UnsupportedParameterError": 400,
}


class AnyLLMClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._provider = _create_provider(endpoint)

    async def send(self, request: dict[str, Any]) -> ModelReply:
        if "anthropic" in self._endpoint.provider:
            request = {"max_tokens": ANTHROPIC_MAX_TOKENS} | request
        try:
            response = await self._provider.acompletion(model=self._endpoint.name, **request)
        except Exception as error:
            if refusal := _bad_status(error):
                raise refusal from error
            raise
        body = to_jsonable(response.model_dump(exclude_none=True))
        if len(dumps(body)) > MAX_ANSWER_BYTES:
            raise AnswerTooLarge
        return read_chat_completion(body)

    async def aclose(self) -> None:
        close = getattr(getattr(self._provider, "client", None), "close", None)
        if close is not None and inspect.isawaitable(closing := close()):
            await closing


def _bad_status(error: Exception) -> BadStatus | None:
    """None when the provider gave no answer at all."""
    status = getattr(error, "status_code", None)
    response = getattr(getattr(error, "original_exception", error), "response", None)
    headers = getattr(response, "headers", None) or {}
    if isinstance(response, dict):
        # any-llm does not find the status in boto3's errors.
        metadata = response.get("ResponseMetadata", {})
        status, headers = metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    if not (status := status or _STATUSES.get(type(error).__name__)):
        return None
    said = filter(None, (getattr(error, "message", str(error)), getattr(error, "code", None)))
    wait = getattr(error, "retry_after", None) or headers.get("retry-after", "")
    return BadStatus(status, " ".join(map(str, said)), wait)


def _create_provider(endpoint: Endpoint) -> Any:
    model, key = endpoint.setting("model"), endpoint.setting("api_key")
    other_way = (
        f"For an OpenAI-compatible server, write openai/{endpoint.model} and set "
        f"{endpoint.setting('base_url')}."
    )
    try:
        from any_llm import AnyLLM, exceptions
    except ImportError:
        needed = missing_extra(f"The provider {endpoint.provider!r} ({model})", "any-llm")
        raise UsageError(
            f"{needed}\nopenai/ and anthropic/ need no extra. If the server has OpenAI's API, "
            f"write openai/ and the model's name there, and set {endpoint.setting('base_url')}."
        ) from None
    try:
        provider = AnyLLM.get_provider_class(endpoint.provider)
        options: dict[str, Any] = {
            "api_base": endpoint.base_url,
            "unified_exceptions": True,
            "max_retries": None if provider.MAX_RETRIES_SUPPORT == "unsupported" else 0,
        }
        if endpoint.api_key or not endpoint.base_url:
            return provider(api_key=endpoint.api_key, **options)
        if endpoint.provider == "bedrock" and not os.environ.get(provider.ENV_API_KEY_NAME):
            # A private address of Bedrock takes IAM signatures, which any key would replace.
            with suppress(exceptions.MissingApiKeyError):
                return provider(**options)
        return provider(api_key=PLACEHOLDER_KEY, **options)
    except exceptions.UnsupportedProviderError as error:
        raise UsageError(
            f"{model} names the provider {endpoint.provider!r}, which is unknown. {other_way} "
            f"The providers are {', '.join(sorted(error.supported_providers))}."
        ) from None
    except exceptions.MissingApiKeyError as error:
        raise UsageError(
            f"{endpoint.model} needs a key. Set {key} or {error.env_var_name}."
        ) from None
    except ImportError:
        raise UsageError(
            f"{endpoint.model} needs its provider's library. "
            f'Install it with: pip install "any-llm-sdk[{endpoint.provider}]"'
        ) from None
    except Exception as error:
        # Each provider's SDK has errors of its own, such as boto3's for a missing region.
        raise UsageError(f"{endpoint.model} ({model}) cannot be used: {error}") from None
