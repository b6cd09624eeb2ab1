"""Reads the messages of providers and frameworks by their shape, without importing any of them."""

from plurai_observability.records.messages.content import text_of, without_attachments
from plurai_observability.records.messages.conversion import (
    Converted,
    UnknownMessage,
    convert_messages,
    is_user_turn,
    role_of,
)
from plurai_observability.records.messages.tool_calls import arguments_of
from plurai_observability.records.messages.usage import Usage

__all__ = [
    "Converted",
    "UnknownMessage",
    "Usage",
    "arguments_of",
    "convert_messages",
    "is_user_turn",
    "role_of",
    "text_of",
    "without_attachments",
]
