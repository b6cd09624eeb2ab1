import json

from plurai_observability.util import json as wire
from plurai_observability.util.json import MAX_DEPTH, to_json, to_jsonable
from tests.properties.generating import hashable, json_value, python_value


def depth(data):
    if not isinstance(data, dict | list):
        return 0
    return 1 + max(map(depth, data.values() if isinstance(data, dict) else data), default=0)


def test_json_data_is_unchanged(chance):
    for _ in range(500):
        value = json_value(chance)
        assert repr(to_jsonable(value)) == repr(value)


def test_any_value_becomes_strict_json_that_stays_the_same_wherever_it_goes(chance):
    for _ in range(300):
        cleaned = to_jsonable(python_value(chance))
        strict = json.dumps(cleaned, allow_nan=False, ensure_ascii=False).encode()
        copies = [to_jsonable(cleaned), json.loads(strict), json.loads(to_json(cleaned))]
        copies += [wire.loads(encode(cleaned)) for encode in (wire.dumps, wire.dumps_indented)]
        assert {repr(copy) for copy in copies} == {repr(cleaned)}
        assert depth(cleaned) <= MAX_DEPTH


def test_keys_that_look_alike_lose_no_value(chance):
    for _ in range(300):
        mapping = {hashable(chance): number for number in range(12)}
        assert list(to_jsonable(mapping).values()) == list(mapping.values())
