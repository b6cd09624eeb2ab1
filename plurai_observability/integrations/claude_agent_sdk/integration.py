"""What the core asks about an agent that is built on claude_agent_sdk."""

from collections.abc import Sequence

from plurai_observability.integrations.claude_agent_sdk.messages import in_anthropic_form
from plurai_observability.integrations.providers import class_names, is_providers_status
from plurai_observability.mocks.integration import ErrorKind, Integration, Returned
from plurai_observability.records.events import ToolEvent


class ClaudeAgentSdk(Integration):
    def read_return(self, value: object, seen: Sequence[ToolEvent]) -> Returned | None:
        rewritten = in_anthropic_form(value, seen)
        return None if rewritten is value else Returned(rewritten)

    def classify(self, error: BaseException) -> ErrorKind | None:
        """The Claude Code program called the API, so only its report of the failure is left."""
        if "ResultError" not in class_names(error, ("claude_agent_sdk",)):
            return None
        if isinstance(status := getattr(error, "api_error_status", None), int):
            return "provider" if is_providers_status(status, error) else "bad_request"
        # With no status, nothing answered at all.
        return (
            "provider" if getattr(error, "terminal_reason", None) == "api_error" else "bad_request"
        )
