"""LangSmith's rules for what a request may hold, where its OpenAPI document is silent."""

import json
import re
from datetime import UTC, datetime, timedelta

from tests.sinks.fake_server import Reply

LARGEST_BODY = 20 * 2**20
LARGEST_SCORE = 99_999.9999
UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SEGMENT = re.compile(rf"(\d{{8}}T\d{{12}})Z({UUID})")


class Refusal(Exception):
    def __init__(self, status, detail):
        self.reply = Reply(status, {"detail": detail})


def require(condition, status, detail):
    if not condition:
        raise Refusal(status, detail)


def moment(text):
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or UTC)


def check_run(run, now):
    needed = {"id", "trace_id", "dotted_order", "name", "run_type", "start_time", "session_id"}
    require(needed <= run.keys(), 422, f"missing {needed - run.keys()}")
    segments = [_SEGMENT.fullmatch(part) for part in run["dotted_order"].split(".")]
    require(all(segments), 400, "invalid dotted_order")
    times, ids = zip(*(segment.groups() for segment in segments), strict=True)
    require((ids[0], ids[-1]) == (run["trace_id"], run["id"]), 400, "dotted_order has other ids")
    require(run.get("parent_run_id") == (None, *ids)[-2], 400, "dotted_order has another parent")
    require(list(times) == sorted(times), 400, "a child starts before its parent")
    start = moment(run["start_time"])
    require(f"{start:%Y%m%dT%H%M%S%f}" == times[-1], 400, "dotted_order has another time")
    # Look-ups take the time from a version 7 id, so a run with another start would never be found.
    if (digits := run["id"].replace("-", ""))[12] == "7":
        since_epoch = (start - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)
        assert int(digits[:12], 16) == since_epoch, "the id's time is not the start time"
    require(abs(now - start) < timedelta(hours=24), 422, "start_time must be within 24 hours")


def check_feedback(feedback):
    require(re.fullmatch(UUID, feedback["id"]), 422, "id is not a UUID")
    score = feedback.get("score") or 0
    require(abs(score) <= LARGEST_SCORE and round(score, 4) == score, 422, "score out of range")


def form_parts(request, *, with_lengths):
    """The JSON value of each part of a multipart form, by name."""
    boundary = request.headers["content-type"].partition("boundary=")[2].encode()
    first, *chunks, last = (b"\r\n" + request.body).split(b"\r\n--" + boundary)
    require((first, last.strip()) == (b"", b"--"), 400, "malformed form")
    parts = {}
    for chunk in chunks:
        head, _, content = chunk.partition(b"\r\n\r\n")
        head = head.decode().lower()
        require("content-type: application/json" in head, 422, "a part has no type")
        length = re.search(r"(?:content-length: |length=)(\d+)", head)
        require(int(length[1]) == len(content) if length else not with_lengths, 422, "bad length")
        parts[re.search(r'name="([^"]+)"', head)[1]] = json.loads(content)
    return parts
