"""Finds a check that passes only because a map in it lists some fields and not all.

A map inside a field is compared whole. So `to: {city: Oslo}` fits no address that has a zip code,
and a check that forbids it could never fail.
"""

from collections.abc import Mapping
from typing import Any, cast

from plurai_observability.evals.checks.failure import count_fits
from plurai_observability.evals.spec import Eval
from plurai_observability.util.json import to_json
from plurai_observability.util.matchers import is_matcher

PASSES_ONLY_WHOLE = (
    "A map inside a field is compared whole, and this check would fail if the fields that it does "
    "not list were ignored. For some fields write {$has: {...}} or a path such as to.city. For "
    "exactly that map write {$in: [{...}]}."
)


def read_as_partial(spec: Eval) -> Eval | None:
    """The eval with `$has` around each inner map. None where that could not make it fail."""
    forbids = "tool_not_called" in spec or count_fits(0, spec.get("times"))
    if not (forbids or '"$not"' in to_json(spec)):
        return None
    changed: dict[str, Any] = dict(spec)
    for key in ("args", "where", "output"):
        if key in changed:
            changed[key] = _fields(changed[key])
    for key in ("world", "world_changes"):
        if key in changed:
            changed[key] = {name: row and _fields(row) for name, row in changed[key].items()}
    return None if changed == spec else cast(Eval, changed)


def _fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    if is_matcher(fields):
        return {key: _fields(v) if isinstance(v, dict) else v for key, v in fields.items()}
    return {name: _value(value) for name, value in fields.items()}


def _value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_value, value))
    if is_matcher(value):
        return {
            key: inner if key == "$in" else _fields(inner) if key == "$has" else _value(inner)
            for key, inner in value.items()
        }
    return {"$has": _fields(value)} if value and isinstance(value, dict) else value
