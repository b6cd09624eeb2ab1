"""Finds and checks the JSON in a model's text."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from plurai_observability.util.json import to_jsonable

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_decoder = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'\{\s*["}]')
_SHOWN_PROBLEMS = 5
# A model that is stuck in a loop can write a million, and each takes time to check.
_MOST_OBJECTS = 1000


def schema_of(shape: type) -> dict[str, Any]:
    return _adapter(shape).json_schema()


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """Makes every property required, because a small model leaves out those that are optional."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def is_closed(schema: Any) -> bool:
    """Whether the schema gives the type of every value in it.

    Only such a schema is safe to offer to any provider: some force a free-form value to be empty.
    """
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf", "$ref", "enum"}:
        return False
    if schema.get("type") == "object" and "properties" not in schema:
        return False
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    parts += [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]
    return all(map(is_closed, parts))


def read_answer(text: str, shape: type[T]) -> T:
    """Raises ValueError, worded for the model, unless the text holds one answer of that shape."""
    answers: list[T] = []
    problem = "it holds no complete JSON object"
    for number, found in enumerate(_objects(text.rpartition("</think>")[2]), 1):
        if number > _MOST_OBJECTS:
            raise ValueError(f"it holds more than {_MOST_OBJECTS} JSON objects")
        try:
            answer = _adapter(shape).validate_python(to_jsonable(found))
        except ValidationError as error:
            problem = "; ".join(
                f"{'.'.join(map(str, each['loc'])) or 'the object'}: {each['msg']}"
                for each in error.errors()[:_SHOWN_PROBLEMS]
            )
            continue
        if answer not in answers:
            answers.append(answer)
    if len(answers) > 1:
        # One of them may be quoted from the conversation, so picking is not safe.
        raise ValueError("it holds several different answers")
    if not answers:
        raise ValueError(problem)
    return answers[0]


def _objects(text: str) -> Iterator[Any]:
    """The outermost JSON objects in a text that may also hold prose and code fences.

    A broken object ends the search, so that a part of it is never taken for the whole.
    """
    position = 0
    while start := _OBJECT_START.search(text, position):
        try:
            found, position = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return
        yield found
