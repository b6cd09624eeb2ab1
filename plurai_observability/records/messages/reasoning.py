"""A model's reasoning, which is never part of its reply."""

import re

from plurai_observability.records.messages.fields import get, get_list, get_text

# DeepSeek and Qwen write <think>, Nova <thinking>, Gemini <thought>, and gpt-oss <reasoning>.
_TAG_OR_CODE = re.compile(
    r"```.*?```|`[^`\n]*`|<(/?)(think|thinking|thought|reasoning)>", re.DOTALL | re.IGNORECASE
)


def split_reasoning(text: str) -> tuple[str, list[str]]:
    """The text without its reasoning tags, and what those held.

    A tag in Markdown code is part of the reply, and so is one in mid-text that is never closed.
    """
    if "<" not in text or text.startswith('{"'):
        return text, []
    said: list[str] = []
    thoughts: list[str] = []
    never_closed: set[str] = set()
    kept_from = position = 0
    while found := _TAG_OR_CODE.search(text, position):
        position, name = found.end(), (found[2] or "").lower()
        if not name or name in never_closed:
            continue
        if found[1]:
            # Some chat templates write the opening tag into the prompt.
            is_mentioned = text[found.start() - 1 : position + 1] == f" {found[0]} "
            if name == "think" and not (thoughts or never_closed or is_mentioned):
                thoughts.append(text[: found.start()])
                kept_from = position
        elif closing := re.compile(f"</{name}>", re.IGNORECASE).search(text, position):
            said.append(text[kept_from : found.start()])
            thoughts.append(text[position : closing.start()])
            kept_from = position = closing.end()
        elif text[kept_from : found.start()].strip() or any(map(str.strip, said)):
            never_closed.add(name)
        else:
            # The model ran out of tokens while it was thinking.
            thoughts.append(text[position:])
            kept_from = position = len(text)
    if not thoughts:
        return text, []
    return "".join([*said, text[kept_from:]]).strip(), [each.strip() for each in thoughts]


def block_reasoning(block: object) -> str:
    """The readable part of a reasoning block. An encrypted one has none."""
    if text := get_text(block, "thinking", "reasoning", "text", "content"):
        return text
    pieces = [get(block, "reasoning_content")]
    for name in ("thinking", "summary", "content"):
        pieces += get_list(block, name)
    return "\n\n".join(filter(None, (get_text(piece, "text") for piece in pieces)))


def listed_reasoning(message: object) -> str:
    """The reasoning that a message gives in a field beside its content."""
    names = ("reasoning_content", "reasoning", "thinking")
    return get_text(message, *names) or get_text(get(message, "additional_kwargs"), *names) or ""
