"""The fakes rely on this check, so it must be able to fail."""

import json

import pytest

from tests.sinks.fake_server import Request
from tests.sinks.openapi import load_spec


def post(path, body):
    return Request("POST", path, {"content-type": "application/json"}, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("platform", "path", "good"),
    [
        ("braintrust", "/v1/dataset", {"project_id": "p", "name": "n", "description": None}),
        ("langfuse", "/api/public/v2/datasets", {"name": "n", "description": None}),
        ("langsmith", "/api/v1/datasets", {"name": "n", "description": None}),
    ],
)
def test_requests_are_checked_against_the_specification(shared, platform, path, good):
    spec = load_spec(shared / "platforms" / f"{platform}.openapi.json")
    assert spec.problems(post(path, good)) == []
    assert spec.problems(post(path, good | {"name": 7}))
    assert spec.problems(post(f"{path}?nonsense=1", good))
    assert spec.problems(post("/nowhere", good))
