"""Reduces an OpenAPI document to one dict that holds all that its requests need, and no more.

Every `$ref` in the result points at one of its own `components.schemas`. Responses are left out,
because the Agent is shown the server's own body, and they are most of a large document.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plurai_observability.environments.apps.openapi import forms
from plurai_observability.environments.apps.openapi.files import (
    DocumentFiles,
    Located,
    reference_in,
)
from plurai_observability.util.errors import UsageError

MAX_OPERATIONS = 5_000
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
FORM_KEY = "x-plurai-form"
"""Holds the `media_type` and `encoding` of an operation whose body `forms.py` writes."""

_SCHEMAS = "#/components/schemas/"
_KEPT_OF_AN_OPERATION = ("operationId", "summary", "description", "tags")
# A `$ref` anywhere else in a schema, such as in an example or a default, is data.
_SUBSCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
_SUBSCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs")


def bundle_document(files: DocumentFiles) -> dict[str, Any]:
    """Raises UsageError for a document that is not OpenAPI 3, or has a `$ref` that is refused."""
    return _Bundler(files).document()


def only_operation(document: dict[str, Any], path: str, method: str) -> dict[str, Any]:
    """A bundled document cut down to one operation and the schemas that it uses."""
    item = {key: each for key, each in document["paths"][path].items() if key not in METHODS}
    item[method] = document["paths"][path][method]
    return bundle_document(DocumentFiles(document | {"paths": {path: item}}))


def operations_of(document: dict[str, Any]) -> list[tuple[str, str]]:
    """The path and the method of each operation in a bundled document."""
    paths = document["paths"].items()
    return [(path, method) for path, item in paths for method in item if method in METHODS]


class _Bundler:
    def __init__(self, files: DocumentFiles) -> None:
        self._files = files
        self._operations = 0
        self._schemas: dict[str, Any] = {}
        self._waiting: list[tuple[str, Located]] = []
        self._components: dict[str, Located] = {}
        self._names: dict[int, str] = {}
        """The name of each schema in the result, by the `id` of its definition."""

    def document(self) -> dict[str, Any]:
        root, label = self._files.root, self._files.label
        if not (isinstance(root.value, dict) and str(root.value.get("openapi")).startswith("3.")):
            raise UsageError(
                f"{label} is not OpenAPI 3: it has no `openapi: 3.x`. "
                "Convert a Swagger 2 file first."
            )
        if not isinstance(info := self._part(root, "info").value, dict):
            raise UsageError(f"{label} has no `info`. Add one, with a title and a version.")
        self._components = dict(self._entries(self._part(root, "components"), "schemas"))
        self._names = {id(at.value): name for name, at in self._components.items()}
        paths = {
            path: self._path_item(self._files.resolved(item), path)
            for path, item in self._entries(root, "paths")
            if not path.startswith("x-")
        }
        if not self._operations:
            raise UsageError(f"{label} has no operations, so the App has no action. Add `paths`.")
        self._finish_schemas()
        version = str(root.value["openapi"])
        return {
            # YAML reads an unquoted 3.0 as a number.
            "openapi": version if version.count(".") > 1 else f"{version}.0",
            "info": {"title": str(info.get("title") or ""), "version": "1"},
            "paths": paths,
            "components": {"schemas": self._schemas},
        }

    def _path_item(self, item: Located, path: str) -> dict[str, Any]:
        self._require(item, dict, f"the path {path}")
        bundled: dict[str, Any] = {"parameters": self._parameters(item)}
        for method in filter(METHODS.__contains__, item.value):
            operation = self._part(item, method)
            self._require(operation, dict, f"{method} {path}")
            bundled[method] = self._operation(operation)
        return bundled

    def _operation(self, operation: Located) -> dict[str, Any]:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise UsageError(
                f"{self._files.label} has over {MAX_OPERATIONS:,} operations. "
                "Keep only the paths that you need."
            )
        given = operation.value
        bundled = {key: given[key] for key in (*_KEPT_OF_AN_OPERATION, FORM_KEY) if key in given}
        bundled["parameters"] = self._parameters(operation)
        bundled["responses"] = {"204": {"description": ""}}
        if (body := self._part(operation, "requestBody")).value is not None:
            bundled["requestBody"] = request = self._with_schema(body, "a requestBody")
            content: dict[str, dict[str, Any]] = request.get("content") or {"": {}}
            media_type, media = next(iter(content.items()))
            if forms.is_form(media_type) and (encoding := media.pop("encoding", None)):
                forms.check_encoding(encoding, self._files.label)
                bundled[FORM_KEY] = {"media_type": media_type, "encoding": encoding}
                request["content"] = {"application/json": media}
        return bundled

    def _parameters(self, owner: Located) -> list[dict[str, Any]]:
        if (listed := self._part(owner, "parameters")).value is None:
            return []
        self._require(listed, list, "`parameters`")
        each = (self._files.resolved(Located(value, listed.file)) for value in listed.value)
        return [self._with_schema(parameter, "a parameter") for parameter in each]

    def _with_schema(self, at: Located, what: str) -> dict[str, Any]:
        """Bundles a parameter, a request body or a media type."""
        self._require(at, dict, what)
        bundled = dict(at.value)
        if "schema" in bundled:
            bundled["schema"] = self._schema(Located(bundled["schema"], at.file))
        if "content" in bundled:
            bundled["content"] = {
                kind: self._with_schema(self._files.resolved(media), kind) if media.value else {}
                for kind, media in self._entries(at, "content")
            }
        if isinstance(bundled.get("examples"), dict):
            examples = self._entries(at, "examples")
            bundled["examples"] = {name: self._files.resolved(e).value for name, e in examples}
        return bundled

    def _schema(self, at: Located) -> Any:
        value, file = at
        if isinstance(value, list):
            return [self._schema(Located(each, file)) for each in value]
        if not isinstance(value, dict):
            return value
        bundled = dict(value)
        for key in value:
            if key in _SUBSCHEMAS:
                bundled[key] = self._schema(Located(value[key], file))
            elif key in _SUBSCHEMAS_BY_NAME:
                bundled[key] = {name: self._schema(each) for name, each in self._entries(at, key)}
        if (reference := reference_in(value)) is not None:
            bundled["$ref"] = self._refer(reference, file)
        match value.get("discriminator"):
            case {"mapping": dict(mapping)}:
                subtypes = {tag: self._subtype(str(name), at) for tag, name in mapping.items()}
                bundled["discriminator"] = value["discriminator"] | {"mapping": subtypes}
        return bundled

    def _subtype(self, name: str, parent: Located) -> str:
        """A discriminator names a subtype by a `$ref`, or by the name of a component."""
        if name in self._components:
            return _SCHEMAS + self._add(name, self._components[name])
        return self._refer(name, parent.file)

    def _refer(self, reference: str, file: Path | None) -> str:
        target = self._files.target(reference, file)
        self._files.resolved(target)  # Refuses a circle of references with no schema in it.
        name = self._names.get(id(target.value))
        while (further := reference_in(target.value)) is not None and len(target.value) == 1:
            target = self._files.target(further, target.file)
            name = name or self._names.get(id(target.value))
        if name is None:
            last = reference.rpartition("/")[2]
            stem = re.sub(r"\W", "_", last if "#/" in reference else last.partition(".")[0])
            name, number = stem or "Schema", 1
            while name in self._components or name in self._schemas:
                number += 1
                name = f"{stem}_{number}"
        self._names.setdefault(id(target.value), name)
        return _SCHEMAS + self._add(name, target).replace("~", "~0").replace("/", "~1")

    def _add(self, name: str, definition: Located) -> str:
        """Schemas wait in a list, so that they may refer to each other in chains and circles."""
        if name not in self._schemas:
            self._schemas[name] = None
            self._waiting.append((name, definition))
        return name

    def _finish_schemas(self) -> None:
        # Nothing need refer to the subtypes of a schema with a discriminator: they refer to it.
        subtypes: dict[str, list[str]] = {}
        for name, (value, _) in self._components.items():
            bases = value.get("allOf") if isinstance(value, dict) else None
            for base in filter(None, map(reference_in, bases if isinstance(bases, list) else ())):
                subtypes.setdefault(base.removeprefix(_SCHEMAS), []).append(name)
        inherited: set[str] = set()
        while self._waiting:
            name, definition = self._waiting.pop()
            self._schemas[name] = schema = self._schema(definition)
            if name in inherited or (isinstance(schema, dict) and "discriminator" in schema):
                for subtype in subtypes.get(name, ()):
                    inherited.add(self._add(subtype, self._components[subtype]))

    def _part(self, owner: Located, key: str) -> Located:
        value = owner.value.get(key) if isinstance(owner.value, dict) else None
        return self._files.resolved(Located(value, owner.file))

    def _entries(self, owner: Located, key: str) -> Iterator[tuple[str, Located]]:
        if (part := self._part(owner, key)).value is not None:
            self._require(part, dict, f"`{key}`")
            yield from ((name, Located(each, part.file)) for name, each in part.value.items())

    def _require(self, at: Located, kind: type, what: str) -> None:
        if not isinstance(at.value, kind):
            raise UsageError(
                f"{self._files.label}: {what} must be a {'map' if kind is dict else 'list'}, "
                f"and is {at.value!r:.100}. Check its indentation."
            )
