"""JSON Schemas of a bench's files, for completion in editors."""

from typing import Any

from plurai_observability.simulation.files.config import CONFIG
from plurai_observability.simulation.files.loading import EVAL_SET_FILE, SET_FILE

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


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
    return {name: {"$schema": _DIALECT, **schema} for name, schema in schemas.items()}


def _add_dotted_keys(
    top: dict[str, Any], prefix: str, properties: dict[str, Any], definitions: dict[str, Any]
) -> None:
    """`agent.io` and the like, which the config takes at its top level."""
    for key, schema in properties.items():
        top[prefix + key] = schema
        if "$ref" in schema:
            record = definitions[schema["$ref"].rpartition("/")[2]]
            _add_dotted_keys(top, f"{prefix}{key}.", record["properties"], definitions)
