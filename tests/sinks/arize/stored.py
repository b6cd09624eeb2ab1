"""Reads OpenInference's attributes back, as Phoenix and AX both would."""

import json

from tests.sinks.platform import StoredSpan


def stored_span(kind, attributes, whole, **fields):
    return StoredSpan(
        kind={"LLM": "model", "TOOL": "tool"}.get(kind, "other"),
        thread_id=attributes.get("session.id"),
        text=json.dumps(whole, ensure_ascii=False),
        model=attributes.get("llm.model_name"),
        input_tokens=attributes.get("llm.token_count.prompt"),
        output_tokens=attributes.get("llm.token_count.completion"),
        cost=attributes.get("llm.cost.total"),
        user_id=attributes.get("user.id"),
        **fields,
    )
