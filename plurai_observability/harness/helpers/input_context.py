"""`model_input_context`."""

from typing import Any

from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.events import Message
from plurai_observability.records.messages import UnknownMessage, convert_messages, text_of


def model_input_context(
    model_input: Any, conversation: Any, *, source: str
) -> list[dict[str, str]]:
    """A turn's `input_context`: each text in `model_input` that `conversation` does not carry.

    Assistant messages, tool results, a leading system prompt and blank text are left out.
    """
    carried = {text_of(message).strip() for message in _messages(conversation)}
    received = _messages(model_input)
    if received and received[0]["role"] == "system":
        del received[0]
    texts = (text_of(message) for message in received if message["role"] in ("system", "user"))
    added = (_added(text, carried) for text in texts)
    return [{"source": source, "content": text} for text in added if text.strip()]


def _added(text: str, carried: set[str]) -> str:
    """Agents often put what they retrieved on the lines above or below the user's own words."""
    bare = text.strip()
    if bare in carried:
        return ""
    for words in sorted(carried, key=len, reverse=True):
        if bare.endswith(f"\n{words}"):
            return bare.removesuffix(words).strip()
        if bare.startswith(f"{words}\n"):
            return bare.removeprefix(words).strip()
    return text


def _messages(given: Any) -> list[Message]:
    """Takes what a chat model takes: messages, a LangChain prompt value or plain text."""
    items = given.to_messages() if hasattr(given, "to_messages") else given or []
    items = items if isinstance(items, list | tuple) else [items]
    try:
        converted = convert_messages(("user", i) if isinstance(i, str) else i for i in items)
    except UnknownMessage as error:
        raise HarnessFault(f"model_input_context(): {error}. Pass it two message lists.") from None
    return [entry.message for entry in converted]
