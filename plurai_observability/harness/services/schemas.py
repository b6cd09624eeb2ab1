"""Describes each mocked tool with a JSON Schema, from its handler or from what the bench says."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from plurai_observability.mocks.handlers import Handler
from plurai_observability.mocks.registry import registry

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPES |= {"list": "array", "dict": "object", "None": "null"}
_TYPES |= {name: name for name in _TYPES.values()}
_ITEM_TYPES = re.compile(r"\[.*\]")


def mocked_tools() -> list[str]:
    return sorted(filter(registry.is_mocked, registry.known_tools()))


def definition_of(tool: str) -> dict[str, Any]:
    """`name`, `description` and `parameters`. Raises ValueError for what JSON cannot express."""
    handler = registry.handlers.get(tool)
    # A handler's descriptor begins with the config's, and fills in what that leaves out.
    descriptor = registry.descriptors.get(tool) or registry.descriptor(tool)
    description = descriptor.description if descriptor else tool
    declared = descriptor.args if descriptor else {}
    if handler is None or declared not in ({}, handler.described_args()):
        parameters = _declared(declared)
    else:
        summary, parameters = _derived(handler)
        if summary and description == inspect.getdoc(handler.function):
            description = summary
    return {"name": tool, "description": description, "parameters": parameters}


def _derived(handler: Handler) -> tuple[str, dict[str, Any]]:
    """The docstring without its section on arguments, and the schema."""
    if handler.input_schema is not None:
        return "", handler.input_schema.model_json_schema()
    from plurai_observability.util.signatures import Signature

    signature = Signature(handler.function, skip_variadic=True)
    return signature.description, signature.parameters | {"additionalProperties": handler.takes_any}


def _declared(args: Mapping[str, Any]) -> dict[str, Any]:
    """A descriptor's `args` is a whole JSON Schema, or gives a type or a map for each name."""
    if args.get("type") == "object" and isinstance(args.get("properties", {}), Mapping):
        return dict(args)
    properties, required = {}, []
    for name, given in args.items():
        schema = dict(given) if isinstance(given, Mapping) else {"type": given}
        is_required = "default" not in schema
        if isinstance(schema.get("required"), bool):
            is_required = schema.pop("required")
        if not isinstance(kind := schema.get("type"), list):
            schema.pop("type", None)
            schema |= _type_named(str(kind or "any"))
        properties[name] = schema
        required += [name] if is_required else []
    return {"type": "object", "properties": properties, "required": required}


def _type_named(text: str) -> dict[str, Any]:
    """A descriptor is free text, so a type that JSON lacks is left for the model to read."""
    names = [_TYPES.get(name.strip()) for name in _ITEM_TYPES.sub("", text).split("|")]
    if None in names:
        return {} if text.lower() == "any" else {"title": text}
    schema: dict[str, Any] = {"type": names[0] if len(names) == 1 else names}
    if "array" in names:
        # Some providers refuse an array with no `items`.
        inner = _ITEM_TYPES.search(text)
        schema["items"] = _type_named(inner[0][1:-1]) if inner else {}
    return schema
