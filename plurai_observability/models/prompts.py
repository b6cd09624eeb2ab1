"""Puts data into a prompt so that none of it can pass for an instruction."""

import json
from typing import Any

from plurai_observability.records.events import Message


def prompt(instructions: str, **sections: Any) -> list[Message]:
    """A system message of instructions, and a user message with a heading for each section.

    Sections are written as JSON, so that no text inside one can end it or pass for a heading. A
    section that is empty is left out.
    """
    parts = [
        f"{name.replace('_', ' ').upper()}\n{_lines(data)}"
        for name, data in sections.items()
        if data is not None and data != ""
    ]
    return [
        {"role": "system", "content": instructions},
        {"role": "user", "content": "\n\n".join(parts)},
    ]


def filled(**fields: Any) -> dict[str, Any]:
    """The fields that are neither None nor empty. Zero and False are kept."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _lines(data: Any) -> str:
    items = data if isinstance(data, list) and data else [data]
    return "\n".join(json.dumps(item, ensure_ascii=False) for item in items)
