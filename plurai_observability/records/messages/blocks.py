"""The kinds of content block, and a message's blocks with each one's kind under `type`."""

from collections.abc import Sequence

from plurai_observability.records.messages import bedrock, gemini, vercel
from plurai_observability.records.messages.content import (
    ATTACHMENT_BLOCKS,
    TEXT_BLOCKS,
    block_type,
)
from plurai_observability.records.messages.fields import get, get_list
from plurai_observability.util.json import to_jsonable, to_text

REASONING_BLOCKS = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "redacted-reasoning"}
)
STEP_START = "step-start"
"""Begins each model call in a message that holds several, as Vercel's UI messages do."""
# Bookkeeping that sits among messages or blocks and says nothing to anyone.
SILENT = frozenset(
    {"remove", "item_reference", "compaction", "mcp_list_tools", "cache_point", STEP_START}
    | {"mcp_approval_request", "mcp_approval_response", "tool_search_output"}
    | {"citation", "reference", "input_json_delta"}
)
CALL_SUFFIXES = ("tool_use", "_call", "tool_call_chunk")
RESULT_SUFFIXES = ("tool_result", "_call_output")
_NAMED = TEXT_BLOCKS | REASONING_BLOCKS | ATTACHMENT_BLOCKS | SILENT | {"message", "system"}


def blocks_of(message: object) -> Sequence[object]:
    """A block that cannot be read is given as it is."""
    content = get_list(message, "parts") or get(message, "content")
    if content is None:
        content = get(message, "parts")
    if content is None:
        return ()
    if isinstance(content, list | tuple):
        return [typed for block in content for typed in _typed(block)]
    return [content if block_type(content) in TEXT_BLOCKS else to_text(to_jsonable(content))]


def is_readable(block: object) -> bool:
    kind = block_type(block)
    return kind in _NAMED or kind.endswith(CALL_SUFFIXES + RESULT_SUFFIXES)


def is_result(block: object) -> bool:
    return block_type(block).endswith(RESULT_SUFFIXES)


def _typed(block: object) -> Sequence[object]:
    kind = block_type(block)
    if not kind:
        return [gemini.typed_block(block) or bedrock.typed_block(block) or block]
    if kind == "non_standard":
        # LangChain wraps a provider's block that it has no form for.
        return _typed(get(block, "value"))
    if kind in ("executable_code", "code_execution_result"):
        # LangChain keeps the text of these two Gemini parts under the name of their kind.
        text = get(block, kind)
        return [gemini.typed_block({kind: {"code": text, "output": text}})]
    if kind == "tool_call_response":
        # OpenTelemetry's GenAI conventions say `response`, and Pydantic AI writes `result`.
        content = get(block, "result") if get(block, "response") is None else get(block, "response")
        names = {"tool_use_id": get(block, "id"), "name": get(block, "name")}
        return [{"type": "tool_result", **names, "content": content}]
    typed = vercel.typed_blocks(block, kind)
    return [block] if typed is None else typed
