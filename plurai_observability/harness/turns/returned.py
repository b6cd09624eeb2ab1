"""Opens a return value into its messages and its state, and reads the keys that have a meaning."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.records.messages import role_of
from plurai_observability.util.json import describe, to_jsonable, to_text

_DEFINED_KEYS = ("tool_trail", "input_context", "appended_output", "interrupt", "__interrupt__")
_PROMPT_KEYS = ("prompt", "question", "message", "description")
_SHOWN_CHARACTERS = 400


@dataclass
class OpenedValue:
    items: Sequence[object] = ()
    """Messages in the framework's own shape."""
    state: dict[str, Any] = field(default_factory=dict)
    text: str | None = None
    """A reply that came as a plain string."""


def open_returned(value: Any) -> OpenedValue:
    """Whatever is not a string, a list or a state is taken for a single message."""
    if isinstance(value, str):
        return OpenedValue(text=to_jsonable(value))
    if isinstance(value, list | tuple):
        return OpenedValue([value] if role_of(value) else value)
    if type(value) is dict and len(value) == 1 and type(value.get("messages")) is list:
        return open_returned(value["messages"])
    fields = _fields(value)
    if fields.get("messages") is not None:
        returned = open_returned(fields["messages"])
        returned.state = _without(fields, "messages")
        return returned
    if "content" in fields and "role" not in fields and "type" not in fields:
        message = {"role": "assistant", **fields}
        return OpenedValue([message], _without(fields, "content", "tool_calls"))
    defined = {key: fields[key] for key in _DEFINED_KEYS if key in fields}
    if role_of(value) is None and any(map(defined.get, ("interrupt", "__interrupt__"))):
        return OpenedValue(state=to_jsonable(fields))
    if defined.keys() == fields.keys() and "tool_trail" in defined:
        return OpenedValue(state=to_jsonable(fields))
    return OpenedValue([value], to_jsonable(defined))


def show(value: object) -> str:
    text = describe(value)
    cut = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
    return f"{cut} ({type(value).__name__})"


def read_entries(
    state: dict[str, Any], key: str, text_key: str, problems: list[str]
) -> list[dict[str, Any]]:
    """`input_context` or `appended_output`: a list of maps that each hold `text_key`."""
    entries = state.get(key) or []
    if isinstance(entries, list) and all(isinstance(e, dict) and text_key in e for e in entries):
        return entries
    problems.append(
        f'{key} is {show(entries)}. Return a list of {{"source": ..., "{text_key}": ...}}.'
    )
    return []


def read_interrupt(state: dict[str, Any], problems: list[str]) -> dict[str, Any] | None:
    if raised := state.get("__interrupt__"):
        values = [
            entry.get("value", entry) if isinstance(entry, dict) else entry
            for entry in (raised if isinstance(raised, list) else [raised])
        ]
        return {
            "prompt": "\n".join(map(_prompt, values)),
            "choices": _choices(values[0]),
            "value": values[0] if len(values) == 1 else values,
        }
    asked = state.get("interrupt")
    # An agent's state may use the word for something of its own, such as a flag.
    if not asked or not isinstance(asked, dict | str):
        return None
    if isinstance(asked, dict) and not isinstance(asked.get("choices") or [], list):
        problems.append(
            f"The interrupt's choices are {show(asked['choices'])}. "
            'Return "interrupt": {"prompt": "...", "choices": ["...", "..."]}.'
        )
    return {"prompt": _prompt(asked), "choices": _choices(asked), "value": asked}


def _prompt(value: Any) -> str:
    if isinstance(value, dict):
        if isinstance(requests := value.get("action_requests"), list):
            return "\n".join(map(_prompt, requests))
        value = next((value[key] for key in _PROMPT_KEYS if value.get(key)), value)
    return to_text(value)


def _choices(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return []
    # `action_requests` and `review_configs` are how LangChain's approval middleware asks.
    if isinstance(reviews := value.get("review_configs"), list) and reviews:
        return _choices(reviews[0])
    choices = value.get("choices") or value.get("options") or value.get("allowed_decisions")
    return list(choices) if isinstance(choices, list | dict) else []


def _fields(value: Any) -> Mapping[Any, Any]:
    """A state's fields, whether it is a dict, a dataclass or a Pydantic model."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {entry.name: getattr(value, entry.name) for entry in dataclasses.fields(value)}
    attributes = getattr(value, "__dict__", {})
    return attributes if "messages" in attributes else {}


def _without(fields: Mapping[Any, Any], *keys: str) -> dict[str, Any]:
    state: dict[str, Any] = to_jsonable(
        {key: item for key, item in fields.items() if key not in keys}
    )
    return state
