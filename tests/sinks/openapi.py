"""Checks requests against a platform's OpenAPI document."""

import json
import re
from functools import cache

from jsonschema import Draft4Validator, Draft202012Validator
from jsonschema.exceptions import best_match


@cache
def load_spec(path):
    return Spec(json.loads(path.read_text(encoding="utf-8")))


class Spec:
    def __init__(self, document):
        old = document["openapi"].startswith("3.0")
        self.document = _with_nullable_spelt_out(document) if old else document
        self._validator = (Draft4Validator if old else Draft202012Validator)(self.document)
        # Fewest parameters first, so that /runs/batch wins over /runs/{id}.
        self._paths = [
            (re.compile("[^/]+".join(map(re.escape, re.split(r"\{.*?\}", path)))), operations)
            for path, operations in sorted(
                self.document["paths"].items(), key=lambda entry: entry[0].count("{")
            )
        ]

    def problems(self, request, path=None):
        """With its route, its query and its JSON body. `path` is the spec's name for the route."""
        where, method = f"{request.method} {path or request.path}", request.method.lower()
        found = (
            operations[method]
            for pattern, operations in self._paths
            if method in operations and pattern.fullmatch(path or request.path)
        )
        if (operation := next(found, None)) is None:
            return [f"{where} is not in the specification"]
        parameters = map(self._resolved, operation.get("parameters", ()))
        query = {each["name"]: each.get("required") for each in parameters if each["in"] == "query"}
        problems = [
            f"unknown query parameter {name}" for name in request.query if name not in query
        ]
        problems += [f"no {name}" for name in query if query[name] and name not in request.query]
        content = self._resolved(operation.get("requestBody", {})).get("content", {})
        if "application/json" in content and "json" in request.headers.get("content-type", ""):
            problems += self.mismatches(request.json, content["application/json"].get("schema", {}))
        return [f"{where}: {problem}" for problem in problems]

    def mismatches(self, value, schema):
        """`schema` may be the name of one of the document's."""
        if isinstance(schema, str):
            schema = {"$ref": f"#/components/schemas/{schema}"}
        error = best_match(self._validator.evolve(schema=schema).iter_errors(value))
        return [f"{error.json_path}: {error.message[:300]}"] if error else []

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        target = self.document
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        return target


def _with_nullable_spelt_out(node):
    if isinstance(node, list):
        return [_with_nullable_spelt_out(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {key: _with_nullable_spelt_out(value) for key, value in node.items()}
    if plain.get("nullable") is True:
        del plain["nullable"]
        return {"anyOf": [plain, {"type": "null"}]}
    return plain
