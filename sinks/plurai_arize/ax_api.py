"""Arize AX's REST API. Its SDK takes three seconds to import, and brings pandas and pyarrow."""

from collections.abc import Iterator
from typing import Any

from plurai_observability.bridge import HttpClient

Row = dict[str, Any]


class AxApi:
    def __init__(self, http: HttpClient, url: str, key: str) -> None:
        self._http, self._url = http, f"{url}/v2"
        self._headers = {"authorization": f"Bearer {key}"}

    def call(self, method: str, path: str, body: Row | None = None, **query: Any) -> Any:
        url = f"{self._url}/{path}"
        return self._http.json(method, url, json=body, params=query, headers=self._headers)

    def rows(self, path: str, key: str, body: Row | None = None, **query: Any) -> Iterator[Row]:
        """Every page of a list. One that takes a `body` is a search, and is posted."""
        while True:
            page = self.call("POST" if body else "GET", path, body, **query)
            yield from page.get(key) or ()
            if not (cursor := (page.get("pagination") or {}).get("next_cursor")):
                return
            query["cursor"] = cursor

    def id_of(self, collection: str, name: str, **scope: str) -> str | None:
        # The filter matches any part of a name, in any case.
        found = self.rows(collection, collection, None, name=name, limit=100, **scope)
        return next((row["id"] for row in found if row["name"] == name), None)
