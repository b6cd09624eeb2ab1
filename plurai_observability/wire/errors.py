"""Reads a provider's errors, and decides whose fault each is."""

import re
from typing import Any

from plurai_observability.util.json import escape_surrogates, loads, to_jsonable, to_text

_LONGEST_ERROR = 2_000
# Bedrock gives 424 when its model fails, and Groq 498 when it has no capacity.
_PROVIDERS_STATUSES = frozenset({401, 402, 403, 408, 424, 429, 498, 499})
# Trouble with the account that some providers report as a bad request.
_ACCOUNT = re.compile(
    "api key not valid|api key expired|api_key_invalid|incorrect api key|invalid_api_key"
    "|credit balance is too low|insufficient_quota|billing_hard_limit|billing_not_active"
    "|specified (workspace )?api usage limits|organization has been disabled|enable billing"
    "|user location is not supported|servicequotaexceeded|budget has been exceeded"
)
_TOO_LONG = re.compile(
    "context_length_exceeded|maximum context length|(prompt|input) is too long"
    "|exceeds the (available )?context|exceeds the maximum number of tokens"
)
_BAD_REQUEST = re.compile(
    "invalid_request|request_too_large|invalid_prompt|invalid_argument|invalid_image"
    "|validationexception|badrequest"
)
_AWS_ERRORS = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class ProviderError(Exception):
    """The provider reported an error in place of an answer."""

    def __init__(self, text: str, providers_fault: bool) -> None:
        super().__init__(text)
        self.text = escape_surrogates(text[:_LONGEST_ERROR])
        self.providers_fault = providers_fault


def failure_of_status(status: int, body: bytes) -> ProviderError:
    text = body.decode(errors="replace").strip()
    try:
        data = loads(body)
        # Gemini wraps the error of a streamed call in a list.
        data = data[0] if type(data) is list else data
        said = _describe(data.get("error") or data)
    except (AttributeError, LookupError, RecursionError, ValueError):
        said = text
    return ProviderError(f"HTTP {status}: {said}".removesuffix(": "), _is_providers(status, text))


def failure_in(event: dict[str, Any]) -> ProviderError | None:
    """The error in a response that came with status 200, or in one event of its stream."""
    error = event.get("error")
    if not error:
        kind, choices = event.get("type"), event.get("choices")
        if kind == "error" or event.get("object") == "error":
            error = event
        elif kind == "response.failed":
            error = event["response"].get("error") or "the response failed"
        elif choices and (choices[0].get("error") or choices[0].get("finish_reason") == "error"):
            error = choices[0].get("error") or "the model stopped with an error"
        else:
            return None
    code = str(error.get("code")) if type(error) is dict else ""
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
    return ProviderError(_describe(error), _is_providers(status, to_text(error)))


def _is_providers(status: int | None, text: str) -> bool:
    text = text.lower()
    if status in _PROVIDERS_STATUSES or _ACCOUNT.search(text):
        return True
    if _TOO_LONG.search(text):
        return False
    return not (_BAD_REQUEST.search(text) if status is None else 400 <= status < 500)


def _describe(error: Any) -> str:
    message = error.get("message") or error.get("Message") if type(error) is dict else None
    if not isinstance(message, str):
        return to_text(to_jsonable(error))
    labels = (error.get(name) for name in ("code", "status", "type"))
    label = next((each for each in labels if isinstance(each, str) and each != "error"), None)
    return f"{message} ({label})" if label else message


def aws_error_name(status: int) -> str:
    """The name by which boto3 chooses the exception for this status."""
    usual = "InternalServerException" if status >= 500 else "ValidationException"
    return _AWS_ERRORS.get(status, usual)
