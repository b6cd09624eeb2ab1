"""The mock engine's responses, and what the agent sees of them."""

from collections.abc import Mapping
from typing import Any

from plurai_observability.records.values import clean, to_text
from plurai_observability.world.config import ErrorChannel

Response = dict[str, Any]

_CASES = {"error": "error_message", "refused": "engine_refusal", "handler_error": "handler_error"}


class MockToolError(Exception):
    """A mocked call failed. A handler raises it to fail on purpose.

    `case` is `error_message`, `engine_refusal`, `handler_error` or `drifted_status_with_content`.
    `response` is the response as served.
    """

    def __init__(self, message: str, case: str = "error_message", response: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.case = case
        self.response = response


def success(value: Any) -> Response:
    return {"status": "success", "content": value}


def failure(message: str, status: str = "error") -> Response:
    return {"status": status, "error_message": message}


def mock_result(response: Any, channel: ErrorChannel | None = None) -> Any:
    """The tool's value in a mock response. A failed call raises MockToolError.

    A failure that the tool reports through its value is returned, unless `channel` is `raises`.
    """
    if not isinstance(response, Mapping) or not isinstance(response.get("status"), str):
        return response
    status = response["status"]
    if status == "success":
        return response.get("content", response)
    if status == "error" and isinstance(error := response.get("error"), Mapping):
        if channel == "raises":
            raise MockToolError(to_text(clean(error.get("message", error))), response=response)
        return error
    if status in _CASES and "error_message" in response:
        raise MockToolError(str(response["error_message"]), _CASES[status], response)
    if "content" in response:
        message = to_text(clean(response["content"]))
        raise MockToolError(message, "drifted_status_with_content", response)
    return response
