"""What every client gives and raises."""

from dataclasses import dataclass
from typing import Any, Protocol

from plurai_observability.records.events import Message

MAX_ANSWER_BYTES = 4_000_000
"""An answer of 128,000 tokens, the most that hosted models write, takes about 500 KB."""
ANTHROPIC_MAX_TOKENS = 8192
"""Anthropic's API has no default. Others get none: a small server refuses a limit above its own."""
PLACEHOLDER_KEY = "no-key"
"""Sent to a server for which no key is set, so that the vendor's own key never goes there."""


@dataclass(kw_only=True)
class ModelReply:
    """One answer, in OpenAI's chat format. The model cache stores these fields."""

    message: Message
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None


class Client(Protocol):
    """A client belongs to one event loop. `Model` adds the timeout and the retries."""

    async def send(self, request: dict[str, Any]) -> ModelReply:
        """Raises BadStatus or AnswerTooLarge. Any other exception counts as an outage."""

    async def aclose(self) -> None: ...


class BadStatus(Exception):
    """The provider answered with an error. `retry_after` is the header of that name."""

    def __init__(self, status: int, body: str, retry_after: str = "") -> None:
        super().__init__(body)
        self.status = status
        self.retry_after = retry_after


class AnswerTooLarge(Exception):
    def __init__(self, limit: int = MAX_ANSWER_BYTES) -> None:
        super().__init__(f"its answer is over the limit of {limit / 1e6:g} MB")
