"""Reads a dataset's row as a scenario: its input as what is asked, its expected output as evals."""

import re
from collections.abc import Iterator
from typing import Any

from plurai_observability.authoring.traces.payloads import (
    history_in,
    is_from,
    messages_in,
    reply_in,
    words_in,
)
from plurai_observability.bridge.trace.reading import DatasetRow
from plurai_observability.records.messages import Converted, arguments_of, text_of
from plurai_observability.records.scenarios import Shape
from plurai_observability.util.json import parsed, to_text

Scenario = dict[str, Any]

_EXPECTED = "gives the expected output"
# An agent words a longer answer in its own way, so only a judge can compare it.
_MOST_WORDS_TO_MATCH = 4
_MESSAGE_KEYS = ("messages", "contents", "chat_history", "history", "message_history")


def scenario_of(row: DatasetRow, shape: Shape | None) -> Scenario:
    """Without an id. It has neither `user` nor `inputs` if the row asks nothing that can be read.

    With no `shape`, a row is a dialog if it has words that a user could say.
    """
    given, expected = parsed(row.input), parsed(row.expected)
    scenario: Scenario = {"tags": row.tags} if row.tags else {}
    # The input of a row that a sync wrote may since have been replaced by a plain question.
    is_own = row.scenario_id and isinstance(given, dict) and given.keys() & {"user", "inputs"}
    if is_own or _is_scenario(given):
        scenario |= {key: value for key, value in given.items() if key not in ("id", "source")}
    elif shape != "pipeline" and (dialog := _dialog(given)):
        scenario |= dialog
    elif shape != "dialog" and given not in (None, "", {}, []):
        scenario["inputs"] = given if isinstance(given, dict) else {"input": given}
    evals: Any = []
    if isinstance(expected, dict) and "evals" in expected:
        evals = expected["evals"]
        expected = {key: value for key, value in expected.items() if key != "evals"}
    if expected not in (None, "", {}, []) and isinstance(evals, list):
        evals = [*evals, *(_output_evals if "inputs" in scenario else _reply_evals)(expected)]
    return scenario | ({"evals": evals} if evals else {})


def _is_scenario(given: object) -> bool:
    user = given.get("user") if isinstance(given, dict) else None
    return isinstance(user, dict) and not user.keys().isdisjoint(("script", "scripts", "goal"))


def _dialog(given: Any) -> Scenario | None:
    if isinstance(given, dict) and list(given) == ["input"]:
        # Some platforms take only a map, and keep any other value under this key.
        given = parsed(given["input"])
    if isinstance(given, str | int | float):
        given = [str(given)]
    if isinstance(given, list) and given and all(isinstance(line, str) for line in given):
        return {"user": {"script": given}} if all(map(str.strip, given)) else None
    fields = given if isinstance(given, dict) and "role" not in given else {}
    messages = messages_in(given, "user")
    while messages and not is_from(messages[-1], "user"):
        messages.pop()
    if not messages:
        if not (words := words_in(fields) or _only_text(fields)):
            return None
        messages = [*history_in(fields), Converted({"role": "user", "content": words})]
    *history, last = (each.message for each in messages)
    if all(message["role"] == "user" for message in history):
        scenario: Scenario = {"user": {"script": [*map(text_of, history), text_of(last)]}}
    else:
        scenario = {"resume_seed": history, "user": {"script": [text_of(last)]}}
    context = {k: v for k, v in fields.items() if k not in _MESSAGE_KEYS and v != text_of(last)}
    return scenario | ({"agent_context": context} if context else {})


def _only_text(fields: object) -> str:
    """The value of a map that has one field, if that is text."""
    values = list(fields.values()) if isinstance(fields, dict) else []
    return values[0] if len(values) == 1 and isinstance(values[0], str) else ""


def _reply_evals(expected: Any) -> Iterator[dict[str, Any]]:
    answers = [each for each in messages_in(expected, "assistant") if is_from(each, "assistant")]
    calls = [call for each in answers for call in each.message.get("tool_calls", ())]
    for number, call in enumerate(calls, 1):
        tool, args = call["function"]["name"], arguments_of(call)
        name = f"expected call {number}: {tool}"
        yield {"name": name, "tool_called": tool} | ({"args": args} if args else {})
    if isinstance(expected, dict) and len(expected) == 1 and not answers:
        (expected,) = expected.values()
    if text := (reply_in(expected) if answers else to_text(expected)).strip():
        is_wording = isinstance(expected, str | int | float) and not isinstance(expected, bool)
        if (answers or is_wording) and len(text.split()) <= _MOST_WORDS_TO_MATCH:
            yield {"name": _EXPECTED, "reply_matches": _as_whole_words(text), "turn": -1}
        else:
            yield {"name": _EXPECTED, "judge": f"The agent's last reply agrees with this:\n{text}"}


def _as_whole_words(text: str) -> str:
    """A pattern for the text in any case. It finds no `No` in `know`, nor `4` in `4.5` or `-4`."""
    words = r"\s+".join(map(re.escape, (text.rstrip(".!") or text).split()))
    unsigned = r"(?<!(?<!\w)[-\u2212])" if text[0].isdigit() else ""
    return rf"(?i)(?<!\w)(?<!\d[.,]){unsigned}{words}(?!\w|[.,]\d)"


def _output_evals(expected: Any) -> Iterator[dict[str, Any]]:
    if isinstance(expected, dict) and list(expected) == ["output"]:
        expected = parsed(expected["output"])
    if isinstance(expected, dict) and expected:
        yield {"name": _EXPECTED, "output": expected}
    else:
        yield {"name": _EXPECTED, "judge": f"The output agrees with this:\n{to_text(expected)}"}
