"""JSON Schemas of a bench's files, for completion in editors."""

from typing import Any

from plurai_observability.evals.spec import ABOUT_MATCHERS
from plurai_observability.simulation.files.config import CONFIG
from plurai_observability.simulation.files.loading import EVAL_SET_FILE, SET_FILE

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_EXPECTED = {"$ref": "#/$defs/Expected"}
_BOUND = {"type": ["number", "string"]}
_MATCHERS = {
    "$gt": _BOUND | {"description": "More than this."},
    "$gte": _BOUND | {"description": "At least this."},
    "$lt": _BOUND | {"description": "Less than this."},
    "$lte": _BOUND | {"description": "At most this."},
    "$in": {"type": "array", "items": _EXPECTED, "description": "Any one of these."},
    "$not": _EXPECTED | {"description": "Anything else."},
    "$contains": _EXPECTED | {"description": "Text with this text, or a list with such an item."},
    "$matches": {"type": "string", "description": "Text in which this pattern is found."},
    "$any_order": {"type": "array", "items": _EXPECTED, "description": "Just these items."},
    "$has": _EXPECTED | {"type": "object", "description": "A map with these fields, and others."},
}
_EXPECTED_MAP = {"properties": _MATCHERS, "additionalProperties": _EXPECTED}


def json_schemas() -> dict[str, dict[str, Any]]:
    """Under the keys `config`, `scenario-set` and `eval-set`."""
    config = CONFIG.adapter.json_schema()
    definitions = config["$defs"]
    for record in (config, *definitions.values()):
        record["additionalProperties"] = False
    _add_dotted_keys(config["properties"], "", dict(config["properties"]), definitions)
    schemas = {
        "config": config,
        "scenario-set": SET_FILE.adapter.json_schema(),
        "eval-set": EVAL_SET_FILE.adapter.json_schema(),
    }
    for name in ("scenario-set", "eval-set"):
        _add_matchers(schemas[name])
        schemas[name]["$defs"]["Expected"] = _EXPECTED_MAP | {"items": _EXPECTED}
    return {name: {"$schema": _DIALECT, **schema} for name, schema in schemas.items()}


def _add_matchers(schema: Any) -> None:
    """To each map of expected values, which is known by its description."""
    if isinstance(schema, dict) and schema.get("description") == ABOUT_MATCHERS:
        schema.update(_EXPECTED_MAP)
    elif isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            _add_matchers(inner)


def _add_dotted_keys(
    top: dict[str, Any], prefix: str, properties: dict[str, Any], definitions: dict[str, Any]
) -> None:
    """`agent.io` and the like, which the config takes at its top level."""
    for key, schema in properties.items():
        top[prefix + key] = schema
        if "$ref" in schema:
            record = definitions[schema["$ref"].rpartition("/")[2]]
            _add_dotted_keys(top, f"{prefix}{key}.", record["properties"], definitions)
