"""Writes the body of a form as the document's `encoding` describes it.

FastMCP ignores most of `encoding`. So it is told that such a body is JSON, and the request that it
builds is rewritten here.
"""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from plurai_observability.environments.checking import require_one_of, wrong
from plurai_observability.util.json import to_text

if TYPE_CHECKING:
    from httpx2 import Request

_URLENCODED = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_DELIMITERS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "deepObject": ","}
# What `allowReserved` leaves as it is. With & = + or # a value could add a field or change.
_RESERVED = ":/?[]@!$'()*,"

Encoding = Mapping[str, Any]
"""An Encoding Object: how one field is written."""


def is_form(media_type: str) -> bool:
    return _essence(media_type) in (_URLENCODED, _MULTIPART)


def check_encoding(encodings: object, label: str) -> None:
    if not (isinstance(encodings, dict) and all(isinstance(e, dict) for e in encodings.values())):
        raise wrong(f"{label}: a form's encoding", encodings, "Give a map for each field.")
    for name, encoding in encodings.items():
        require_one_of(f"{label}: the style of {name}", encoding.get("style", "form"), _DELIMITERS)


def as_form(request: "Request", media_type: str, encoding: Mapping[str, Encoding]) -> "Request":
    """`request` with its JSON body written as a form. Raises ValueError, in words for the Agent."""
    import httpx2

    body = json.loads(request.content)
    if not isinstance(body, dict):
        raise ValueError("Invalid arguments. The body must be an object of the form's fields.")
    multipart = _essence(media_type) == _MULTIPART
    headers = request.headers.copy()
    del headers["content-length"], headers["content-type"]
    pairs, parts = [], []
    for field, value in body.items():
        rules = encoding.get(field, {})
        safe = _RESERVED if rules.get("allowReserved") else ""
        for name, text, content_type in _entries(field, value, rules, multipart):
            pairs.append(f"{quote_plus(name)}={quote_plus(text, safe)}")
            parts.append((name, (None, text, content_type)))
    if not multipart:
        headers["content-type"] = media_type
    return httpx2.Request(
        request.method,
        request.url,
        headers=headers,
        content=None if multipart else "&".join(pairs),
        files=parts if multipart else None,
        extensions=request.extensions,
    )


def _entries(
    field: str, value: Any, rules: Encoding, multipart: bool
) -> Iterator[tuple[str, str, str | None]]:
    """The name, the text and the content type of each entry that one field becomes."""
    if value is None:
        return
    if rules.keys() & {"style", "explode", "allowReserved"}:
        yield from ((name, to_text(each), None) for name, each in _styled(field, value, rules))
        return
    # Of several types that the server takes, the first is sent. A wildcard names none.
    declared = str(rules.get("contentType", "")).partition(",")[0].strip()
    as_json = _essence(declared).endswith(("/json", "+json"))
    is_list = isinstance(value, list)
    nested = is_list and any(isinstance(each, dict | list) for each in value)
    for each in value if is_list and (multipart or not (as_json or nested)) else [value]:
        default = "application/json" if isinstance(each, dict | list) else None
        text = json.dumps(each, ensure_ascii=False) if as_json else to_text(each)
        yield field, text, declared if declared and "*" not in declared else default


def _styled(field: str, value: Any, rules: Encoding) -> Iterator[tuple[str, Any]]:
    style = rules.get("style", "form")
    if not isinstance(value, dict | list):
        if value is not None:
            yield field, value
    elif style == "deepObject":
        # OpenAPI defines one level. Servers that use this style read further ones the same way.
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _styled(f"{field}[{key}]", each, rules)
    elif rules.get("explode", style == "form"):
        yield from value.items() if isinstance(value, dict) else ((field, each) for each in value)
    elif value:
        items = [x for pair in value.items() for x in pair] if isinstance(value, dict) else value
        yield field, _DELIMITERS[style].join(map(to_text, items))


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()
