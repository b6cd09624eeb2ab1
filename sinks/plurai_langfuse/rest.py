"""Requests to Langfuse's public API, over the bridge's HTTP client."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import quote

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_observability.bridge import BaseSink, SendError

Json = dict[str, Any]
PAGE_SIZE = 100
"""The most that a route with numbered pages allows."""


class Rest:
    def __init__(self, sink: BaseSink[LangfuseSinkConfig]) -> None:
        self.http = sink.http
        self.endpoint = sink.config.endpoint
        self.headers = {"authorization": f"Basic {sink.config.basic_token()}"}

    def url(self, path: str) -> str:
        return f"{self.endpoint}/api/public/{path}"

    def get(self, path: str, **query: Any) -> Any:
        return self.http.json("GET", self.url(path), params=query, headers=self.headers)

    def find(self, path: str, **query: Any) -> Any:
        """None if there is no such thing."""
        try:
            return self.get(path, **query)
        except SendError as error:
            if error.status == 404:
                return None
            raise

    def post(self, path: str, body: object) -> Any:
        return self.http.json("POST", self.url(path), json=body, headers=self.headers)

    def every_page(self, path: str, **query: Any) -> Iterator[Json]:
        """The rows of a route with numbered pages. A 404 means that there are none."""
        for number in count(1):
            if not (page := self.find(path, page=number, limit=PAGE_SIZE, **query)):
                return
            yield from page["data"]
            if number >= page["meta"]["totalPages"]:
                return

    def follow_cursor(self, path: str, **query: Any) -> Iterator[Json]:
        """The rows of every page. A page may be empty and still not be the last."""
        while True:
            page = self.get(path, **query)
            yield from page["data"]
            if not (cursor := page["meta"].get("cursor")):
                return
            query["cursor"] = cursor


def segment(text: str) -> str:
    """Any text as one step of a path. A bare `..` would be taken for a step up."""
    return quote(text, safe="").replace(".", "%2E")
